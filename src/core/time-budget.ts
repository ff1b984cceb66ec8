/** Gives some optional work a share of the core. Work that has been rare may use a window's share all at once. */
export class TimeBudget {
  readonly #share: number;
  readonly #windowMs: number;
  /** When the work so far will have been paid for. */
  #paidAt = 0;

  constructor(share: number, windowMs: number) {
    this.#share = share;
    this.#windowMs = windowMs;
  }

  /** Charges the time since `began`. The debt is capped, so that one long pause of the process is soon forgotten. */
  charge(began: number, atLeastMs = 0): void {
    const now = performance.now();
    const paidAt = Math.max(this.#paidAt, began) + Math.max(now - began, atLeastMs) / this.#share;
    this.#paidAt = Math.min(paidAt, now + 1.5 * this.#windowMs);
  }

  /** How long until the work is within its share again. Not above 0 if it is now. */
  waitMs(now: number): number {
    return this.#paidAt - this.#windowMs - now;
  }
}
