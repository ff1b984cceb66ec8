// Each transport's options, under the flat names that flows use.
import * as z from 'zod';
import { flatKeys } from '../src/config/flows/settings.ts';
import {
  KEEP_FLAGS,
  keysBesideFrom,
  keysBesideTo,
  keysOnRemote,
  REMOTE_TRANSPORTS,
  topicKeys,
} from '../src/config/flows/transports.ts';
import { partKeys } from '../src/config/gobridge/part-schema.ts';
import { credentialsUri } from '../src/connectors/credentials-schema.ts';
import type { PartKind } from '../src/connectors/spec.ts';
import { TRANSPORTS } from '../src/connectors/specs.ts';
import { tlsSchema } from '../src/connectors/tls-schema.ts';
import { code, groupBy, jsonSchemaOf, keyTable, type Row, rowsOf, type SeeAlso, table } from './reference-tables.ts';

export const PART_KINDS: PartKind[] = ['session', 'receiver', 'sender'];

const SHARED = { tls: tlsSchema, credentials_uri: credentialsUri() };
const SEE_SHARED: SeeAlso = Object.fromEntries(Object.keys(SHARED).map((key) => [key, '[shared keys](#shared-keys)']));

/** The transports that need no remote: the key that stands for each in a flow, and the option that this key fills. */
const LOCAL: Record<string, { from?: string; to: string; fills: string; defaults?: Record<string, unknown> }> = {
  broker: { to: 'topic', fills: 'topic', defaults: KEEP_FLAGS },
  http: { from: 'post', to: 'stream', fills: 'path' },
  queue: { from: 'queue', to: 'queue', fills: 'queue', defaults: { group: 'flows' } },
};

interface Option extends Row {
  inFlows: string[];
  /** Where GoBridge's lists nest it, such as `options.session`. */
  group: string;
}

const either = (places: string[]): string =>
  new Intl.ListFormat('en-GB', { type: 'disjunction' }).format(new Set(places));

function placesInFlows(transport: string, kind: PartKind, key: string, ofTopic: boolean): string[] {
  const local = LOCAL[transport];
  const side = kind === 'receiver' ? 'from' : 'to';
  const beside = kind !== 'session' && (side === 'from' ? keysBesideFrom : keysBesideTo)(transport).has(key);
  if (local) return beside && key !== local.fills ? [`beside ${code(local[side])} in ${code(side)}`] : [];
  const onRemote = !ofTopic && keysOnRemote(transport).has(key);
  return [...(onRemote ? ['on the remote'] : []), ...(beside ? [`in ${code(side)}`] : [])];
}

/** Flows and the lists differ in a few defaults. */
function withFlowDefault(transport: string, row: Row, ofTopic: boolean): Row {
  if (transport === 'mqtt' && row.name === 'client_id') return { ...row, ifAbsent: 'automatic; required in the lists' };
  const value = (LOCAL[transport] ?? REMOTE_TRANSPORTS[transport])?.defaults?.[row.name];
  if (!value || ofTopic) return row;
  return { ...row, ifAbsent: `${code(value)}${row.ifAbsent && `; in the lists ${row.ifAbsent}`}` };
}

function optionsOf(transport: string, kind: PartKind): Option[] {
  const own = flatKeys(TRANSPORTS.get(transport)?.[kind]?.options, ['options']);
  const ofTopic = kind === 'receiver' ? topicKeys(transport) : [];
  return [...own, ...ofTopic].flatMap(([key, { nested, schema }], index) => {
    const isOfTopic = index >= own.size;
    const group = [...(isOfTopic ? ['topics[]'] : []), ...nested.slice(0, -1)].join('.');
    const inFlows = placesInFlows(transport, kind, key, isOfTopic);
    return rowsOf(jsonSchemaOf(z.object({ [key]: schema })), SEE_SHARED).map((row) => ({
      ...withFlowDefault(transport, row, isOfTopic),
      inFlows,
      group,
    }));
  });
}

/** An option that receivers and senders both take is described once. */
function describeTransport(transport: string): string[] {
  const options = PART_KINDS.flatMap((kind) => optionsOf(transport, kind)).filter(({ inFlows }) => inFlows.length > 0);
  const rows = groupBy(options, ({ name, ifAbsent, meaning }) => [name, ifAbsent, meaning].join()).map((twins) => ({
    ...twins[0],
    where: either(twins.flatMap(({ inFlows }) => inFlows)),
  }));
  return groupBy(rows, ({ where }) => where).flatMap((keys) => [`**Options ${keys[0].where}:**`, keyTable(keys)]);
}

export const localOptions = (): string[] => Object.keys(LOCAL).flatMap(describeTransport);

export function remoteOptions(): string[] {
  const { session_mode } = partKeys.session;
  const shared = z.object({ ...SHARED, outbox: partKeys.sender.outbox, session_mode });
  return [
    '### Shared keys',
    'Every remote takes `outbox`, and MQTT and AMQP remotes take `session_mode`.',
    keyTable(rowsOf(jsonSchemaOf(shared))),
    ...Object.entries(REMOTE_TRANSPORTS).flatMap(([transport, { schemes }]) => [
      `### ${transport}`,
      `Schemes: ${schemes.map(code).join(', ')}.`,
      ...describeTransport(transport),
    ]),
  ];
}

const everyPart = (): { part: string; options: Option[] }[] =>
  [...TRANSPORTS.keys()].flatMap((transport) =>
    PART_KINDS.map((kind) => ({ part: `${code(transport)} ${kind}`, options: optionsOf(transport, kind) })),
  );

/** Most parts have all their options in `options`, and are left out. */
export function nestingInLists(): string {
  const rows = everyPart().flatMap(({ part, options }) => {
    const flat = options.filter(({ name, inFlows }) => inFlows.length > 0 && !name.includes('.'));
    const groups = groupBy(flat, ({ group }) => group).sort((a, b) => a.length - b.length);
    return groups.flatMap((keys, index) => {
      const [{ group }] = keys;
      const rest = index === groups.length - 1 && !group.startsWith('topics');
      if (rest && group === 'options') return [];
      const names = keys.map(({ name }) => code(name)).join(', ');
      return [[part, rest ? (index > 0 ? 'The rest' : 'All') : names, code(group)]];
    });
  });
  return table(['Part', 'Options', 'Go in'], rows);
}

/** What a flow says with `url`, `topic` or the key of its form. */
export function optionsOnlyInLists(): string {
  const options = everyPart().flatMap(({ part, options }) =>
    options
      .filter(({ inFlows }) => inFlows.length === 0)
      .map((row) => ({ ...row, part, name: `${row.group}.${row.name}` })),
  );
  const rows = groupBy(options, ({ name, meaning }) => name + meaning).map((twins) => {
    const [{ name, ifAbsent, meaning }] = twins;
    return [twins.map(({ part }) => part).join(', '), code(name), ifAbsent, meaning];
  });
  return table(['Part', 'Key', 'Default', 'Meaning'], rows);
}
