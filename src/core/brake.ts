import type { Pending } from './contracts.ts';
import { type Deferred, deferred } from './waiting.ts';

const LONGEST_HOLD_MS = 60;
const BYTES_PER_HOLD = 64 * 1024;

/**
 * Lets a subscriber that is quick, but slower than a flood, slow the flood instead of being disconnected. It earns each
 * short hold by taking messages, so one that is frozen gets a single hold and one that is slow gets few.
 */
export class Brake {
  #earned = BYTES_PER_HOLD;
  #hold: Deferred | undefined;
  #timer: NodeJS.Timeout | undefined;

  get holding(): boolean {
    return this.#hold !== undefined;
  }

  took(bytes: number): void {
    this.#earned += bytes;
  }

  /** For a subscriber that is far behind. Pending while its heavy publishers should wait. */
  apply(): Pending {
    if (!this.#hold && this.#earned >= BYTES_PER_HOLD) {
      this.#earned = 0;
      const hold = deferred();
      this.#hold = hold;
      // The rest of this turn goes to the flood's other sockets, and is not the subscriber's time.
      setImmediate(() => {
        if (this.#hold === hold) this.#timer = setTimeout(() => this.#release(), LONGEST_HOLD_MS);
      });
    }
    return this.#hold?.promise;
  }

  /** The subscriber is no longer far behind. The hold lasts until it has earned the next, which may come at once. */
  ease(): void {
    if (this.#earned >= BYTES_PER_HOLD) this.#release();
  }

  #release(): void {
    clearTimeout(this.#timer);
    this.#hold?.resolve();
    this.#hold = undefined;
  }
}
