const SHRINK = 4;
const MOST_GROWTH = 3;
/** The share of the timeout that a batch should take at most. */
const SAFE_SHARE = 0.75;

/** One batch under way. */
export interface TimedBatch {
  arrived(): void;
  /** It counts as too large if it had taken more than this share of the timeout. */
  failed(slowShare: number): void;
}

/** How large a batch may be. One that cannot cross a slow link within the timeout would otherwise be tried for ever. */
export class BatchLimit {
  size: number;
  readonly #most: number;

  constructor(most: number) {
    this.size = this.#most = most;
  }

  tookTooLong(size: number): void {
    this.size = size / SHRINK;
  }

  /** Call it as the batch leaves. */
  time(size: number, timeoutMs: number): TimedBatch {
    const began = performance.now();
    const share = (): number => (performance.now() - began) / timeoutMs;
    return {
      arrived: () => {
        const affordable = size * Math.min(MOST_GROWTH, SAFE_SHARE / share());
        this.size = Math.min(Math.max(this.size, affordable), this.#most);
      },
      failed: (slowShare) => {
        if (share() > slowShare) this.tookTooLong(size);
      },
    };
  }
}
