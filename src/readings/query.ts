import { parseDuration } from '../core/duration.ts';
import { parseTime, TIME_FORMS } from '../core/time.ts';
import { HttpError } from '../http/endpoint.ts';
import { formatPath, parsePath } from '../match/path.ts';
import { END_OF_TIME, type Span } from './series.ts';

export const DEFAULT_LIMIT = 10_000;
export const MAX_LIMIT = 100_000;

type Query = Pick<URLSearchParams, 'get'>;

export const READINGS_QUERY = {
  subject: 'The exact subject.',
  field: 'A payload path, such as $.celsius. The default is $, a bare value.',
  since: `The earliest time: ${TIME_FORMS}.`,
  until: 'The latest time, in the same forms.',
  step: 'Gives buckets of this length in place of readings: a span such as 1h, or milliseconds.',
  states: 'With step: true adds the states in each bucket, and the last reading before the first.',
  limit: `At most this many readings or buckets: ${DEFAULT_LIMIT} by default, up to ${MAX_LIMIT}.`,
  offset: 'How many readings to skip.',
  format: 'json (the default), or csv for all of it.',
};

export function refuseUnknown(query: URLSearchParams, known: Readonly<Record<string, string>>): void {
  const unknown = [...query.keys()].find((name) => name !== 'token' && !Object.hasOwn(known, name));
  if (unknown === undefined) return;
  throw new HttpError(400, `unknown parameter ${JSON.stringify(unknown)}: expected ${Object.keys(known).join(', ')}`);
}

export function required(query: Query, name: string): string {
  const text = query.get(name);
  if (text === null) throw new HttpError(400, `${name} is required`);
  return text;
}

export function timeIn(query: Query, name: string): number | undefined {
  const text = query.get(name);
  const moment = text === null ? undefined : parseTime(text);
  if (text !== null && moment === undefined) throw new HttpError(400, `${name}: expected ${TIME_FORMS}`);
  return moment;
}

export function countIn(query: Query, name: string, min: number, max: number): number | undefined {
  const text = query.get(name);
  if (text === null) return undefined;
  if (/^\d+$/.test(text) && Number(text) >= min && Number(text) <= max) return Number(text);
  throw new HttpError(400, `${name}: expected a whole number from ${min} to ${max}`);
}

export function choiceIn<Word extends string>(query: Query, name: string, ...words: [Word, ...Word[]]): Word {
  const word = words.find((one) => one === (query.get(name) ?? words[0]));
  if (word === undefined) throw new HttpError(400, `${name}: expected ${words.join(' or ')}`);
  return word;
}

/** In the one spelling that series are filed under. */
export function fieldIn(query: Query): string | undefined {
  const text = query.get('field');
  if (text === null) return undefined;
  const path = parsePath(text);
  if (!path) throw new HttpError(400, 'field: expected a payload path, such as $ or $.celsius');
  return formatPath(path);
}

/** `until` is part of it. */
export function spanIn(query: Query): Span {
  const [since = 0, until = END_OF_TIME] = [timeIn(query, 'since'), timeIn(query, 'until')];
  if (since > until && query.get('until') !== null) throw new HttpError(400, 'since is after until');
  const within = (time: number): number => Math.max(0, Math.min(END_OF_TIME, time));
  return { since: within(since), end: within(until + 1) };
}

export function stepIn(query: Query): number | undefined {
  const text = query.get('step');
  if (text === null) return undefined;
  const step = Math.round(/^\d+$/.test(text) ? Number(text) : (parseDuration(text) ?? 0));
  if (step >= 1 && step <= END_OF_TIME) return step;
  throw new HttpError(400, 'step: expected a span such as 10s, 1h or 7d, or milliseconds');
}
