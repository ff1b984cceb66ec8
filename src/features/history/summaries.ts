// What stays of readings that have made way: one bucket for each hour, 256 hours to a record.
import { deflateRawSync, inflateRawSync } from 'node:zlib';
import { Bucket, Buckets } from '../../readings/buckets.ts';
import type { Stored } from '../../readings/series.ts';
import type { Batch, HistoryFile } from './file.ts';
import { rangeOf, SUMMARIES, timedKey, timeOf } from './keys.ts';
import type { Rows } from './rows.ts';

export const HOUR_MS = 3_600_000;
const RECORD_MS = 256 * HOUR_MS;

/** `hours` counts from the row before, or from the record's start. The rest is left out where it adds nothing. */
type Row = [
  hours: number,
  count: number,
  min: number | null,
  max: number | null,
  mean: number | null,
  numbers?: number,
  states?: [state: string, count: number][],
  last?: string,
];

export const startOf = (time: number, span: number): number => time - (time % span);

export function decodeSummaries(record: Buffer, start: number): Bucket[] {
  let ts = start;
  const rows: Row[] = JSON.parse(inflateRawSync(record).toString());
  return rows.map(([hours, count, min, max, mean, numbers = count, states, last]) => {
    ts += hours * HOUR_MS;
    const bucket = new Bucket(ts);
    if (numbers > 0) bucket.addNumbers(min as number, max as number, (mean as number) * numbers, numbers);
    bucket.count = count;
    bucket.states = states && new Map(states);
    bucket.last = last;
    return bucket;
  });
}

function encodeSummaries(buckets: readonly Bucket[], start: number): Buffer {
  const rows = buckets.map(({ ts, count, min, max, mean, numbers, states, last }, index): Row => {
    const hours = (ts - (buckets[index - 1]?.ts ?? start)) / HOUR_MS;
    // JSON writes the infinite bounds of a bucket with no numbers as null.
    return states ? [hours, count, min, max, mean, numbers, [...states], last] : [hours, count, min, max, mean];
  });
  return deflateRawSync(JSON.stringify(rows));
}

/** The hours that overlap the span, oldest first. Finish with them within the tick. */
export function* summariesOf(file: HistoryFile, id: number, since: number, end: number): Generator<Bucket> {
  const range = { start: timedKey(SUMMARIES, id, startOf(since, RECORD_MS)), end: timedKey(SUMMARIES, id, end) };
  for (const { key, value } of file.entries(range)) {
    for (const bucket of value ? decodeSummaries(value, timeOf(key)) : []) {
      if (bucket.ts + HOUR_MS > since && bucket.ts < end) yield bucket;
    }
  }
}

export function newestSummary(file: HistoryFile, id: number): Bucket | undefined {
  const { start, end } = rangeOf(SUMMARIES, id);
  const [entry] = file.entries({ start: end, end: start, reverse: true, limit: 1 });
  return entry?.value && decodeSummaries(entry.value, timeOf(entry.key)).at(-1);
}

function rewrite(
  file: HistoryFile,
  batch: Batch,
  id: number,
  start: number,
  change: (old: Bucket[]) => Bucket[],
): void {
  const key = timedKey(SUMMARIES, id, start);
  const record = file.get(key);
  if (file.damaged.has(key)) return;
  const buckets = change(record ? decodeSummaries(record, start) : []);
  if (buckets.length > 0) batch.put(key, encodeSummaries(buckets, start));
  else batch.remove(key);
}

/** The rows are sorted. */
export function summarize(file: HistoryFile, batch: Batch, id: number, rows: Rows): void {
  const { times, values } = rows;
  for (let index = 0; index < rows.length; ) {
    const start = startOf(times[index] as number, RECORD_MS);
    const hours = new Buckets(HOUR_MS);
    for (; index < rows.length && (times[index] as number) < start + RECORD_MS; index++) {
      hours.at(times[index] as number).add(values[index] as Stored);
    }
    rewrite(file, batch, id, start, (old) => {
      for (const bucket of old) hours.at(bucket.ts).addEarlier(bucket);
      return hours.sorted();
    });
  }
}

/** Removes the hours that lie wholly within the span, and returns how many readings they stood for. */
export function removeSummaries(file: HistoryFile, batch: Batch, id: number, since: number, end: number): number {
  let count = 0;
  const range = { start: timedKey(SUMMARIES, id, startOf(since, RECORD_MS)), end: timedKey(SUMMARIES, id, end) };
  for (const key of [...file.keys(range)]) {
    rewrite(file, batch, id, timeOf(key), (old) =>
      old.filter((bucket) => {
        const goes = bucket.ts >= since && bucket.ts + HOUR_MS <= end;
        if (goes) count += bucket.count;
        return !goes;
      }),
    );
  }
  return count;
}
