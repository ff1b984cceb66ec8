import * as z from 'zod';
import { withoutShare } from '../../connectors/mqtt/topics.ts';
import type { KeyPath, ReceiverConfig } from '../../connectors/spec.ts';
import { TRANSPORTS } from '../../connectors/specs.ts';
import { checked } from '../../core/fields.ts';
import { writtenFilterProblem } from '../../match/topic-slips.ts';
import { filtersOf, type PartEntry } from '../declared.ts';
import { isMapping, type Reader } from '../reader.ts';
import { formatPath } from '../source.ts';
import { declaredId, formOf, itemsOf, optionsBeside, textOf } from './forms.ts';
import { readable } from './ids.ts';
import { overlaps, shareOf, withoutOverlaps } from './overlap.ts';
import { Parts, partKeys } from './parts.ts';
import { findRemote, type Remote, type Remotes } from './remotes.ts';
import { implied, merged, nest, only, type Setting, type Settings, settingsOf } from './settings.ts';
import { keysBesideFrom, topicKeys } from './transports.ts';

const MAX_FILTERS = 1000;
/** Each is compared with the others, to find overlaps. */
const MAX_SUBSCRIPTIONS = 2000;
const FORMS = ['topic', 'remote', 'post', 'queue', 'receiver'];

/** One entry of a receiver's `topics`, parsed. */
type Topic = { topic: string };

export interface FlowSource {
  receiverId: string;
  /** Its part of a flow's id. */
  name: string;
  label: string;
  /** What `{#}` and `{+1}` refer to. */
  filters: string[];
  /** Its receiver may bring more than `filters` match. */
  selects: boolean;
  /** Set for an MQTT remote, whose subscriptions depend on where the flow leads. */
  subscribe?: ((defaults: (filter: string) => Record<string, unknown>) => void) | undefined;
}

export function readFilters(reader: Reader, setting: Setting): string[] | undefined {
  const items = itemsOf(setting);
  if (items.length === 0 || items.length > MAX_FILTERS) {
    reader.source.report(setting.path, `expected 1 to ${MAX_FILTERS} topic filters`);
    return undefined;
  }
  const filters = items.map(({ value, path }) => {
    if (!isMapping(value)) return reader.parse(checked(writtenFilterProblem), value, path);
    reader.source.report(path, 'a list here holds only topic filters; give each other source a flow of its own');
    return undefined;
  });
  return filters.every((filter) => filter !== undefined) ? filters : undefined;
}

/** The stronger of each option of two subscriptions: the higher QoS, and every flag that either has. */
function strongest<T>(one: T, other: T): T {
  if (!isMapping(one) || !isMapping(other)) return (other ?? 0) > (one ?? 0) ? other : one;
  return Object.fromEntries(
    Object.keys({ ...one, ...other }).map((key) => [key, strongest(one[key], other[key])]),
  ) as T;
}

const asWritten = (setting: Setting): string =>
  itemsOf(setting)
    .map(({ value }) => String(value))
    .sort()
    .join();

/** Reads each `from`, and makes the receivers that they need. */
export class Sources {
  readonly #reader: Reader;
  readonly #remotes: Remotes;
  readonly #declared: readonly PartEntry<ReceiverConfig>[];
  readonly #parts: Parts<ReceiverConfig>;
  /** By receiver. A topic with a mistake is undefined. */
  readonly #topics = new Map<string, { topic: Topic | undefined; path: KeyPath }[]>();
  readonly #subscriptionCounts = new Map<string, number>();

  constructor(reader: Reader, remotes: Remotes, declared: readonly PartEntry<ReceiverConfig>[]) {
    this.#reader = reader;
    this.#remotes = remotes;
    this.#declared = declared;
    this.#parts = new Parts(reader, 'receiver');
  }

  /** Undefined once the mistake has been reported. */
  read(from: Setting): FlowSource | undefined {
    if (!isMapping(from.value)) return this.#broker(from);
    const settings = settingsOf(from.value, from.path);
    const form = formOf(this.#reader, settings, from.path, FORMS);
    const chosen = settings.get(form ?? '');
    if (!chosen) return undefined;
    if (form === 'remote') return this.#remote(chosen, settings, from.path);
    if (form === 'post') return this.#local('post', 'http', 'path', settings, from.path);
    if (form === 'queue') return this.#local('queue', 'queue', 'queue', settings, from.path);
    optionsBeside(this.#reader, settings, [form as string, 'topic'], new Map());
    return form === 'topic' ? this.#broker(chosen) : this.#receiver(chosen, settings.get('topic'));
  }

  build(): PartEntry<ReceiverConfig>[] {
    return this.#parts.build().map((entry) => {
      const wanted = this.#topics.get(entry.id ?? '') ?? [];
      const valid = wanted.flatMap(({ topic }) => topic ?? []);
      const unique = [...new Map(valid.map((topic) => [topic.topic, topic])).values()];
      const topics = entry.transport === 'mqtt' ? withoutOverlaps(valid, strongest) : unique;
      this.#checkShares(wanted);
      return {
        ...entry,
        topics,
        value: entry.value && valid.length === wanted.length ? { ...entry.value, topics } : undefined,
      };
    });
  }

  #broker(setting: Setting): FlowSource | undefined {
    const filters = readFilters(this.#reader, setting);
    if (!filters) return undefined;
    const name = readable(asWritten(setting));
    const receiverId = `topic:${name}`;
    this.#parts.request({ id: receiverId, transport: 'broker', path: setting.path, settings: new Map() });
    for (const item of itemsOf(setting)) this.#addTopic(receiverId, 'broker', new Map([['topic', item]]), item.path);
    return { receiverId, name, label: filters.join(', '), filters, selects: false };
  }

  /** `key` is the transport's own name for what the form's key says. */
  #local(form: string, transport: string, key: string, settings: Settings, path: KeyPath): FlowSource | undefined {
    const chosen = settings.get(form) as Setting;
    const keys = new Map([...partKeys('receiver', transport)].filter(([name]) => name !== key));
    const options = optionsBeside(this.#reader, settings, [form], keys);
    const text = textOf(this.#reader, chosen);
    if (text === undefined) return undefined;
    const group = options.get('group');
    const id = `${form}:${readable(String(chosen.value))}${group ? `:${readable(String(group.value))}` : ''}`;
    // A group is filed under its name, so that name does not follow the flow's.
    const inherited = merged(implied({ group: 'flows' }, path), new Map([[key, chosen]]));
    this.#parts.request({ id, transport, path, inherited, settings: options });
    return {
      receiverId: id,
      name: id,
      label: `${form === 'post' ? 'POST' : form} ${text}`,
      filters: [],
      selects: false,
    };
  }

  #receiver(setting: Setting, topic: Setting | undefined): FlowSource | undefined {
    const id = declaredId(this.#reader, setting, 'receiver', this.#declared);
    const own = topic && readFilters(this.#reader, topic);
    if (id === undefined || (topic && !own)) return undefined;
    const filters = own ?? filtersOf(this.#declared.find((receiver) => receiver.id === id)) ?? [];
    const name = topic ? `${id}:${readable(asWritten(topic))}` : id;
    return {
      receiverId: id,
      name,
      label: `receiver ${id}${own ? `: ${own.join(', ')}` : ''}`,
      filters,
      selects: !!own,
    };
  }

  #remote(setting: Setting, settings: Settings, path: KeyPath): FlowSource | undefined {
    const remote = findRemote(this.#reader, this.#remotes, setting);
    if (!remote) return undefined;
    const { name, transport, kind } = remote;
    if (!TRANSPORTS.get(transport)?.receiver) {
      this.#reader.source.report(setting.path, `a ${transport} remote can only be sent to`);
      return undefined;
    }
    const formKeys = kind.topic === 'none' ? ['remote'] : ['remote', 'topic'];
    const options = optionsBeside(this.#reader, settings, formKeys, keysBesideFrom(transport), remote);
    if (kind.topic === 'none') return this.#consumer(remote, name, name, options, path);
    const topic = settings.get('topic') ?? { value: undefined, path: [...path, 'topic'] };
    if (transport === 'mqtt') return this.#subscription(remote, topic, options, path);

    const text = textOf(this.#reader, topic);
    if (text === undefined) return undefined;
    const id = `${name}:${readable(String(topic.value))}`;
    const ofTopic = merged(options, new Map([[kind.topic === 'address' ? 'address' : 'topic', topic]]));
    if (kind.topic !== 'address') this.#addTopic(id, transport, ofTopic, path);
    return this.#consumer(remote, id, `${name}: ${text}`, ofTopic, path);
  }

  /** A queue's consumer. Flows that name the same queue share it, so that each gets every message. */
  #consumer(remote: Remote, id: string, label: string, settings: Settings, path: KeyPath): FlowSource {
    const { transport, sessionId } = remote;
    this.#parts.request({ id, transport, sessionId, path, inherited: remote.settings, settings });
    return { receiverId: id, name: id, label, filters: [], selects: false };
  }

  /** An MQTT session has one receiver, whose messages each flow then chooses from. */
  #subscription(remote: Remote, topic: Setting, options: Settings, path: KeyPath): FlowSource | undefined {
    const filters = readFilters(this.#reader, topic);
    if (!filters) return undefined;
    const count = (this.#subscriptionCounts.get(remote.name) ?? 0) + filters.length;
    this.#subscriptionCounts.set(remote.name, count);
    if (count > MAX_SUBSCRIPTIONS) {
      this.#reader.source.report(
        remote.path,
        `flows take more than ${MAX_SUBSCRIPTIONS} filters from this remote; use wildcards`,
      );
      return undefined;
    }
    const ofReceiver = only(options, (key) => partKeys('receiver', 'mqtt').has(key));
    return {
      ...this.#consumer(remote, remote.name, `${remote.name}: ${filters.join(', ')}`, ofReceiver, path),
      name: `${remote.name}:${readable(asWritten(topic))}`,
      filters: filters.map(withoutShare),
      selects: true,
      subscribe: (defaults) => {
        for (const [index, item] of itemsOf(topic).entries()) {
          const settings = merged(
            implied(defaults(filters[index] as string), path),
            options,
            new Map([['topic', item]]),
          );
          this.#addTopic(remote.name, 'mqtt', settings, path);
        }
      },
    };
  }

  #addTopic(receiverId: string, transport: string, settings: Settings, path: KeyPath): void {
    const schema = TRANSPORTS.get(transport)?.receiver?.topic ?? z.never();
    const [value, place] = nest(topicKeys(transport), settings, path);
    const topics = this.#topics.get(receiverId) ?? [];
    topics.push({
      topic: this.#reader.parse(schema, value, place) as Topic | undefined,
      path: place.pathOf(['topic']),
    });
    this.#topics.set(receiverId, topics);
  }

  /** Nothing tells which subscription brought a message, so each flow would get both copies. */
  #checkShares(wanted: readonly { topic: Topic | undefined; path: KeyPath }[]): void {
    const valid = wanted.flatMap(({ topic, path }) => (topic ? [{ filter: topic.topic, path }] : []));
    for (const { filter, path } of valid.filter(({ filter }) => shareOf(filter) !== '')) {
      const other = valid.find((one) => shareOf(one.filter) !== shareOf(filter) && overlaps(one.filter, filter));
      if (other) {
        const message = `this overlaps ${formatPath(other.path)}, which is not in its share group; give it a remote of its own`;
        this.#reader.source.report(path, message);
      }
    }
  }
}
