import type { Pending } from '../core/contracts.ts';
import type { Message } from '../core/message.ts';
import { both } from '../core/waiting.ts';

export type MessageListener = (message: Message) => void;
/** It never throws. */
export type Consequence = () => Pending;

/** Every message that enters the gateway, routed or not, is announced here once: by the broker, or by its receiver. */
export class MessageBus {
  /** Replaced and never changed, so a listener may subscribe or leave while a message is announced. */
  #listeners: readonly MessageListener[] = [];
  #latest: Message | undefined;
  #brake: Pending;
  #depth = 0;
  #consequences: Consequence[] = [];

  /** The listener runs in the publisher's call stack, so it must be quick and not throw. Returns a function that ends this. */
  subscribe(listener: MessageListener): () => void {
    this.#listeners = [...this.#listeners, listener];
    return () => {
      this.#listeners = this.#listeners.filter((other) => other !== listener);
    };
  }

  announce(message: Message): void {
    const latest = this.#latest;
    if (message.via.length === 0 || message.payload !== latest?.payload) this.#latest = message;
    // A route has put it into the broker as it was, so it is still one reading.
    else if (message.subject === latest.subject) return;
    for (const listener of this.#listeners) listener(message);
  }

  /** Opens the synchronous part of a message's delivery. Such parts may nest. */
  beginDelivery(): void {
    this.#depth++;
  }

  /** Closes it. The outermost one runs the consequences, and is pending until they are done too. */
  endDelivery(delivery: Pending): Pending {
    let pending = delivery;
    while (this.#depth === 1 && this.#consequences.length > 0) {
      const due = this.#consequences;
      this.#consequences = [];
      for (const consequence of due) pending = both(pending, consequence());
    }
    this.#depth--;
    return pending;
  }

  /** Runs this once the message being delivered has reached every route, so that nothing made from it gets ahead of it. */
  afterCause(consequence: Consequence): Pending {
    if (this.#depth === 0) return consequence();
    this.#consequences.push(consequence);
    return undefined;
  }

  /** Called during a delivery by a reader that is prompt but far behind: a heavy publisher should wait for this. */
  requestBrake(until: Pending): void {
    this.#brake ??= until;
  }

  /** The brake that the latest delivery asked for, if any. */
  takeBrake(): Pending {
    const brake = this.#brake;
    this.#brake = undefined;
    return brake;
  }
}
