import { setTimeout as sleep } from 'node:timers/promises';
import type { Logger } from 'pino';
import type { Pending, Sender } from '../core/contracts.ts';
import { OperatorError } from '../core/errors.ts';
import type { Link } from '../core/link.ts';
import { Message } from '../core/message.ts';
import type { Metrics } from '../core/metrics.ts';
import { settledOrAborted } from '../core/waiting.ts';
import type { DeadLetter, DeadLetters } from '../store/dead-letters.ts';
import type { DurableLog, Store } from '../store/store.ts';
import { compileAddress } from './address.ts';
import type { MessageBus } from './bus.ts';
import { Destination, OUTBOX_PREFIX } from './destination.ts';
import { type Binding, type Policy, type Routing, rulesOf } from './model.ts';
import { ReceiverInlet } from './receiver-inlet.ts';
import { Route } from './route.ts';
import { StepChains } from './steps/chains.ts';

/** How long a stop waits for outboxes to send what the steps held. What is left is sent after the next start. */
const LAST_SEND_MS = 2000;

interface RunningSender {
  readonly part: Sender;
  readonly link: Link;
}

export interface RouterContext {
  readonly bus: MessageBus;
  readonly store: Store;
  readonly deadLetters: DeadLetters;
  readonly log: Logger;
  readonly metrics: Metrics;
}

/** The delivery engine: inlets, routes and destinations, of which only the routes are replaced by a reload. */
export class Router {
  readonly #context: RouterContext;
  readonly #inlets = new Map<string, ReceiverInlet>();
  readonly #destinations = new Map<string, Destination>();
  readonly #inletMetrics = new Map<string, Metrics>();
  readonly #routeMetrics = new Map<string, Metrics>();
  readonly #outageLogs: [senderId: string, log: DurableLog][] = [];
  readonly #steps: StepChains;
  #routes = new Map<string, Route>();
  #bindings = new Map<string, Binding>();
  #config: Routing | undefined;

  constructor(context: RouterContext) {
    this.#context = context;
    this.#steps = new StepChains(context.log);
    context.deadLetters.watchOutages((senderId, log) => {
      this.#outageLogs.push([senderId, log]);
      this.#destinations.get(senderId)?.redrive(log);
    });
  }

  inlet(receiverId: string): ReceiverInlet | undefined {
    return this.#inlets.get(receiverId);
  }

  destination(senderId: string): Destination | undefined {
    return this.#destinations.get(senderId);
  }

  /** Swaps the whole table in one tick. */
  configure(config: Routing, senders: ReadonlyMap<string, RunningSender>): void {
    const { deadLetters, store } = this.#context;
    const first = !this.#config;
    this.#config = config;
    this.#steps.configure(config.routes);
    deadLetters.cap = config.dead_letters.cap;
    // A sender that was removed while the gateway was off may have left messages.
    if (first) for (const name of store.logNames(OUTBOX_PREFIX)) this.#destinationFor(name.slice(OUTBOX_PREFIX.length));
    for (const id of senders.keys()) this.#destinationFor(id);
    this.#configureDestinations(senders, config);
    this.#configureRoutes(config);
    this.#configureInlets(config);
  }

  /** Sends a dead letter again, to the sender that failed or else its binding's, or through its route. Rejects on failure. */
  async redrive(letter: DeadLetter): Promise<void> {
    const { message: stored, route_id, sender_id, binding_id, address } = letter;
    // The operator asks for it now, whatever its expiry was.
    const message = stored.with({ expiresAt: undefined });
    if (sender_id === '') return this.#handTo(route_id, (route) => route.redrive({ ...letter, message }));
    const binding = this.#bindings.get(binding_id);
    const bound = binding?.targets ?? [];
    const senderOf = (id: string): Sender | never[] => this.#destinations.get(id)?.retrying.sender ?? [];
    const original = [sender_id].flatMap(senderOf);
    const senders = original.length > 0 ? original : bound.flatMap((target) => senderOf(target.sender_id));
    if (senders.length === 0)
      throw new OperatorError(`the config has no sender "${sender_id}" and no binding "${binding_id}"`);
    // Streams take no address. For the others, the binding's may have been corrected since.
    const current = binding && bound[0]?.kind !== 'stream' ? compileAddress(binding.address)(message) : address;
    await Promise.all(senders.map((sender) => sender.send(message, current, route_id)));
  }

  inject(routeId: string, message: Message): Pending {
    return this.#handTo(routeId, (route) => route.inject(message));
  }

  /** At the start of a stop, while everything still runs: sends the open windows of the steps. */
  async flushSteps(deadline: AbortSignal): Promise<void> {
    const destinations = [...this.#destinations.values()].filter(({ idle }) => idle);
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
    for (const { retrying } of this.#destinations.values()) retrying.beginStopping();
  }

  /** Outboxes send nothing more, and what they have sent gets its answer. */
  stopDraining(deadline: AbortSignal): Promise<void> {
    return settledOrAborted(
      Promise.all([...this.#destinations.values()].map((destination) => destination.stop())),
      deadline,
    );
  }

  close(): void {
    for (const { retrying, overflow } of this.#destinations.values()) {
      retrying.close();
      overflow.save();
    }
  }

  #handTo(routeId: string, hand: (route: Route) => Pending): Pending {
    const route = this.#routes.get(routeId);
    if (!route) throw new OperatorError(`the config has no route "${routeId}"`);
    const pending = hand(route);
    this.#context.store.hurry();
    return pending;
  }

  #destinationFor(senderId: string): Destination {
    let destination = this.#destinations.get(senderId);
    if (!destination) {
      destination = new Destination(senderId, {
        ...this.#context,
        policyOf: (routeId): Policy =>
          this.#routes.get(routeId)?.config.policy ?? (this.#config as Routing).default_policy,
        redriveWindow: () => this.#config?.dead_letters.redrive_window,
      });
      this.#destinations.set(senderId, destination);
    }
    return destination;
  }

  #configureDestinations(senders: ReadonlyMap<string, RunningSender>, config: Routing): void {
    for (const [id, destination] of this.#destinations) {
      const sender = senders.get(id);
      if (!sender || config.dead_letters.redrive_window === 0) destination.stopRedriving();
      if (sender?.part !== destination.retrying.sender) destination.retrying.use(sender?.part, sender?.link);
      if (sender || !destination.idle) continue;
      destination.dispose();
      this.#destinations.delete(id);
    }
    for (const [senderId, log] of this.#outageLogs) this.#destinations.get(senderId)?.redrive(log);
  }

  #configureRoutes(config: Routing): void {
    this.#bindings = new Map(config.routes.flatMap(({ bindings }) => bindings.map((binding) => [binding.id, binding])));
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
          destination: (id) => this.#destinationFor(id),
        }),
      );
    }
    for (const id of this.#routes.keys()) if (!routes.has(id)) dispose(this.#routeMetrics, id);
    this.#routes = routes;
    const outboxes = new Set([...routes.values()].flatMap((route) => [...route.outboxes]));
    for (const destination of this.#destinations.values()) destination.outboxInUse = outboxes.has(destination);
  }

  /** A removed receiver keeps its old routes for as long as it drains. */
  #configureInlets({ sources }: Routing): void {
    for (const [id, inlet] of this.#inlets) {
      if (sources.some((source) => source.id === id)) continue;
      inlet.close();
      this.#inlets.delete(id);
      dispose(this.#inletMetrics, id);
    }
    for (const source of sources) {
      const { id } = source;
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
