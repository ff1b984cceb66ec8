import * as z from 'zod';
import type { KeyPath, SessionConfig } from '../../connectors/spec.ts';
import { identifier } from '../../core/fields.ts';
import { mapPlaceholders } from '../../pipeline/address.ts';
import type { Binding, RouteConfig } from '../../pipeline/model.ts';
import { stepsSchema } from '../../pipeline/steps/schema.ts';
import { addressFor, addressProblem, wildcardFilters } from '../addresses.ts';
import { type Declared, outboxCap, type PartEntry, targetsOf, type WrittenSender } from '../declared.ts';
import { deliveryPolicySchema } from '../gobridge/route-schema.ts';
import { resolvePolicy } from '../gobridge/routes.ts';
import type { Stores } from '../gobridge/stores.ts';
import { placeAt } from '../place.ts';
import { isMapping, type Reader } from '../reader.ts';
import { formatPath } from '../source.ts';
import { type FlowDestination, FlowDestinations } from './destinations.ts';
import { digest, distinctIds, readable } from './ids.ts';
import { overlaps } from './overlap.ts';
import { buildPart } from './parts.ts';
import { findRemote, type Remotes, readRemotes } from './remotes.ts';
import { knownSettings, settingsOf } from './settings.ts';
import { type FlowSource, readFilters, Sources } from './sources.ts';

/** A flow's keys, apart from `from`, `except` and `to`. */
export const flowFields = z.strictObject({
  id: identifier().optional().describe('Its name in the console, in metrics and in dead letters. Default: `FROM->TO`.'),
  steps: stepsSchema,
  policy: deliveryPolicySchema.prefault({}),
});

const FLOW_KEYS = ['from', 'except', 'to', ...Object.keys(flowFields.shape)];

interface Flow extends z.output<typeof flowFields> {
  path: KeyPath;
  /** Undefined if a feature feeds it. */
  number: number | undefined;
  source: FlowSource;
  except: string[];
  destinations: FlowDestination[];
  /** As the file has it. */
  written: unknown;
}

interface Context {
  /** What GoBridge's lists declare. `finish` adds to it. */
  declared: Declared;
  stores: Stores;
  gatewayId: string;
}

const namesOf = (destinations: readonly FlowDestination[]): string =>
  readable([...new Set(destinations.map(({ name }) => name))].sort().join());

/** Reads `remotes` and `flows`, and the destinations that features name, into sessions, receivers, senders and routes. */
export class FlowReader {
  readonly #reader: Reader;
  readonly #context: Context;
  readonly #remotes: Remotes;
  readonly #sessions: PartEntry<SessionConfig>[] = [];
  readonly #sources: Sources;
  readonly #destinations: FlowDestinations;
  readonly #flows: Flow[];

  constructor(reader: Reader, context: Context) {
    this.#reader = reader;
    this.#context = context;
    this.#remotes = readRemotes(reader, context.gatewayId);
    for (const remote of this.#remotes.values()) {
      if (remote?.sessionId) this.#sessions.push(buildPart(reader, 'session', { ...remote, id: remote.sessionId }));
    }
    this.#sources = new Sources(reader, this.#remotes, context.declared.receivers);
    this.#destinations = new FlowDestinations(reader, this.#remotes, context.declared.senders);
    this.#flows = reader.list('flows').flatMap((written, index) => this.#readFlow(written, index) ?? []);
  }

  /** For a `to` in a feature's section: the id of a route that only the feature feeds. */
  featureRoute(written: unknown, path: KeyPath): string | undefined {
    const destinations = this.#destinations.read({ value: written, path });
    if (!destinations) return undefined;
    const name = String(path[0]);
    const id = `${name}->${namesOf(destinations)}~${digest(written)}`;
    // A feature's messages have subjects such as $alerts/ID/SUBJECT, so an address can use {+1} and {#}.
    const source = { receiverId: name, name, label: name, filters: [`$${name}/+/#`], selects: true };
    if (!this.#flows.some((flow) => flow.id === id))
      this.#flows.push({
        ...flowFields.parse({}),
        id,
        path,
        number: undefined,
        source,
        except: [],
        destinations,
        written,
      });
    return id;
  }

  /** For the name of a remote in a feature's section: its session. */
  connectionOf(written: unknown, path: KeyPath): SessionConfig | undefined {
    const remote = findRemote(this.#reader, this.#remotes, { value: written, path });
    if (remote && remote.transport !== 'mqtt')
      this.#reader.source.report(path, `expected an MQTT remote, and this one is ${remote.transport}`);
    return this.#sessions.find(({ id, transport }) => id === remote?.name && transport === 'mqtt')?.value;
  }

  /** Adds its parts and routes to those declared. Returns `Routing.heirs`. */
  finish(): Record<string, string> {
    const { declared } = this.#context;
    this.#add('session', declared.sessions, this.#sessions);
    this.#add('sender', declared.senders, this.#destinations.build());
    const senders = new Map(declared.senders.map((sender) => [sender.id, sender]));
    this.#subscribe(senders);
    this.#add('receiver', declared.receivers, this.#sources.build());
    declared.routes.push(...this.#routes(senders));
    return this.#destinations.heirs;
  }

  #readFlow(written: unknown, index: number): Flow | undefined {
    const reader = this.#reader;
    const path = ['flows', index];
    if (!isMapping(written)) {
      reader.source.report(path, 'expected a flow, with from and to');
      return undefined;
    }
    const isStep = (key: string): boolean => key in (stepsSchema.unwrap().element.in.shape as object);
    const settings = knownSettings(reader, settingsOf(written, path), FLOW_KEYS, (key) =>
      isStep(key) ? `this is a step; write steps: [{ ${key}: … }]` : undefined,
    );
    const setting = (key: string) => settings.get(key) ?? { value: undefined, path: [...path, key] };
    const source = this.#sources.read(setting('from'));
    const except = settings.has('except') ? readFilters(reader, setting('except')) : [];
    const destinations = this.#destinations.read(setting('to'));
    const own = Object.keys(flowFields.shape).map((key) => [key, setting(key).value]);
    const fields = reader.parse(flowFields, Object.fromEntries(own), path) ?? flowFields.parse({});
    if (source && except && destinations)
      return { ...fields, path, number: index + 1, source, except, destinations, written };
    source?.subscribe?.(() => ({}));
    return undefined;
  }

  #add<T>(kind: string, declared: PartEntry<T>[], own: readonly PartEntry<T>[]): void {
    const taken = new Map(declared.map((entry) => [entry.id, entry]));
    for (const entry of own) {
      const other = taken.get(entry.id);
      if (!other) declared.push(entry);
      else this.#reader.source.report([...other.path, 'id'], `${formatPath(entry.path)} makes a ${kind} with this id`);
    }
  }

  /** A flow from an MQTT remote into another broker keeps the retain flag, and takes back nothing that was sent up. */
  #subscribe(senders: ReadonlyMap<string | undefined, PartEntry<WrittenSender>>): void {
    const published = new Map<string | undefined, Set<string>>();
    for (const { source, destinations } of this.#flows) {
      for (const { senderId, address } of destinations) {
        const session = senders.get(senderId)?.sessionId;
        const filters = published.get(session) ?? new Set();
        for (const filter of publishedUnder(address, source.filters)) filters.add(filter);
        published.set(session, filters);
      }
    }
    const sentUp = new Map([...published].map(([session, filters]) => [session, [...filters]]));
    for (const { source, destinations } of this.#flows) {
      const transports = destinations.map(({ senderId }) => senders.get(senderId)?.transport);
      const own = sentUp.get(source.receiverId) ?? [];
      source.subscribe?.((filter) => ({
        retain_as_published: transports.includes('broker') || transports.includes('mqtt'),
        no_local: transports.includes('broker') && own.some((other) => overlaps(filter, other)),
      }));
    }
  }

  #routes(senders: ReadonlyMap<string | undefined, PartEntry<WrittenSender>>): RouteConfig[] {
    const flows = this.#flows;
    const ids = distinctIds(
      flows.map(({ id, source, destinations, written }) =>
        id ? { name: id, content: id } : { name: `${source.name}->${namesOf(destinations)}`, content: written },
      ),
    );
    const bindingIds = distinctIds(
      flows.flatMap(({ id, number, source, destinations }) =>
        destinations.map(({ name, senderId, address, overrides }) => ({
          name: `${(number && id) ?? source.name}->${name}`,
          content: [senderId, address, overrides],
        })),
      ),
    ).values();
    const firsts = new Map<string, string>(this.#context.declared.routes.map(({ id }) => [id, 'a route']));
    return flows.map((flow, index): RouteConfig => {
      const { path, number, source, except, destinations, steps, policy } = flow;
      const id = ids[index] as string;
      const first = firsts.get(id);
      if (first && flow.id) this.#reader.source.report([...path, 'id'], `${first} already has this id`);
      else if (first) this.#reader.source.report(path, `this repeats ${first}, so each message would arrive twice`);
      firsts.set(id, first ?? formatPath(path));

      const bindings = new Map<string, Binding>();
      for (const destination of destinations) {
        const bindingId = bindingIds.next().value as string;
        const sender = senders.get(destination.senderId);
        if (bindings.has(bindingId)) this.#reader.source.report(destination.path, 'this destination is listed twice');
        if (sender) bindings.set(bindingId, this.#binding(bindingId, flow, destination, sender));
      }
      const only = source.selects ? source.filters : undefined;
      return {
        id,
        receiver_id: source.receiverId,
        topics: only || except.length > 0 ? { only, except } : undefined,
        flow: number === undefined ? undefined : { number, from: source.label },
        steps,
        bindings: [...bindings.values()],
        choice: { type: 'fixed', binding_ids: [...bindings.keys()] },
        policy: resolvePolicy(policy),
      };
    });
  }

  #binding(
    id: string,
    { source, policy }: Flow,
    destination: FlowDestination,
    sender: PartEntry<WrittenSender>,
  ): Binding {
    const { senderId, addressPath, overrides, label } = destination;
    const address = addressFor(destination.address, sender);
    const problem = addressProblem(address, source.filters, sender);
    if (problem) this.#reader.report({ ...placeAt(addressPath), reword: sender.place.reword }, [], problem);
    const targets = targetsOf(sender, undefined, outboxCap(sender, this.#context.stores, policy.max_outbox_depth));
    return {
      id,
      sender_id: senderId,
      address,
      filters: wildcardFilters(address, source.filters),
      overrides,
      label,
      for_people: (sender.value && sender.spec?.sender?.forPeople?.(sender.value.options as never)) || undefined,
      targets,
    };
  }
}

/** Filters that match every topic which this address can come to. */
function publishedUnder(address: string, sourceFilters: readonly string[]): string[] {
  return (sourceFilters.length > 0 ? sourceFilters : ['#']).map((filter) => {
    const levels = mapPlaceholders(address || '{subject}', (name) => (name === 'subject' ? filter : '#')).split('/');
    const open = levels.findIndex((level) => level.includes('#'));
    const closed = open < 0 ? levels : [...levels.slice(0, open), '#'];
    return closed.map((level) => (level.includes('+') ? '+' : level)).join('/');
  });
}
