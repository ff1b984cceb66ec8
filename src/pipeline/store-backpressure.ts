import { setImmediate, setTimeout as sleep } from 'node:timers/promises';
import type { Pending } from '../core/contracts.ts';
import { NoRoomError, OutageError, StoreFullError } from '../core/errors.ts';
import { type Deferred, deferred, ignore } from '../core/waiting.ts';
import type { Overflow } from './overflow.ts';

const RETRY_MS = 250;

/** A destination, or the dead letters. */
type Holder = object & { readonly overflow?: Overflow };

interface Waiter {
  readonly attempt: () => Pending;
  readonly done: Deferred;
  /** Set once its source no longer wants it stored. */
  withdrawn: boolean;
}

interface Line {
  readonly cause: string;
  waiters: Waiter[];
}

/** Where one receiver's writes to a full store wait, in order and unacknowledged, until there is room. */
export class StoreBackpressure {
  /**
   * For an upstream broker, which would delete a message that we refused, every such write waits. Otherwise it rejects
   * with a NoRoomError, and waits only if its source then asks.
   */
  waits = false;
  readonly #lines = new Map<Holder, Line>();
  #emptied: Deferred | undefined;
  #closed = false;

  get occupied(): boolean {
    return this.#lines.size > 0;
  }

  /** Pending while anything waits here. */
  emptied(): Pending {
    if (!this.occupied) return undefined;
    this.#emptied ??= deferred();
    return this.#emptied.promise;
  }

  /** Attempts for one `store` keep their order. */
  run(store: Holder, attempt: () => Pending): Pending {
    const line = this.#lines.size > 0 ? this.#lines.get(store) : undefined;
    if (line) return this.#noRoom(store, attempt, line.cause);
    return attempt()?.catch((error: unknown) => {
      if (error instanceof NoRoomError) return this.#choose(error);
      if (!(error instanceof StoreFullError) || (error.strict && !this.waits)) throw error;
      return this.#noRoom(store, attempt, error.message);
    });
  }

  /** For a delivery that another receiver made of this one's message. */
  adopt(delivery: Pending): Pending {
    return delivery?.catch((error: unknown) => {
      if (error instanceof NoRoomError) return this.#choose(error);
      throw error;
    });
  }

  close(): void {
    this.#closed = true;
    for (const { waiters } of this.#lines.values())
      for (const { done } of waiters.splice(0)) done.reject(new OutageError('the gateway is stopping'));
  }

  #choose(error: NoRoomError): Promise<void> {
    return this.waits ? error.retry() : Promise.reject(error);
  }

  #noRoom(store: Holder, attempt: () => Pending, cause: string): Promise<void> {
    const retry = (signal?: AbortSignal): Promise<void> => {
      const waiter = { attempt, done: deferred(), withdrawn: false };
      const withdraw = (): void => {
        waiter.withdrawn = true;
        waiter.done.reject(signal?.reason);
      };
      this.#join(store, waiter, cause);
      if (!signal) return waiter.done.promise;
      if (signal.aborted) withdraw();
      signal.addEventListener('abort', withdraw);
      return waiter.done.promise.finally(() => signal.removeEventListener('abort', withdraw));
    };
    if (this.waits) return retry();
    return Promise.reject(new NoRoomError(cause, { retry, drop: () => store.overflow?.add() }));
  }

  #join(store: Holder, waiter: Waiter, cause: string): void {
    const line = this.#lines.get(store);
    if (this.#closed) waiter.done.reject(new OutageError('the gateway is stopping'));
    else if (line) line.waiters.push(waiter);
    else this.#serve(store, { cause, waiters: [waiter] }).catch(ignore);
  }

  /** Probes with the oldest until it fits, and then lets the rest try. */
  async #serve(store: Holder, line: Line): Promise<void> {
    this.#lines.set(store, line);
    do {
      await sleep(RETRY_MS);
      line.waiters = line.waiters.filter(({ withdrawn }) => !withdrawn);
    } while (line.waiters[0] && !(await this.#fits(line.waiters[0])));
    this.#lines.delete(store);
    for (const waiter of line.waiters.slice(1))
      if (!waiter.withdrawn) void this.#fits(waiter).then((fits) => fits || this.#join(store, waiter, line.cause));
    // Those that still do not fit are back in line by then.
    await setImmediate();
    if (this.occupied) return;
    this.#emptied?.resolve();
    this.#emptied = undefined;
  }

  /** Ends the waiter, unless the store is still full. */
  async #fits({ attempt, done }: Waiter): Promise<boolean> {
    try {
      await attempt();
      done.resolve();
    } catch (error) {
      if (error instanceof NoRoomError) error.retry().then(done.resolve, done.reject);
      else if (error instanceof StoreFullError) return false;
      else done.reject(error);
    }
    return true;
  }
}
