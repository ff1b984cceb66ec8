import type { Message } from '../core/message.ts';

export type MessageListener = (message: Message) => void;

/** Every message that enters the gateway, routed or not, is announced here once: by the broker, or by its receiver. */
export class MessageBus {
  /** Replaced and never changed, so a listener may subscribe or leave while a message is announced. */
  #listeners: readonly MessageListener[] = [];

  /** The listener runs in the publisher's call stack, so it must be quick and not throw. Returns a function that ends this. */
  subscribe(listener: MessageListener): () => void {
    this.#listeners = [...this.#listeners, listener];
    return () => {
      this.#listeners = this.#listeners.filter((other) => other !== listener);
    };
  }

  announce(message: Message): void {
    for (const listener of this.#listeners) listener(message);
  }
}
