import { randomBytes } from 'node:crypto';
import { ADMIN } from '../../http/api-paths.ts';
import { type Endpoint, HttpError, type Reply, type Request } from '../../http/endpoint.ts';
import { schemasIn, validated } from '../../http/validated.ts';
import { formatPath, parsePath } from '../../match/path.ts';
import { valueOfText } from '../../match/scalar-reader.ts';
import { matchesTopic, topicFilterProblem } from '../../match/topic.ts';
import { answerReadings } from '../../readings/answer.ts';
import { choiceIn, countIn, fieldIn, READINGS_QUERY, refuseUnknown, required, spanIn } from '../../readings/query.ts';
import { END_OF_TIME, type Stored } from '../../readings/series.ts';
import type { SeriesAccess } from '../history-access.ts';
import type { Archive } from './archive.ts';
import { fileBytes } from './file.ts';
import type { History } from './history.ts';
import { StoredSeries } from './queries.ts';
import { removeReadings } from './removal.ts';
import { CARRIED } from './rows.ts';
import type { Series } from './series.ts';
import { inSlices } from './slices.ts';

const MAX_IMPORT_BYTES = 1 << 20;
const SERIES_QUERY = {
  topic: 'An MQTT topic filter. Unset: every subject.',
  subject: 'In place of topic: one exact subject.',
  field: 'Only this field.',
  limit: 'At most this many series: 10000 by default, up to 100000.',
  offset: 'How many series to skip.',
  extents: 'false leaves out first, last and count, which is quicker.',
};
const QUERY = { ...READINGS_QUERY, topic: 'With format=csv, in place of subject: every series under this filter.' };

const schemas = schemasIn(() => import('./schemas.ts'));

interface Choice {
  topic?: string | undefined;
  subject?: string | undefined;
  field?: string | undefined;
}

const compare = (a: string, b: string): number => (a < b ? -1 : Number(a > b));
const canonical = (field: string): string => formatPath(parsePath(field) ?? []);

function choose({ catalog }: Archive, { topic, subject, field }: Choice): Series[] {
  const problem = topic === undefined ? undefined : topicFilterProblem(topic);
  if (problem) throw new HttpError(400, `topic: ${problem}`);
  if (topic !== undefined && subject !== undefined) throw new HttpError(400, 'give topic or subject, not both');
  const subjects = subject === undefined ? [...catalog.bySubject.keys()].sort(compare) : [subject];
  const wanted = field && canonical(field);
  return subjects
    .filter((one) => topic === undefined || topic === '#' || matchesTopic(topic, one))
    .flatMap((one) => catalog.bySubject.get(one)?.toSorted((a, b) => compare(a.field, b.field)) ?? [])
    .filter((series) => wanted === undefined || series.field === wanted);
}

function seriesIn(query: URLSearchParams): Choice {
  // An unescaped + in a query string arrives as a space.
  const topic = query.get('topic')?.replace(/(?<=^|\/) (?=\/|$)/g, '+');
  return { topic, subject: query.get('subject') ?? undefined, field: fieldIn(query) };
}

async function listSeries(archive: Archive, query: URLSearchParams): Promise<Reply> {
  refuseUnknown(query, SERIES_QUERY);
  const offset = countIn(query, 'offset', 0, 2 ** 32) ?? 0;
  const end = offset + (countIn(query, 'limit', 1, 100_000) ?? 10_000);
  const all = choose(archive, seriesIn(query));
  const page = all.slice(offset, end);
  const withExtents = choiceIn(query, 'extents', 'true', 'false') === 'true';
  const unsure = page.filter(({ mayHoldRepeats }) => withExtents && mayHoldRepeats);
  if (unsure.length > 0) await archive.store(unsure);
  const items: string[] = [];
  await inSlices(page, (one) => {
    items.push(
      JSON.stringify({
        subject: one.subject,
        field: one.field,
        ...(withExtents && new StoredSeries(archive, one).extent()),
      }),
    );
  });
  const headers = { 'Content-Type': 'application/json', 'Cache-Control': 'no-store' };
  return { headers, body: `{"series":[${items}],"has_more":${all.length > end}}\n` };
}

function readReadings(archive: Archive, query: URLSearchParams): Promise<Reply> {
  refuseUnknown(query, QUERY);
  const choice = seriesIn(query);
  if (query.get('format') === 'csv') {
    return answerReadings(
      query,
      choose(archive, choice).map((series) => new StoredSeries(archive, series)),
    );
  }
  if (choice.topic !== undefined) throw new HttpError(400, 'topic needs format=csv; otherwise give subject and field');
  const series = archive.catalog.find(required(query, 'subject'), choice.field ?? '$');
  return answerReadings(query, series ? [new StoredSeries(archive, series)] : []);
}

function checkedReading(reading: unknown, place: string): [number, Stored] {
  const [time, given] = Array.isArray(reading) ? reading : [];
  if (!Number.isInteger(time) || time < 0 || time >= END_OF_TIME) {
    throw new HttpError(400, `${place}: a reading starts with its time, in whole milliseconds since 1970`);
  }
  const value = typeof given === 'string' ? valueOfText(given) : given;
  const isWord = typeof value === 'string' || typeof value === 'boolean' || typeof value === 'bigint';
  if (isWord || Number.isFinite(value)) return [time, value];
  throw new HttpError(400, `${place}: the value at ${time} is no number, boolean or short state`);
}

function notStored(archive: Archive): HttpError {
  return new HttpError(503, `history cannot be written: ${archive.failure ?? 'the log has the cause'}`);
}

export function historyEndpoints(history: () => History, apiKey: () => string | undefined): Endpoint[] {
  const noKey = randomBytes(18).toString('base64url');
  const archiveFor = async ({ caller }: Request, series?: SeriesAccess['series']): Promise<Archive> => {
    const access: SeriesAccess = { key: apiKey() ?? noKey, series };
    const refusal = caller.refusal(access);
    if (refusal) throw refusal;
    return (await history().ready()).archive;
  };
  return [
    {
      method: 'GET',
      path: '/api/v1/series',
      access: 'own',
      summary: 'The series in history. Needs the admin key or history.api_key.',
      query: SERIES_QUERY,
      handle: async (request) => listSeries(await archiveFor(request), request.query),
    },
    {
      method: 'GET',
      path: '/api/v1/readings',
      access: 'own',
      dashboard: true,
      summary: "One series' readings, or buckets of them. Needs the admin key, history.api_key or a board's key.",
      query: QUERY,
      async handle(request) {
        const { query } = request;
        const subject = query.has('topic') ? null : query.get('subject');
        const field = query.get('field') ?? (query.get('format') === 'csv' ? null : '$');
        const series = subject === null || field === null ? undefined : { subject, field };
        return readReadings(await archiveFor(request, series), query);
      },
    },
    {
      method: 'GET',
      path: `${ADMIN}/history`,
      access: 'admin',
      summary: 'How much history holds, and may hold.',
      async handle() {
        const { archive, retention } = await history().ready();
        const bytes = fileBytes(archive.file.path) + archive.journal.diskBytes;
        const limits = { max_bytes: retention.quota, keep_ms: retention.limits.keep };
        return { json: { series: archive.catalog.byId.size, bytes, ...limits } };
      },
    },
    validated({
      method: 'POST',
      path: `${ADMIN}/history/import`,
      access: 'admin',
      summary: 'Adds readings with their own times. A repeat is stored once.',
      schemas: schemas('importReadings'),
      maxBodyBytes: MAX_IMPORT_BYTES,
      async handle({ body }) {
        const { archive } = await history().ready();
        const { catalog } = archive;
        const parts = body.series.map(({ subject, field, readings }) => {
          const place = `${subject} ${field}`;
          return { subject, field, readings: readings.map((reading) => checkedReading(reading, place)) };
        });
        await archive.idle();
        if (archive.failure) throw notStored(archive);
        await inSlices(parts, ({ subject, field, readings }) => {
          if (readings.length === 0) return;
          const series = catalog.findOrAdd(subject, canonical(field));
          if (!series) throw new HttpError(409, `no series can be added, since ${catalog.refusal(subject)}`);
          for (const [time, value] of readings)
            if (!archive.add(series, time, value, CARRIED)) throw notStored(archive);
        });
        if (!body.more && !(await history().tidy())) throw notStored(archive);
        return { json: { readings: parts.reduce((sum, { readings }) => sum + readings.length, 0) } };
      },
    }),
    validated({
      method: 'POST',
      path: `${ADMIN}/history/delete`,
      access: 'admin',
      summary: 'Deletes series, or a span of their readings.',
      schemas: schemas('deleteReadings'),
      async handle({ body }) {
        if (body.topic === undefined && body.subject === undefined) throw new HttpError(400, 'give topic or subject');
        const { archive } = await history().ready();
        const chosen = choose(archive, body);
        const span = spanIn({ get: (name) => body[name as 'since' | 'until'] ?? null });
        if (!(await archive.store(chosen))) throw notStored(archive);
        return { json: { series: chosen.length, readings: await removeReadings(archive, chosen, span) } };
      },
    }),
  ];
}
