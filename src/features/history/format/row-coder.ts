// Rows hold readings one at a time, each coded against the one before, in about two bytes.
import type { Stored } from '../../../readings/series.ts';
import { type ByteReader, type ByteWriter, unzigzag, zigzag } from './bytes.ts';
import { mantissaOf, POWERS, readWord, scaleOf, type Word, writeWord } from './values.ts';

/** A row's value starts with an odd number from here, or with an even one that holds a step of the mantissa. */
const TAG = { sameWord: 1, word: 3, double: 5, origin: 7, firstScale: 9 };
/** After a longer step, the value starts afresh with its own scale. */
const MAX_STEP = 1 << 12;

const TIME = 0;
const INTERVAL = 1;
const ORIGIN = 2;
const MANTISSA = 3;
const SCALE = 4;
const WIDTH = 5;

/** Writes many lists of rows, which it tells apart by their slots. */
export class RowWriter {
  readonly #before: Float64Array;
  readonly #words: (Word | undefined)[] = [];

  constructor(slots: number) {
    this.#before = new Float64Array(slots * WIDTH);
  }

  /** Call it before a list's first row. */
  begin(slot: number): void {
    this.#before.fill(0, slot * WIDTH, (slot + 1) * WIDTH);
    // A list with a wide gap in it would become a slow dictionary.
    while (this.#words.length < slot) this.#words.push(undefined);
    this.#words[slot] = undefined;
  }

  write(out: ByteWriter, slot: number, time: number, value: Stored, origin: number): void {
    const before = this.#before;
    const at = slot * WIDTH;
    const interval = time - (before[at + TIME] as number);
    out.integer(interval - (before[at + INTERVAL] as number));
    before[at + INTERVAL] = before[at + TIME] === 0 ? 0 : interval;
    before[at + TIME] = time;
    if (origin !== before[at + ORIGIN]) {
      before[at + ORIGIN] = origin;
      out.natural(TAG.origin);
      out.natural(origin);
    }
    if (typeof value === 'number') this.#writeNumber(out, at, value);
    else if (value === this.#words[slot]) out.natural(TAG.sameWord);
    else {
      this.#words[slot] = value;
      out.natural(TAG.word);
      writeWord(out, value);
    }
  }

  #writeNumber(out: ByteWriter, at: number, value: number): void {
    const before = this.#before;
    const mantissa = mantissaOf(value, (before[at + SCALE] as number) | 0);
    const step = mantissa - (before[at + MANTISSA] as number);
    if (Math.abs(step) < MAX_STEP) {
      before[at + MANTISSA] = mantissa;
      out.natural(2 * zigzag(step));
      return;
    }
    const scale = scaleOf(value);
    if (scale === undefined) {
      out.natural(TAG.double);
      out.double(value);
      return;
    }
    before[at + SCALE] = scale;
    before[at + MANTISSA] = mantissaOf(value, scale);
    out.natural(TAG.firstScale + 2 * scale);
    out.integer(before[at + MANTISSA] as number);
  }
}

/** Reads one list of rows. Its fields hold the time and origin of the latest. */
export class RowReader {
  time = 0;
  origin = 0;
  #interval = 0;
  #mantissa = 0;
  #scale = 0;
  #word: Word | undefined;

  read(input: ByteReader): Stored {
    const interval = this.#interval + input.integer();
    this.#interval = this.time === 0 ? 0 : interval;
    this.time += interval;
    let tag = input.natural();
    if (tag === TAG.origin) {
      this.origin = input.natural() | 0;
      tag = input.natural();
    }
    if ((tag & 1) === 0) this.#mantissa += unzigzag(tag / 2);
    else if (tag >= TAG.firstScale) {
      this.#scale = (tag - TAG.firstScale) >> 1;
      this.#mantissa = input.integer();
    } else if (tag === TAG.double) return input.double();
    else {
      if (tag === TAG.word) this.#word = readWord(input);
      return this.#word as Word;
    }
    return this.#mantissa / (POWERS[this.#scale] as number);
  }
}
