import { firstAbove } from '../core/search.ts';

/** Both ends are included, and either may be infinite. */
export interface Interval {
  readonly low: number;
  readonly high: number;
}

/** A segment tree: the values whose intervals hold a number are in a few lists, however many intervals there are. */
export class Intervals<T> {
  readonly #bounds: Float64Array;
  /** Node 1 is the root, and node n has the children 2n and 2n + 1. */
  readonly #lists: (T[] | undefined)[];
  readonly #leaves: number;

  /** Each list keeps the order of the entries. */
  constructor(entries: readonly (readonly [Interval, T])[]) {
    this.#bounds = Float64Array.from(new Set(entries.flatMap(([{ low, high }]) => [low, high]))).sort();
    this.#leaves = 2 * this.#bounds.length + 1;
    this.#lists = Array(2 * this.#leaves).fill(undefined);
    for (const [{ low, high }, value] of entries) {
      for (let from = this.#leafOf(low), to = this.#leafOf(high) + 1; from < to; from >>= 1, to >>= 1) {
        if (from & 1) this.#file(from++, value);
        if (to & 1) this.#file(--to, value);
      }
    }
  }

  forEachList(number: number, visit: (values: T[]) => void): void {
    for (let node = this.#leafOf(number); node > 0; node >>= 1) {
      const list = this.#lists[node];
      if (list) visit(list);
    }
  }

  /** There is a leaf for each bound, and one for each gap beside one. */
  #leafOf(number: number): number {
    const bounds = this.#bounds;
    const above = firstAbove(number, bounds.length, (index) => bounds[index] as number);
    return this.#leaves + 2 * above - (above > 0 && bounds[above - 1] === number ? 1 : 0);
  }

  #file(node: number, value: T): void {
    this.#lists[node] ??= [];
    this.#lists[node].push(value);
  }
}
