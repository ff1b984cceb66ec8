import { Readable } from 'node:stream';
import type { QoS } from '../../core/message.ts';
import { ignore } from '../../core/waiting.ts';
import type { Exchange } from '../exchange.ts';
import type { SubscriptionOptions } from '../state/subscription.ts';
import { isStandIn } from './aedes-internals.ts';

interface ClientId {
  readonly id: string;
}

/** A packet as aedes hands it to a persistence. */
interface Packet {
  cmd?: string;
  id?: string;
  topic: string;
  payload: Buffer | string;
  qos: QoS;
  retain: boolean;
  messageId?: number | undefined;
  brokerId?: string;
  brokerCounter?: number;
  clientId?: string;
}

/**
 * The aedes-persistence interface, over the broker's sessions and retained messages. Wills are kept in memory alone,
 * as Mosquitto keeps them, so that a connection costs the flash nothing.
 */
export class Persistence {
  broker: { id: string } | undefined;
  readonly #exchange: Exchange;
  readonly #wills = new Map<string, Packet>();
  /** Aedes adds the whole list of a SUBSCRIBE once for each filter in it. */
  readonly #adding = new WeakMap<object, Promise<void>>();

  constructor(exchange: Exchange) {
    this.#exchange = exchange;
  }

  async setup(broker: { id: string }): Promise<void> {
    this.broker = broker;
  }

  addSubscriptions({ id }: ClientId, subscriptions: SubscriptionOptions[]): Promise<void> {
    const adding = this.#adding.get(subscriptions) ?? this.#add(id, subscriptions);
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

  outgoingStream(): Readable {
    return Readable.from([]);
  }

  async outgoingUpdate({ id }: ClientId, { messageId = 0 }: Packet): Promise<void> {
    await this.#exchange.sessions.get(id)?.released(messageId)?.catch(ignore);
  }

  async outgoingClearMessageId({ id }: ClientId, { messageId = 0 }: Packet): Promise<void> {
    this.#exchange.sessions.get(id)?.acknowledged(messageId, true);
  }

  async incomingGetPacket({ id }: ClientId, packet: Packet): Promise<Packet> {
    if (!this.#exchange.sessions.get(id)?.receipts.has(packet.messageId ?? 0)) throw new Error('no such packet');
    return packet;
  }

  async incomingDelPacket({ id }: ClientId, { messageId = 0 }: Packet): Promise<void> {
    await this.#exchange.sessions.get(id)?.forgetReceipt(messageId)?.catch(ignore);
  }

  async putWill({ id }: ClientId, will: Packet): Promise<void> {
    this.#wills.set(id, Object.assign(will, { brokerId: this.broker?.id, clientId: id }));
  }

  async delWill({ id }: ClientId): Promise<Packet | undefined> {
    const will = this.#wills.get(id);
    this.#wills.delete(id);
    return will;
  }

  streamWill(living: Record<string, number> = {}): Readable {
    return Readable.from([...this.#wills.values()].filter(({ brokerId = '' }) => !living[brokerId]));
  }

  async #add(id: string, subscriptions: SubscriptionOptions[]): Promise<void> {
    // The other filters of the packet are given their real names in this same turn.
    await undefined;
    const granted = subscriptions.filter((options) => !isStandIn(options));
    await this.#exchange.sessions.get(id)?.saveSubscriptions(granted.map(({ topic }) => topic));
  }
}
