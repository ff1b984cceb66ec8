/** How long to wait before the next run. Not above 0 for at once. */
export type WaitRule = (now: number, ranAt: number) => number;

/** Runs some work when asked, but no sooner than a rule allows. No timer runs while it is idle. */
export class Throttler {
  readonly #waitMs: WaitRule;
  readonly #work: () => void;
  #ranAt = Number.NEGATIVE_INFINITY;
  #immediate: NodeJS.Immediate | undefined;
  #timer: NodeJS.Timeout | undefined;

  constructor(waitMs: WaitRule, work: () => void) {
    this.#waitMs = waitMs;
    this.#work = work;
  }

  request(): void {
    if (this.#immediate || this.#timer) return;
    const wait = this.#waitMs(performance.now(), this.#ranAt);
    // "At once" is after the rest of what has just been read, so that a burst leaves in one write.
    if (wait <= 0) this.#immediate = setImmediate(this.runNow);
    else this.#timer = setTimeout(this.runNow, Math.ceil(wait));
  }

  readonly runNow = (): void => {
    this.cancel();
    this.#ranAt = performance.now();
    this.#work();
  };

  cancel(): void {
    clearImmediate(this.#immediate);
    clearTimeout(this.#timer);
    this.#immediate = this.#timer = undefined;
  }
}
