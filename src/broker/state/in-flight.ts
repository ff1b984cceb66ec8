import type { Delivery } from './delivery.ts';

const LAST_PACKET_ID = 65_535;
/** Bounds the messages kept for resending. */
const HEAVY_AT_BYTES = 2 * 1024 * 1024;

/** The QoS 1 and 2 deliveries that a session has been sent and has not acknowledged, by packet id. */
export class InFlight {
  bytes = 0;
  lastId = 0;
  /** Those sent on an earlier connection and not yet on this one. */
  readonly resends = new Set<Delivery>();
  readonly #byId = new Map<number, Delivery>();

  get size(): number {
    return this.#byId.size;
  }

  /** On this connection. */
  get outstanding(): number {
    return this.#byId.size - this.resends.size;
  }

  get heavy(): boolean {
    return this.bytes >= HEAVY_AT_BYTES;
  }

  /** It may have come into use by the time that a delivery which has had to wait is sent. */
  takeId(): number {
    do this.lastId = (this.lastId % LAST_PACKET_ID) + 1;
    while (this.#byId.has(this.lastId));
    return this.lastId;
  }

  has(packetId: number): boolean {
    return this.#byId.has(packetId);
  }

  get(packetId: number): Delivery | undefined {
    return this.#byId.get(packetId);
  }

  values(): Iterable<Delivery> {
    return this.#byId.values();
  }

  add(delivery: Delivery, mayBeResent: boolean): void {
    if (mayBeResent && !delivery.settled) this.bytes += delivery.weight;
    else {
      delivery.publication = undefined;
      delivery.weight = 0;
    }
    this.#byId.set(delivery.packetId, delivery);
  }

  take(packetId: number): Delivery | undefined {
    const delivery = this.#byId.get(packetId);
    if (!delivery) return undefined;
    this.#byId.delete(packetId);
    if (this.resends.size > 0) this.resends.delete(delivery);
    this.bytes -= delivery.weight;
    return delivery;
  }

  /** The connection is gone, so the next one gets them again. Queues see to their own. */
  interrupt(): void {
    this.resends.clear();
    for (const delivery of this.#byId.values()) {
      delivery.publication?.keep();
      delivery.dup = true;
      if (delivery.settled) this.take(delivery.packetId);
      else this.resends.add(delivery);
    }
  }
}
