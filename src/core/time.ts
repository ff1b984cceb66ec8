import { parseDuration } from './duration.ts';

/** A time of day with no zone would mean one thing on the box and another on the laptop. A date alone is midnight UTC. */
const RFC_3339 = /^(\d{4}-\d\d-\d\d)(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?(?:Z|[+-]\d\d:\d\d))?$/i;

/** What `parseTime` takes, for errors and docs. */
export const TIME_FORMS =
  'a time such as 2027-01-31T08:00:00Z, milliseconds since 1970, or a span before now such as 2h';

/** Milliseconds since 1970, or undefined if `text` is none of `TIME_FORMS`. */
export function parseTime(text: string, now = Date.now()): number | undefined {
  if (/^\d{1,15}$/.test(text)) return Number(text);
  const ago = parseDuration(text);
  if (ago !== undefined) return now - Math.round(ago);
  // In a query string, an unescaped + before the zone arrives as a space.
  const zoned = text.replace(/(?<=:\d\d(?:\.\d+)?) (?=\d\d:\d\d$)/, '+');
  const date = RFC_3339.exec(zoned)?.[1];
  const time = Date.parse(zoned);
  if (date === undefined || Number.isNaN(time)) return undefined;
  // Date.parse rolls 30 February over into March.
  return new Date(date).toISOString().startsWith(date) ? time : undefined;
}
