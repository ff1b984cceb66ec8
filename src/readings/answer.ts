import { Readable } from 'node:stream';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { download } from '../http/api-paths.ts';
import type { Reply } from '../http/endpoint.ts';
import type { Bucket } from './buckets.ts';
import { bucketsCsv, readingsCsv } from './csv.ts';
import { choiceIn, countIn, DEFAULT_LIMIT, MAX_LIMIT, spanIn, stepIn } from './query.ts';
import type { Span, Stored } from './series.ts';
import { bucketsOf, NO_READINGS, type SeriesSource } from './source.ts';

const JSON_HEADERS = { 'Content-Type': 'application/json', 'Cache-Control': 'no-store' };
const BUCKETS_AT_ONCE = 4000;

const readingJson = (time: number, value: Stored): string =>
  `[${time},${typeof value === 'string' ? JSON.stringify(value) : value}]`;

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
  const pieces = [Buffer.from('{"readings":[')];
  let seen = 0;
  for await (const { times, values } of source.readings(span)) {
    let text = '';
    const end = Math.min(times.length, offset + limit - seen);
    for (let index = Math.max(0, offset - seen); index < end; index++) {
      text += (seen + index > offset ? ',' : '') + readingJson(times[index] as number, values[index] as Stored);
    }
    pieces.push(Buffer.from(text));
    seen += times.length;
    if (seen > offset + limit) break;
  }
  return Buffer.concat([...pieces, Buffer.from(`],"has_more":${seen > offset + limit}}\n`)]);
}

function bucketsJson(buckets: readonly Bucket[], withStates: boolean): string {
  let text = '';
  for (const { ts, min, max, mean, count, states, last } of buckets) {
    const numbers = mean === null ? '"min":null,"max":null,"mean":null' : `"min":${min},"max":${max},"mean":${mean}`;
    const words =
      withStates && states
        ? `,"states":${JSON.stringify(Object.fromEntries(states))},"last":${JSON.stringify(last)}`
        : '';
    text += `${text && ','}{"ts":${ts},${numbers},"count":${count}${words}}`;
  }
  return text;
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
  if (step === undefined) return { headers: JSON_HEADERS, body: await readingsJson(source, span, offset, limit) };

  const buckets = await bucketsOf(source, span, step, limit + 1);
  const pieces: string[] = [];
  for (let start = 0; start < Math.min(limit, buckets.length); start += BUCKETS_AT_ONCE) {
    if (start > 0) await nextTurn();
    pieces.push(bucketsJson(buckets.slice(start, Math.min(limit, start + BUCKETS_AT_ONCE)), withStates));
  }
  const before = withStates ? source.before?.(span.since) : undefined;
  const tail = `"has_more":${buckets.length > limit}${before ? `,"before":${readingJson(...before)}` : ''}`;
  return { headers: JSON_HEADERS, body: `{"buckets":[${pieces}],${tail}}\n` };
}
