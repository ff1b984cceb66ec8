import { parseTime, TIME_FORMS } from '../../core/time.ts';
import { HttpError } from '../../http/endpoint.ts';
import { type Fields, textField } from '../../http/request-body.ts';
import type { DeadLetterFilter } from '../../store/dead-letters.ts';

export const MAX_IDS = 1000;
const MAX_PAGE = 1000;
const DEFAULT_PAGE = 100;

export const FILTER_FIELDS = {
  route_id: 'Only from this route.',
  sender_id: 'Only for this sender.',
  category: 'Only of this category.',
  error_code: 'Only with this code.',
  since: 'Only failures at or after this RFC 3339 time, or this long ago (2h).',
  before: 'Only failures before this time, or this long ago.',
};

export const PAGE_FIELDS = {
  limit: `How many, ${DEFAULT_PAGE} by default and at most ${MAX_PAGE}.`,
  offset: 'How many to skip.',
};

function time(fields: Fields, name: string): number | undefined {
  const text = textField(fields, name);
  if (!text) return undefined;
  // `--since 30` has lost its unit, and would select everything.
  const parsed = /^\d{1,11}$/.test(text) ? undefined : parseTime(text);
  if (parsed === undefined) throw new HttpError(400, `${name}: expected ${TIME_FORMS}`);
  return parsed;
}

/** An empty value, as a form sends for a blank field, does not filter. */
export function parseFilter(fields: Fields): DeadLetterFilter {
  const text = (name: string): string | undefined => textField(fields, name) || undefined;
  return {
    route_id: text('route_id'),
    sender_id: text('sender_id'),
    category: text('category'),
    error_code: text('error_code'),
    since: time(fields, 'since'),
    before: time(fields, 'before'),
  };
}

export function parsePage(fields: Fields): { limit: number; offset: number } {
  const count = (name: string): number | undefined => {
    const text = textField(fields, name);
    if (text && !/^\d{1,15}$/.test(text)) throw new HttpError(400, `${name} must be a whole number`);
    return text ? Number(text) : undefined;
  };
  return { limit: Math.min(count('limit') || DEFAULT_PAGE, MAX_PAGE), offset: count('offset') ?? 0 };
}

export function parseIds({ ids }: Fields): string[] {
  if (Array.isArray(ids) && ids.length > 0 && ids.length <= MAX_IDS && ids.every((id) => typeof id === 'string')) {
    return [...new Set(ids)];
  }
  throw new HttpError(400, `ids must be a list of 1 to ${MAX_IDS} strings`);
}
