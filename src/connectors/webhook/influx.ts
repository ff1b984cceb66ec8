// InfluxDB's line protocol, in the part that InfluxDB and VictoriaMetrics read alike.
import { RejectedError } from '../../core/errors.ts';
import type { Message } from '../../core/message.ts';
import { payloadValue } from '../../match/values.ts';
import { compileText, type Fill } from './template.ts';

const MAX_DEPTH = 16;
/** Nested names repeat their parents, so a line can be far longer than its payload. */
const MAX_LINE_LENGTH = 1 << 20;
const NEEDS_CARE = /[\p{Cc}\\", =]/u;
/** The servers disagree on how these are escaped in a name. */
const UNWRITABLE = /[\p{Cc}\\"]/gu;
const IN_STRING: Readonly<Record<string, string>> = { '"': '\\"', '\\': '\\\\', '\n': '\\\\n', '\r': '\\\\r' };

/**
 * A point replaces an earlier one with the same time. So the digits below a millisecond come from the message's id,
 * which counts up, and is the same when the message is sent again.
 */
function nanoseconds({ id, receivedAt }: Message): string {
  let count = 0;
  for (let index = 0; index < id.length; index++) {
    const digit = id.charCodeAt(index) - 0x30;
    if (digit >= 0 && digit <= 9) count = (count * 10 + digit) % 1e6;
  }
  return Math.floor(receivedAt) + String(count).padStart(6, '0');
}

const inUnitsOf =
  (milliseconds: number) =>
  ({ receivedAt }: Message): string =>
    String(Math.floor(receivedAt / milliseconds));

/** By the `precision` in the URL. */
export const PRECISIONS = new Map<string, (message: Message) => string>([
  ['n', nanoseconds],
  ['ns', nanoseconds],
  ['u', ({ receivedAt }) => `${Math.floor(receivedAt)}000`],
  ['us', ({ receivedAt }) => `${Math.floor(receivedAt)}000`],
  ['ms', inUnitsOf(1)],
  ['s', inUnitsOf(1000)],
]);

const asName = (text: string, special = /[, =]/g): string =>
  NEEDS_CARE.test(text) ? text.replace(UNWRITABLE, '_').replace(special, '\\$&') : text;

/** A line that starts with # is a comment. */
const asMeasurement = (text: string): string => asName(text, /[, ]/g).replace(/^#|^$/, '_');

/** Each field starts with a comma. Every number is a float, or a 21 after a 21.5 would be refused. */
function fieldsOf(value: unknown, name: string, depth: number): string {
  if (typeof value === 'string') return `,${name}="${value.replace(/["\\\n\r]/g, (one) => IN_STRING[one] as string)}"`;
  if (typeof value === 'number' && !Number.isFinite(value)) return '';
  if (typeof value !== 'object') return `,${name}=${value}`;
  if (value === null) return '';
  if (depth === MAX_DEPTH) throw new RejectedError('INVALID_PAYLOAD', `the payload is nested over ${MAX_DEPTH} deep`);
  let fields = '';
  for (const key of Object.keys(value)) {
    // InfluxDB keeps the name `time` for itself.
    const own = depth > 0 ? `${name}_${asName(key)}` : key === 'time' || key === '' ? `${key}_` : asName(key);
    fields += fieldsOf((value as Record<string, unknown>)[key], own, depth + 1);
    if (fields.length > MAX_LINE_LENGTH)
      throw new RejectedError('PAYLOAD_TOO_LARGE', `its line would be over ${MAX_LINE_LENGTH} characters`);
  }
  return fields;
}

export interface LineOptions {
  measurement: string;
  tags: Record<string, string> | undefined;
  precision: string;
}

export function compileLine({ measurement, tags, precision }: LineOptions): Fill<string> {
  const measurementOf = compileText(measurement);
  // Without the subject somewhere, all sensors would share one series.
  const written = tags ?? (measurement.includes('{subject}') ? {} : { subject: '{subject}' });
  const tagList = Object.keys(written)
    .sort()
    .map((name) => ({ start: `,${asName(name)}=`, fill: compileText(written[name] as string) }));
  const timeOf = PRECISIONS.get(precision) ?? nanoseconds;
  return (message, levels) => {
    const value = payloadValue(message);
    // Text has a field of its own, since a field has one type and sensors say "unavailable" between numbers.
    const fields = value === undefined ? '' : fieldsOf(value, typeof value === 'string' ? 'text' : 'value', 0);
    if (!fields) throw new RejectedError('INVALID_PAYLOAD', 'the payload holds no number, boolean or text');
    let line = asMeasurement(measurementOf(message, levels));
    for (const { start, fill } of tagList) {
      const tag = fill(message, levels);
      if (tag) line += start + asName(tag);
    }
    // Joined, it is one string while it waits for its batch, and not a tree of dozens.
    return [line, fields.slice(1), timeOf(message)].join(' ');
  };
}
