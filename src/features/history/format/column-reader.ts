import type { ByteReader } from './bytes.ts';
import { bitLength, CODE, ESCAPE, MAX_COLUMN } from './column.ts';

/** A column in the code `pairs`, any of whose integers can be read without the others. */
export class Pairs {
  readonly #input: ByteReader;
  readonly #base: number;
  readonly #unit: number;
  readonly #range: number;
  readonly #perRange: number;
  readonly #width: number;
  readonly #firstBit: number;

  /** Moves `input` past the column. */
  constructor(input: ByteReader, count: number, base: number) {
    this.#input = input;
    this.#base = base;
    this.#unit = input.natural();
    this.#range = input.natural() | 0;
    this.#perRange = 1 / this.#range;
    this.#width = bitLength(this.#range * this.#range - 1);
    this.#firstBit = input.at << 3;
    input.at += (((count + 1) >> 1) * this.#width + 7) >> 3;
  }

  at(index: number): number {
    const pair = this.#input.bitsAt(this.#firstBit + (index >> 1) * this.#width) >>> (32 - this.#width);
    // As a division, but quicker. The half outweighs any rounding.
    const first = ((pair + 0.5) * this.#perRange) | 0;
    return this.#base + ((index & 1) === 0 ? first : pair - first * this.#range) * this.#unit;
  }
}

/** With `places`, which is for a centre of 0, it may leave zeros out, and notes there where each of the rest belongs. */
function readRice(input: ByteReader, count: number, centre: number, into: Float64Array, places?: Int32Array): void {
  const unit = input.natural();
  const low = input.natural() | 0;
  const skips = places !== undefined && low === 0;
  let bit = input.at << 3;
  let found = 0;
  let outliers = 0;
  // `bits` holds the next few bits, and zeros after those. So a 1 in it is real, and with none it is read again.
  for (let index = 0, bits = 0; index < count; index++) {
    if (skips) {
      // Each 1 is then a zero of the column.
      const zeros = Math.min(Math.clz32(~bits), count - index);
      bit = (bit + zeros) | 0;
      bits <<= zeros;
      index += zeros;
      if (index === count) break;
    }
    if (bits === 0) bits = input.bitsAt(bit);
    const quotient = Math.clz32(bits);
    bit = (bit + quotient + 1) | 0;
    bits <<= quotient + 1;
    if (places !== undefined) places[found] = index;
    if (quotient === ESCAPE) {
      into[found++] = Number.NaN;
      outliers++;
      continue;
    }
    let distance = quotient;
    if (low > 0) {
      bits = input.bitsAt(bit);
      distance = (quotient << low) | (bits >>> (32 - low));
      bit = (bit + low) | 0;
      bits <<= low;
    }
    into[found++] = centre + ((distance >> 1) ^ -(distance & 1)) * unit;
  }
  if (places) places[found] = count;
  input.at = (bit + 7) >> 3;
  for (let index = 0; outliers > 0; index++) {
    if (!Number.isNaN(into[index])) continue;
    into[index] = input.integer();
    outliers--;
  }
}

/** Some integers of a column, and the place of each. After the last place comes one that lies past the column. */
export interface Scattered {
  readonly places: Int32Array;
  readonly integers: Float64Array;
}

const newScattered = (): Scattered => ({
  places: new Int32Array(MAX_COLUMN + 1),
  integers: new Float64Array(MAX_COLUMN),
});

/** One for each depth, since the parts of a sparse column may be sparse too. */
const scratch: Scattered[] = [newScattered()];

function readSparse(input: ByteReader, count: number, depth: number): Scattered {
  scratch[depth] ??= newScattered();
  const { places, integers } = scratch[depth];
  const found = input.natural() | 0;
  readColumn(input, found, integers, depth + 1);
  for (let index = 0, place = 0; index < found; index++) {
    place += (integers[index] as number) | 0;
    places[index] = place;
  }
  places[found] = count;
  readColumn(input, found, integers, depth + 1);
  return scratch[depth];
}

export function readColumn(input: ByteReader, count: number, into: Float64Array, depth = 0): Float64Array {
  const code = input.natural();
  const base = input.integer();
  if (code === CODE.pairs) {
    const pairs = new Pairs(input, count, base);
    for (let index = 0; index < count; index++) into[index] = pairs.at(index);
  } else if (code === CODE.varints) {
    const unit = input.natural();
    for (let index = 0; index < count; index++) into[index] = base + input.integer() * unit;
  } else if (code === CODE.rice) readRice(input, count, base, into);
  else into.fill(base, 0, count);
  if (code === CODE.sparse) {
    const { places, integers } = readSparse(input, count, depth);
    for (let index = 0; (places[index] as number) < count; index++) {
      into[places[index] as number] = integers[index] as number;
    }
  }
  return into;
}

const whole = newScattered();
whole.places.set([...whole.places.keys()]);

/** A column without its zeros, as far as its code can skip them. The next read uses the result's arrays again. */
export function readNonZero(input: ByteReader, count: number): Scattered {
  const start = input.at;
  const code = input.natural();
  if (input.integer() === 0) {
    if (code === CODE.sparse) return readSparse(input, count, 0);
    const some = scratch[0] as Scattered;
    if (code === CODE.rice) {
      readRice(input, count, 0, some.integers, some.places);
      return some;
    }
  }
  input.at = start;
  readColumn(input, count, whole.integers);
  return whole;
}

/** If the next column can be read at any place without being unpacked, moves past it and returns it. */
export function columnInPlace(input: ByteReader, count: number): Pairs | undefined {
  if (input.bytes[input.at] !== CODE.pairs) return undefined;
  input.at++;
  return new Pairs(input, count, input.integer());
}

export function readSteps(input: ByteReader, count: number, into: Float64Array): Float64Array {
  let value = input.integer();
  readColumn(input, count - 1, into);
  for (let index = 0; index < count; index++) {
    const step = into[index] as number;
    into[index] = value;
    value += step;
  }
  return into;
}
