import type { Stored } from '../../../readings/series.ts';
import { type ByteReader, type ByteWriter, unzigzag, zigzag } from './bytes.ts';
import { mantissaOf, POWERS, readWord, scaleOf, type Word, writeWord } from './values.ts';

/** A row's value starts with an odd number from here, or with an even one that holds a step of the mantissa. */
const TAG = { sameWord: 1, word: 3, double: 5, origin: 7, firstScale: 9 };
/** After a longer step, the value starts afresh with its own scale. */
const MAX_STEP = 1 << 12;

/** Codes readings one at a time, each against the one before, in about two bytes. Its fields hold the latest. */
export class RowCoder {
  time = 0;
  origin = 0;
  #interval = 0;
  #mantissa = 0;
  #scale = 0;
  #word: Word | undefined;

  write(out: ByteWriter, time: number, value: Stored, origin: number): void {
    const interval = time - this.time;
    out.integer(interval - this.#interval);
    this.#interval = this.time === 0 ? 0 : interval;
    this.time = time;
    if (origin !== this.origin) {
      this.origin = origin;
      out.natural(TAG.origin);
      out.natural(origin);
    }
    if (typeof value === 'number') this.#writeNumber(out, value);
    else if (value === this.#word) out.natural(TAG.sameWord);
    else {
      this.#word = value;
      out.natural(TAG.word);
      writeWord(out, value);
    }
  }

  read(input: ByteReader): Stored {
    const interval = this.#interval + input.integer();
    this.#interval = this.time === 0 ? 0 : interval;
    this.time += interval;
    let tag = input.natural();
    if (tag === TAG.origin) {
      this.origin = input.natural();
      tag = input.natural();
    }
    if ((tag & 1) === 0) this.#mantissa += unzigzag(tag / 2);
    else if (tag >= TAG.firstScale) {
      this.#scale = (tag - TAG.firstScale) / 2;
      this.#mantissa = input.integer();
    } else if (tag === TAG.double) return input.double();
    else {
      if (tag === TAG.word) this.#word = readWord(input);
      return this.#word as Word;
    }
    return this.#mantissa / (POWERS[this.#scale] as number);
  }

  #writeNumber(out: ByteWriter, value: number): void {
    const step = mantissaOf(value, this.#scale) - this.#mantissa;
    if (Math.abs(step) < MAX_STEP) {
      this.#mantissa += step;
      out.natural(2 * zigzag(step));
      return;
    }
    const scale = scaleOf(value);
    if (scale === undefined) {
      out.natural(TAG.double);
      out.double(value);
      return;
    }
    this.#scale = scale;
    this.#mantissa = mantissaOf(value, scale);
    out.natural(TAG.firstScale + 2 * scale);
    out.integer(this.#mantissa);
  }
}
