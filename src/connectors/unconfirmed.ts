import type { Pending } from '../core/contracts.ts';
import { type Deferred, deferred } from '../core/waiting.ts';
import type { Attempt } from './redialer.ts';

/** The sends of one connection that await the server's answer. They fail with it, and it fails if they stall. */
export class Unconfirmed<Key> {
  readonly #sends = new Map<Key, Deferred>();
  readonly #stall: NodeJS.Timeout;

  constructor(attempt: Attempt, timeout: number) {
    this.#stall = setTimeout(() => {
      if (this.size > 0) attempt.fail(`the server confirmed nothing for ${timeout / 1000} s`);
    }, timeout).unref();
    attempt.onEnd((cause) => {
      clearTimeout(this.#stall);
      for (const key of this.keys()) this.settle(key, cause);
    });
  }

  get size(): number {
    return this.#sends.size;
  }

  /** Oldest first. */
  keys(): IterableIterator<Key> {
    return this.#sends.keys();
  }

  add(key: Key): Promise<void> {
    if (this.size === 0) this.#stall.refresh();
    const send = deferred();
    this.#sends.set(key, send);
    return send.promise;
  }

  /** Does nothing for a send that is settled already. */
  settle(key: Key, error?: Error): void {
    const send = this.#sends.get(key);
    if (!send) return;
    this.#sends.delete(key);
    this.#stall.refresh();
    if (error) send.reject(error);
    else send.resolve();
  }

  drained(): Pending {
    return Promise.allSettled([...this.#sends.values()].map(({ promise }) => promise)).then(() => undefined);
  }
}
