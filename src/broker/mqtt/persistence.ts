import { Readable } from 'node:stream';
import { ignore } from '../../core/waiting.ts';
import type { Exchange } from '../exchange.ts';
import { Subscription, type SubscriptionOptions } from '../state/subscription.ts';
import { isStandIn } from './aedes-internals.ts';

interface ClientId {
  readonly id: string;
  readonly conn?: { readonly destroyed: boolean };
}

/** The part of the aedes-persistence interface that aedes calls here, over the broker's sessions. */
export class Persistence {
  broker: { id: string } | undefined;
  readonly #exchange: Exchange;
  /** Aedes adds the whole list of a SUBSCRIBE once for each filter in it. */
  readonly #adding = new WeakMap<object, Promise<void>>();

  constructor(exchange: Exchange) {
    this.#exchange = exchange;
  }

  async setup(broker: { id: string }): Promise<void> {
    this.broker = broker;
  }

  addSubscriptions(client: ClientId, subscriptions: SubscriptionOptions[]): Promise<void> {
    const adding =
      this.#adding.get(subscriptions) ??
      this.#add(client, subscriptions).finally(() => this.#adding.delete(subscriptions));
    this.#adding.set(subscriptions, adding);
    return adding;
  }

  async removeSubscriptions({ id }: ClientId, filters: string[]): Promise<void> {
    const session = this.#exchange.sessions.get(id);
    await Promise.all(filters.map((filter) => session?.unsubscribe(filter))).catch(ignore);
  }

  async subscriptionsByClient({ id }: ClientId): Promise<SubscriptionOptions[]> {
    return [...(this.#exchange.sessions.get(id)?.subscriptions.values() ?? [])].map(({ options }) => ({ ...options }));
  }

  async cleanSubscriptions({ id }: ClientId): Promise<void> {
    await this.removeSubscriptions({ id }, [...(this.#exchange.sessions.get(id)?.subscriptions.keys() ?? [])]);
  }

  /** Aedes would send a backlog all at once, so the session sends its own, at the client's pace. */
  outgoingStream(): Readable {
    return Readable.from([]);
  }

  /** Aedes is given no wills. See Wills. */
  async delWill(): Promise<void> {}

  streamWill(): Readable {
    return Readable.from([]);
  }

  async #add({ id, conn }: ClientId, subscriptions: SubscriptionOptions[]): Promise<void> {
    // The other filters of the packet are given their real names in this same turn.
    await undefined;
    const session = this.#exchange.sessions.get(id);
    // The id may belong to another connection by now.
    if (!session || conn?.destroyed) return;
    const granted = subscriptions.filter((options) => !isStandIn(options));
    for (const options of granted) session.subscribe(new Subscription(session, { ...options }));
    await session.saveSubscriptions(granted.map(({ topic }) => topic));
  }
}
