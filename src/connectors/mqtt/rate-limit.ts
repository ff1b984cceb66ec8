const SLOT_MS = 100;
const SLOTS_KEPT = 200;
/** Fewer accepted than this in a second point to an outage, and not to a rate. */
const LEAST_RATE = 5;
const MARGIN = 0.9;
/** A limit that was found is tested again after this long, and after twice as long each time that it proves true. */
const FIRST_REST_MS = 60_000;
const LONGEST_REST_MS = 3_600_000;
const GROWTH_PER_SECOND = 1.1;
const UNLIMITED_FROM = 20_000;
/** Makes up for late timers. It is taken out of the rate, so that no second holds more than the limit. */
const BURST_SHARE = 0.02;

/** Spaces a session's publishes evenly: at the rate that the config gives, or a lower one that the broker has shown. */
export class RateLimit {
  readonly #configured: number;
  /** How many publishes were accepted, by when they were written. */
  readonly #slots: { start: number; count: number }[] = [];
  #found = Number.POSITIVE_INFINITY;
  #rest = FIRST_REST_MS;
  #growAt = 0;
  #tokens = 1;
  #refilledAt = 0;

  constructor(configured = Number.POSITIVE_INFINITY) {
    this.#configured = configured;
  }

  get perSecond(): number {
    return Math.min(this.#configured, this.#found);
  }

  /** 0 if a publish may go now, which is then counted. Otherwise the milliseconds to wait. */
  take(now: number): number {
    const rate = this.perSecond;
    if (rate === Number.POSITIVE_INFINITY) return 0;
    const perMs = (rate * (1 - BURST_SHARE) - (rate > 10 ? 1 : 0)) / 1000;
    this.#tokens = Math.min(1 + rate * BURST_SHARE, this.#tokens + (now - this.#refilledAt) * perMs);
    this.#refilledAt = now;
    if (this.#tokens >= 1) {
      this.#tokens--;
      return 0;
    }
    if (now >= this.#growAt) this.#grow(now);
    return Math.ceil((1 - this.#tokens) / perMs);
  }

  accepted(writtenAt: number): void {
    const last = this.#slots.at(-1);
    if (last && writtenAt < last.start + SLOT_MS) last.count++;
    else if (this.#slots.push({ start: writtenAt, count: 1 }) > SLOTS_KEPT) this.#slots.shift();
  }

  /** Whether a publish written then may have been one too many. */
  wasBusy(writtenAt: number): boolean {
    return this.#acceptedInSecond(writtenAt) >= LEAST_RATE;
  }

  /** The broker has refused or ignored a publish that was written then. */
  exceeded(writtenAt: number, now: number): void {
    if (!this.wasBusy(writtenAt)) return;
    const before = this.perSecond;
    const limited = before < Number.POSITIVE_INFINITY;
    const measured = MARGIN * Math.min(this.#acceptedInSecond(writtenAt), before);
    // That second may have held a pause, which says nothing of the limit.
    this.#found = Math.max(measured, limited ? before / 2 : 0, 1);
    this.#growAt = now + this.#rest;
    this.#rest = Math.min(this.#rest * 2, LONGEST_REST_MS);
  }

  /** What looked like a rate was something else. */
  forget(): void {
    this.#found = Number.POSITIVE_INFINITY;
    this.#rest = FIRST_REST_MS;
  }

  #grow(now: number): void {
    this.#growAt = now + 1000;
    this.#found *= GROWTH_PER_SECOND;
    if (this.#found >= Math.min(UNLIMITED_FROM, this.#configured)) this.forget();
  }

  #acceptedInSecond(until: number): number {
    return this.#slots.reduce((sum, { start, count }) => sum + (start > until - 1000 && start <= until ? count : 0), 0);
  }
}
