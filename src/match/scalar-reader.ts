/**
 * What a field can read. A number may have come as text. NaN and null are a sensor's ways of saying that it failed, and a
 * bigint is an integer that a double would round.
 */
export type Value = number | bigint | boolean | string | null;

/** Longer text is prose or an id, and no state. */
export const MAX_STATE_BYTES = 40;

const QUOTE = 0x22;
const BACKSLASH = 0x5c;
const MINUS = 0x2d;
const DOT = 0x2e;
const ZERO = 0x30;
/** So many digits, divided by a power of ten, give the nearest double. */
const EXACT_DIGITS = 15;
const POWERS = Array.from({ length: EXACT_DIGITS + 1 }, (_, power) => Number(`1e${power}`));
/** Beyond this, the native search for a quote repays its call. */
const LONG_STRING = 96;

const NUMBER = /^[+-]?(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?$/i;
const CODE = /^0\d+$/;
const INTEGER = /^[+-]?\d+$/;
const FAILURE = /^[+-]?(?:nan|inf|infinity|ovf)$/i;
const CLOCK_OR_CONTROL = /^\d{4}-\d\d-\d\d|^(?:\d+T)?\d\d?:\d\d:\d\d|\p{Cc}|\p{Cs}|\uFFFD/u;
const PADDING = /^[\s\0]+|[\s\0]+$/g;

const ENDS_TOKEN = new Uint8Array(256);
for (const character of ' \t\r\n,]}[{":\0') ENDS_TOKEN[character.charCodeAt(0)] = 1;

const decoder = new TextDecoder();

/** A list of character codes for each length. */
const codesOfLength: number[][] = Array.from({ length: MAX_STATE_BYTES + 1 }, (_, length) => Array(length).fill(0));

/** Undefined unless these bytes are ASCII and no longer than a state. For those, it is far quicker than a decoder. */
export function shortAscii(bytes: Uint8Array, start: number, end: number): string | undefined {
  const codes = codesOfLength[end - start];
  if (!codes) return undefined;
  for (let at = start; at < end; at++) {
    const byte = bytes[at] as number;
    if (byte > 0x7f) return undefined;
    codes[at - start] = byte;
  }
  return String.fromCharCode(...codes);
}

export const textOf = (bytes: Uint8Array, start: number, end: number): string =>
  shortAscii(bytes, start, end) ?? decoder.decode(bytes.subarray(start, end));

function numberOf(text: string): number | bigint | undefined {
  if (!NUMBER.test(text)) return FAILURE.test(text) ? Number.NaN : undefined;
  const number = Number(text);
  if (!Number.isFinite(number)) return Number.NaN;
  return Number.isSafeInteger(number) || !INTEGER.test(text) || text.length > 64 ? number + 0 : BigInt(text);
}

/** Text as a reading: the number that it spells, or a short state. A date is neither, and `007` keeps its zeros. */
export function valueOfText(padded: string): Value | undefined {
  const isPadded = padded.charCodeAt(0) <= 0x20 || padded.charCodeAt(padded.length - 1) <= 0x20;
  const text = isPadded ? padded.replace(PADDING, '') : padded;
  const number = CODE.test(text) ? undefined : numberOf(text);
  if (number !== undefined) return number;
  return text === '' || text.length > MAX_STATE_BYTES || CLOCK_OR_CONTROL.test(text) ? undefined : text;
}

/** Whether these bytes are ASCII, and are this text. */
export function spells(text: string, bytes: Uint8Array, start: number, end: number): boolean {
  if (text.length !== end - start) return false;
  for (let at = start; at < end; at++) {
    const byte = bytes[at] as number;
    if (byte > 0x7f || byte !== text.charCodeAt(at - start)) return false;
  }
  return true;
}

/** The offset of the quote that closes the string whose text starts here, or -1. */
export function stringEnd(bytes: Uint8Array, start: number): number {
  let at = start;
  for (const stop = Math.min(bytes.length, start + LONG_STRING); at < stop; at++) {
    if (bytes[at] === QUOTE) return at;
    if (bytes[at] === BACKSLASH) at++;
  }
  for (at = bytes.indexOf(QUOTE, at); at >= 0; at = bytes.indexOf(QUOTE, at + 1)) {
    let before = at;
    while (bytes[before - 1] === BACKSLASH) before--;
    if ((at - before) % 2 === 0) break;
  }
  return at;
}

/** The text of a JSON string, given without its quotes. Undefined if it has a bad escape. */
export function unescaped(text: string): string | undefined {
  try {
    return text.includes('\\') ? JSON.parse(`"${text}"`) : text;
  } catch {
    return undefined;
  }
}

/** NaN unless these bytes are a plain decimal number of a few digits, as nearly every reading is. */
function shortDecimal(bytes: Uint8Array, start: number, end: number): number {
  const first = bytes[start] === MINUS ? start + 1 : start;
  let mantissa = 0;
  let dot = -1;
  for (let at = first; at < end; at++) {
    const digit = (bytes[at] as number) - ZERO;
    if (digit >= 0 && digit <= 9) mantissa = mantissa * 10 + digit;
    else if (digit === DOT - ZERO && dot < 0 && at > first) dot = at;
    else return Number.NaN;
  }
  const leadingZero = dot < 0 && end - first > 1 && bytes[first] === ZERO;
  if (end === first || end - first > EXACT_DIGITS || leadingZero) return Number.NaN;
  const size = dot < 0 ? mantissa : mantissa / (POWERS[end - dot - 1] as number);
  return first > start ? 0 - size : size;
}

function tokenValue(bytes: Uint8Array, start: number, end: number): Value | undefined {
  const number = shortDecimal(bytes, start, end);
  if (!Number.isNaN(number)) return number;
  if (spells('true', bytes, start, end)) return true;
  if (spells('false', bytes, start, end)) return false;
  return spells('null', bytes, start, end) ? null : numberOf(textOf(bytes, start, end));
}

/** The value of a whole payload that is no JSON object or array. */
export function bareValue(bytes: Uint8Array, start: number, end: number): Value | undefined {
  if (end - start > 2 * MAX_STATE_BYTES) return undefined;
  const value = bytes[start] === ZERO ? undefined : tokenValue(bytes, start, end);
  return value === undefined ? valueOfText(textOf(bytes, start, end)) : value;
}

/**
 * Reads the JSON scalar that starts here into `values[slot]`, where undefined stands for text that is no reading. Returns
 * where it ends, or -1 if none starts here.
 */
export function readScalar(bytes: Uint8Array, start: number, values: (Value | undefined)[], slot: number): number {
  if (start >= bytes.length) return -1;
  if (bytes[start] !== QUOTE) {
    let end = start;
    while (end < bytes.length && ENDS_TOKEN[bytes[end] as number] === 0) end++;
    const value = tokenValue(bytes, start, end);
    values[slot] = value;
    return value === undefined ? -1 : end;
  }
  const first = start + 1;
  const end = stringEnd(bytes, first);
  if (end < 0) return -1;
  const before = values[slot];
  if (end - first > MAX_STATE_BYTES) values[slot] = undefined;
  // Most states repeat, and then no string need be made.
  else if (typeof before !== 'string' || !spells(before, bytes, first, end) || before.includes('\\')) {
    const number = shortDecimal(bytes, first, end);
    values[slot] = Number.isNaN(number) ? valueOfText(unescaped(textOf(bytes, first, end)) ?? '') : number;
  }
  return end + 1;
}
