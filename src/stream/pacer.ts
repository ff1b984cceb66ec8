/** Runs some work at once if it has not run lately, and otherwise once an interval. No timer runs while it is idle. */
export class Pacer {
  readonly #intervalMs: number;
  readonly #work: () => void;
  #ranAt = Number.NEGATIVE_INFINITY;
  #immediate: NodeJS.Immediate | undefined;
  #timer: NodeJS.Timeout | undefined;

  constructor(intervalMs: number, work: () => void) {
    this.#intervalMs = intervalMs;
    this.#work = work;
  }

  request(): void {
    if (this.#immediate || this.#timer) return;
    const wait = this.#ranAt + this.#intervalMs - performance.now();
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
