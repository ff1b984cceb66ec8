// A block is a run of groups. A group holds up to 256 readings, column by column, behind a head that sums them up, so
// that a chart of a long span need not unpack them.
import type { Stored } from '../../../readings/series.ts';
import { FINAL, type Rows } from '../rows.ts';
import { ByteWriter } from './bytes.ts';
import { MAX_COLUMN, planColumn, planSteps } from './column.ts';
import { MAX_SCALE, mantissaOf, scaleOf, type Word, writeWord } from './values.ts';

export const MAX_GROUP = MAX_COLUMN;
/** A kind up to MAX_SCALE is decimals with that many places. */
export const DOUBLES = MAX_SCALE + 1;
export const DICTIONARY = MAX_SCALE + 2;
/** In place of the interval of a grid: the times are coded as steps. */
export const NO_GRID = 0;

const body = new ByteWriter(4096);
const [first, second, third] = [0, 1, 2].map(() => new Float64Array(MAX_GROUP)) as [
  Float64Array,
  Float64Array,
  Float64Array,
];
const double = new DataView(new ArrayBuffer(8));

/** A sensor on a timer strays a little from a grid, and one that sleeps between readings strays from the last. */
function writeTimes(times: readonly number[], start: number, count: number): void {
  const base = times[start] as number;
  const interval = Math.round(((times[start + count - 1] as number) - base) / Math.max(1, count - 1));
  for (let index = 0; index < count; index++) {
    first[index] = (times[start + index] as number) - base;
    second[index] = (first[index] as number) - index * interval;
  }
  const steps = planSteps(first.subarray(0, count));
  const grid = interval === NO_GRID || steps.bits === 0 ? steps : planColumn(second.subarray(0, count));
  const onGrid = grid.bits < steps.bits;
  body.natural(onGrid ? interval : NO_GRID);
  (onGrid ? grid : steps).write(body);
}

/** Fills `third` with the mantissas, if the values are all decimals, and returns their places. */
function decimals(values: readonly Stored[], start: number, count: number): number | undefined {
  let scale: number | undefined = 0;
  for (let index = 0; index < count; index++) {
    const value = values[start + index];
    if (typeof value !== 'number') return undefined;
    third[index] = mantissaOf(value, scale);
    if (!Number.isNaN(third[index])) continue;
    scale = scaleOf(value, scale + 1);
    if (scale === undefined) return undefined;
    index = -1;
  }
  return scale;
}

function writeDoubles(numbers: readonly number[]): void {
  for (const [index, number] of numbers.entries()) {
    double.setFloat64(0, number);
    first[index] = double.getInt32(0);
    second[index] = double.getUint32(4);
  }
  planSteps(first.subarray(0, numbers.length)).write(body);
  planColumn(second.subarray(0, numbers.length)).write(body);
}

const amongDistinct = new Int32Array(MAX_GROUP);

/** Fills `amongDistinct` with the place of each value in the result. */
function distinctOf(values: readonly Stored[]): Stored[] {
  const places = new Map<Stored, number>();
  const distinct: Stored[] = [];
  for (let index = 0, place = 0; index < values.length; index++) {
    const value = values[index] as Stored;
    if (index === 0 || value !== values[index - 1]) place = places.get(value) ?? distinct.length;
    if (place === distinct.length) places.set(value, distinct.push(value) - 1);
    amongDistinct[index] = place;
  }
  return distinct;
}

/** States, and numbers that are no short decimals. Those often repeat too, as after a conversion of units. */
function writeOthers(values: readonly Stored[]): number {
  const distinct = distinctOf(values);
  const words = distinct.filter((value): value is Word => typeof value !== 'number');
  if (words.length === 0 && distinct.length > 0.75 * values.length) {
    writeDoubles(values as number[]);
    return DOUBLES;
  }
  const numbers = distinct.filter((value) => typeof value === 'number').sort((a, b) => a - b);
  const scale = decimals(numbers, 0, numbers.length) ?? DOUBLES;
  body.natural(numbers.length);
  if (numbers.length > 0) {
    body.natural(scale);
    if (scale === DOUBLES) writeDoubles(numbers);
    else planSteps(third.subarray(0, numbers.length)).write(body);
  }
  body.natural(words.length);
  for (const word of words) writeWord(body, word);
  let nextWord = numbers.length;
  const places = distinct.map((value) => (typeof value === 'number' ? numbers.indexOf(value) : nextWord++));
  for (let index = 0; index < values.length; index++) first[index] = places[amongDistinct[index] as number] as number;
  planSteps(first.subarray(0, values.length)).write(body);
  return DICTIONARY;
}

/** `base` is the time of the block's first reading. */
export function writeGroup(out: ByteWriter, rows: Rows, start: number, count: number, base: number): void {
  const { times, values, origins } = rows;
  body.length = 0;
  writeTimes(times, start, count);
  const scale = decimals(values, start, count);
  if (scale !== undefined) planSteps(third.subarray(0, count)).write(body);
  const kind = scale ?? writeOthers(values.slice(start, start + count));
  for (let index = 0; index < count; index++) first[index] = Math.max(FINAL, origins[start + index] as number);
  planColumn(first.subarray(0, count)).write(body);

  out.natural(count - 1);
  out.natural((times[start] as number) - base);
  out.natural((times[start + count - 1] as number) - (times[start] as number));
  out.natural(kind);
  if (scale !== undefined) {
    let min = third[0] as number;
    let max = min;
    let sum = 0;
    for (let index = 0; index < count; index++) {
      const mantissa = third[index] as number;
      if (mantissa < min) min = mantissa;
      if (mantissa > max) max = mantissa;
      sum += mantissa;
    }
    out.integer(min);
    out.natural(max - min);
    out.natural(sum - min * count);
  }
  out.natural(body.length);
  out.append(body.written);
}
