import { setTimeout as sleep } from 'node:timers/promises';
import type { Pending } from '../core/contracts.ts';
import { OutageError, StoreFullError } from '../core/errors.ts';
import { type Deferred, deferred, ignore } from '../core/waiting.ts';

const RETRY_MS = 250;

interface Waiter {
  readonly attempt: () => Pending;
  readonly done: Deferred;
}

/**
 * For upstream brokers, which would delete a message that we refused: a write to a full store waits here, in order
 * and unacknowledged, until there is room.
 */
export class StoreBackpressure {
  readonly #lines = new Map<object, Waiter[]>();
  #closed = false;

  get occupied(): boolean {
    return this.#lines.size > 0;
  }

  /** Attempts for one `store` keep their order. */
  run(store: object, attempt: () => Pending): Pending {
    if (this.#lines.has(store)) return this.#wait(store, attempt);
    return attempt()?.catch((error) => {
      if (error instanceof StoreFullError) return this.#wait(store, attempt);
      throw error;
    });
  }

  close(): void {
    this.#closed = true;
    for (const line of this.#lines.values())
      for (const { done } of line.splice(0)) done.reject(new OutageError('the gateway is stopping'));
  }

  #wait(store: object, attempt: () => Pending): Promise<void> {
    if (this.#closed) return Promise.reject(new OutageError('the gateway is stopping'));
    const waiter = { attempt, done: deferred() };
    const line = this.#lines.get(store);
    if (line) line.push(waiter);
    else this.#retry(store, [waiter]).catch(ignore);
    return waiter.done.promise;
  }

  async #retry(store: object, line: Waiter[]): Promise<void> {
    this.#lines.set(store, line);
    for (let first = line[0]; first; first = line[0]) {
      await sleep(RETRY_MS);
      if (this.#closed) break;
      const outcome = first.attempt();
      if (await outcome?.then(ignore, (error) => error instanceof StoreFullError)) continue;
      line.shift();
      Promise.resolve(outcome).then(first.done.resolve, first.done.reject);
      break;
    }
    this.#lines.delete(store);
    for (const { attempt, done } of line) Promise.resolve(this.run(store, attempt)).then(done.resolve, done.reject);
  }
}
