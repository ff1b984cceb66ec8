import { type Cadence, firstReport, isSwitch, noteReport } from '../../core/cadence.ts';
import type { Stored } from '../../readings/series.ts';
import type { Word } from './format/values.ts';
import { CARRIED } from './rows.ts';

const TIME = 0;
/** NaN if the value is no number. */
const NUMBER = 1;
const BURST_AT = 2;
const EVERY = 3;
const SURPRISE = 4;
const WIDTH = 5;

const scratch = firstReport(0);

/** V8 gives a double in an object's field an allocation of its own, and reaching those took most of a reading's time. */
export const latestTable = (slots: number): Float64Array => new Float64Array(slots * WIDTH);

/** The latest reading of a series, and how often they come. */
export class LatestReading {
  origin = CARRIED;
  ageUnknown = false;
  #table: Float64Array;
  #at: number;
  #word: Word | undefined;
  #onChange = false;

  constructor(table: Float64Array, slot: number) {
    this.#table = table;
    this.#at = slot * WIDTH;
    table.fill(0, this.#at, this.#at + WIDTH);
    this.value = undefined;
  }

  get time(): number {
    return this.#table[this.#at + TIME] as number;
  }

  set time(time: number) {
    this.#table[this.#at + TIME] = time;
  }

  /** There is none before the first reading, or once the topic was cleared. */
  get value(): Stored | undefined {
    const number = this.#table[this.#at + NUMBER] as number;
    return Number.isNaN(number) ? this.#word : number;
  }

  set value(value: Stored | undefined) {
    this.#table[this.#at + NUMBER] = typeof value === 'number' ? value : Number.NaN;
    this.#word = typeof value === 'number' ? undefined : value;
  }

  /** The value, unless it is a number. */
  get word(): Word | undefined {
    return this.#word;
  }

  get cadence(): Cadence {
    return this.#cadenceInto(firstReport(0));
  }

  set cadence({ burstAt, every, surprise, onChange }: Cadence) {
    this.#table[this.#at + BURST_AT] = burstAt;
    this.#table[this.#at + EVERY] = every;
    this.#table[this.#at + SURPRISE] = surprise;
    this.#onChange = onChange;
  }

  /** A reading that was timed here is the latest even if the clock has gone back. Returns whether it may be a repeat. */
  protected note(time: number, value: Stored, origin: number): boolean {
    const { time: timeBefore, value: before } = this;
    if (before === undefined) this.#table[this.#at + BURST_AT] = time;
    else if (origin === CARRIED && time < timeBefore) return true;
    else if (time !== timeBefore) {
      noteReport(this.#cadenceInto(scratch), time, isSwitch(before, value));
      this.cadence = scratch;
    }
    this.value = value;
    this.time = time;
    this.origin = origin;
    this.ageUnknown = false;
    return origin === CARRIED && (time === timeBefore || before === undefined);
  }

  /** From now on it keeps its numbers to itself, so that another may have its slot. */
  protected leaveTable(): void {
    this.#table = this.#table.slice(this.#at, this.#at + WIDTH);
    this.#at = 0;
  }

  #cadenceInto(cadence: Cadence): Cadence {
    cadence.burstAt = this.#table[this.#at + BURST_AT] as number;
    cadence.every = this.#table[this.#at + EVERY] as number;
    cadence.surprise = this.#table[this.#at + SURPRISE] as number;
    cadence.onChange = this.#onChange;
    return cadence;
  }
}
