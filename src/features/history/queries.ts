import { setImmediate as nextTurn } from 'node:timers/promises';
import { type Bucket, Buckets } from '../../readings/buckets.ts';
import type { Readings, Span, Stored } from '../../readings/series.ts';
import { END_OF_TIME } from '../../readings/series.ts';
import type { SeriesSource } from '../../readings/source.ts';
import type { Archive } from './archive.ts';
import { extentOf, lastStretch, rowsOf, type Stretch, stretchAt, stretches } from './blocks.ts';
import { Groups } from './format/group-reader.ts';
import { BLOCK, rangeOf, timeOf } from './keys.ts';
import { merge, Rows } from './rows.ts';
import type { Series } from './series.ts';
import { startSlice } from './slices.ts';
import { newestSummary, startOf, summariesOf } from './summaries.ts';

/** A group that lies within one bucket is not unpacked. */
function addBlock(buckets: Buckets, { block, base }: Stretch, span: Span): void {
  if (!block) return;
  for (const group = new Groups(block, base); group.next() && group.first < span.end; ) {
    const { first, last } = group;
    if (last < span.since) continue;
    const bucket = group.summed && first >= span.since && last < span.end ? buckets.at(first) : undefined;
    if (bucket && last < bucket.ts + buckets.step) bucket.addNumbers(group.min, group.max, group.sum, group.count);
    else if (group.summed) group.sumInto(buckets, span);
    else {
      const rows = new Rows();
      group.readInto(rows);
      buckets.addAll(rows.between(span.since, span.end));
    }
  }
}

/** One series, as the file and memory hold it between them. Each step reads both within one tick. */
export class StoredSeries implements SeriesSource {
  readonly subject: string;
  readonly field: string;
  readonly #archive: Archive;
  readonly #series: Series;

  constructor(archive: Archive, series: Series) {
    this.subject = series.subject;
    this.field = series.field;
    this.#archive = archive;
    this.#series = series;
  }

  async *readings({ since, end }: Span): AsyncGenerator<Readings> {
    for (let from = since; from < end; await nextTurn()) {
      const stretch = stretchAt(this.#archive.file, this.#series.id, from);
      const span = { since: from, end: Math.min(end, stretch.end) };
      yield merge(rowsOf(stretch, from, span.end), this.#pending(span));
      from = span.end;
    }
  }

  async buckets({ since, end }: Span, step: number, wanted: number): Promise<Bucket[]> {
    const { file } = this.#archive;
    const { id, holdings } = this.#series;
    const buckets = new Buckets(step);
    let from = since;
    for (;;) {
      const isOver = startSlice();
      for (const stretch of stretches(file, id, from)) {
        const span = { since: from, end: Math.min(end, stretch.end) };
        const pending = this.#pending(span);
        // Only what is no older than the first waiting reading has to be merged with those.
        const split = pending.times[0] ?? span.end;
        addBlock(buckets, stretch, { since: from, end: split });
        if (pending.length > 0) buckets.addAll(merge(rowsOf(stretch, split, span.end), pending));
        from = span.end;
        if (from >= end || buckets.size > wanted || isOver()) break;
      }
      if (from >= end || buckets.size > wanted) break;
      await nextTurn();
    }
    // Those of a time that has been summarized since the first step would count twice.
    const summarizedEnd = Math.min(from, (holdings.summarized ?? -1) + 1);
    if (since < summarizedEnd) {
      for (const hour of summariesOf(file, id, since, summarizedEnd)) {
        if (hour.ts >= startOf(since, step)) buckets.at(hour.ts).addEarlier(hour);
      }
    }
    return buckets.sorted().slice(0, wanted);
  }

  before(time: number): [number, Stored] | undefined {
    if (time === 0) return undefined;
    const stretch = stretchAt(this.#archive.file, this.#series.id, time - 1);
    const rows = merge(rowsOf(stretch, 0, time), this.#pending({ since: 0, end: time }));
    return rows.length === 0 ? undefined : [rows.times.at(-1) as number, rows.values.at(-1) as Stored];
  }

  /** The count may hold repeats while `mayHoldRepeats`. */
  extent(): { first: number | null; last: number | null; count: number } {
    const { file } = this.#archive;
    const { id, holdings, runs } = this.#series;
    const [firstKey] = file.keys({ ...rangeOf(BLOCK, id), limit: 1 });
    const [firstHour] = holdings.summarized === undefined ? [] : summariesOf(file, id, 0, END_OF_TIME);
    const stored = firstKey === undefined ? undefined : extentOf(lastStretch(file, id)).last;
    const times = [
      firstHour?.ts,
      firstKey && timeOf(firstKey),
      stored ?? (firstHour && newestSummary(file, id)?.ts),
      ...runs.flatMap(({ earliest, latest }) => [earliest, latest]),
    ].filter((time): time is number => Number.isFinite(time));
    const count = runs.reduce((sum, run) => sum + run.count, holdings.count);
    return times.length === 0
      ? { first: null, last: null, count }
      : { first: Math.min(...times), last: Math.max(...times), count };
  }

  #pending({ since, end }: Span): Rows {
    return this.#archive.withoutSummarized(this.#series, this.#series.pendingRows(since, end));
  }
}
