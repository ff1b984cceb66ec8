import { dirname, resolve } from 'node:path';
import type * as z from 'zod';
import type { Check, ReceiverConfig, Report, SenderConfig, SessionConfig } from '../connectors/spec.ts';
import { type Address, parseAddress } from '../core/address.ts';
import { OperatorError } from '../core/errors.ts';
import type { Config, ResolvedReceiver, ResolvedSender } from './config.ts';
import { checkLinks } from './gobridge/links.ts';
import { type Entry, type PartEntry, peek, peekText, readParts } from './gobridge/parts.ts';
import { bindingSchema, policySchema, routeSchema } from './gobridge/route-schema.ts';
import { type PartKind, type Sections, sectionSchemas } from './gobridge/schema.ts';
import { checkPorts } from './ports.ts';
import { isMapping, Reader, suggestion } from './reader.ts';
import { findSecrets } from './secrets.ts';
import { Source } from './source.ts';

export { ConfigError, type Problem } from './problems.ts';

const LISTS = ['sessions', 'receivers', 'senders', 'bindings', 'routes'];
const MAX_LIST_ENTRIES = 10_000;

export interface LoadOptions {
  /** Named in errors. Relative paths in the config start from its folder. */
  file: string;
  /** `skip` reads no variable or file. What needs one is not judged, and the result is not fit to run. */
  secrets: 'read' | 'skip';
  overrides?: { stateDir?: string | undefined; listen?: string | undefined } | undefined;
}

/** Throws ConfigError with every problem in the file. */
export async function loadConfig(content: string | Uint8Array, options: LoadOptions): Promise<Config> {
  const directory = dirname(resolve(options.file));
  const source = new Source(content, options.file);
  const reader = new Reader(source, options.secrets === 'read' ? directory : undefined);
  checkTopLevel(source);

  const sections = readSections(reader);
  const sessions = readParts<SessionConfig>(reader, 'session', list(source, 'sessions'), []);
  const receivers = readParts<ReceiverConfig>(reader, 'receiver', list(source, 'receivers'), sessions);
  const senders = readParts<SenderConfig>(reader, 'sender', list(source, 'senders'), sessions);
  const bindings = readEntries(reader, 'bindings', bindingSchema);
  const routes = readEntries(reader, 'routes', routeSchema);
  const report: Report = (path, message) => source.report(path, message);
  checkLinks({ sessions, receivers, senders, bindings, routes }, report);

  completeSessions(sessions, receivers, senders);
  const config: Config = {
    ...sections,
    bridge: { ...sections.bridge, state_dir: stateDirectory(sections, directory, options) },
    sessions: sessions.flatMap(({ value }) => value ?? []),
    receivers: receivers.flatMap(resolveReceiver),
    senders: senders.flatMap(resolveSender),
    bindings: bindings.flatMap(({ value }) => value ?? []),
    routes: routes.flatMap(({ value }) => value ?? []),
    default_policy: policySchema.parse({}),
    directory,
    secrets: [],
  };
  if (options.overrides?.listen !== undefined) config.http.listen = listenOverride(options.overrides.listen);
  // A section that is wrong or unread stands in with default ports, which may clash where its own would not.
  if (source.problems.length === 0 && !reader.hasUnreadPort) checkPorts(config, report);
  checkParts(reader, 'session', sessions, config);
  checkParts(reader, 'receiver', receivers, config);
  checkParts(reader, 'sender', senders, config);
  const mqttSessions = sessions.filter(({ transport }) => transport === 'mqtt').length;
  if (mqttSessions > (config.bridge.max_mqtt_sessions || mqttSessions)) {
    source.report(['bridge', 'max_mqtt_sessions'], `the file has ${mqttSessions} mqtt sessions`);
  }
  source.throwIfFaulty();
  config.secrets = findSecrets({ ...config, routes: [] });
  return config;
}

function checkTopLevel(source: Source): void {
  const { value } = source;
  if (!isMapping(value) || Object.keys(value).length === 0) {
    source.report([], value === null ? 'the file is empty' : 'expected sections such as receivers, senders and routes');
    source.throwIfFaulty();
  }
  const known = [...Object.keys(sectionSchemas), ...LISTS];
  const seen = new Set<string>();
  for (const key of Object.keys(value as object)) {
    const name = key.toLowerCase();
    if (seen.has(name)) source.report([key], 'this section is repeated in another letter case', 'key');
    // As in Compose files, `x-` keys are a place for YAML anchors.
    else if (!known.includes(name) && !name.startsWith('x-'))
      source.report([key], `unknown key${suggestion(key, known)}`, 'key');
    seen.add(name);
  }
}

/** A section that is wrong stands in with its defaults, so that the rest of the file can still be judged. */
function readSections(reader: Reader): Sections {
  const entries = Object.entries<z.ZodType>(sectionSchemas).map(([name, schema]) => {
    const written = peek(reader.source.value, name);
    return [name, reader.parse(schema, written, [name]) ?? schema.parse(written === undefined ? undefined : {})];
  });
  return Object.fromEntries(entries);
}

function list(source: Source, name: string): unknown[] {
  const items = peek(source.value, name) ?? [];
  if (Array.isArray(items) && items.length <= MAX_LIST_ENTRIES) return items;
  source.report(
    [name],
    Array.isArray(items) ? `at most ${MAX_LIST_ENTRIES} entries` : 'expected a list (lines that start with -)',
  );
  return [];
}

function readEntries<T>(
  reader: Reader,
  name: string,
  schema: z.ZodType<T>,
): (Entry<T> & { receiverId: string | undefined })[] {
  return list(reader.source, name).map((item, index) => ({
    path: [name, index],
    id: peekText(item, 'id'),
    receiverId: peekText(item, 'receiver_id'),
    value: reader.parse(schema, item, [name, index]),
  }));
}

function completeSessions(
  sessions: PartEntry<SessionConfig>[],
  receivers: PartEntry<ReceiverConfig>[],
  senders: PartEntry<SenderConfig>[],
): void {
  const receiving = new Set(receivers.map(({ sessionId }) => sessionId));
  for (const { value: session } of sessions) {
    if (!session) continue;
    session.receives = receiving.has(session.id);
    session.session_mode ??= session.receives ? 'persistent' : 'ephemeral';
  }
  for (const { value: receiver } of receivers) if (receiver) receiver.topics ??= [];
  for (const { value: sender } of senders) if (sender) sender.declared_id = sender.id;
}

/** A part whose options need an unread secret is kept without them, so that `explain` still knows it. */
function outline({ id = '', transport = '', sessionId }: PartEntry<unknown>): Omit<SenderConfig, 'declared_id'> {
  return { id, transport, session_id: sessionId, options: undefined };
}

function resolveReceiver(entry: PartEntry<ReceiverConfig>): ResolvedReceiver[] {
  const receiver = entry.value ?? { ...outline(entry), topics: Array.isArray(entry.topics) ? entry.topics : [] };
  return entry.spec?.receiver ? [{ ...receiver, when_full: entry.spec.receiver.whenFull }] : [];
}

function resolveSender(entry: PartEntry<SenderConfig>): ResolvedSender[] {
  const { value, spec } = entry;
  if (!spec?.sender) return [];
  const sender: ResolvedSender = { ...(value ?? outline(entry)), declared_id: entry.id ?? '', kind: spec.sender.kind };
  const pieces = value && spec.sender.split?.(value.options as never);
  return pieces?.map(({ name, options }) => ({ ...sender, id: `${sender.id}/${name}`, options })) ?? [sender];
}

function checkParts(reader: Reader, kind: PartKind, entries: readonly PartEntry<unknown>[], whole: Config): void {
  const valid = <T extends { options: unknown }>(parts: T[]): T[] => parts.filter((part) => part.options !== undefined);
  const config = { ...whole, receivers: valid(whole.receivers), senders: valid(whole.senders) };
  for (const { path, value, spec } of entries) {
    const check = spec?.[kind]?.check as Check<unknown> | undefined;
    if (value === undefined) continue;
    check?.(
      value,
      (below, message) => reader.hasUnread([...path, ...below]) || reader.source.report([...path, ...below], message),
      config,
    );
  }
}

function stateDirectory({ bridge, stores }: Sections, directory: string, { overrides }: LoadOptions): string {
  if (overrides?.stateDir) return resolve(overrides.stateDir);
  const storePath = [stores.dlq, stores.outbox, stores.managed_subscriptions].find(({ options }) => options.path)
    ?.options.path;
  return resolve(directory, bridge.state_dir ?? (storePath ? dirname(storePath) : 'state'));
}

function listenOverride(text: string): Address {
  const address = parseAddress(text);
  if (!address)
    throw new OperatorError(`--listen: expected HOST:PORT, such as 127.0.0.1:8080, not "${text}"`, { exitCode: 2 });
  return address;
}
