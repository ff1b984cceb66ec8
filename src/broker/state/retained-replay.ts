import type { QoS } from '../../core/message.ts';
import { Delivery, type ReplaySource } from './delivery.ts';
import type { Retained, RetainedMessages } from './retained.ts';

export interface ReplayRequest {
  readonly filter: string;
  readonly qos: QoS;
  readonly identifiers: readonly number[] | undefined;
}

export interface ReplayOwner {
  mayRead(topic: string): boolean;
  sent(delivery: Delivery): void;
  /** Everything has been sent and acknowledged. */
  finished(): void;
}

/**
 * The retained messages that one subscription is owed. They are looked up as the subscriber takes them, so after a power
 * cut any number of clients may ask for all of them at once, at no cost in memory or flash.
 */
export class RetainedReplay implements ReplaySource {
  allSent = false;
  readonly #retained: RetainedMessages;
  readonly #request: ReplayRequest;
  readonly #owner: ReplayOwner;
  /** What is retained after this change reaches the subscriber as a live message. */
  readonly #lastChange: number;
  #entries: Iterator<Retained> | undefined;
  #current: Retained | undefined;
  #unacknowledged = 0;
  #cancelled = false;

  constructor(retained: RetainedMessages, request: ReplayRequest, owner: ReplayOwner) {
    this.#retained = retained;
    this.#request = request;
    this.#owner = owner;
    this.#lastChange = retained.changes;
  }

  peek(): Delivery | undefined {
    while (!this.allSent && !this.#cancelled) {
      this.#entries ??= this.#retained.matching(this.#request.filter);
      this.#current ??= this.#entries.next().value;
      const entry = this.#current;
      if (!entry) this.#endSending();
      else if (entry.record && entry.change <= this.#lastChange && this.#owner.mayRead(entry.topic)) {
        const { qos, identifiers } = this.#request;
        const delivery = new Delivery(entry.record, Math.min(qos, entry.qos) as QoS, true, identifiers);
        delivery.replay = this;
        return delivery;
      } else this.#current = undefined;
    }
    return undefined;
  }

  sending(delivery: Delivery): void {
    this.#current = undefined;
    if (delivery.qos === 0) delivery.replay = undefined;
    else this.#unacknowledged++;
    this.#owner.sent(delivery);
  }

  settled(): void {
    this.#unacknowledged--;
    this.#finishIfDone();
  }

  cancel(): void {
    this.#cancelled = true;
    this.#entries = undefined;
  }

  #endSending(): void {
    this.allSent = true;
    this.#entries = undefined;
    this.#finishIfDone();
  }

  #finishIfDone(): void {
    if (this.allSent && this.#unacknowledged === 0 && !this.#cancelled) this.#owner.finished();
  }
}
