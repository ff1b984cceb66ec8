import { isUtf8 } from 'node:buffer';
import { createRequire } from 'node:module';
import type * as Lossless from 'lossless-json';

const require = createRequire(import.meta.url);

const BOM = 0xfeff;
/** Checked first because a failed JSON.parse costs several times a good one, and `ON` is a common payload. */
const STARTS_LIKE_JSON = /^[ \t\r\n]*(?:[{["\d-]|true|false|null)/;
const MAY_HOLD_UNSAFE_INTEGER = /(?:^|[:,[\s])-?(?:\d{17}|9\d{15})/;
/** Longer integers are rounded, since the time to make a bigint grows faster than its digits. */
const EXACT_INTEGER = /^[+-]?\d{16,64}$/;

/** A bigint for an integer that a double would round, and otherwise a number. */
export function parseNumber(digits: string): number | bigint {
  const value = Number(digits);
  return !Number.isSafeInteger(value) && EXACT_INTEGER.test(digits) ? BigInt(digits) : value;
}

/** JSON.parse, except that integers beyond 2^53 are bigints. */
export function parseJson(text: string): unknown {
  const value: unknown = JSON.parse(text);
  if (!MAY_HOLD_UNSAFE_INTEGER.test(text)) return value;
  const lossless: typeof Lossless = require('lossless-json');
  try {
    return lossless.parse(text, null, { parseNumber, onDuplicateKey: ({ newValue }) => newValue });
  } catch {
    // Valid, but nested thousands deep, which only the native parser survives.
    return value;
  }
}

/** JSON.stringify, except that a bigint is written as its digits. */
export function stringifyJson(value: unknown): string {
  const lossless: typeof Lossless = require('lossless-json');
  return lossless.stringify(value) ?? 'null';
}

/** The payload less a leading BOM, or undefined if it is not UTF-8. */
export function payloadText(payload: Buffer): string | undefined {
  if (!isUtf8(payload)) return undefined;
  const text = payload.toString();
  return text.charCodeAt(0) === BOM ? text.slice(1) : text;
}

/** The payload's value, or undefined if it is not JSON. */
export function parsePayload(payload: Buffer): unknown {
  const text = payloadText(payload);
  if (text === undefined || !STARTS_LIKE_JSON.test(text)) return undefined;
  try {
    return parseJson(text);
  } catch {
    return undefined;
  }
}
