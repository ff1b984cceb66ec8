const MOST_WINDOW = 5000;
const USUAL_WINDOW = 200;
const LEAST_WINDOW = 20;
const SLOW_MS = 2000;
/** What the two ends may add to a round trip while each is merely busy. */
const BUSY_MS = 15;
/** Shrinking as fast as it grows would empty the window within one round trip. */
const EASE_OFF = 0.25;

/** Whether an answer took so much longer than the quickest that messages must be queuing on the way. */
export function isQueuing(afterMs: number, quickestMs: number): boolean {
  return afterMs > 2 * quickestMs + BUSY_MS;
}

/**
 * How far an outbox should run ahead of acknowledgements. It grows until messages begin to queue, which fills a distant
 * link without holding thousands in memory for a near one. On a slow link it keeps to what passes in a couple of
 * seconds, so that nothing times out while it waits its turn.
 */
export class Pace {
  #window = USUAL_WINDOW;
  #quickestMs = Number.POSITIVE_INFINITY;

  get window(): number {
    return Math.floor(this.#window);
  }

  acknowledged(afterMs: number, count = 1): void {
    this.#quickestMs = Math.min(this.#quickestMs, afterMs);
    const queuing = isQueuing(afterMs, this.#quickestMs);
    const tooMany = afterMs > SLOW_MS || (queuing && this.#window >= USUAL_WINDOW);
    this.#window = tooMany
      ? Math.max(this.#window - count * EASE_OFF, LEAST_WINDOW)
      : Math.min(this.#window + count, MOST_WINDOW);
  }
}
