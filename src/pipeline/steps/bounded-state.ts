/** About 60,000 subjects of usual length. */
const MAX_BYTES = 16 << 20;
const ENTRY_BYTES = 200;
/** Dropping one entry at a time is quadratic, since a Map's iterator first skips all that were deleted. */
const KEPT_SHARE = 0.9;

export interface Sized {
  /** What it holds beyond a few numbers. Only `BoundedState.set` may change it. */
  readonly bytes?: number;
}

/** What a step remembers, by subject. Past its limit, it drops the tenth that it has held longest. */
export class BoundedState<Value extends Sized> {
  readonly #entries = new Map<string, Value>();
  readonly #onDrop: ((value: Value) => void) | undefined;
  #bytes = 0;

  constructor(onDrop?: (value: Value) => void) {
    this.#onDrop = onDrop;
  }

  get(key: string): Value | undefined {
    return this.#entries.get(key);
  }

  set(key: string, value: Value): void {
    const old = this.#entries.get(key);
    this.#bytes += sizeOf(key, value) - (old ? sizeOf(key, old) : 0);
    this.#entries.set(key, value);
    if (this.#bytes <= MAX_BYTES) return;
    for (const [oldest, dropped] of this.#entries) {
      if (this.#bytes <= MAX_BYTES * KEPT_SHARE) break;
      this.delete(oldest);
      this.#onDrop?.(dropped);
    }
  }

  delete(key: string): void {
    const old = this.#entries.get(key);
    if (old) this.#bytes -= sizeOf(key, old);
    this.#entries.delete(key);
  }

  values(): Iterable<Value> {
    return this.#entries.values();
  }
}

const sizeOf = (key: string, { bytes = 0 }: Sized): number => ENTRY_BYTES + 2 * key.length + bytes;
