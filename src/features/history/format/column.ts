// A column of integers, in whichever of five codes is the shortest. Each is quick to read back.
import { type ByteWriter, zigzag } from './bytes.ts';

export const MAX_COLUMN = 256;

export const CODE = { constant: 0, pairs: 1, rice: 2, sparse: 3, varints: 4 };
/** Two numbers below this fit in 24 bits. */
const MAX_PAIR_RANGE = 4096;
const MAX_RICE_BITS = 22;
/** A Rice quotient of this size stands for an outlier, which follows the column as a varint. */
export const ESCAPE = 20;

export interface Plan {
  /** An estimate. */
  bits: number;
  write(out: ByteWriter): void;
}

export const bitLength = (natural: number): number =>
  natural < 2 ** 32 ? 32 - Math.clz32(natural) : 64 - Math.clz32(natural / 2 ** 32);

const POOL_LENGTH = 16 * MAX_COLUMN;
let pool = new Float64Array(POOL_LENGTH);
let pooled = 0;

/** Columns share an allocation, since one for each would take longer than planning it. */
function newColumn(length: number): Float64Array {
  if (pooled + length > POOL_LENGTH) [pool, pooled] = [new Float64Array(POOL_LENGTH), 0];
  pooled += length;
  return pool.subarray(pooled - length, pooled);
}

function commonDivisor(column: Float64Array, base: number): number {
  let divisor = 0;
  for (let index = 0; index < column.length && divisor !== 1; index++) {
    for (let other = (column[index] as number) - base; other > 0; ) {
      // As `%`, which is slow for doubles.
      const rest = divisor - Math.floor(divisor / other) * other;
      divisor = other;
      other = rest;
    }
  }
  return divisor;
}

const sample = new Float64Array(9);

function roughMedian(column: Float64Array): number {
  for (let index = 0; index < 9; index++) {
    const value = column[Math.floor((index * column.length) / 9)] as number;
    let place = index;
    for (; place > 0 && (sample[place - 1] as number) > value; place--) sample[place] = sample[place - 1] as number;
    sample[place] = value;
  }
  return sample[4] as number;
}

/** How many of a column's distances from its centre have each number of bits. */
const byLength = new Int32Array(54);
const varintBits = (length: number): number => 8 * Math.ceil((length || 1) / 7);

function riceBits(longest: number, low: number): number {
  let bits = 0;
  for (let length = 0; length <= longest; length++) {
    // The mean for this length. From six bits above the low ones, it is past ESCAPE anyway.
    const quotient = length <= low ? 0 : 1.5 * (1 << Math.min(5, length - 1 - low)) - 0.5;
    bits += (byLength[length] as number) * (quotient < ESCAPE ? quotient + 1 + low : ESCAPE + 1 + varintBits(length));
  }
  return bits;
}

class BitWriter {
  readonly #out: ByteWriter;
  #held = 0;
  #count = 0;

  constructor(out: ByteWriter, maxBytes: number) {
    this.#out = out;
    out.reserve(maxBytes);
  }

  /** At most 24 bits, the highest first. */
  write(value: number, bits: number): void {
    const out = this.#out;
    this.#held = (this.#held << bits) | value;
    for (this.#count += bits; this.#count >= 8; this.#count -= 8) {
      out.bytes[out.length++] = this.#held >>> (this.#count - 8);
    }
  }

  end(): void {
    if (this.#count > 0) this.write(0, 8 - this.#count);
  }
}

/** For noise that is spread evenly, such as jitter. Two numbers share a whole number of bits, which wastes less. */
function asPairs(column: Float64Array, base: number, unit: number, range: number): Plan {
  const width = bitLength(range * range - 1);
  const write = (out: ByteWriter): void => {
    out.natural(CODE.pairs);
    out.integer(base);
    out.natural(unit);
    out.natural(range);
    const bits = new BitWriter(out, 2 * column.length + 3);
    for (let index = 0; index < column.length; index += 2) {
      const second = index + 1 < column.length ? (column[index + 1] as number) - base : 0;
      bits.write((((column[index] as number) - base) * range + second) / unit, width);
    }
    bits.end();
  };
  return { bits: (width * column.length) / 2, write };
}

function writeRice(out: ByteWriter, column: Float64Array, centre: number, unit: number, low: number): void {
  out.natural(CODE.rice);
  out.integer(centre);
  out.natural(unit);
  out.natural(low);
  const outliers: number[] = [];
  const bits = new BitWriter(out, 6 * column.length + 1);
  const limit = ESCAPE << low;
  for (let index = 0; index < column.length; index++) {
    const distance = zigzag(((column[index] as number) - centre) / unit);
    if (distance < limit) {
      bits.write(1, (distance >> low) + 1);
      bits.write(distance & ((1 << low) - 1), low);
    } else {
      bits.write(1, ESCAPE + 1);
      outliers.push(column[index] as number);
    }
  }
  bits.end();
  for (const outlier of outliers) out.integer(outlier);
}

function asVarints(column: Float64Array, centre: number, unit: number, bits: number): Plan {
  const write = (out: ByteWriter): void => {
    out.natural(CODE.varints);
    out.integer(centre);
    out.natural(unit);
    for (const value of column) out.integer((value - centre) / unit);
  };
  return { bits, write };
}

/** For a column that mostly holds one value: where it differs, and what it holds there. */
function asSparse(column: Float64Array, centre: number, count: number): Plan {
  const [steps, others] = [newColumn(count), newColumn(count)];
  for (let index = 0, found = 0, last = 0; found < count; index++) {
    if (column[index] === centre) continue;
    steps[found] = index - last;
    others[found++] = column[index] as number;
    last = index;
  }
  const parts = [planColumn(steps), planColumn(others)];
  const write = (out: ByteWriter): void => {
    out.natural(CODE.sparse);
    out.integer(centre);
    out.natural(count);
    for (const part of parts) part.write(out);
  };
  return { bits: parts.reduce((sum, { bits }) => sum + bits + 24, 0), write };
}

export const shorter = (one: Plan, other: Plan): Plan => (other.bits < one.bits ? other : one);

/** Its integers lie within ±2^50, and must not change until the plan is written. */
export function planColumn(column: Float64Array): Plan {
  let min = column[0] ?? 0;
  let max = min;
  for (let index = 1; index < column.length; index++) {
    const value = column[index] as number;
    if (value < min) min = value;
    else if (value > max) max = value;
  }
  if (min === max) {
    const write = (out: ByteWriter): void => {
      out.natural(CODE.constant);
      out.integer(min);
    };
    return { bits: 0, write };
  }
  const unit = commonDivisor(column, min);
  const centre = roughMedian(column);
  const longest = bitLength((2 * (max - min)) / unit);
  for (let length = 0; length <= longest; length++) byLength[length] = 0;
  for (let index = 0; index < column.length; index++) {
    (byLength[bitLength(zigzag(((column[index] as number) - centre) / unit))] as number)++;
  }
  let plainBits = 0;
  for (let length = 0; length <= longest; length++) plainBits += (byLength[length] as number) * varintBits(length);

  let best = asVarints(column, centre, unit, plainBits);
  for (let low = 0; low <= MAX_RICE_BITS && low <= longest; low++) {
    const bits = riceBits(longest, low);
    if (bits < best.bits) best = { bits, write: (out) => writeRice(out, column, centre, unit, low) };
  }
  const range = (max - min) / unit + 1;
  if (range <= MAX_PAIR_RANGE && unit < 2 ** 28) best = shorter(best, asPairs(column, min, unit, range));
  const differing = column.length - (byLength[0] as number);
  return differing <= column.length / 4 ? shorter(best, asSparse(column, centre, differing)) : best;
}

/** For a column that wanders: its first integer, and the steps from each to the next. */
export function planSteps(column: Float64Array): Plan {
  const steps = newColumn(column.length - 1);
  for (let index = 0; index < steps.length; index++) {
    steps[index] = (column[index + 1] as number) - (column[index] as number);
  }
  const plan = planColumn(steps);
  const write = (out: ByteWriter): void => {
    out.integer(column[0] as number);
    plan.write(out);
  };
  return { bits: plan.bits, write };
}
