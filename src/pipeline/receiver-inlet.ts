import type { Inlet, Pending } from '../core/contracts.ts';
import { OutageError } from '../core/errors.ts';
import type { Message } from '../core/message.ts';
import type { Counter, Metrics } from '../core/metrics.ts';
import { both, type Deferred, deferred } from '../core/waiting.ts';
import { countGarbage } from '../platform/buffer-garbage.ts';
import type { MessageBus } from './bus.ts';
import type { Destination } from './destination.ts';
import type { RouteSource } from './model.ts';
import type { Route } from './route.ts';
import { compileSelection } from './route-selection.ts';
import { StoreBackpressure } from './store-backpressure.ts';

/** `max_in_flight` alone would let large payloads fill a small box. */
const WINDOW_BYTES = 16 << 20;
/** Beyond a route's own patience, this long with nothing acknowledged means that something is stuck. */
const STUCK_AFTER_MS = 120_000;

export interface InletContext {
  readonly metrics: Metrics;
  readonly bus: MessageBus;
  hurry(): void;
}

/** The routes of one receiver, and its window of unacknowledged messages. */
export class ReceiverInlet implements Inlet {
  window = 1;
  readonly #context: InletContext;
  readonly #received: Counter;
  readonly #refused: Counter;
  #routes: readonly Route[] = [];
  #routesFor = compileSelection([]);
  #announced = false;
  #shared = false;
  readonly #backpressure = new StoreBackpressure();
  #count = 0;
  #bytes = 0;
  #lastProgress = 0;
  #room: Deferred | undefined;

  constructor(context: InletContext) {
    this.#context = context;
    this.#received = context.metrics.counter('receiver_messages_total', 'Messages that a receiver has taken in.');
    this.#refused = context.metrics.counter('receiver_refused_total', 'Messages that were left unacknowledged.');
    context.metrics.gauge('receiver_in_flight', 'Messages taken in and not yet acknowledged.', () => this.#count);
  }

  hurry(): void {
    this.#context.hurry();
  }

  /** Messages are waiting for room in a store. */
  get blocked(): boolean {
    return this.#backpressure.waits && this.#backpressure.occupied;
  }

  /** The destinations of its routes. */
  get destinations(): Destination[] {
    return this.#routes.flatMap(({ destinations }) => [...destinations]);
  }

  /** An upstream broker holds messages that it has sent and that cannot be delivered now. */
  get backlogged(): boolean {
    const down = this.destinations.some(({ retrying }) => retrying.outage !== undefined && retrying.heldInMemory > 0);
    return this.blocked || (this.#backpressure.waits && this.#count > 0 && down);
  }

  get stuck(): boolean {
    const patience = Math.max(...this.#routes.map((route) => route.patience));
    return this.#count > 0 && !this.blocked && performance.now() - this.#lastProgress > patience + STUCK_AFTER_MS;
  }

  configure(routes: readonly Route[], { when_full, announced }: RouteSource): void {
    this.#announced = announced;
    this.#routes = routes;
    this.#routesFor = compileSelection(routes);
    this.window = Math.min(...routes.map(({ config }) => config.policy.max_in_flight));
    this.#backpressure.waits = when_full === 'wait';
    this.#shared = new Set(this.destinations).size > 1;
    if (this.#shared) for (const route of routes) route.share();
    this.#offerRoom();
  }

  deliver(message: Message): Pending {
    const { bus } = this.#context;
    this.#received.value++;
    countGarbage(message.payload.length);
    bus.beginDelivery();
    if (!this.#announced) bus.announce(message);
    let pending: Pending;
    for (const route of this.#routesFor(message)) {
      if (message.via.length === 0 || !message.via.includes(route.config.id))
        pending = both(pending, route.inject(message, this.#backpressure));
    }
    const withConsequences = bus.endDelivery(pending);
    if (withConsequences !== pending) pending = this.#backpressure.adopt(withConsequences);
    return pending && this.#hold(message, pending);
  }

  reject(message: Message, code: string, reason: string): Pending {
    this.#received.value++;
    const [route] = this.#routes;
    if (!route) return Promise.reject(new OutageError('the receiver has no route'));
    const pending = route.reject(message, { category: 'rejected', code, reason }, this.#backpressure);
    return pending && this.#hold(message, pending);
  }

  recall(message: Message): void {
    for (const route of this.#routes) route.recall(message);
  }

  room(): Pending {
    if (!this.#full) return undefined;
    this.#room ??= deferred();
    return this.#room.promise;
  }

  unblocked(): Pending {
    return this.#backpressure.emptied();
  }

  /** Nothing waits for room in a store any longer. */
  close(): void {
    this.#backpressure.close();
  }

  get #full(): boolean {
    return this.#count >= this.window || this.#bytes >= WINDOW_BYTES;
  }

  #hold(message: Message, pending: Promise<void>): Promise<void> {
    const bytes = message.payload.length;
    const wasFull = this.#full;
    if (this.#count++ === 0) this.#lastProgress = performance.now();
    this.#bytes += bytes;
    if (this.#full) {
      if (this.#shared && !wasFull) for (const { retrying } of this.destinations) retrying.spillWaiting();
      this.#context.hurry();
    }
    pending.then(
      () => this.#release(bytes),
      () => {
        this.#refused.value++;
        this.#release(bytes);
      },
    );
    return pending;
  }

  #release(bytes: number): void {
    this.#count--;
    this.#bytes -= bytes;
    this.#lastProgress = performance.now();
    this.#offerRoom();
  }

  #offerRoom(): void {
    if (!this.#room || this.#full) return;
    this.#room.resolve();
    this.#room = undefined;
  }
}
