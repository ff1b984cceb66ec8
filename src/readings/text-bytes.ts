// Joining strings, and V8's own conversion of numbers, took most of the time of a chart.

/** A decimal of so many digits is the shortest text of its nearest double. */
const EXACT_DIGITS = 15;
const POWERS = Float64Array.from({ length: EXACT_DIGITS + 1 }, (_, power) => Number(`1e${power}`));
/** Below this, JavaScript writes an exponent. */
const LEAST_PLAIN = 1e-6;
/** A phrase or a number may write past its end, but no more than this in all. */
const LARGEST_ITEM = 32;
const MINUS = 0x2d;
const DOT = 0x2e;
const ZERO = 0x30;

/** ASCII of up to 16 characters, ready to be written eight at a time. */
export interface Phrase {
  readonly words: Float64Array;
  readonly length: number;
}

export function phrase(text: string): Phrase {
  const bytes = Buffer.from(text.padEnd(16));
  return { words: Float64Array.of(bytes.readDoubleLE(0), bytes.readDoubleLE(8)), length: text.length };
}

/** The four digits of a number below 10,000, the first in the lowest byte. */
function fourDigits(number: number): number {
  const hundreds = (number * 5243) >> 19;
  const pairs = hundreds | ((number - hundreds * 100) << 16);
  const tens = (Math.imul(pairs, 103) >>> 10) & 0x000f_000f;
  return (tens | ((pairs - tens * 10) << 8)) + 0x3030_3030;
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

  phrase({ words, length }: Phrase): void {
    const at = this.#reserve(LARGEST_ITEM);
    this.#view.setFloat64(at, words[0] as number, true);
    this.#view.setFloat64(at + 8, words[1] as number, true);
    this.#length = at + length;
  }

  text(text: string): void {
    const at = this.#reserve(3 * text.length);
    this.#length = at + this.#bytes.write(text, at);
  }

  /** As `String` writes it. */
  number(value: number): void {
    const size = Math.abs(value);
    const whole = Math.floor(size);
    let wholeDigits = 1;
    while (wholeDigits < EXACT_DIGITS && whole >= (POWERS[wholeDigits] as number)) wholeDigits++;
    const power = POWERS[EXACT_DIGITS - wholeDigits] as number;
    const mantissa = size === whole ? size * power : Math.floor(size * power + 0.5);
    const isShort = size === whole || (mantissa / power === size && size >= LEAST_PLAIN);
    if (!isShort || size >= (POWERS[EXACT_DIGITS] as number)) {
      this.text(String(value));
      return;
    }
    let at = this.#reserve(LARGEST_ITEM);
    if (value < 0) this.#view.setUint8(at++, MINUS);
    at = this.#wholeAt(at, whole, wholeDigits);
    if (size !== whole) at = this.#fractionAt(at, (mantissa - whole * power) * (POWERS[wholeDigits - 1] as number));
    this.#length = at;
  }

  #wholeAt(start: number, whole: number, digits: number): number {
    let at = start;
    let rest = whole;
    for (let after = (digits - 1) & ~3, count = digits - after; after >= 0; after -= 4, count = 4) {
      const group = (after === 0 ? rest : rest / (POWERS[after] as number)) | 0;
      this.#view.setInt32(at, fourDigits(group) >> (32 - 8 * count), true);
      rest -= group * (POWERS[after] as number);
      at += count;
    }
    return at;
  }

  /** `fraction` holds fourteen places, and is not 0. */
  #fractionAt(start: number, fraction: number): number {
    const view = this.#view;
    view.setUint8(start, DOT);
    let at = start + 1;
    let rest = fraction;
    for (let after = 10; rest > 0; after -= 4) {
      const group = (after < 0 ? rest * 100 : rest / (POWERS[after] as number)) | 0;
      view.setInt32(at, fourDigits(group), true);
      rest = after < 0 ? 0 : rest - group * (POWERS[after] as number);
      at += 4;
    }
    while (view.getUint8(at - 1) === ZERO) at--;
    return at;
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
