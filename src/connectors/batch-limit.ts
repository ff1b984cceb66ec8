const SHRINK = 4;
const MOST_GROWTH = 3;
/** The share of the timeout that a batch should take at most. */
const SAFE_SHARE = 0.75;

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

  /** `share` is the part of the timeout that it took. */
  arrived(size: number, share: number): void {
    const affordable = size * Math.min(MOST_GROWTH, SAFE_SHARE / share);
    this.size = Math.min(Math.max(this.size, affordable), this.#most);
  }
}
