import { formatBytes, printable } from '../../../core/display.ts';
import { MAX_SHOWN_BYTES } from '../../../features/console/shapes.ts';
import { formatPath, isRecord, type Path } from '../../../match/path.ts';
import { assemble, readFields } from '../../../match/readings.ts';
import { valueOfText } from '../../../match/scalar-reader.ts';
import { formatReading } from '../format.ts';

/** A payload that is binary, or too large to have been kept. */
export class Opaque {
  readonly bytes: number;
  /** Its first bytes in hexadecimal, if they are known. */
  readonly hex: string;

  constructor(bytes: number, start: Iterable<number> = []) {
    const shown = [...start].slice(0, MAX_SHOWN_BYTES);
    this.bytes = bytes;
    this.hex =
      shown.map((byte) => byte.toString(16).padStart(2, '0')).join(' ') +
      (shown.length > 0 && shown.length < bytes ? ' …' : '');
  }

  static ofBase64(base64: string, bytes?: number): Opaque {
    const binary = atob(base64);
    const start = [...binary.slice(0, MAX_SHOWN_BYTES)].map((character) => character.charCodeAt(0));
    return new Opaque(bytes ?? binary.length, start);
  }
}

export interface Field {
  path: string;
  name: string;
  value: unknown;
}

const MAX_FIELDS = 60;
const MAX_DEPTH = 12;
const MAX_SHOWN = 200;
/** Beyond this it is a device's code for a fault, and no axis could be drawn for it. */
export const LARGEST_PLOTTED = 1e30;
/** Text with these in it is bytes that happen to be valid UTF-8. Firmware in C often sends its string's last NUL. */
const BINARY = /[^\P{Cc}\t\r\n\0]|\0[^\0]|^\0/u;
const HOUSEKEEPING = /(^|\.)(battery|linkquality|rssi|id|ts|time|timestamp)$/i;
const SUMMARY_FIELDS = 4;
export const LONG_INTEGER = /[:,[\s]-?\d{16}|^-?\d{16}/;

function keepDigits(_key: string, value: unknown, context?: { source?: string }): unknown {
  const source = context?.source ?? '';
  return /^-?\d{16,64}$/.test(source) && !Number.isSafeInteger(value) ? BigInt(source) : value;
}

/** What is no JSON may still have fields, such as those beside a `nan`. */
export function readText(text: string): unknown {
  const isBinary = BINARY.test(text);
  if (!isBinary && !/^\s*[{[]/.test(text)) return text;
  const bytes = new TextEncoder().encode(text);
  return isBinary
    ? new Opaque(bytes.length, bytes.subarray(0, MAX_SHOWN_BYTES))
    : (assemble(readFields(bytes)) ?? text);
}

/** The JSON value, with long integers exact where the browser can do that. A bare `1.10` stays as it was written. */
export function readPayload(text: string): unknown {
  try {
    const value = JSON.parse(text, LONG_INTEGER.test(text) ? keepDigits : undefined);
    return typeof value === 'number' && String(value) !== text.trim() ? text.trim() : value;
  } catch {
    return readText(text);
  }
}

/** What a chart can draw as a line. Devices send numbers as strings too. */
export function plotValue(value: unknown): number | undefined {
  const reading = typeof value === 'string' ? valueOfText(value) : value;
  const number = typeof reading === 'number' || typeof reading === 'bigint' ? Number(reading) : Number.NaN;
  return Math.abs(number) <= LARGEST_PLOTTED ? number : undefined;
}

/** Whether history keeps it. */
export function isReading(value: unknown): boolean {
  return typeof value === 'string'
    ? valueOfText(value) !== undefined
    : typeof value !== 'object' && value !== undefined;
}

export function showValue(value: unknown): string {
  if (typeof value === 'number' || typeof value === 'bigint') return Number.isNaN(value) ? 'nan' : formatReading(value);
  if (value instanceof Opaque) return `${formatBytes(value.bytes)} of data${value.hex && `: ${value.hex}`}`;
  if (Array.isArray(value)) return value.length > 0 ? '[…]' : '[]';
  if (isRecord(value)) return '{…}';
  return value === ''
    ? '(empty)'
    : printable(
        String(value)
          .slice(0, MAX_SHOWN)
          .replace(/[\s\0]+/g, ' '),
      );
}

export const fieldName = (path: string): string =>
  printable(path.replace(/^\$\.?/, '').slice(0, MAX_SHOWN)) || 'payload';

/** The payload's leaves, in order. */
export function fieldsOf(payload: unknown): Field[] {
  const fields: Field[] = [];
  const visit = (value: unknown, path: Path): void => {
    const nested = typeof value === 'object' && value !== null && !(value instanceof Opaque) && path.length < MAX_DEPTH;
    const steps = nested ? (Array.isArray(value) ? [...value.slice(0, MAX_FIELDS).keys()] : Object.keys(value)) : [];
    for (const step of steps)
      if (fields.length < MAX_FIELDS) visit((value as Record<string, unknown>)[step], [...path, step]);
    if (steps.length > 0) return;
    const text = formatPath(path);
    fields.push({ path: text, name: fieldName(text), value });
  };
  visit(payload, []);
  return fields;
}

/** Many devices send `{"value": 21.5, "unit": "°C"}`. */
export function unitOf(payload: unknown, field: string): string {
  return field === '$.value' && isRecord(payload) && typeof payload.unit === 'string' ? payload.unit.slice(0, 16) : '';
}

export function isMeasurement({ name, value }: Field): boolean {
  return plotValue(value) !== undefined && !HOUSEKEEPING.test(name);
}

/** One line for a list. Measurements come first, since devices tend to lead with their clock or battery. */
export function summarize(payload: unknown): string {
  if (isRecord(payload) && 'value' in payload)
    return `${showValue(payload.value)} ${unitOf(payload, '$.value')}`.trim();
  const fields = fieldsOf(payload);
  return [...new Set([...fields.filter(isMeasurement), ...fields])]
    .slice(0, SUMMARY_FIELDS)
    .map(({ path, name, value }) => (path === '$' ? showValue(value) : `${name.split('.').at(-1)} ${showValue(value)}`))
    .join(' · ');
}

/** Indented JSON, or the text itself. */
export function payloadSource(payload: unknown, indent = 2): string {
  if (typeof payload === 'string') return payload;
  if (payload instanceof Opaque) return '';
  const { rawJSON = String } = JSON as { rawJSON?: (digits: string) => unknown };
  try {
    return JSON.stringify(
      payload,
      (_, value) => (typeof value === 'bigint' ? rawJSON(String(value)) : Number.isNaN(value) ? 'nan' : value),
      indent,
    );
  } catch {
    return '(nested too deeply to show)';
  }
}
