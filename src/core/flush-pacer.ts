/** Under ten flushes a second while nobody is blocked, although a timer may fire early. */
export const FLUSH_INTERVAL_MS = 105;
/** A publisher that answers an acknowledgement this soon may have been waiting for it. */
const PROMPT_MS = 20;
/** One that answers this soon may have been waiting too, at the end of a slow link. */
const DISTANT_MS = 250;
/** A publisher that sends nothing for this long, with messages unacknowledged, has stopped. */
const SILENT_MS = 25;
/** A retest stalls a blocked publisher briefly, so each one that confirms it doubles the time to the next. */
const FIRST_RETEST_MS = 1000;
const LONGEST_RETEST_MS = 16_000;
/** How long a publisher is left unhurried once it has shown that it keeps its own time. */
const CLOCKWORK_MS = 60_000;

/**
 * The store flushes ten times a second to spare the flash, which would starve a publisher that waits for each
 * acknowledgement. One of these watches each publisher, and hurries the store only while that publisher is blocked:
 * silent before its acknowledgement and prompt after it.
 */
export class FlushPacer {
  readonly #hurry: () => void;
  #outstanding = 0;
  #lastArrival = 0;
  #lastGap = 0;
  /** The time between its last two messages, if the first was still unacknowledged. */
  #freeGap = 0;
  #clockworkUntil = 0;
  #lastAcknowledgement = Number.NEGATIVE_INFINITY;
  #silenceBeforeAcknowledgement = 0;
  #blocked = false;
  #retestAt = 0;
  #retestInterval = FIRST_RETEST_MS;
  #retest: NodeJS.Timeout | undefined;
  #distant = false;
  #ordinaryFlush: NodeJS.Timeout | undefined;

  constructor(hurry: () => void) {
    this.#hurry = hurry;
  }

  /** A message has arrived whose acknowledgement must wait. */
  arrived(): void {
    const now = performance.now();
    const gap = now - this.#lastArrival;
    const free = this.#outstanding++ > 0;
    if (!free) this.#judge(now, gap);
    this.#freeGap = free ? gap : 0;
    this.#lastGap = gap;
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
    clearTimeout(this.#ordinaryFlush);
    this.#lastAcknowledgement = performance.now();
    this.#silenceBeforeAcknowledgement = this.#lastAcknowledgement - this.#lastArrival;
  }

  #judge(now: number, gap: number): void {
    const response = now - this.#lastAcknowledgement;
    const silent = this.#silenceBeforeAcknowledgement >= Math.max(SILENT_MS, 3 * response, 2 * this.#freeGap);
    if (response > PROMPT_MS) {
      // Hurrying changed nothing in its rhythm: it had only happened to publish just after a flush.
      const sameRhythm = response > 2 * PROMPT_MS && Math.abs(gap - this.#lastGap) < gap / 10;
      const hurried = this.#blocked || (this.#distant && response >= DISTANT_MS);
      if (hurried && sameRhythm) this.#clockworkUntil = now + CLOCKWORK_MS;
      this.#blocked = false;
      this.#spareDistant(now, response);
    } else if (silent && !this.#blocked && now >= this.#clockworkUntil) {
      this.#blocked = true;
      this.#retestInterval = FIRST_RETEST_MS;
      this.#retestAt = now + FIRST_RETEST_MS;
    } else if (this.#retestAt === 0) {
      // A new publisher is tested at once, which is quicker than watching it wait for a whole flush.
      this.#blocked = true;
      this.#retestAt = now;
    }
  }

  /** One that waits from afar gets the ordinary rate of flushes, where retained changes would get one a second. */
  #spareDistant(now: number, response: number): void {
    const waited = this.#silenceBeforeAcknowledgement > DISTANT_MS && now >= this.#clockworkUntil;
    this.#distant = response < DISTANT_MS && (this.#distant || waited);
    if (this.#distant) this.#ordinaryFlush = setTimeout(this.#hurry, Math.max(FLUSH_INTERVAL_MS - response, 0)).unref();
  }

  #stillBlocked(): void {
    this.#retest = undefined;
    this.#retestInterval = Math.min(2 * this.#retestInterval, LONGEST_RETEST_MS);
    this.#retestAt = performance.now() + this.#retestInterval;
    this.#hurry();
  }
}
