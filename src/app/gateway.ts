import { setMaxListeners } from 'node:events';
import { isDeepStrictEqual } from 'node:util';
import type { Logger } from 'pino';
import type { EmbeddedBroker } from '../broker/embedded-broker.ts';
import type { Config, RouteConfig } from '../config/config.ts';
import type { PartKind } from '../config/gobridge/schema.ts';
import type { Change, Inlet, Pending } from '../core/contracts.ts';
import { OperatorError } from '../core/errors.ts';
import type { LinkState } from '../core/link.ts';
import type { Message } from '../core/message.ts';
import { Metrics } from '../core/metrics.ts';
import type { RedriveResult } from '../core/redrive-result.ts';
import { settledOrAborted } from '../core/waiting.ts';
import type { Endpoint } from '../http/endpoint.ts';
import { HttpServer } from '../http/server.ts';
import { explain, type RouteExplanation } from '../pipeline/explain.ts';
import { redriveAll } from '../pipeline/redrive.ts';
import { Router } from '../pipeline/router.ts';
import { hideSecrets } from '../platform/log.ts';
import { Queues } from '../queue/queues.ts';
import { DeadLetters } from '../store/dead-letters.ts';
import { Store } from '../store/store.ts';
import { Streams } from '../stream/streams.ts';
import { type Running, RunningParts } from './running-parts.ts';

/** What a part gets to say goodbye in, once its messages have drained. */
const CLOSE_TIMEOUT_MS = 2000;
/** No card takes this long over one flush. */
const STUCK_FLUSH_MS = 120_000;

export interface PartStatus {
  kind: PartKind;
  id: string;
  transport: string;
  state: LinkState;
  cause: string | undefined;
  /** Messages in a sender's outbox, or held for it in memory. */
  backlog: number | undefined;
}

function deadlineIn(milliseconds: number): AbortSignal {
  const controller = new AbortController();
  setMaxListeners(0, controller.signal);
  setTimeout(() => controller.abort(), milliseconds).unref();
  return controller.signal;
}

/** The one place that wires the parts together. Starting is a reload from nothing. */
export class Gateway {
  readonly log: Logger;
  readonly metrics: Metrics;
  readonly store: Store;
  readonly deadLetters: DeadLetters;
  readonly http: HttpServer;
  readonly streams: Streams;
  readonly queues: Queues;
  broker: EmbeddedBroker | undefined;
  /** The running config, once one has been applied. */
  config: Config | undefined;
  readonly #router: Router;
  readonly #mounted: Endpoint[] = [];
  #parts = new RunningParts();
  #turn: Promise<unknown> = Promise.resolve();
  #stopping = false;

  static async open(stateDirectory: string, log: Logger): Promise<Gateway> {
    const metrics = new Metrics();
    return new Gateway(await Store.open(stateDirectory, { log, metrics }), log, metrics);
  }

  private constructor(store: Store, log: Logger, metrics: Metrics) {
    this.log = log;
    this.metrics = metrics;
    this.store = store;
    this.deadLetters = new DeadLetters({ store, log, metrics });
    this.http = new HttpServer({ log, metrics });
    this.streams = new Streams({ log, metrics });
    this.queues = new Queues({ store, deadLetters: this.deadLetters, log, metrics });
    this.#router = new Router({ store, deadLetters: this.deadLetters, log, metrics });
  }

  /** Serves these from the next `apply` on. */
  mount(endpoints: readonly Endpoint[]): void {
    this.#mounted.push(...endpoints);
  }

  /** Every path that is served now. */
  get endpoints(): Endpoint[] {
    return this.#endpointsOf(this.#parts, this.broker);
  }

  /** All or nothing: if it rejects, the running config is untouched. */
  apply(config: Config): Promise<void> {
    return this.#inTurn(async () => {
      if (this.#stopping) throw new OperatorError('the gateway is stopping');
      if (config.bridge.state_dir !== this.store.directory) {
        throw new OperatorError(
          `the state folder cannot move from ${this.store.directory} while the gateway runs; restart it`,
        );
      }
      hideSecrets(config.secrets);
      const next = new RunningParts();
      const { broker, changes } = await this.#prepare(config, next);
      await this.#commit(config, next, broker, changes);
    });
  }

  stop(): Promise<void> {
    this.#stopping = true;
    return this.#inTurn(async () => {
      const { drain_timeout = 0, shutdown_timeout = 0 } = this.config?.bridge ?? {};
      const drained = deadlineIn(Math.min(drain_timeout, shutdown_timeout));
      const embedded = ({ config }: Running<unknown>): boolean => config.transport === 'broker';
      this.#router.beginStopping();
      await Promise.all([
        this.#parts.stopReceivers(drained, (part) => !embedded(part)),
        this.#router.stopDraining(drained),
      ]);
      await settledOrAborted(this.queues.stop(drained), drained);
      // The broker's receivers outlast it, or it would acknowledge a publish that no route is left to take.
      await this.broker?.stop(drained);
      await this.#parts.stopReceivers(drained, embedded);
      this.#router.close();

      const closed = deadlineIn(CLOSE_TIMEOUT_MS);
      const none = new RunningParts();
      await this.#parts.swapSenders(none, closed);
      await this.#parts.swapSessions(none, closed, false);
      await this.streams.stop(closed);
      await this.http.stop(closed);
      await this.store.close();
    });
  }

  parts(): PartStatus[] {
    return this.#parts.all.map(({ kind, config: { id, transport }, link }) => {
      const destination = kind === 'sender' ? this.#router.destination(id) : undefined;
      const blocked = kind === 'receiver' && this.#router.inlet(id)?.blocked;
      const trouble =
        destination?.retrying.outage ?? (blocked ? 'a store is full, so its source is left waiting' : undefined);
      const state = link.state === 'up' && trouble !== undefined ? 'down' : link.state;
      return { kind, id, transport, state, cause: link.cause ?? trouble ?? link.advice, backlog: destination?.waiting };
    });
  }

  routes(): readonly RouteConfig[] {
    return this.config?.routes ?? [];
  }

  explain(message: Message): RouteExplanation[] {
    return this.config ? explain(this.config, message) : [];
  }

  /** Hands a message to a route as its receiver would. Throws OperatorError if there is no such route. */
  inject(routeId: string, message: Message): Pending {
    return this.#router.inject(routeId, message);
  }

  /** Sends dead letters again, and deletes each only once it has been delivered. */
  redrive(ids: readonly string[]): Promise<RedriveResult> {
    return redriveAll(ids, this.deadLetters, (letter) =>
      letter.category === 'queue' ? this.queues.redrive(letter) : this.#router.redrive(letter),
    );
  }

  /**
   * Calls the observer with every message that a receiver or the broker takes in. It must copy what it keeps of a
   * payload. Returns a function that ends this.
   */
  observe(observer: (message: Message) => void): () => void {
    this.#router.observers.add(observer);
    return () => this.#router.observers.delete(observer);
  }

  /** Rejects, or never settles, if messages could not pass now. A quiet site and a dead uplink both pass. */
  async proveAlive(): Promise<void> {
    if (this.store.busyFor > STUCK_FLUSH_MS) throw new Error('a flush of the store does not end');
    this.#router.proveMoving();
  }

  #inTurn(work: () => Promise<void>): Promise<void> {
    const turn = this.#turn.then(work, work);
    this.#turn = turn;
    return turn;
  }

  #inlet(receiverId: string): Inlet {
    return this.#router.inlet(receiverId) as Inlet;
  }

  #endpointsOf(parts: RunningParts, broker: EmbeddedBroker | undefined): Endpoint[] {
    return [
      ...this.#mounted,
      ...this.streams.endpoints,
      ...this.queues.endpoints,
      ...(broker?.endpoints ?? []),
      ...parts.endpoints,
    ];
  }

  async #createBroker(): Promise<EmbeddedBroker> {
    const { EmbeddedBroker } = await import('../broker/embedded-broker.ts');
    const broker = await EmbeddedBroker.create({ store: this.store, log: this.log, metrics: this.metrics });
    broker.observe((message) => this.#router.show(message));
    return broker;
  }

  /** Does everything that can fail, and undoes it if any of it does. */
  async #prepare(
    config: Config,
    next: RunningParts,
  ): Promise<{ broker: EmbeddedBroker | undefined; changes: Change[] }> {
    const { log, metrics, store, streams, queues } = this;
    const configDir = config.directory;
    const changes: Change[] = [];
    let broker: EmbeddedBroker | undefined;
    try {
      if (config.broker) broker = this.broker ?? (await this.#createBroker());
      await this.#parts.buildInto(next, config, { log, metrics, store, streams, queues, broker, configDir });
      changes.push(
        await this.http.prepare({ http: config.http, endpoints: this.#endpointsOf(next, broker), configDir }),
      );
      if (config.broker && broker)
        changes.push(await broker.prepare({ broker: config.broker, http: config.http, configDir }));
      changes.push(await queues.prepare({ queues: config.queues, broker, brokerConfig: config.broker, configDir }));
      return { broker, changes };
    } catch (error) {
      for (const change of changes.reverse()) await change.abort();
      if (broker !== this.broker) await broker?.stop(deadlineIn(CLOSE_TIMEOUT_MS));
      next.discard(this.#parts);
      throw error;
    }
  }

  /** Everything up to the first `await` happens in one tick, so no message sees half of a reload. */
  async #commit(
    config: Config,
    next: RunningParts,
    broker: EmbeddedBroker | undefined,
    changes: readonly Change[],
  ): Promise<void> {
    const old = { config: this.config, parts: this.#parts, broker: this.broker };
    const drained = deadlineIn(config.bridge.drain_timeout);
    this.config = config;
    this.log.level = config.bridge.log_level;
    this.broker = broker;
    this.#parts = next;
    for (const change of changes) change.commit();
    old.parts.discard(next);
    const sendersStopped = old.parts.swapSenders(next, drained);
    this.#router.configure(config, next.senders);
    const receiversStopped = old.parts.swapReceivers(next, drained, (id) => this.#inlet(id));
    if (old.config && !isDeepStrictEqual([old.config.routes, old.config.bindings], [config.routes, config.bindings])) {
      for (const [id, { part }] of next.receivers) part.refill?.(this.#inlet(id));
    }

    await Promise.all([sendersStopped, receiversStopped]);
    await old.parts.swapSessions(next, deadlineIn(config.bridge.drain_timeout), true);
    if (old.broker !== broker) await old.broker?.stop(deadlineIn(CLOSE_TIMEOUT_MS));
  }
}
