// A column of up to a few hundred integers, in whichever of five codes is the shortest. Each is quick to read back.
import { type ByteReader, type ByteWriter, zigzag } from './bytes.ts';

const CODE = { constant: 0, pairs: 1, rice: 2, sparse: 3, varints: 4 };
/** Two numbers below this fit in 24 bits. */
const MAX_PAIR_RANGE = 4096;
const MAX_RICE_BITS = 22;
/** A Rice quotient of this size stands for an outlier, which follows the column as a varint. */
const ESCAPE = 20;

export interface Plan {
  /** An estimate. */
  bits: number;
  write(out: ByteWriter): void;
}

const bitLength = (natural: number): number =>
  natural < 2 ** 32 ? 32 - Math.clz32(natural) : 64 - Math.clz32(natural / 2 ** 32);

function commonDivisor(column: Float64Array, base: number): number {
  let divisor = 0;
  for (let index = 0; index < column.length && divisor !== 1; index++) {
    for (let other = (column[index] as number) - base; other > 0; ) [divisor, other] = [other, divisor % other];
  }
  return divisor;
}

function roughMedian(column: Float64Array): number {
  const sample = new Float64Array(9);
  for (let index = 0; index < 9; index++) sample[index] = column[Math.floor((index * column.length) / 9)] as number;
  return sample.sort()[4] as number;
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
  const [steps, others] = [new Float64Array(count), new Float64Array(count)];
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
  const byLength = new Int32Array(bitLength((2 * (max - min)) / unit) + 1);
  for (let index = 0; index < column.length; index++) {
    (byLength[bitLength(zigzag(((column[index] as number) - centre) / unit))] as number)++;
  }
  const total = (bitsOf: (length: number) => number): number =>
    byLength.reduce((sum, count, length) => (count === 0 ? sum : sum + count * bitsOf(length)), 0);
  const varintBits = (length: number): number => 8 * Math.ceil((length || 1) / 7);

  let best = asVarints(column, centre, unit, total(varintBits));
  for (let low = 0; low <= MAX_RICE_BITS && low < byLength.length; low++) {
    const bits = total((length) => {
      const quotient = length <= low ? 0 : 1.5 * 2 ** (length - 1 - low) - 0.5;
      return quotient < ESCAPE ? quotient + 1 + low : ESCAPE + 1 + varintBits(length);
    });
    if (bits < best.bits) best = { bits, write: (out) => writeRice(out, column, centre, unit, low) };
  }
  const range = (max - min) / unit + 1;
  if (range <= MAX_PAIR_RANGE && unit < 2 ** 28) best = shorter(best, asPairs(column, min, unit, range));
  const differing = column.length - (byLength[0] as number);
  return differing <= column.length / 4 ? shorter(best, asSparse(column, centre, differing)) : best;
}

function readPairs(input: ByteReader, into: Float64Array, count: number, base: number): void {
  const [unit, range] = [input.natural(), input.natural() | 0];
  const width = bitLength(range * range - 1);
  const mask = (1 << width) - 1;
  const { bytes } = input;
  let at = input.at | 0;
  for (let index = 0, held = 0, bits = 0; index < count; index += 2) {
    for (; bits < width; bits += 8) held = (held << 8) | (bytes[at++] as number);
    bits -= width;
    const pair = (held >> bits) & mask;
    const first = (pair / range) | 0;
    into[index] = base + first * unit;
    if (index + 1 < count) into[index + 1] = base + (pair - first * range) * unit;
  }
  input.at = at;
}

function readRice(input: ByteReader, into: Float64Array, count: number, centre: number): void {
  const [unit, low] = [input.natural(), input.natural() | 0];
  const { bytes } = input;
  let at = input.at | 0;
  let outliers = 0;
  // `held` has nothing above its `bits` unread bits.
  for (let index = 0, held = 0, bits = 0; index < count; index++) {
    let quotient = 0;
    for (; held === 0 && quotient <= ESCAPE; bits = 8) {
      quotient += bits;
      held = bytes[at++] as number;
    }
    const rest = 31 - Math.clz32(held);
    quotient += bits - 1 - rest;
    bits = rest;
    held ^= 1 << rest;
    if (quotient === ESCAPE) {
      into[index] = Number.NaN;
      outliers++;
      continue;
    }
    for (; bits < low; bits += 8) held = (held << 8) | (bytes[at++] as number);
    bits -= low;
    const distance = (quotient << low) | (held >> bits);
    held &= (1 << bits) - 1;
    into[index] = centre + ((distance >> 1) ^ -(distance & 1)) * unit;
  }
  input.at = at;
  for (let index = 0; outliers > 0; index++) {
    if (!Number.isNaN(into[index])) continue;
    into[index] = input.integer();
    outliers--;
  }
}

function readSparse(input: ByteReader, into: Float64Array): void {
  const count = input.natural();
  const [steps, others] = [readColumn(input, count), readColumn(input, count)];
  for (let found = 0, index = 0; found < count; found++) {
    index += steps[found] as number;
    into[index] = others[found] as number;
  }
}

export function readColumn(
  input: ByteReader,
  count: number,
  into: Float64Array = new Float64Array(count),
): Float64Array {
  const code = input.natural();
  const base = input.integer();
  if (code === CODE.pairs) readPairs(input, into, count, base);
  else if (code === CODE.rice) readRice(input, into, count, base);
  else if (code === CODE.varints) {
    const unit = input.natural();
    for (let index = 0; index < count; index++) into[index] = base + input.integer() * unit;
  } else {
    into.fill(base, 0, count);
    if (code === CODE.sparse) readSparse(input, into);
  }
  return into;
}

/** For a column that wanders: its first integer, and the steps from each to the next. */
export function planSteps(column: Float64Array): Plan {
  const steps = new Float64Array(column.length - 1);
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

export function readSteps(
  input: ByteReader,
  count: number,
  into: Float64Array = new Float64Array(count),
): Float64Array {
  let value = input.integer();
  readColumn(input, count - 1, into);
  for (let index = 0; index < count; index++) {
    const step = into[index] as number;
    into[index] = value;
    value += step;
  }
  return into;
}
