import { Delivery, UNSAVED } from './delivery.ts';

const LAST_PACKET_ID = 65_535;

/** Stands for a delivery of which only the packet id matters. */
const FORGOTTEN = new Delivery(undefined, 1, false);

const idAfter = (packetId: number, steps: number): number => ((packetId - 1 + steps) % LAST_PACKET_ID) + 1;

/** The QoS 1 and 2 deliveries that a session has been sent and has not acknowledged, by packet id. */
export class InFlight {
  bytes = 0;
  lastId = 0;
  /** Those sent on an earlier connection and not yet on this one. */
  readonly resends = new Set<Delivery>();
  readonly #byId = new Map<number, Delivery>();
  /** Consecutive ids of forgotten deliveries. A clean session that acknowledges in order needs nothing else. */
  #runStart = 1;
  #runLength = 0;

  get size(): number {
    return this.#byId.size + this.#runLength;
  }

  /** On this connection. */
  get outstanding(): number {
    return this.size - this.resends.size;
  }

  /** How many of them take memory. */
  get remembered(): number {
    return this.#byId.size;
  }

  /** It may have come into use by the time that a delivery which has had to wait is sent. */
  takeId(): number {
    this.lastId = this.nextId();
    return this.lastId;
  }

  nextId(): number {
    let packetId = idAfter(this.lastId, 1);
    while (this.has(packetId)) packetId = idAfter(packetId, 1);
    return packetId;
  }

  has(packetId: number): boolean {
    return this.#inRun(packetId) || (this.#byId.size > 0 && this.#byId.has(packetId));
  }

  get(packetId: number): Delivery | undefined {
    return this.#byId.get(packetId);
  }

  values(): Iterable<Delivery> {
    return this.#byId.values();
  }

  add(delivery: Delivery, mayBeResent: boolean): void {
    if (!mayBeResent && delivery.qos === 1 && !delivery.settled && delivery.sequence === UNSAVED) {
      if (this.#runLength === 0) this.#runStart = delivery.packetId;
      if (delivery.packetId === idAfter(this.#runStart, this.#runLength)) {
        this.#runLength++;
        return;
      }
    }
    if (mayBeResent && !delivery.settled) {
      this.bytes += delivery.weight;
    } else {
      delivery.source = undefined;
      delivery.weight = 0;
    }
    this.#byId.set(delivery.packetId, delivery);
  }

  take(packetId: number): Delivery | undefined {
    if (this.#inRun(packetId)) {
      for (; this.#runStart !== packetId; this.#shortenRun()) this.#byId.set(this.#runStart, FORGOTTEN);
      this.#shortenRun();
      return FORGOTTEN;
    }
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
      delivery.keep();
      delivery.dup = true;
      if (delivery.settled) this.take(delivery.packetId);
      else this.resends.add(delivery);
    }
  }

  #inRun(packetId: number): boolean {
    return packetId > 0 && (packetId - this.#runStart + LAST_PACKET_ID) % LAST_PACKET_ID < this.#runLength;
  }

  #shortenRun(): void {
    this.#runStart = idAfter(this.#runStart, 1);
    this.#runLength--;
  }
}
