/** A publisher that answers an acknowledgement this soon may have been waiting for it. */
const PROMPT_MS = 20;
/** A publisher that sends nothing for this long, with messages unacknowledged, has stopped. */
const SILENT_MS = 25;
const RETEST_EVERY_MS = 1000;

/**
 * The store flushes ten times a second to spare the flash, which would starve a publisher that waits for each
 * acknowledgement. One of these watches each publisher, and hurries the store only while that publisher is blocked:
 * silent before its acknowledgement and prompt after it.
 */
export class FlushPacer {
  readonly #hurry: () => void;
  #outstanding = 0;
  #lastArrival = 0;
  #lastAcknowledgement = Number.NEGATIVE_INFINITY;
  #silenceBeforeAcknowledgement = 0;
  #blocked = false;
  #retestAt = 0;
  #retest: NodeJS.Timeout | undefined;

  constructor(hurry: () => void) {
    this.#hurry = hurry;
  }

  /** A message has arrived whose acknowledgement must wait. */
  arrived(): void {
    const now = performance.now();
    if (this.#outstanding++ === 0) this.#judge(now);
    this.#lastArrival = now;
    if (!this.#blocked) return;
    if (now < this.#retestAt) this.#hurry();
    else if (this.#retest) this.#retest.refresh();
    else this.#retest = setTimeout(() => this.#stillBlocked(), SILENT_MS).unref();
  }

  acknowledged(): void {
    if (this.#retest) {
      // It kept sending until the store flushed unhurried.
      clearTimeout(this.#retest);
      this.#retest = undefined;
      this.#blocked = performance.now() - this.#retestAt < SILENT_MS;
    }
    if (--this.#outstanding > 0) return;
    this.#lastAcknowledgement = performance.now();
    this.#silenceBeforeAcknowledgement = this.#lastAcknowledgement - this.#lastArrival;
  }

  #judge(now: number): void {
    const response = now - this.#lastAcknowledgement;
    if (response > PROMPT_MS) {
      this.#blocked = false;
    } else if (!this.#blocked && this.#silenceBeforeAcknowledgement >= Math.max(SILENT_MS, 3 * response)) {
      this.#blocked = true;
      this.#retestAt = now + RETEST_EVERY_MS;
    }
  }

  #stillBlocked(): void {
    this.#retest = undefined;
    this.#retestAt = performance.now() + RETEST_EVERY_MS;
    this.#hurry();
  }
}
