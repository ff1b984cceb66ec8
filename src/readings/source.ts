// The one interface between whatever keeps readings and the query that charts, exports and Grafana use.
import { type Bucket, Buckets } from './buckets.ts';
import type { Readings, Span, Stored } from './series.ts';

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

/** The first `wanted` that are not empty. */
export async function bucketsOf(source: SeriesSource, span: Span, step: number, wanted: number): Promise<Bucket[]> {
  if (source.buckets) return source.buckets(span, step, wanted);
  const buckets = new Buckets(step);
  for await (const readings of source.readings(span)) {
    buckets.addAll(readings);
    if (buckets.size > wanted) break;
  }
  return buckets.sorted().slice(0, wanted);
}
