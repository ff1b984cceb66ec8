import { formatBytes, printable } from '../../../core/display.ts';
import { formatPath, isRecord, type Path } from '../../../match/path.ts';
import { formatNumber } from '../format.ts';

/** A payload that is binary, or too large to have been kept. */
export class Opaque {
  readonly bytes: number;

  constructor(bytes: number) {
    this.bytes = bytes;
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
const LARGEST_PLOTTED = 1e30;
const PADDED_NUMBER = /^\s*[+-]?(?:\d+(?:\.\d*)?|\.\d+)(?:e[+-]?\d+)?\s*$/i;
const HOUSEKEEPING = /(^|\.)(battery|linkquality|rssi|id|ts|time|timestamp)$/i;
const SUMMARY_FIELDS = 4;
export const LONG_INTEGER = /[:,[\s]-?\d{16}|^-?\d{16}/;

function keepDigits(_key: string, value: unknown, context?: { source?: string }): unknown {
  const source = context?.source ?? '';
  return /^-?\d{16,64}$/.test(source) && !Number.isSafeInteger(value) ? BigInt(source) : value;
}

/** The JSON value, with long integers exact where the browser can do that, or else the text itself. */
export function readPayload(text: string): unknown {
  try {
    return JSON.parse(text, LONG_INTEGER.test(text) ? keepDigits : undefined);
  } catch {
    return text;
  }
}

/** What a chart can draw. Devices send numbers as strings too, padded or ending in a NUL. */
export function plotValue(value: unknown): number | undefined {
  const text = typeof value === 'string' ? value.replaceAll('\0', '') : '';
  const number = typeof value === 'number' || typeof value === 'bigint' ? Number(value) : Number.NaN;
  const result = PADDED_NUMBER.test(text) ? Number(text) : number;
  return Math.abs(result) <= LARGEST_PLOTTED ? result : undefined;
}

export function showValue(value: unknown): string {
  if (typeof value === 'number' || typeof value === 'bigint') return formatNumber(value);
  if (value instanceof Opaque) return `${formatBytes(value.bytes)} of data`;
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
    fields.push({ path: text, name: printable(text.replace(/^\$\.?/, '').slice(0, MAX_SHOWN)) || 'payload', value });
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
    return JSON.stringify(payload, (_, value) => (typeof value === 'bigint' ? rawJSON(String(value)) : value), indent);
  } catch {
    return '(nested too deeply to show)';
  }
}
