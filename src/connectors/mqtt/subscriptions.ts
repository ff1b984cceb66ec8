import { isDeepStrictEqual } from 'node:util';
import type { IClientSubscribeOptions } from 'mqtt';
import type { Logger } from 'pino';
import { type Backoff, backoffDelay } from '../../core/backoff.ts';
import { describeError } from '../../core/errors.ts';
import type { Link } from '../../core/link.ts';
import { SerialQueue } from '../../core/serial-queue.ts';
import { ignore } from '../../core/waiting.ts';
import { TopicTree } from '../../match/topic.ts';
import { FAILURE } from '../../protocol/mqtt/packet-types.ts';
import type { MqttSessionOptions, MqttTopic } from './config.ts';
import type { MqttConnection } from './connection.ts';
import { reasonText } from './control-client.ts';
import type { FilterLedger } from './managed-subscriptions.ts';
import { isShared, withoutShare } from './topics.ts';

/** AWS IoT Core takes no more in one request. */
const FILTERS_PER_REQUEST = 8;
const RETAINED_ALWAYS = 0;
const RETAINED_IF_NEW = 1;

/** Delivery is at least once either way, so QoS 2 would only cost a second round trip. */
const qosOf = ({ qos }: MqttTopic): 0 | 1 => (qos === 0 ? 0 : 1);

interface Request {
  filters: string[];
  options: IClientSubscribeOptions;
}

type Send = (reply: (error?: Error | null, packet?: object) => void) => void;

function treeOf(filters: Iterable<string>): TopicTree<string> {
  const tree = new TopicTree<string>();
  for (const filter of filters) tree.add(withoutShare(filter), filter);
  return tree;
}

/** Keeps the broker's subscriptions equal to the receiver's topics. */
export class UplinkSubscriptions {
  /** Live messages keep their retain flag. */
  liveFlags = false;
  onSubscribed: () => void = ignore;
  readonly #options: MqttSessionOptions;
  readonly #backoff: Backoff;
  readonly #ledger: FilterLedger | undefined;
  readonly #log: Logger;
  #wanted: readonly MqttTopic[] = [];
  #wantedTree = new TopicTree<string>();
  #link: Link | undefined;
  /** Every filter that the broker may hold. */
  readonly #held = new Set<string>();
  #heldIsStored = true;
  /** Every filter held since the start: what the broker queued under one still arrives after it is unsubscribed. */
  readonly #everHeld = new TopicTree<string>();
  #anyRemoved = false;
  /** Filters whose retained messages this run has had. */
  readonly #primed = new Set<string>();
  /** The QoS granted on this connection. */
  readonly #granted = new Map<string, number>();
  #connection: MqttConnection | undefined;
  readonly #turns = new SerialQueue();
  #advice: string | undefined;
  #again: NodeJS.Timeout | undefined;
  #failures = 0;

  /** An ephemeral session has no ledger. */
  constructor(options: MqttSessionOptions, backoff: Backoff, ledger: FilterLedger | undefined, log: Logger) {
    this.#options = options;
    this.#backoff = backoff;
    this.#ledger = ledger;
    this.#log = log;
  }

  load(): void {
    for (const filter of this.#ledger?.read() ?? []) this.#hold(filter);
    this.#schedule();
  }

  want(topics: readonly MqttTopic[], link: Link): void {
    const before = new Map(this.#wanted.map((topic) => [topic.topic, JSON.stringify(topic)]));
    for (const topic of topics)
      if (before.get(topic.topic) !== JSON.stringify(topic)) this.#granted.delete(topic.topic);
    this.#wanted = topics;
    this.liveFlags = topics.some(({ options }) => options.subscription.retain_as_published);
    this.#wantedTree = treeOf(topics.map(({ topic }) => topic));
    this.#link = link;
    this.#schedule();
  }

  wants(topic: string): boolean {
    return this.#wantedTree.match(topic).length > 0;
  }

  /** The removed filter under which the broker sent this, if no wanted filter covers it. */
  removedFilterOf(topic: string): string | undefined {
    return this.#anyRemoved && !this.wants(topic) ? this.#everHeld.match(topic)[0] : undefined;
  }

  /** The filters that a resumed session holds, and whose retained messages subscribing will bring again. */
  replaying(speaksV5: boolean): TopicTree<string> {
    const again = this.#wanted.filter(
      (topic) => this.#held.has(topic.topic) && (!speaksV5 || this.#asksForRetained(topic)),
    );
    return treeOf(again.map(({ topic }) => topic).filter((filter) => !isShared(filter)));
  }

  attach(connection: MqttConnection, advice: string | undefined): void {
    this.#advice = advice;
    this.#connection = connection;
    this.#granted.clear();
    this.#schedule();
  }

  detach(cause: Error | undefined): void {
    this.#connection = undefined;
    clearTimeout(this.#again);
    if (cause) this.#link?.down(cause);
  }

  /** For a request that is not the receiver's, since a connection takes one at a time. Resolves with its reason codes. */
  askInTurn(connection: MqttConnection, send: Send): Promise<number[]> {
    return this.#turns.run(() => this.#ask(connection, send));
  }

  /** Once a run, for the snapshots; but not if live messages may carry the flag too, and could not be told apart. */
  #asksForRetained({ topic }: MqttTopic): boolean {
    return !this.#primed.has(topic) && !this.liveFlags;
  }

  #hold(filter: string): void {
    this.#held.add(filter);
    this.#everHeld.add(withoutShare(filter), filter);
  }

  #stale(): string[] {
    const wanted = new Set(this.#wanted.map(({ topic }) => topic));
    return [...this.#held].filter((filter) => !wanted.has(filter));
  }

  #schedule(): void {
    this.#anyRemoved ||= this.#stale().length > 0;
    const connection = this.#connection;
    if (!connection) return;
    this.#turns.run(() => this.#reconcile(connection)).catch((error: Error) => connection.drop(error));
  }

  async #reconcile(connection: MqttConnection): Promise<void> {
    clearTimeout(this.#again);
    const wanted = this.#wanted;
    const short = (topic: MqttTopic): boolean => (this.#granted.get(topic.topic) ?? -1) < qosOf(topic);
    const refusals: string[] = [];

    // Stored first: a filter that the broker holds and the ledger lacks could never be removed.
    for (const { topic } of wanted.filter(({ topic }) => !this.#held.has(topic))) {
      this.#hold(topic);
      this.#heldIsStored = false;
    }
    await this.#store();
    for (const request of this.#requestsFor(wanted.filter(short)))
      refusals.push(...(await this.#subscribe(connection, request)));
    for (const filter of this.#stale()) refusals.push(...(await this.#unsubscribe(connection, filter)));
    await this.#store();
    if (connection !== this.#connection || wanted !== this.#wanted) return;

    if (this.#link) this.#link.advice = this.#advice;
    if (refusals.length > 0) this.#link?.down(`the broker refused ${refusals.join(', ')}`);
    else this.#link?.up();
    this.#failures = refusals.length > 0 || !this.#heldIsStored ? this.#failures + 1 : 0;
    const rechecks = wanted.filter(short).map(({ options }) => options.subscription.qos_recheck_interval || Infinity);
    const delay = this.#failures > 0 ? backoffDelay(this.#backoff, this.#failures) : Math.min(...rechecks);
    if (delay < Infinity) this.#again = setTimeout(() => this.#schedule(), delay);
  }

  /** A full or failing disk does not stop live data. */
  async #store(): Promise<void> {
    if (this.#heldIsStored) return;
    try {
      await this.#ledger?.write(this.#held);
      this.#heldIsStored = true;
    } catch (error) {
      if (this.#failures === 0) this.#log.warn({ cause: describeError(error) }, 'cannot record the subscriptions yet');
    }
  }

  /** Neighbours with the same options share a request. The library's other form, a map, misreads some filters. */
  #requestsFor(topics: readonly MqttTopic[]): Request[] {
    const requests: Request[] = [];
    for (const topic of topics) {
      const options: IClientSubscribeOptions = {
        qos: qosOf(topic),
        // No Local on a shared subscription is a protocol error (MQTT-3.8.3-4).
        nl: (this.#options.no_local || topic.options.subscription.no_local) && !isShared(topic.topic),
        rap: topic.options.subscription.retain_as_published,
        rh: this.#asksForRetained(topic) ? RETAINED_ALWAYS : RETAINED_IF_NEW,
      };
      const last = requests.at(-1);
      if (last && last.filters.length < FILTERS_PER_REQUEST && isDeepStrictEqual(last.options, options))
        last.filters.push(topic.topic);
      else requests.push({ filters: [topic.topic], options });
    }
    return requests;
  }

  /** Returns what the broker refused. */
  async #subscribe(connection: MqttConnection, { filters, options }: Request): Promise<string[]> {
    const codes = await this.#ask(connection, (reply) =>
      connection.client.subscribe(filters, options, (error, _, packet) => reply(error, packet)),
    );
    this.onSubscribed();
    return filters.flatMap((filter, index) => {
      const code = codes[index] ?? FAILURE;
      if (code >= FAILURE) return `the subscription to ${filter} (${reasonText(code)})`;
      if (code < options.qos) this.#log.warn({ filter }, 'the broker granted only QoS 0, so messages can be lost');
      this.#granted.set(filter, code);
      this.#primed.add(filter);
      return [];
    });
  }

  async #unsubscribe(connection: MqttConnection, filter: string): Promise<string[]> {
    // MQTT 3.1.1 gives no code.
    const [code = 0] = await this.#ask(connection, (reply) => connection.client.unsubscribe(filter, reply));
    if (code >= FAILURE) return [`to unsubscribe ${filter} (${reasonText(code)})`];
    this.#log.info({ filter }, 'unsubscribed from a filter that is no longer in the config');
    for (const set of [this.#held, this.#primed, this.#granted]) set.delete(filter);
    this.#heldIsStored = false;
    return [];
  }

  /** Resolves with the reason codes of the reply, refusals included. */
  #ask(connection: MqttConnection, send: Send): Promise<number[]> {
    let timer: NodeJS.Timeout | undefined;
    return new Promise<number[]>((resolve, reject) => {
      if (!connection.open) return reject(new Error('the connection has closed'));
      timer = setTimeout(() => {
        if (connection.paused) timer?.refresh();
        else reject(new Error('the broker did not answer a change of subscriptions'));
      }, this.#options.reconcile_timeout);
      send((error, packet) => (packet ? resolve((packet as { granted?: number[] }).granted ?? []) : reject(error)));
    }).finally(() => clearTimeout(timer));
  }
}
