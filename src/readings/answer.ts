import { Readable } from 'node:stream';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { Snippet } from '../core/snippet.ts';
import { download } from '../http/api-paths.ts';
import type { Reply } from '../http/endpoint.ts';
import { countGarbage } from '../platform/buffer-garbage.ts';
import type { Bucket } from './buckets.ts';
import { bucketsCsv, readingsCsv } from './csv.ts';
import { choiceIn, countIn, DEFAULT_LIMIT, MAX_LIMIT, spanIn, stepIn } from './query.ts';
import type { Span, Stored } from './series.ts';
import { bucketsOf, NO_READINGS, type SeriesSource } from './source.ts';
import { TextBytes } from './text-bytes.ts';

const JSON_HEADERS = { 'Content-Type': 'application/json', 'Cache-Control': 'no-store' };
const BUCKETS_AT_ONCE = 2000;

const OPEN = new Snippet('[');
const CLOSE = new Snippet(']');
const COMMA = new Snippet(',');
const TS = new Snippet('{"ts":');
const MIN = new Snippet(',"min":');
const MAX = new Snippet(',"max":');
const MEAN = new Snippet(',"mean":');
const COUNT = new Snippet(',"count":');
const END = new Snippet('}');

/** All answers share it, so each takes what it has written before it awaits anything. */
const out = new TextBytes();

function writeReading(time: number, value: Stored): void {
  out.snippet(OPEN);
  out.number(time);
  out.snippet(COMMA);
  if (typeof value === 'number') out.number(value);
  else out.text(typeof value === 'string' ? JSON.stringify(value) : String(value));
  out.snippet(CLOSE);
}

function writeBucket({ ts, min, max, mean, count, states, last }: Bucket, withStates: boolean): void {
  out.snippet(TS);
  out.number(ts);
  if (mean === null) out.text(',"min":null,"max":null,"mean":null');
  else {
    out.snippet(MIN);
    out.number(min);
    out.snippet(MAX);
    out.number(max);
    out.snippet(MEAN);
    out.number(mean);
  }
  out.snippet(COUNT);
  out.number(count);
  if (withStates && states) {
    out.text(`,"states":${JSON.stringify(Object.fromEntries(states))},"last":${JSON.stringify(last)}`);
  }
  out.snippet(END);
}

function writeBuckets(buckets: readonly Bucket[], start: number, end: number, withStates: boolean): void {
  for (let index = start; index < end; index++) {
    if (index > 0) out.snippet(COMMA);
    writeBucket(buckets[index] as Bucket, withStates);
  }
}

/** Ends an answer whose earlier pieces have been taken. */
function finish(pieces: Buffer[]): Buffer {
  out.text('}\n');
  const body = pieces.length === 0 ? out.take() : Buffer.concat([...pieces, out.take()]);
  countGarbage(body.length);
  return body;
}

/** Made as the client reads it, with a turn of the event loop for each piece. */
function streamOf(pieces: AsyncIterable<string>): Readable {
  async function* paced(): AsyncGenerator<string> {
    for await (const piece of pieces) {
      yield piece;
      await nextTurn();
    }
  }
  return Readable.from(paced(), { highWaterMark: 1 });
}

async function readingsJson(source: SeriesSource, span: Span, offset: number, limit: number): Promise<Buffer> {
  const pieces: Buffer[] = [Buffer.from('{"readings":[')];
  let seen = 0;
  for await (const { times, values } of source.readings(span)) {
    const end = Math.min(times.length, offset + limit - seen);
    for (let index = Math.max(0, offset - seen); index < end; index++) {
      if (seen + index > offset) out.snippet(COMMA);
      writeReading(times[index] as number, values[index] as Stored);
    }
    pieces.push(out.take());
    seen += times.length;
    if (seen > offset + limit) break;
  }
  out.text(`],"has_more":${seen > offset + limit}`);
  return finish(pieces);
}

async function bucketsJson(
  source: SeriesSource,
  span: Span,
  step: number,
  limit: number,
  withStates: boolean,
): Promise<Buffer> {
  const buckets = await bucketsOf(source, span, step, limit + 1);
  const before = withStates ? source.before?.(span.since) : undefined;
  const count = Math.min(limit, buckets.length);
  const pieces: Buffer[] = [];
  out.text('{"buckets":[');
  for (let start = 0; start < count; start += BUCKETS_AT_ONCE) {
    if (start > 0) {
      pieces.push(out.take());
      await nextTurn();
    }
    writeBuckets(buckets, start, Math.min(count, start + BUCKETS_AT_ONCE), withStates);
  }
  out.text(`],"has_more":${buckets.length > limit}${before ? ',"before":' : ''}`);
  if (before) writeReading(...before);
  return finish(pieces);
}

/** Answers a query of `READINGS_QUERY`'s form. JSON is for the first source, and CSV for all. */
export async function answerReadings(query: URLSearchParams, sources: readonly SeriesSource[]): Promise<Reply> {
  const [source = NO_READINGS] = sources;
  const [span, step] = [spanIn(query), stepIn(query)];
  const limit = countIn(query, 'limit', 1, MAX_LIMIT) ?? DEFAULT_LIMIT;
  const offset = countIn(query, 'offset', 0, 2 ** 32) ?? 0;
  const withStates = choiceIn(query, 'states', 'false', 'true') === 'true';
  if (choiceIn(query, 'format', 'json', 'csv') === 'csv') {
    const rows = step === undefined ? readingsCsv(sources, span) : bucketsCsv(sources, span, step);
    return download('readings.csv', 'text/csv; charset=utf-8', streamOf(rows));
  }
  const body =
    step === undefined ? readingsJson(source, span, offset, limit) : bucketsJson(source, span, step, limit, withStates);
  return { headers: JSON_HEADERS, body: await body };
}
