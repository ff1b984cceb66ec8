import { ignore } from '../../core/waiting.ts';

/** Devices retain every reading, and flash wears out. */
const USUAL_DELAY_MS = 30_000;

/** Runs a flush some time after it is first asked for, and never two at once. */
export class WriteBehind {
  readonly #flush: () => Promise<void>;
  #timer: NodeJS.Timeout | undefined;
  #delay = Number.POSITIVE_INFINITY;
  #last: Promise<void> = Promise.resolve();
  #next: Promise<void> | undefined;
  #stopped = false;

  /** Whatever a failed flush leaves unwritten must ask again. */
  constructor(flush: () => Promise<void>) {
    this.#flush = flush;
  }

  request(delay = USUAL_DELAY_MS): void {
    if (delay >= this.#delay || this.#stopped) return;
    clearTimeout(this.#timer);
    this.#delay = delay;
    this.#timer = setTimeout(() => void this.now(), delay).unref();
  }

  now(): Promise<void> {
    this.#next ??= this.#last.then(() => {
      clearTimeout(this.#timer);
      this.#delay = Number.POSITIVE_INFINITY;
      this.#next = undefined;
      return this.#flush().catch(ignore);
    });
    this.#last = this.#next;
    return this.#next;
  }

  stop(): Promise<void> {
    this.#stopped = true;
    return this.now();
  }
}
