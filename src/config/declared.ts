// What a dialect reads out of a file. The loader joins the dialects' results, and checks them as one.
import type { KeyPath, ReceiverConfig, SenderConfig, SessionConfig, TransportSpec } from '../connectors/spec.ts';
import type { Binding, OutboxCap, RouteConfig, Target } from '../pipeline/model.ts';
import { type OutboxOverrides, type Stores, whenFull } from './gobridge/stores.ts';
import type { Place } from './place.ts';
import { peek } from './reader.ts';

/** Something that the file declares. It keeps its id when it is invalid, so that one mistake is reported once. */
export interface Declaration<T> {
  path: KeyPath;
  id: string | undefined;
  value: T | undefined;
}

export interface PartEntry<T> extends Declaration<T> {
  place: Place;
  transport: string | undefined;
  sessionId: string | undefined;
  spec: TransportSpec | undefined;
  /** The `topics` as written. */
  topics: unknown;
}

export type WrittenSender = SenderConfig & { outbox?: OutboxOverrides | undefined };

export interface Declared {
  sessions: PartEntry<SessionConfig>[];
  receivers: PartEntry<ReceiverConfig>[];
  senders: PartEntry<WrittenSender>[];
  routes: RouteConfig[];
}

/** A part whose options need an unread secret is kept without them, so that `explain` still knows it. */
function outline({ id = '', transport = '', sessionId }: PartEntry<unknown>): Omit<SenderConfig, 'declared_id'> {
  return { id, transport, session_id: sessionId, options: undefined };
}

export function receiverOf(entry: PartEntry<ReceiverConfig>): ReceiverConfig {
  return entry.value ?? { ...outline(entry), topics: Array.isArray(entry.topics) ? entry.topics : [] };
}

/** The senders that run for a declared one: itself, or several where its transport splits it. */
export function sendersOf(entry: PartEntry<SenderConfig>): SenderConfig[] {
  const { value, spec } = entry;
  if (!spec?.sender) return [];
  const { id, transport, session_id, options } = value ?? outline(entry);
  const sender: SenderConfig = { id, transport, session_id, options, declared_id: id };
  const pieces = value && spec.sender.split?.(options as never);
  return pieces?.map((piece) => ({ ...sender, id: `${id}/${piece.name}`, options: piece.options })) ?? [sender];
}

/** The filters that a receiver subscribes to, if that is how it chooses messages. */
export function filtersOf(entry: PartEntry<ReceiverConfig> | undefined): string[] | undefined {
  return entry?.spec?.receiver?.filtersTopics && receiverOf(entry).topics.map((topic) => String(peek(topic, 'topic')));
}

export function outboxCap(
  { value }: PartEntry<WrittenSender>,
  { outbox }: Stores,
  max_count: number | undefined,
): OutboxCap {
  return {
    max_bytes: value?.outbox?.max_bytes ?? outbox.options.max_bytes,
    ...whenFull(value?.outbox?.on_full ?? outbox.options.on_full),
    max_count,
  };
}

/** With `outbox` undefined, remote senders use theirs and the rest are direct. A stream has none. */
export function targetsOf(
  entry: PartEntry<SenderConfig>,
  outbox: boolean | undefined,
  cap: OutboxCap,
): Binding['targets'] {
  const kind = entry.spec?.sender?.kind ?? 'local';
  return sendersOf(entry).map(
    ({ id, transport, options }): Target => ({
      sender_id: id,
      transport,
      kind,
      through_outbox: kind !== 'stream' && (outbox ?? kind === 'remote'),
      cap,
      path: kind === 'stream' ? (options as { path?: string } | undefined)?.path : undefined,
    }),
  );
}
