import { setTimeout as sleep } from 'node:timers/promises';
import type { Logger } from 'pino';
import type { HealthCause, Pending } from '../core/contracts.ts';
import { OperatorError } from '../core/errors.ts';
import { Message } from '../core/message.ts';
import type { Metrics } from '../core/metrics.ts';
import { settledOrAborted } from '../core/waiting.ts';
import type { DeadLetters } from '../store/dead-letters.ts';
import type { Store } from '../store/store.ts';
import type { MessageBus } from './bus.ts';
import type { Destination } from './destination.ts';
import { Destinations, type RunningSender } from './destinations.ts';
import { type Policy, type Routing, rulesOf } from './model.ts';
import { defaultOutboxBytes } from './outbox.ts';
import type { GiveUpServices } from './outgoing.ts';
import { ReceiverInlet } from './receiver-inlet.ts';
import { Resender } from './resender.ts';
import { Route } from './route.ts';
import { StepChains } from './steps/chains.ts';

/** How long a stop waits for outboxes to send what the steps held. What is left is sent after the next start. */
const LAST_SEND_MS = 2000;

export interface RouterContext {
  readonly bus: MessageBus;
  readonly store: Store;
  readonly deadLetters: DeadLetters;
  readonly log: Logger;
  readonly metrics: Metrics;
}

/** The delivery engine: inlets, routes and destinations, of which only the routes are replaced by a reload. */
export class Router {
  readonly destinations: Destinations;
  readonly resender: Resender;
  readonly #context: RouterContext & GiveUpServices;
  readonly #inlets = new Map<string, ReceiverInlet>();
  /** Receivers that a reload has removed, and whether each still has a backlog. */
  readonly #removedReceivers = new Map<string, () => boolean>();
  readonly #inletMetrics = new Map<string, Metrics>();
  readonly #routeMetrics = new Map<string, Metrics>();
  readonly #steps: StepChains;
  #routes = new Map<string, Route>();
  #config: Routing | undefined;

  constructor(context: RouterContext) {
    this.#context = { ...context, gaveUp: (...args) => this.resender.gaveUp(...args) };
    this.#steps = new StepChains(context.log);
    this.destinations = new Destinations({
      ...this.#context,
      policyOf: (routeId): Policy =>
        this.#routes.get(routeId)?.config.policy ?? (this.#config as Routing).default_policy,
      redriveWindow: () => this.#config?.dead_letters.redrive_window,
    });
    this.resender = new Resender(context.store, this.destinations);
  }

  inlet(receiverId: string): ReceiverInlet | undefined {
    return this.#inlets.get(receiverId);
  }

  destination(senderId: string): Destination | undefined {
    return this.destinations.get(senderId);
  }

  /** Swaps the whole table in one tick. */
  configure(config: Routing, senders: ReadonlyMap<string, RunningSender>): void {
    this.#config = config;
    this.#steps.configure(config.routes);
    this.#context.deadLetters.cap = config.dead_letters.cap;
    this.destinations.configure(config, senders);
    this.#configureRoutes(config);
    this.#configureInlets(config);
  }

  route(routeId: string): Route {
    const route = this.#routes.get(routeId);
    if (!route) throw new OperatorError(`the config has no route "${routeId}"`);
    return route;
  }

  inject(routeId: string, message: Message): Pending {
    const pending = this.route(routeId).inject(message);
    this.#context.store.hurry();
    return pending;
  }

  *health(): Generator<HealthCause> {
    yield* this.destinations.health();
    for (const [id, hasBacklog] of this.#removedReceivers) {
      const message = `the config no longer has receiver ${id}, which had a backlog; nothing reads its source now`;
      if (hasBacklog()) yield { code: 'receiver_removed', message };
    }
  }

  /** Clears the health causes that only record the past. */
  async dismiss(): Promise<void> {
    this.#removedReceivers.clear();
    await Promise.all(this.destinations.all.map(({ overflow }) => overflow.dismiss()));
  }

  /** At the start of a stop, while everything still runs: sends the open windows of the steps. */
  async flushSteps(deadline: AbortSignal): Promise<void> {
    const destinations = this.destinations.all.filter(({ idle }) => idle);
    const flushed = this.#steps.flush({ close: false });
    if (!flushed) return;
    const limit = AbortSignal.any([deadline, AbortSignal.timeout(LAST_SEND_MS)]);
    await settledOrAborted(flushed, limit);
    while (!limit.aborted && destinations.some(({ idle, retrying }) => !idle && !retrying.outage)) await sleep(10);
  }

  /** Once the receivers have stopped: sends or stores what the steps have taken in since. */
  closeSteps(deadline: AbortSignal): Promise<void> {
    return settledOrAborted(this.#steps.flush({ close: true }), deadline);
  }

  /** Throws unless each receiver's messages are moving, or waiting for a known reason, and its rules still run. */
  proveMoving(): void {
    for (const [id, inlet] of this.#inlets)
      if (inlet.stuck) throw new Error(`the messages of receiver ${id} are stuck`);
    const probe = new Message({ subject: '$probe', payload: Buffer.from('{}') });
    for (const route of this.#routes.values()) route.takes(probe);
  }

  /** From now on nothing waits for a sender that is down or a store that is full. */
  beginStopping(): void {
    for (const inlet of this.#inlets.values()) inlet.close();
    this.#steps.abandon();
    for (const { retrying } of this.destinations.all) retrying.beginStopping();
  }

  /** Outboxes send nothing more, and what they have sent gets its answer. */
  stopDraining(deadline: AbortSignal): Promise<void> {
    return settledOrAborted(Promise.all(this.destinations.all.map((destination) => destination.stop())), deadline);
  }

  close(): void {
    this.destinations.close();
  }

  #configureRoutes(config: Routing): void {
    const targets = config.routes.flatMap(({ bindings }) => bindings.flatMap((binding) => binding.targets));
    const stored = new Set(targets.flatMap(({ sender_id, through_outbox }) => (through_outbox ? sender_id : [])));
    const defaultBytes = defaultOutboxBytes(this.#context.store.status(), stored.size);
    const routes = new Map<string, Route>();
    for (const route of config.routes) {
      const previous = this.#routes.get(route.id)?.config;
      const rules = rulesOf(route);
      // Rules are counted by position, which means nothing once they have been rearranged.
      if (previous && rulesOf(previous).some((rule, index) => rule.binding_id !== rules[index]?.binding_id))
        dispose(this.#routeMetrics, route.id);
      const metrics = this.#routeMetrics.get(route.id) ?? this.#context.metrics.child({ route: route.id });
      this.#routeMetrics.set(route.id, metrics);
      routes.set(
        route.id,
        new Route(route, {
          ...this.#context,
          metrics,
          steps: this.#steps.of(route.id),
          defaultOutboxBytes: defaultBytes,
          destination: (id) => this.destinations.ensure(id),
        }),
      );
    }
    for (const id of this.#routes.keys()) if (!routes.has(id)) dispose(this.#routeMetrics, id);
    this.#routes = routes;
    this.resender.configure(routes);
    for (const destination of this.destinations.all)
      destination.outboxInUse = stored.has(destination.retrying.senderId);
  }

  /** A removed receiver keeps its old routes for as long as it drains. */
  #configureInlets({ sources }: Routing): void {
    for (const [id, inlet] of this.#inlets) {
      if (sources.some((source) => source.id === id)) continue;
      const { backlogged, destinations } = inlet;
      const stranded = (): boolean => destinations.some(({ idle, retrying }) => !idle && !retrying.sender);
      if (backlogged || stranded()) this.#removedReceivers.set(id, () => backlogged || stranded());
      inlet.close();
      this.#inlets.delete(id);
      dispose(this.#inletMetrics, id);
    }
    for (const source of sources) {
      const { id } = source;
      this.#removedReceivers.delete(id);
      let inlet = this.#inlets.get(id);
      if (!inlet) {
        const metrics = this.#context.metrics.child({ receiver: id });
        inlet = new ReceiverInlet({
          metrics,
          bus: this.#context.bus,
          hurry: () => this.#context.store.hurry(),
        });
        this.#inletMetrics.set(id, metrics);
        this.#inlets.set(id, inlet);
      }
      inlet.configure(
        [...this.#routes.values()].filter(({ config }) => config.receiver_id === id),
        source,
      );
    }
  }
}

function dispose(metrics: Map<string, Metrics>, id: string): void {
  metrics.get(id)?.dispose();
  metrics.delete(id);
}
