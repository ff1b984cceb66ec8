import type { ByteReader } from './bytes.ts';
import { bitLength, CODE, ESCAPE, MAX_COLUMN } from './column.ts';

/** A column in the code `pairs`, any of whose integers can be read without the others. */
export class Pairs {
  readonly #input: ByteReader;
  readonly #base: number;
  readonly #unit: number;
  readonly #range: number;
  readonly #width: number;
  readonly #firstBit: number;

  /** Moves `input` past the column. */
  constructor(input: ByteReader, count: number, base: number) {
    this.#input = input;
    this.#base = base;
    this.#unit = input.natural();
    this.#range = input.natural() | 0;
    this.#width = bitLength(this.#range * this.#range - 1);
    this.#firstBit = input.at << 3;
    input.at += (((count + 1) >> 1) * this.#width + 7) >> 3;
  }

  at(index: number): number {
    const pair = this.#input.bitsAt(this.#firstBit + (index >> 1) * this.#width) >>> (32 - this.#width);
    const first = (pair / this.#range) | 0;
    return this.#base + ((index & 1) === 0 ? first : pair - first * this.#range) * this.#unit;
  }
}

/** `into` is filled with the centre. */
function readRice(input: ByteReader, into: Float64Array, count: number, centre: number): void {
  const unit = input.natural();
  const low = input.natural() | 0;
  let bit = input.at << 3;
  let outliers = 0;
  for (let index = 0; index < count; ) {
    if (low === 0) {
      // Each 1 is then the centre, and most are.
      const same = Math.min(Math.clz32(~input.bitsAt(bit)), count - index);
      bit += same;
      index += same;
      if (index === count) break;
    }
    const quotient = Math.clz32(input.bitsAt(bit));
    bit += quotient + 1;
    if (quotient === ESCAPE) {
      into[index++] = Number.NaN;
      outliers++;
      continue;
    }
    const distance = low === 0 ? quotient : (quotient << low) | (input.bitsAt(bit) >>> (32 - low));
    bit += low;
    into[index++] = centre + ((distance >> 1) ^ -(distance & 1)) * unit;
  }
  input.at = (bit + 7) >> 3;
  for (let index = 0; outliers > 0; index++) {
    if (!Number.isNaN(into[index])) continue;
    into[index] = input.integer();
    outliers--;
  }
}

/** Two arrays for each depth, since the parts of a sparse column may be sparse too. */
const sparseParts: Float64Array[] = [];

function readSparse(input: ByteReader, into: Float64Array, depth: number): void {
  const count = input.natural();
  while (sparseParts.length < 2 * depth + 2) sparseParts.push(new Float64Array(MAX_COLUMN / 4));
  const steps = readColumn(input, count, sparseParts[2 * depth] as Float64Array, depth + 1);
  const others = readColumn(input, count, sparseParts[2 * depth + 1] as Float64Array, depth + 1);
  for (let found = 0, index = 0; found < count; found++) {
    index += (steps[found] as number) | 0;
    into[index] = others[found] as number;
  }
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
  } else {
    into.fill(base, 0, count);
    if (code === CODE.rice) readRice(input, into, count, base);
    else if (code === CODE.sparse) readSparse(input, into, depth);
  }
  return into;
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
