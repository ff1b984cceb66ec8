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
  readonly times: number[] = [];
  readonly values: Stored[] = [];
  readonly origins: number[] = [];

  get length(): number {
    return this.times.length;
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
    const rows = new Rows();
    for (let index = start; index < stop; index++) rows.copyRow(this, index);
    return rows;
  }

  /** By time, and within a millisecond as they came. */
  sorted(): Rows {
    const { times } = this;
    if (times.every((time, index) => index === 0 || time >= (times[index - 1] as number))) return this;
    const rows = new Rows();
    const order = [...times.keys()].sort((a, b) => (times[a] as number) - (times[b] as number));
    for (const index of order) rows.copyRow(this, index);
    return rows;
  }
}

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
  if (stored.length === 0) return withoutRepeats(added);
  const rows = new Rows();
  let next = 0;
  for (let index = 0; index < stored.length; index++) {
    const time = stored.times[index] as number;
    while (next < added.length && (added.times[next] as number) < time) rows.copyRow(added, next++);
    rows.copyRow(stored, index);
  }
  while (next < added.length) rows.copyRow(added, next++);
  return withoutRepeats(rows);
}
