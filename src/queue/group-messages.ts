import { PARTITION_KEY } from '../core/identity.ts';
import type { Message } from '../core/message.ts';
import type { Group } from './group.ts';
import type { Entry } from './lease.ts';
import type { GroupMessage, GroupMessagePage } from './schemas.ts';

const PREVIEW_BYTES = 1024;
/** A page ends early once it has read this much, so that large messages cannot hold up the gateway. */
const MAX_READ_BYTES = 16 << 20;

function stateOf(entry: Entry | undefined): GroupMessage['state'] {
  if (entry?.withdrawn) return 'dead_lettering';
  if (entry?.lease?.held) return 'held';
  if (entry?.behindItsKey) return 'behind_key';
  return entry?.deliveries ? 'retrying' : 'waiting';
}

function describe(group: Group, offset: number, message: Message, payloadBytes: number): GroupMessage {
  const entry = group.progress.entry(offset);
  const lease = entry?.lease?.held ? entry.lease : undefined;
  return {
    offset,
    id: message.id,
    subject: message.subject,
    state: stateOf(entry),
    received_at: new Date(message.receivedAt).toISOString(),
    age_ms: Math.max(0, Date.now() - message.receivedAt),
    deliveries: entry?.deliveries ?? 0,
    failures: entry?.failures ?? 0,
    holder: lease && {
      name: lease.member.consumer.name,
      protocol: lease.member.consumer.protocol,
      held_ms: Math.round(performance.now() - lease.givenAt),
    },
    partition_key: message.headers[PARTITION_KEY],
    headers: message.headers,
    payload_bytes: message.payload.length,
    payload: message.payload.toString('base64', 0, payloadBytes),
  };
}

/** What a group has yet to settle, oldest first, with the start of each payload. Looking delivers nothing. */
export function listGroupMessages(group: Group, from: number, limit: number): GroupMessagePage {
  const page = { lag: group.progress.size, end: group.queue.log.flushedEnd };
  const messages: GroupMessage[] = [];
  let bytes = 0;
  for (const { sequence, stored, size } of group.progress.unsettled(from)) {
    if (messages.length === limit || bytes >= MAX_READ_BYTES) return { ...page, messages, next: sequence };
    bytes += size;
    if (group.isFor(stored)) messages.push(describe(group, sequence, stored.message, PREVIEW_BYTES));
  }
  return { ...page, messages };
}

/** One of them, with its whole payload. */
export function findGroupMessage(group: Group, offset: number): GroupMessage | undefined {
  const [found] = group.progress.unsettled(offset);
  if (found?.sequence !== offset || !group.isFor(found.stored)) return undefined;
  return describe(group, offset, found.stored.message, found.stored.message.payload.length);
}
