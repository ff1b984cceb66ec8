import { parseNumber, payloadText, stringifyJson } from '../core/json.ts';
import type { Message } from '../core/message.ts';

export type Numeric = number | bigint;
export type Scalar = string | Numeric | boolean | null;

const DECIMAL = /^[+-]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][+-]?\d+)?$/;

export function isNumeric(value: unknown): value is Numeric {
  return Number.isFinite(value) || typeof value === 'bigint';
}

export function isScalar(value: unknown): value is Scalar {
  return value === null || typeof value === 'string' || typeof value === 'boolean' || isNumeric(value);
}

/** Equal scalars give the same key, for `===` and for a Map, whether a large integer came as a double or a bigint. */
export function equalityKey(value: unknown): unknown {
  if (typeof value === 'number') return Number.isInteger(value) && !Number.isSafeInteger(value) ? BigInt(value) : value;
  return typeof value === 'bigint' && Number.isSafeInteger(Number(value)) ? Number(value) : value;
}

/** A finite number, or the one that a string spells. */
export function asNumber(value: unknown): Numeric | undefined {
  const number = typeof value === 'string' && DECIMAL.test(value) ? parseNumber(value) : value;
  return isNumeric(number) ? number : undefined;
}

/** Cached, because many rules or patterns may need the text of one value. */
const texts = new WeakMap<object, string | undefined>();

function textOf<T extends object>(source: T, make: (source: T) => string | undefined): string | undefined {
  if (!texts.has(source)) texts.set(source, make(source));
  return texts.get(source);
}

function jsonText(value: object): string | undefined {
  try {
    return stringifyJson(value);
  } catch {
    // Nested deeper than the stack.
    return undefined;
  }
}

export function asText(value: unknown): string | undefined {
  if (typeof value === 'string' || value === undefined) return value;
  // GoBridge's spelling, which also keeps null apart from the string "null".
  if (value === null) return '<nil>';
  return typeof value === 'object' ? textOf(value, jsonText) : String(value);
}

const decoded = ({ payload }: Message): string | undefined => payloadText(payload);

/** The payload as a stream's reader gets it: its JSON value, or else its text. Undefined for binary. */
export function payloadValue(message: Message): unknown {
  const json = message.json();
  return json === undefined ? textOf(message, decoded) : json;
}
