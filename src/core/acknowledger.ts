import type { Pending } from './contracts.ts';
import { Fifo } from './fifo.ts';
import { FlushPacer } from './flush-pacer.ts';
import { type Deferred, deferred } from './waiting.ts';

interface Held<Token> {
  readonly token: Token;
  done: boolean;
  error: Error | undefined;
}

/** Releases one connection's acknowledgements in arrival order, each once its delivery is done. */
export class Acknowledger<Token> {
  readonly #release: (token: Token, error: Error | undefined) => void;
  readonly #pacer: FlushPacer;
  readonly #held = new Fifo<Held<Token>>();
  #idle: Deferred | undefined;

  /** `hurry` is the store's, called while this connection is blocked on its acknowledgements. */
  constructor(release: (token: Token, error: Error | undefined) => void, hurry: () => void) {
    this.#release = release;
    this.#pacer = new FlushPacer(hurry);
  }

  get size(): number {
    return this.#held.length;
  }

  /** Calls `release` at once if nothing is pending here or ahead. */
  push(token: Token, delivery: Pending): void {
    if (!delivery && this.#held.length === 0) {
      this.#release(token, undefined);
      return;
    }
    const held: Held<Token> = { token, done: !delivery, error: undefined };
    this.#held.push(held);
    if (!delivery) return;
    this.#pacer.arrived();
    delivery.then(
      () => this.#finish(held, undefined),
      (error: Error) => this.#finish(held, error),
    );
  }

  idle(): Pending {
    if (this.#held.length === 0) return undefined;
    this.#idle ??= deferred();
    return this.#idle.promise;
  }

  #finish(held: Held<Token>, error: Error | undefined): void {
    held.done = true;
    held.error = error;
    this.#pacer.acknowledged();
    for (let next = this.#held.at(0); next?.done; next = this.#held.at(0)) {
      this.#held.shift();
      this.#release(next.token, next.error);
    }
    if (this.#held.length > 0) return;
    this.#idle?.resolve();
    this.#idle = undefined;
  }
}
