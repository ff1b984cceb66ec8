import { firstPassing } from '../../core/search.ts';
import type { Stored } from '../../readings/series.ts';

/** A reading's origin tells where its time came from. This one came with it, so the reading may be a repeat. */
export const CARRIED = 0;
/** From this gateway's confirmed clock, or stored already. A higher origin names a setting of an unconfirmed clock. */
export const FINAL = 1;

/** One millisecond's readings share a block, so they need a bound. */
const MAX_IN_ONE_MS = 10_000;

/** Readings of one series, unpacked. */
export class Rows {
  readonly times: number[];
  readonly values: Stored[];
  readonly origins: number[];

  constructor(times: number[] = [], values: Stored[] = [], origins: number[] = []) {
    this.times = times;
    this.values = values;
    this.origins = origins;
  }

  /** For `set` to fill. Lists that grow leave several times their size in garbage. */
  static ofLength(length: number): Rows {
    return new Rows(new Array(length), new Array(length), new Array(length));
  }

  get length(): number {
    return this.times.length;
  }

  set(index: number, time: number, value: Stored, origin: number): void {
    this.times[index] = time;
    this.values[index] = value;
    this.origins[index] = origin;
  }

  /** Itself or the other, if one of them is empty. */
  concat(more: Rows): Rows {
    if (this.length === 0 || more.length === 0) return this.length === 0 ? more : this;
    return new Rows(this.times.concat(more.times), this.values.concat(more.values), this.origins.concat(more.origins));
  }

  push(time: number, value: Stored, origin: number): void {
    this.times.push(time);
    this.values.push(value);
    this.origins.push(origin);
  }

  copyRow(from: Rows, index: number): void {
    this.push(from.times[index] as number, from.values[index] as Stored, from.origins[index] as number);
  }

  /** Itself, if every row passes. */
  filter(passes: (index: number) => boolean): Rows {
    const { length } = this;
    let failing = 0;
    while (failing < length && passes(failing)) failing++;
    if (failing === length) return this;
    const rows = new Rows();
    for (let index = 0; index < length; index++) {
      if (index < failing || (index > failing && passes(index))) rows.copyRow(this, index);
    }
    return rows;
  }

  /** Of sorted rows, those from `since` until just before `end`. */
  between(since: number, end: number): Rows {
    const indexOf = (time: number): number => firstPassing(this.length, (at) => (this.times[at] as number) >= time);
    const [start, stop] = [indexOf(since), indexOf(end)];
    if (stop - start === this.length) return this;
    return new Rows(this.times.slice(start, stop), this.values.slice(start, stop), this.origins.slice(start, stop));
  }

  /** By time, and within a millisecond as they came. */
  sorted(): Rows {
    const { times } = this;
    let inOrder = 1;
    while (inOrder < times.length && (times[inOrder] as number) >= (times[inOrder - 1] as number)) inOrder++;
    if (inOrder >= times.length) return this;
    const rows = new Rows();
    const order = [...times.keys()].sort((a, b) => (times[a] as number) - (times[b] as number));
    for (const index of order) rows.copyRow(this, index);
    return rows;
  }
}

export const NO_ROWS = new Rows();

/** The rows of one millisecond to leave out. A repeat takes the earlier one's place, so the last value stays the last. */
function surplus({ values, origins }: Rows, start: number, end: number, into: Set<number>): void {
  const kept = Math.max(start, end - MAX_IN_ONE_MS);
  for (let index = start; index < kept; index++) into.add(index);
  const places = new Map<Stored, number>();
  for (let index = kept; index < end; index++) {
    const earlier = places.get(values[index] as Stored);
    if (earlier !== undefined && origins[index] === CARRIED) into.add(earlier);
    places.set(values[index] as Stored, index);
  }
}

function withoutRepeats(rows: Rows): Rows {
  const { times, origins, length } = rows;
  const dropped = new Set<number>();
  for (let start = 0, end = 1; start < length; start = end++) {
    let mayRepeat = false;
    for (; end < length && times[end] === times[start]; end++) mayRepeat ||= origins[end] === CARRIED;
    if (mayRepeat || end - start > MAX_IN_ONE_MS) surplus(rows, start, end, dropped);
  }
  return dropped.size === 0 ? rows : rows.filter((index) => !dropped.has(index));
}

/** Both are sorted. */
export function merge(stored: Rows, added: Rows): Rows {
  if (added.length === 0) return stored;
  return withoutRepeats(stored.concat(added).sorted());
}
