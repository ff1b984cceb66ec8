import { parsePayload } from '../../core/json.ts';
import { isRecord } from '../../match/path.ts';
import { readFields } from '../../match/readings.ts';
import type { Span, Stored } from '../../readings/series.ts';
import type { SeriesSource } from '../../readings/source.ts';

/** The members of a span from this offset on, oldest first, as many as make one reply. */
export type ReadPage = (span: Span, offset: number) => Promise<Buffer[]>;

/** A member that `toMember` wrote with `encode: JSON` holds its payload as it came. */
const EMBEDDED = /^\{"id":"(?:[^"\\]|\\.)*","ts":\d+,"payload":/;

function readingIn(member: Buffer, field: string): [time: number, value: Stored] | undefined {
  const parsed = parsePayload(member);
  if (!isRecord(parsed) || typeof parsed.ts !== 'number' || !EMBEDDED.test(member.toString())) return undefined;
  const { ts, payload, encoding } = parsed;
  const value =
    encoding === undefined
      ? readFields(member).get(`$.payload${field.slice(1)}`)
      : readFields(Buffer.from(String(payload), encoding === 'hex' || encoding === 'base64' ? encoding : 'utf8')).get(
          field,
        );
  return value === undefined || value === null || Number.isNaN(value) ? undefined : [ts, value];
}

/** One field of the messages that Redis holds of a subject. */
export function redisSeries(subject: string, field: string, readPage: ReadPage): SeriesSource {
  return {
    subject,
    field,
    async *readings(span) {
      for (let offset = 0, page = await readPage(span, 0); page.length > 0; page = await readPage(span, offset)) {
        offset += page.length;
        const found = page.map((member) => readingIn(member, field)).filter((reading) => reading !== undefined);
        yield { times: found.map(([time]) => time), values: found.map(([, value]) => value) };
      }
    },
  };
}
