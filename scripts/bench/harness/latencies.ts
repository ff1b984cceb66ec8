const BUCKETS_PER_MS = 50;
const LONGEST_MS = 20_000;

/** A histogram in steps of 20 microseconds. */
export class Latencies {
  count = 0;
  readonly #buckets = new Uint32Array(LONGEST_MS * BUCKETS_PER_MS);

  add(milliseconds: number): void {
    const bucket = Math.min(Math.max(0, Math.ceil(milliseconds * BUCKETS_PER_MS)), this.#buckets.length - 1);
    this.#buckets[bucket] = (this.#buckets[bucket] as number) + 1;
    this.count++;
  }

  /** In milliseconds. `percentile(100)` is the longest. */
  percentile(percent: number): number {
    let below = 0;
    const bucket = this.#buckets.findIndex((count) => {
      below += count;
      return count > 0 && below >= (this.count * percent) / 100;
    });
    return bucket < 0 ? Number.POSITIVE_INFINITY : bucket / BUCKETS_PER_MS;
  }
}
