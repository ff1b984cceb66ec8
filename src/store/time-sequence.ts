import type { Table } from './table.ts';

const PER_MILLISECOND = 1000;

/** From this sequence number on, numbers ran this many milliseconds ahead of the wall clock. */
export interface Era {
  from: number;
  lead: number;
}

export type SequenceRange = readonly [from: number, before: number];

/**
 * Sequence numbers that follow the wall clock and never fall. A span of time is then a range of numbers, or several if
 * the clock was set back, and finding it reads no record.
 */
export class TimeSequence {
  /** Every number given out so far is below this. */
  end = 0;
  readonly #table: Table<Era>;
  readonly #eras: Era[];
  #unsaved: Era | undefined;

  constructor(table: Table<Era>) {
    this.#table = table;
    this.#eras = [{ from: 0, lead: 0 }, ...[...table.values()].sort((a, b) => a.from - b.from)];
    this.end = this.#eras.at(-1)?.from ?? 0;
  }

  /** Store the numbered record in the same tick, so that a new era is flushed with its first record. */
  next(now: number): number {
    const needed = Math.max(0, Math.floor(this.end / PER_MILLISECOND) - now);
    let era = this.#eras.at(-1) as Era;
    if (needed > era.lead || (needed === 0 && era.lead > 0)) {
      era = { from: this.end, lead: needed };
      this.#eras.push(era);
      this.#unsaved = era;
    }
    if (this.#unsaved) this.#save(this.#unsaved);
    this.end = Math.max(this.end, (now + era.lead) * PER_MILLISECOND) + 1;
    return this.end - 1;
  }

  /** The numbers given out from `since` until just before `before`, in order. */
  ranges(since = 0, before = Number.POSITIVE_INFINITY): SequenceRange[] {
    if (since === 0 && before === Number.POSITIVE_INFINITY) return [[0, this.end]];
    return this.#eras
      .map(
        ({ from, lead }, index): SequenceRange => [
          Math.max(from, (since + lead) * PER_MILLISECOND),
          Math.min(this.#eras[index + 1]?.from ?? this.end, (before + lead) * PER_MILLISECOND),
        ],
      )
      .filter(([from, until]) => from < until);
  }

  #save(era: Era): void {
    this.#unsaved = undefined;
    this.#table.put(String(era.from), era).catch(() => {
      if (era === this.#eras.at(-1)) this.#unsaved = era;
    });
  }
}
