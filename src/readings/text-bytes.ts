// Joining strings, and V8's own conversion of numbers, took most of the time of a chart.
import { OVERRUN_BYTES, type Snippet } from '../core/snippet.ts';

/** A decimal of so many digits is the shortest text of its nearest double. */
const EXACT_DIGITS = 15;
const POWERS = Float64Array.from({ length: EXACT_DIGITS + 1 }, (_, power) => Number(`1e${power}`));
/** Below this, JavaScript writes an exponent. */
const LEAST_PLAIN = 1e-6;
/** A number may write past its end, but no more than this in all. */
const NUMBER_ROOM = 32;
const MINUS = 0x2d;
const DOT = 0x2e;
const ZEROS = 0x3030_3030;

/** The four digits of a number below 10,000, one in each byte, the first in the lowest. */
function fourDigits(number: number): number {
  const hundreds = (number * 5243) >> 19;
  const pairs = hundreds | ((number - hundreds * 100) << 16);
  const tens = (Math.imul(pairs, 103) >>> 10) & 0x000f_000f;
  return tens | ((pairs - tens * 10) << 8);
}

/** This and the next two return where they end. The number is below 10^8. */
function writeSmall(view: DataView, start: number, number: number): number {
  const high = (number / 1e4) | 0;
  const first = high > 0 ? high : number;
  const count = first < 100 ? (first < 10 ? 1 : 2) : first < 1000 ? 3 : 4;
  view.setInt32(start, (fourDigits(first) | ZEROS) >> (32 - 8 * count), true);
  if (high === 0) return start + count;
  view.setInt32(start + count, fourDigits(number - high * 1e4) | ZEROS, true);
  return start + count + 4;
}

/** Eight digits, with any zeros before them. With `trim`, those after them are left out. */
function writeEight(view: DataView, start: number, number: number, trim: boolean): number {
  const high = (number / 1e4) | 0;
  const first = fourDigits(high);
  const second = fourDigits(number - high * 1e4);
  view.setInt32(start, first | ZEROS, true);
  view.setInt32(start + 4, second | ZEROS, true);
  if (!trim) return start + 8;
  return second === 0 ? start + 4 - (Math.clz32(first) >> 3) : start + 8 - (Math.clz32(second) >> 3);
}

/** `fraction` holds fourteen places, and is not 0. */
function writeFraction(view: DataView, start: number, fraction: number): number {
  view.setUint8(start, DOT);
  const high = (fraction / 1e6) | 0;
  const low = (fraction - high * 1e6) | 0;
  const at = writeEight(view, start + 1, high, low === 0);
  return low === 0 ? at : writeEight(view, at, low * 100, true);
}

/** Text that is written straight into UTF-8. */
export class TextBytes {
  #bytes = Buffer.allocUnsafeSlow(0);
  #view = new DataView(this.#bytes.buffer);
  #length = 0;

  /** What has been written. It then starts afresh. */
  take(): Buffer {
    const written = Buffer.from(this.#bytes.subarray(0, this.#length));
    this.#length = 0;
    return written;
  }

  snippet(snippet: Snippet): void {
    const at = this.#reserve(snippet.length + OVERRUN_BYTES);
    this.#length = snippet.put(this.#view, at);
  }

  text(text: string): void {
    const at = this.#reserve(3 * text.length);
    this.#length = at + this.#bytes.write(text, at);
  }

  /** As `String` writes it. */
  number(value: number): void {
    if (!this.#shortDecimal(value)) this.text(String(value));
  }

  #shortDecimal(value: number): boolean {
    const size = Math.abs(value);
    if (!(size < 1e15) || (size < LEAST_PLAIN && size > 0)) return false;
    let start = this.#reserve(NUMBER_ROOM);
    const view = this.#view;
    if (value < 0) view.setUint8(start++, MINUS);
    const whole = Math.floor(size);
    const high = whole < 1e8 ? 0 : (whole / 1e8) | 0;
    let end = writeSmall(view, start, high > 0 ? high : whole | 0);
    if (high > 0) end = writeEight(view, end, (whole - high * 1e8) | 0, false);
    if (size !== whole) {
      const power = POWERS[EXACT_DIGITS - (end - start)] as number;
      const mantissa = Math.floor(size * power + 0.5);
      if (mantissa / power !== size) return false;
      end = writeFraction(view, end, (mantissa - whole * power) * (POWERS[end - start - 1] as number));
    }
    this.#length = end;
    return true;
  }

  /** Returns where to write. */
  #reserve(count: number): number {
    if (this.#length + count > this.#bytes.length) this.#grow(2 * (this.#length + count));
    return this.#length;
  }

  #grow(size: number): void {
    const larger = Buffer.allocUnsafeSlow(size);
    this.#bytes.copy(larger, 0, 0, this.#length);
    this.#bytes = larger;
    this.#view = new DataView(larger.buffer);
  }
}
