import { atEndOfBurst } from '../core/burst.ts';

/** After this long without a run, nothing more is likely to come in the same turn. */
const QUIET_MS = 2;

/** How long to wait before the next run. Not above 0 for at once. */
export type WaitRule = (now: number, ranAt: number) => number;

/** Runs some work when asked, but no sooner than a rule allows. No timer runs while it is idle. */
export class Throttler {
  readonly #waitMs: WaitRule;
  readonly #work: () => void;
  #ranAt = Number.NEGATIVE_INFINITY;
  #afterBurst = false;
  #immediate: NodeJS.Immediate | undefined;
  #timer: NodeJS.Timeout | undefined;

  constructor(waitMs: WaitRule, work: () => void) {
    this.#waitMs = waitMs;
    this.#work = work;
  }

  request(): void {
    if (this.#afterBurst || this.#immediate || this.#timer) return;
    const now = performance.now();
    const wait = this.#waitMs(now, this.#ranAt);
    // "At once" is after the rest of what has just been read, so that a burst leaves in one write.
    if (wait > 0) this.#timer = setTimeout(this.runNow, Math.ceil(wait));
    else if (now - this.#ranAt >= QUIET_MS && atEndOfBurst(this.#runIfDue)) this.#afterBurst = true;
    else this.#immediate = setImmediate(this.runNow);
  }

  readonly #runIfDue = (): void => {
    if (this.#afterBurst) this.runNow();
  };

  readonly runNow = (): void => {
    this.cancel();
    this.#ranAt = performance.now();
    this.#work();
  };

  cancel(): void {
    clearImmediate(this.#immediate);
    clearTimeout(this.#timer);
    this.#immediate = this.#timer = undefined;
    this.#afterBurst = false;
  }
}
