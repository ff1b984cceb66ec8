import { firstPassing } from '../../../core/search.ts';
import type { Buckets } from '../../../readings/buckets.ts';
import type { Span, Stored } from '../../../readings/series.ts';
import type { Rows } from '../rows.ts';
import { ByteReader } from './bytes.ts';
import { columnInPlace, type Pairs, readColumn, readNonZero, readSteps } from './column-reader.ts';
import { DICTIONARY, DOUBLES, MAX_GROUP, NO_GRID } from './group.ts';
import { MAX_SCALE, POWERS, readWord } from './values.ts';

const unpacked = {
  strays: new Float64Array(MAX_GROUP),
  numbers: new Float64Array(MAX_GROUP),
  extra: new Float64Array(MAX_GROUP),
};
const double = new DataView(new ArrayBuffer(8));

function readDoubles(input: ByteReader, count: number, into: Float64Array): void {
  readSteps(input, count, into);
  readColumn(input, count, unpacked.extra);
  for (let index = 0; index < count; index++) {
    double.setInt32(0, into[index] as number);
    double.setUint32(4, unpacked.extra[index] as number);
    into[index] = double.getFloat64(0);
  }
}

/** Walks the groups of a block. Its fields describe the group that `next` has reached. */
export class Groups {
  /** Where the group starts in the block. */
  offset = 0;
  count = 0;
  first = 0;
  last = 0;
  /** These three are known only if `summed`. */
  min = 0;
  max = 0;
  sum = 0;
  readonly #input: ByteReader;
  readonly #base: number;
  #kind = 0;
  #end = 0;
  #interval = 0;
  /** The times' distances from their grid, unless they had to be unpacked. */
  #strays: Pairs | undefined;

  constructor(block: Buffer, base: number) {
    this.#input = new ByteReader(block);
    this.#base = base;
  }

  get summed(): boolean {
    return this.#kind <= MAX_SCALE;
  }

  get #power(): number {
    return POWERS[this.#kind] as number;
  }

  next(): boolean {
    const input = this.#input;
    input.at = this.#end;
    if (input.done) return false;
    this.offset = this.#end;
    this.count = (input.natural() + 1) | 0;
    this.first = this.#base + input.natural();
    this.last = this.first + input.natural();
    this.#kind = input.natural() | 0;
    if (this.summed) {
      const power = this.#power;
      const min = input.integer();
      this.min = min / power;
      this.max = (min + input.natural()) / power;
      this.sum = (min * this.count + input.natural()) / power;
    }
    this.#end = (input.natural() + input.at) | 0;
    return true;
  }

  /** In place of `readInto`, for a group that is `summed`: adds its readings within the span to their buckets. */
  sumInto(buckets: Buckets, { since, end }: Span): void {
    this.#readTimes();
    const power = this.#power;
    let mantissa = this.#input.integer();
    // A step at a place leads to the reading after that place. Most sensors' steps are mostly zeros.
    const { places, integers: steps } = readNonZero(this.#input, this.count - 1);
    const stop = this.#indexOf(end);
    for (let start = this.#indexOf(since), next = 0; start < stop; ) {
      const time = this.#timeAt(start);
      const bucket = buckets.at(time);
      const last = Math.min(stop, this.#indexOf(bucket.ts + buckets.step, start, time)) - 1;
      while ((places[next] as number) < start) mantissa += steps[next++] as number;
      let min = mantissa;
      let max = mantissa;
      let sum = mantissa * (last + 1 - start);
      for (; (places[next] as number) < last; next++) {
        const step = steps[next] as number;
        mantissa += step;
        sum += step * (last - (places[next] as number));
        if (mantissa < min) min = mantissa;
        if (mantissa > max) max = mantissa;
      }
      bucket.addNumbers(min / power, max / power, sum / power, last + 1 - start);
      start = last + 1;
    }
  }

  readInto(rows: Rows): void {
    const { count } = this;
    const { numbers } = unpacked;
    this.#readTimes();
    const dictionary = this.#kind === DICTIONARY ? this.#readDictionary() : undefined;
    if (dictionary) readSteps(this.#input, count, numbers);
    else this.#readNumbers(this.#kind, count);
    const origins = readColumn(this.#input, count, unpacked.extra);
    for (let index = 0; index < count; index++) {
      const number = numbers[index] as number;
      rows.push(this.#timeAt(index), dictionary ? (dictionary[number] as Stored) : number, origins[index] as number);
    }
  }

  #timeAt(index: number): number {
    return (
      this.first + index * this.#interval + (this.#strays ? this.#strays.at(index) : (unpacked.strays[index] as number))
    );
  }

  /** The place of the first reading at this time or later. A reading just before it, if one is known, makes that quicker. */
  #indexOf(time: number, from = 0, fromTime = this.first): number {
    const { last, count } = this;
    if (time <= fromTime || time > last) return time <= fromTime ? from : count;
    const guess = from + (Math.ceil(((time - fromTime) * (count - 1 - from)) / (last - fromTime)) | 0);
    const isRight =
      guess < count && this.#timeAt(guess) >= time && (guess - 1 === from || this.#timeAt(guess - 1) < time);
    return isRight ? guess : this.#search(time);
  }

  #search(time: number): number {
    return firstPassing(this.count, (index) => this.#timeAt(index) >= time);
  }

  #readTimes(): void {
    this.#interval = this.#input.natural();
    this.#strays = this.#interval === NO_GRID ? undefined : columnInPlace(this.#input, this.count);
    if (this.#interval === NO_GRID) readSteps(this.#input, this.count, unpacked.strays);
    else if (!this.#strays) readColumn(this.#input, this.count, unpacked.strays);
  }

  #readNumbers(kind: number, count: number): void {
    const { numbers } = unpacked;
    if (kind === DOUBLES) {
      readDoubles(this.#input, count, numbers);
      return;
    }
    const power = POWERS[kind] as number;
    readSteps(this.#input, count, numbers);
    for (let index = 0; index < count; index++) (numbers[index] as number) /= power;
  }

  #readDictionary(): Stored[] {
    const input = this.#input;
    const count = input.natural();
    if (count > 0) this.#readNumbers(input.natural(), count);
    const dictionary: Stored[] = [...unpacked.numbers.subarray(0, count)];
    for (let words = input.natural(); words > 0; words--) dictionary.push(readWord(input));
    return dictionary;
  }
}
