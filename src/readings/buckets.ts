import type { Readings, Stored } from './series.ts';

/** A bucket counts this many different states. */
const MAX_STATES = 8;

/** The readings of a stretch of time, summed up. A boolean counts both as a state and as 0 or 1. */
export class Bucket {
  readonly ts: number;
  count = 0;
  /** How many of the readings the next three are of. */
  numbers = 0;
  min = Number.POSITIVE_INFINITY;
  max = Number.NEGATIVE_INFINITY;
  sum = 0;
  states: Map<string, number> | undefined;
  last: string | undefined;

  constructor(ts: number) {
    this.ts = ts;
  }

  /** To about twelve digits, so that the order of the additions does not show. */
  get mean(): number | null {
    if (this.numbers === 0) return null;
    const mean = Number.isNaN(this.sum) ? this.min / 2 + this.max / 2 : this.sum / this.numbers;
    const size = Math.abs(mean);
    const scale = size < 1 ? 1e13 : size < 1e3 ? 1e10 : 1e7;
    const rounded = size > 1e-3 && size < 1e6 ? Math.round(mean * scale) / scale : mean;
    return Math.min(this.max, Math.max(this.min, rounded));
  }

  add(value: Stored): void {
    if (typeof value === 'string') this.count++;
    else this.addNumbers(Number(value), Number(value), Number(value), 1);
    if (typeof value !== 'string' && typeof value !== 'boolean') return;
    this.last = String(value);
    this.#addState(this.last, 1);
  }

  addNumbers(min: number, max: number, sum: number, count: number): void {
    if (min < this.min) this.min = min;
    if (max > this.max) this.max = max;
    this.sum += sum;
    this.numbers += count;
    this.count += count;
  }

  /** Takes in readings that came before its own. */
  addEarlier({ min, max, sum, numbers, count, states, last }: Bucket): void {
    this.addNumbers(min, max, sum, numbers);
    this.count += count - numbers;
    for (const [state, times] of states ?? []) this.#addState(state, times);
    this.last ??= last;
  }

  #addState(state: string, times: number): void {
    this.states ??= new Map();
    const before = this.states.get(state);
    if (before !== undefined || this.states.size < MAX_STATES) this.states.set(state, (before ?? 0) + times);
  }
}

/** Buckets of one length, aligned to 1970. It is quickest when times come in order. */
export class Buckets {
  readonly step: number;
  readonly #list: Bucket[] = [];
  /** Made once a time has come out of order. */
  #byTime: Map<number, Bucket> | undefined;
  #latest: Bucket | undefined;

  constructor(step: number) {
    this.step = step;
  }

  get size(): number {
    return this.#list.length;
  }

  at(time: number): Bucket {
    const latest = this.#latest;
    if (latest && time >= latest.ts && time < latest.ts + this.step) return latest;
    const ts = Math.floor(time / this.step) * this.step;
    if (latest && ts < latest.ts) this.#byTime ??= new Map(this.#list.map((bucket) => [bucket.ts, bucket]));
    let bucket = this.#byTime?.get(ts);
    if (!bucket) {
      bucket = new Bucket(ts);
      this.#list.push(bucket);
      this.#byTime?.set(ts, bucket);
    }
    this.#latest = bucket;
    return bucket;
  }

  addAll({ times, values }: Readings): void {
    for (let index = 0; index < times.length; index++) this.at(times[index] as number).add(values[index] as Stored);
  }

  sorted(): Bucket[] {
    return this.#byTime ? this.#list.toSorted((a, b) => a.ts - b.ts) : this.#list;
  }
}
