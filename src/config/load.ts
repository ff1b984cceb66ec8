import { dirname, resolve } from 'node:path';
import type * as z from 'zod';
import type { Check, PartKind, Report, Surroundings } from '../connectors/spec.ts';
import { type Address, parseAddress } from '../core/address.ts';
import { OperatorError } from '../core/errors.ts';
import { DESTINATIONS, REMOTE } from '../core/fields.ts';
import { featureSpecs } from '../features/specs.ts';
import type { RouteSource, Routing } from '../pipeline/model.ts';
import { readVariablesFile } from '../platform/variables.ts';
import type { Config } from './config.ts';
import { type Declared, filtersOf, type PartEntry, receiverOf, sendersOf } from './declared.ts';
import { FlowReader } from './flows/flows.ts';
import { LISTS, readLists } from './gobridge/lists.ts';
import { deliveryPolicySchema } from './gobridge/route-schema.ts';
import { resolvePolicy } from './gobridge/routes.ts';
import { type Stores, storePath, storesSchema, whenFull } from './gobridge/stores.ts';
import { UNUSED_KEYS } from './gobridge/unused-keys.ts';
import { type Place, placeAt } from './place.ts';
import { checkPorts } from './ports.ts';
import { isMapping, peek, Reader, suggestion } from './reader.ts';
import { findSecrets, isSecretName, type SecretsMode } from './secrets.ts';
import { type Sections, sectionSchemas } from './sections.ts';
import { Source } from './source.ts';
import { VariableLookup } from './variables.ts';

export { ConfigError, type Problem } from './problems.ts';

export interface LoadOptions {
  /** Named in errors. Relative paths in the config start from its folder. */
  file: string;
  /** What needs a secret that is not read is not judged. Only the result of `read` is fit to run. */
  secrets: SecretsMode;
  /** Stands in for the text of the box's variables file. */
  variables?: string | undefined;
  overrides?: { stateDir?: string | undefined; listen?: string | undefined } | undefined;
}

/** Throws ConfigError with every problem in the file. */
export async function loadConfig(content: string | Uint8Array, options: LoadOptions): Promise<Config> {
  const directory = dirname(resolve(options.file));
  const source = new Source(content, options.file);
  const variables = new VariableLookup(
    () => options.variables ?? (options.secrets === 'skip' ? '' : readVariablesFile(directory)),
  );
  const reader = new Reader(source, directory, options.secrets, variables);
  checkTopLevel(source);

  const sections = readSections(reader);
  const stores = reader.section('stores', storesSchema.prefault({}));
  const declared = readLists(reader, stores);
  const flows = new FlowReader(reader, { declared, stores, gatewayId: sections.bridge.id });
  const features = readFeatures(reader, flows);
  const heirs = flows.finish();
  checkReceiversAreRouted(source, declared);
  completeParts(declared);

  const config: Config = {
    ...sections,
    bridge: { ...sections.bridge, state_dir: stateDirectory(sections, stores, directory, options) },
    sessions: declared.sessions.flatMap(({ value }) => value ?? []),
    receivers: declared.receivers.map(receiverOf),
    senders: declared.senders.flatMap(sendersOf),
    routing: { ...resolveRouting(declared, stores), heirs },
    features,
    directory,
    secrets: [],
    variables: variables.used,
    unread: [...reader.unreadCauses.values()],
  };
  if (options.overrides?.listen !== undefined) config.http.listen = listenOverride(options.overrides.listen);
  checkWhole(reader, declared, config);
  source.throwIfFaulty();
  config.secrets = [
    ...findSecrets({ ...config, routing: undefined }),
    ...[...variables.used].flatMap(([name, value]) => (isSecretName(name) && value) || []),
    ...declared.senders.flatMap(({ spec, value }) => (value && spec?.sender?.secrets?.(value.options as never)) ?? []),
  ];
  return config;
}

function checkTopLevel(source: Source): void {
  const { value } = source;
  if (!isMapping(value) || Object.keys(value).length === 0) {
    source.report([], value === null ? 'the file is empty' : 'expected sections such as broker and flows');
    source.throwIfFaulty();
  }
  const known = [...Object.keys(sectionSchemas), 'stores', 'remotes', 'flows', ...LISTS, ...featureSpecs.keys()];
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

function readSections(reader: Reader): Sections {
  const schemas = Object.entries<z.ZodType>(sectionSchemas);
  return Object.fromEntries(
    schemas.map(([name, schema]) => [name, reader.section(name, schema, UNUSED_KEYS[name])]),
  ) as Sections;
}

function readFeatures(reader: Reader, flows: FlowReader): Config['features'] {
  reader.resolvers.set(DESTINATIONS, (value, path) => flows.featureRoute(value, path));
  reader.resolvers.set(REMOTE, (value, path) => flows.connectionOf(value, path));
  const features: Config['features'] = {};
  for (const [name, { schema }] of featureSpecs) {
    const written = peek(reader.source.value, name);
    const section = written === undefined ? undefined : reader.parse(schema, written, [name]);
    if (section !== undefined) features[name] = section;
  }
  return features;
}

function checkReceiversAreRouted(source: Source, { receivers, routes }: Declared): void {
  // A route with a mistake is missing here.
  if (source.problems.length > 0) return;
  const routed = new Set(routes.map(({ receiver_id }) => receiver_id));
  for (const { id = '', path } of receivers) {
    if (!routed.has(id)) source.report(path, `no route takes from "${id}", so its messages would be lost`);
  }
}

/** Fills in what a part's own entry cannot tell. */
function completeParts({ sessions, receivers, senders }: Declared): void {
  const receiving = new Set(receivers.map(({ sessionId }) => sessionId));
  for (const { value: session } of sessions) {
    if (!session) continue;
    session.receives = receiving.has(session.id);
    session.session_mode ??= session.receives ? 'persistent' : 'ephemeral';
  }
  for (const { value: receiver } of receivers) if (receiver) receiver.topics ??= [];
  for (const { value: sender } of senders) if (sender) sender.declared_id = sender.id;
}

function resolveRouting({ receivers, routes }: Declared, { dlq }: Stores): Routing {
  const sources = receivers.flatMap((entry): RouteSource[] => {
    if (!entry.spec?.receiver) return [];
    const { whenFull, announced = false } = entry.spec.receiver;
    return [{ id: entry.id ?? '', when_full: whenFull, announced, filters: filtersOf(entry) }];
  });
  const { max_bytes, on_full } = dlq.options;
  return {
    sources,
    routes,
    default_policy: resolvePolicy(deliveryPolicySchema.parse({})),
    dead_letters: { cap: { max_bytes, ...whenFull(on_full) }, redrive_window: dlq.auto_redrive_window },
  };
}

/** The checks that compare one part of the file with another. */
function checkWhole(reader: Reader, declared: Declared, config: Config): void {
  const { source } = reader;
  // A section that is wrong or unread stands in with default ports, which may clash where its own would not.
  if (source.problems.length === 0 && !reader.hasUnreadPort)
    checkPorts(config, (path, message) => source.report(path, message));

  const valid = <T extends { options: unknown }>(parts: T[]): T[] => parts.filter((part) => part.options !== undefined);
  const surroundings: Surroundings = { ...config, receivers: valid(config.receivers), senders: valid(config.senders) };
  const reportBelow =
    (place: Place): Report =>
    (below, message) =>
      reader.report(place, below, message);
  const checkParts = (kind: PartKind, entries: readonly PartEntry<unknown>[]): void => {
    for (const { place, value, spec } of entries) {
      if (value !== undefined)
        (spec?.[kind]?.check as Check<unknown> | undefined)?.(value, reportBelow(place), surroundings);
    }
  };
  checkParts('session', declared.sessions);
  checkParts('receiver', declared.receivers);
  checkParts('sender', declared.senders);
  for (const [name, section] of Object.entries(config.features))
    featureSpecs.get(name)?.check?.(section as never, reportBelow(placeAt([name])), surroundings);

  const mqttSessions = declared.sessions.filter(({ transport }) => transport === 'mqtt').length;
  if (mqttSessions > (config.bridge.max_mqtt_sessions || mqttSessions)) {
    source.report(['bridge', 'max_mqtt_sessions'], `the file has ${mqttSessions} mqtt sessions`);
  }
}

function stateDirectory({ bridge }: Sections, stores: Stores, directory: string, { overrides }: LoadOptions): string {
  if (overrides?.stateDir) return resolve(overrides.stateDir);
  const path = storePath(stores);
  return resolve(directory, bridge.state_dir ?? (path ? dirname(path) : 'state'));
}

function listenOverride(text: string): Address {
  const address = parseAddress(text);
  if (!address)
    throw new OperatorError(`--listen: expected HOST:PORT, such as 127.0.0.1:8080, not "${text}"`, { exitCode: 2 });
  return address;
}
