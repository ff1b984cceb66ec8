/** Under ten flushes a second, although a timer may fire early. */
export const FLUSH_INTERVAL_MS = 105;
/** A source that has sent nothing for this long, with messages unacknowledged, has stopped. */
const STOPPED_MS = 40;
/** One that sends this soon after its last acknowledgement may have been waiting for it. */
const PROMPT_MS = 20;
/** How many of its answers are remembered. */
const LONGEST_HABIT = 8;
/** A hiccup can make a steady source look as if it had stopped, so what was learnt does not last. */
const RELEARN_AFTER_MS = 5000;

/**
 * The store flushes about ten times a second to spare the flash, which would starve a source that waits for its
 * acknowledgements. Such a source stops with N messages unacknowledged, and usually goes on as soon as they are.
 * N is then its window, and a full window is flushed at once.
 */
export class FlushPacer {
  readonly #hurry: () => void;
  #outstanding = 0;
  /** The most that were outstanding since there were none. */
  #peak = 0;
  /** Prompt answers less slow ones. The first message counts as slow. */
  #habit = 1;
  #window = 0;
  #windowUntil = 0;
  #lastArrival = 0;
  #lastAcknowledgement = Number.NEGATIVE_INFINITY;

  constructor(hurry: () => void) {
    this.#hurry = hurry;
  }

  /** A message has arrived whose acknowledgement must wait. */
  arrived(): void {
    const now = performance.now();
    if (this.#outstanding === 0) this.#resumed(now);
    this.#peak = Math.max(this.#peak, ++this.#outstanding);
    this.#lastArrival = now;
    if (this.#habit > 0 && now < this.#windowUntil && this.#outstanding >= this.#window) this.#hurry();
  }

  acknowledged(): void {
    if (--this.#outstanding === 0) this.#lastAcknowledgement = performance.now();
  }

  #resumed(now: number): void {
    const prompt = now - this.#lastAcknowledgement <= PROMPT_MS;
    this.#habit = prompt ? Math.min(this.#habit + 1, LONGEST_HABIT) : Math.max(this.#habit - 1, -LONGEST_HABIT);
    if (prompt && this.#lastAcknowledgement - this.#lastArrival >= STOPPED_MS) {
      this.#window = this.#peak;
      this.#windowUntil = now + RELEARN_AFTER_MS;
    }
    this.#peak = 0;
  }
}
