import { Roster } from '../../core/roster.ts';

/** Between counts, this share of the limit may be added unseen. */
const LEAST_STEP = 1 / 16;
const RECOUNT_MS = 20;

/** A connected subscriber. */
export interface BudgetHolder {
  readonly serial: number;
  /** Quick, and as if it shared no message with anyone. */
  readonly heldAtMost: number;
  readonly stalled: boolean;
  /** What it holds beyond the things in `seen`, to which it adds its own. */
  measure(seen: Set<object>): number;
  evict(): void;
}

/**
 * The memory of all that waits for subscribers. Many of them share one message, so it is counted from time to time
 * rather than kept as a balance. Past half of the limit they are sent less and floods wait; past all of it, some must go.
 */
export class SendBudget {
  readonly holders = new Roster<number, BudgetHolder>();
  tight = false;
  readonly #limit: () => number;
  #held = 0;
  #untilCount = 0;
  #countedAt = 0;

  constructor(limit: () => number) {
    this.#limit = limit;
  }

  /** One who holds no more than this is never put out. */
  get fairShare(): number {
    return this.#limit() / 2 / this.holders.size;
  }

  /** A holder may have grown by this much. */
  spend(bytes: number): void {
    this.#held += bytes;
    this.#untilCount -= bytes;
    if (this.#untilCount < 0) this.#count();
  }

  fits(bytes: number): boolean {
    if (this.#held + bytes > this.#limit() && performance.now() - this.#countedAt > RECOUNT_MS) this.#count();
    return this.#held + bytes <= this.#limit();
  }

  #count(): void {
    const limit = this.#limit();
    let held = 0;
    for (const holder of this.holders.values()) held += holder.heldAtMost;
    if (held > limit / 2) held = this.#keepWithin(limit);
    this.#held = held;
    this.#countedAt = performance.now();
    this.tight = held > limit / 2;
    this.#untilCount = Math.max(limit / 2 - held, limit * LEAST_STEP);
  }

  /** Those who have stopped taking messages go first, and then the furthest behind. Returns what the rest hold. */
  #keepWithin(limit: number): number {
    const { fairShare } = this;
    const ranked = [...this.holders.values()].map((holder) => {
      const bytes = holder.heldAtMost;
      return { holder, bytes, stalled: Number(bytes > fairShare && holder.stalled) };
    });
    ranked.sort((a, b) => a.stalled - b.stalled || a.bytes - b.bytes);
    const seen = new Set<object>();
    let held = 0;
    let over = false;
    for (const { holder } of ranked) {
      const more: number = over ? 0 : holder.measure(seen);
      over ||= held + more > limit;
      if (!over) held += more;
      else if (this.holders.delete(holder.serial)) holder.evict();
    }
    return held;
  }
}
