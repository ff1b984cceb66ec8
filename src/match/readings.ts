// The fields of a payload that are readings: numbers, booleans and short states. JSON.parse would refuse the `nan` that
// firmware prints for a failed sensor, and would build an object for every message.
import { formatPath, type Path, parsePath } from './path.ts';
import { bareValue, readScalar, stringEnd, textOf, unescaped, type Value } from './scalar-reader.ts';

export type { Value } from './scalar-reader.ts';

/** A payload past either of these is a document, and has no readings. */
export const MAX_READ_BYTES = 256 * 1024;
export const MAX_FIELDS = 512;
/** A longer array is a waveform or a list. It is passed over, as is anything nested deeper. */
const MAX_ELEMENTS = 64;
const MAX_DEPTH = 12;
const MAX_FIELD_LENGTH = 256;
const MAX_SHARED_BYTES = 256 * 1024;
const MAX_FRAME_BYTES = 16 * 1024;

const [QUOTE, COMMA, COLON, OPEN_ARRAY, CLOSE_ARRAY, OPEN_OBJECT, CLOSE_OBJECT] = [34, 44, 58, 91, 93, 123, 125];

export type Values = (Value | undefined)[];

/** The shape of a payload. A device sends the same one again and again, with other values in it. */
export interface Layout {
  /** The path of each value, such as `$.a.b`, or `$` for a bare one. */
  readonly fields: readonly string[];
  /** The payload less its values, and the place of each value in that. */
  readonly frame?: { readonly bytes: Uint8Array; readonly places: readonly number[] };
}

const NO_FIELDS: Layout = { fields: [] };
const BARE: Layout = { fields: ['$'] };

/** Devices of one kind share a layout. */
const shared = new Map<string, Layout>();
let sharedBytes = 0;

/** A first reading of a JSON object or array. Each method returns whether what it read was well formed. */
class Survey {
  readonly fields: string[] = [];
  /** Where each value starts and ends. */
  readonly bounds: number[] = [];
  at: number;
  readonly #bytes: Uint8Array;
  readonly #values: Values;

  constructor(bytes: Uint8Array, start: number, values: Values) {
    this.#bytes = bytes;
    this.at = start;
    this.#values = values;
  }

  value(field: string, depth: number): boolean {
    const first = this.#peek();
    const isContainer = first === OPEN_OBJECT || first === OPEN_ARRAY;
    if (isContainer) {
      this.at++;
      if (depth >= MAX_DEPTH) return this.#skipRest();
      return first === OPEN_ARRAY ? this.#elements(field, depth + 1) : this.#members(field, depth + 1);
    }
    const start = this.at;
    this.at = readScalar(this.#bytes, start, this.#values, this.fields.length);
    if (field.length > MAX_FIELD_LENGTH) return this.at >= 0;
    this.bounds.push(start, this.at);
    return this.fields.push(field) <= MAX_FIELDS && this.at >= 0;
  }

  #members(field: string, depth: number): boolean {
    while (this.#take(QUOTE)) {
      const end = stringEnd(this.#bytes, this.at);
      const key = end < 0 ? undefined : unescaped(textOf(this.#bytes, this.at, end));
      this.at = end + 1;
      if (key === undefined || !this.#take(COLON) || !this.value(field + formatPath([key]).slice(1), depth))
        return false;
      if (!this.#take(COMMA)) break;
    }
    return this.#take(CLOSE_OBJECT);
  }

  #elements(field: string, depth: number): boolean {
    const before = this.fields.length;
    for (let index = 0; this.#peek() !== CLOSE_ARRAY; index++) {
      if (index === MAX_ELEMENTS) {
        this.fields.length = before;
        this.bounds.length = 2 * before;
        return this.#skipRest();
      }
      if (!this.value(`${field}[${index}]`, depth)) return false;
      if (!this.#take(COMMA)) break;
    }
    return this.#take(CLOSE_ARRAY);
  }

  /** Goes past the end of the container that it is in. */
  #skipRest(): boolean {
    const bytes = this.#bytes;
    let { at } = this;
    for (let open = 1; open > 0; at++) {
      if (at >= bytes.length) return false;
      const byte = bytes[at];
      if (byte === QUOTE) at = stringEnd(bytes, at + 1);
      else if (byte === OPEN_ARRAY || byte === OPEN_OBJECT) open++;
      else if (byte === CLOSE_ARRAY || byte === CLOSE_OBJECT) open--;
      if (at < 0) return false;
    }
    this.at = at;
    return true;
  }

  #peek(): number | undefined {
    while ((this.#bytes[this.at] as number) <= 0x20) this.at++;
    return this.#bytes[this.at];
  }

  #take(byte: number): boolean {
    if (this.#peek() !== byte) return false;
    this.at++;
    return true;
  }
}

function layoutOf(payload: Uint8Array, { fields, bounds }: Survey): Layout {
  const places: number[] = [];
  let removed = 0;
  for (let index = 0; index < bounds.length; index += 2) {
    places.push((bounds[index] as number) - removed);
    removed += (bounds[index + 1] as number) - (bounds[index] as number);
  }
  const size = payload.length - removed;
  if (size > MAX_FRAME_BYTES) return { fields };
  const bytes = new Uint8Array(size);
  for (let to = 0, from = 0, slot = 0; to < size; to++) {
    if (to === places[slot]) from = bounds[2 * slot++ + 1] as number;
    bytes[to] = payload[from++] as number;
  }
  const key = `${places}${textOf(bytes, 0, size)}`;
  let layout = shared.get(key);
  if (layout) return layout;
  sharedBytes += key.length;
  if (sharedBytes > MAX_SHARED_BYTES) {
    shared.clear();
    sharedBytes = key.length;
  }
  layout = { fields, frame: { bytes, places } };
  shared.set(key, layout);
  return layout;
}

function fits(payload: Uint8Array, { bytes, places }: NonNullable<Layout['frame']>, values: Values): boolean {
  let at = 0;
  let from = 0;
  for (let slot = 0; ; slot++) {
    const isLast = slot === places.length;
    const to = isLast ? bytes.length : (places[slot] as number);
    if (at + to - from > payload.length) return false;
    while (from < to) if (payload[at++] !== bytes[from++]) return false;
    if (isLast) return at === payload.length;
    at = readScalar(payload, at, values, slot);
    if (at < 0) return false;
  }
}

/**
 * Puts the value of each of the result's fields into `values`, or undefined where it is no reading. It is quickest when
 * given the layout and the `values` of the same subject's last payload.
 */
export function readValues(payload: Uint8Array, values: Values, expected?: Layout): Layout {
  if (payload.length > MAX_READ_BYTES) return NO_FIELDS;
  if (expected?.frame && fits(payload, expected.frame, values)) return expected;
  let start = payload[0] === 0xef && payload[1] === 0xbb && payload[2] === 0xbf ? 3 : 0;
  let end = payload.length;
  const isPadding = (byte: number | undefined): boolean => byte === 0x20 || byte === 10 || byte === 13 || byte === 9;
  while (start < end && isPadding(payload[start])) start++;
  while (end > start && (isPadding(payload[end - 1]) || payload[end - 1] === 0)) end--;
  if (start === end) return NO_FIELDS;
  const first = payload[start];
  if (first === OPEN_OBJECT || first === OPEN_ARRAY) {
    const survey = new Survey(payload, start, values);
    return survey.value('$', 0) && survey.at === end ? layoutOf(payload, survey) : NO_FIELDS;
  }
  if (first !== QUOTE || readScalar(payload, start, values, 0) !== end) values[0] = bareValue(payload, start, end);
  return BARE;
}

/**
 * Puts just one value into `values`, if the payload has this layout as far as that value and ends as the layout does.
 * Returns whether it has. The rest is not looked at.
 */
export function readOneValue(payload: Uint8Array, values: Values, { frame }: Layout, wanted: number): boolean {
  if (!frame || payload.length > MAX_READ_BYTES) return false;
  const { bytes, places } = frame;
  let at = 0;
  let from = 0;
  for (let slot = 0; slot <= wanted; slot++) {
    const to = places[slot] as number;
    if (at + to - from >= payload.length) return false;
    while (from < to) if (payload[at++] !== bytes[from++]) return false;
    at =
      slot < wanted && payload[at] === QUOTE ? stringEnd(payload, at + 1) + 1 : readScalar(payload, at, values, slot);
    if (at <= 0) return false;
  }
  return payload[at] === bytes[from] && payload[payload.length - 1] === bytes[bytes.length - 1];
}

/** A payload's readings, by field. */
export function readFields(payload: Uint8Array): Map<string, Value> {
  const values: Values = [];
  const readings = new Map<string, Value>();
  for (const [slot, field] of readValues(payload, values).fields.entries()) {
    const value = values[slot];
    if (value !== undefined) readings.set(field, value);
  }
  return readings;
}

function placed(parent: unknown, [step, ...deeper]: Path, value: unknown): unknown {
  if (step === undefined) return value;
  const isList = typeof step === 'number';
  const suits = typeof parent === 'object' && parent !== null && Array.isArray(parent) === isList;
  const container = suits ? parent : isList ? [] : Object.create(null);
  if (!isList || step < MAX_ELEMENTS) container[step] = placed(container[step], deeper, value);
  return container;
}

/** The value that would have these fields and no others. */
export function assemble(fields: Iterable<readonly [field: string, value: unknown]>): unknown {
  let whole: unknown;
  for (const [field, value] of fields) whole = placed(whole, parsePath(field) ?? [], value);
  return whole;
}
