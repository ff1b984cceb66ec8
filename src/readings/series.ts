// The one interface between whatever keeps readings and the query that charts, exports and Grafana use.
import type { Bucket } from './buckets.ts';

/** A bigint is an integer that a double would round. */
export type Stored = number | bigint | boolean | string;

/** The start of the year 10000. Times are whole milliseconds from 0 until then. */
export const END_OF_TIME = 253_402_300_800_000;

/** From `since` until just before `end`. */
export interface Span {
  since: number;
  end: number;
}

/** Oldest first. */
export interface Readings {
  readonly times: readonly number[];
  readonly values: readonly Stored[];
}

export interface SeriesSource {
  readonly subject: string;
  readonly field: string;
  /** In pieces, between which the event loop turns. */
  readings(span: Span): AsyncIterable<Readings>;
  /** The first `wanted` that are not empty, for a source that has a quicker way to them than through `readings`. */
  buckets?(span: Span, step: number, wanted: number): Promise<Bucket[]>;
  /** The last reading before this time. */
  before?(time: number): [time: number, value: Stored] | undefined;
}

export const NO_READINGS: SeriesSource = { subject: '', field: '$', async *readings() {} };
