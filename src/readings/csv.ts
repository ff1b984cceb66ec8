import { csvText } from '../core/readings-csv.ts';
import type { Span, Stored } from './series.ts';
import { bucketsOf, type SeriesSource } from './source.ts';

const ROWS_AT_ONCE = 2000;
const MINUTE_MS = 60_000;

let minute = { start: -1, text: '' };

/** As `toISOString`, which would take most of an export's time. */
function timeText(time: number): string {
  const start = Math.floor(time / MINUTE_MS) * MINUTE_MS;
  if (start !== minute.start) minute = { start, text: new Date(start).toISOString().slice(0, 17) };
  const digits = String(100_000 + time - start);
  return `${minute.text}${digits.slice(1, 3)}.${digits.slice(3)}Z`;
}

const cell = (value: Stored): string => (typeof value === 'string' ? csvText(value) : String(value));
const names = ({ subject, field }: SeriesSource): string => `,${csvText(subject)},${csvText(field)},`;

export async function* readingsCsv(sources: readonly SeriesSource[], span: Span): AsyncGenerator<string> {
  yield 'time,subject,field,value\n';
  for (const source of sources) {
    const middle = names(source);
    for await (const { times, values } of source.readings(span)) {
      for (let index = 0; index < times.length; ) {
        let rows = '';
        for (const end = Math.min(times.length, index + ROWS_AT_ONCE); index < end; index++) {
          rows += `${timeText(times[index] as number)}${middle}${cell(values[index] as Stored)}\n`;
        }
        yield rows;
      }
    }
  }
}

export async function* bucketsCsv(sources: readonly SeriesSource[], span: Span, step: number): AsyncGenerator<string> {
  yield 'time,subject,field,min,max,mean,count\n';
  for (const source of sources) {
    const middle = names(source);
    for (let { since } = span; since < span.end; ) {
      const buckets = await bucketsOf(source, { since, end: span.end }, step, ROWS_AT_ONCE);
      const rows = buckets.map(({ ts, min, max, mean, count }) => {
        return `${timeText(ts)}${middle}${mean === null ? ',,' : `${min},${max},${mean}`},${count}\n`;
      });
      if (rows.length > 0) yield rows.join('');
      since = buckets.length < ROWS_AT_ONCE ? span.end : (buckets.at(-1)?.ts as number) + step;
    }
  }
}
