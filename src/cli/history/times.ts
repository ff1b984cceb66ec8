// The times of an imported file. Whatever could be read two ways is refused, with the flag that settles it.
import { parseTime } from '../../core/time.ts';

export type DateOrder = 'dmy' | 'mdy';

/** What is wrong with one cell. The reader adds the line. */
export class CellError extends Error {}

const DAY_MS = 86_400_000;
const QUARTER_HOUR_MS = 900_000;
const DATE_TIME =
  /^(\d{1,4})([-/.])(\d{1,2})\2(\d{1,4})(?:(?:T|,? +)(\d\d?):(\d\d)(?::(\d\d)(?:[.,](\d+))?)?)?\s*([ap]m)?\s*(Z|UTC|[+-]\d\d(?::?\d\d)?)?$/i;
const OWN_FORM = /^\d{4}-\d\d-(?:[01]\d|2[0-8])T\d\d:\d\d:\d\d(?:\.\d{3})?Z$/;
/** From 2001 to 2286 as seconds, and days of 1970 as milliseconds. */
const SECONDS = /^\d{10}(?:[.,]\d+)?$/;

/** The order of day and month that this date shows, if it shows one. */
export function orderShownBy(text: string): DateOrder | undefined {
  const [, first = '', , second = ''] = DATE_TIME.exec(text) ?? [];
  if (first.length > 2) return undefined;
  return Number(first) > 12 ? 'dmy' : Number(second) > 12 ? 'mdy' : undefined;
}

/** Whether it has its day and month before its year, in an order that depends on the country. */
export function needsOrder(text: string): boolean {
  return /^\d\d?[-/]\d\d?[-/]\d/.test(text);
}

export interface TimeOptions {
  /** An IANA name, for times that name none. */
  zone?: string | undefined;
  dates?: DateOrder | undefined;
  seconds?: boolean | undefined;
}

export class TimeReader {
  dates: DateOrder | undefined;
  readonly #seconds: boolean;
  readonly #clock: Intl.DateTimeFormat | undefined;
  readonly #offsets = new Map<number, number>();

  /** Throws a RangeError for a zone that does not exist. */
  constructor({ zone, dates, seconds = false }: TimeOptions) {
    this.dates = dates;
    this.#seconds = seconds;
    const timeZone = zone === 'local' ? undefined : zone;
    this.#clock =
      zone === undefined ? undefined : new Intl.DateTimeFormat('en', { timeZone, timeZoneName: 'longOffset' });
  }

  /** Milliseconds since 1970. `previous` is the same series' last time, which settles the hour that autumn repeats. */
  read(text: string, previous?: number): number {
    const time = OWN_FORM.test(text) ? Date.parse(text) : this.#read(text, previous);
    if (time >= 0) return time;
    throw new CellError(`${JSON.stringify(text)} is no time since 1970; write it as 2027-01-31T08:00:00Z`);
  }

  #read(text: string, previous: number | undefined): number {
    if (this.#seconds && /^\d+(?:[.,]\d+)?$/.test(text)) return Math.round(Number(text.replace(',', '.')) * 1000);
    if (SECONDS.test(text)) throw new CellError(`${text} looks like seconds since 1970; if it is, add --seconds`);
    if (/^\d{1,14}$/.test(text)) return Number(text);
    if (/^\d[.,]\d+E\+?\d+$/i.test(text)) {
      throw new CellError(
        `a spreadsheet has rounded the time to ${text}; format the column as a whole number and save again`,
      );
    }
    const [
      ,
      first = '',
      mark,
      second = '',
      third = '',
      hours = '0',
      minutes = '0',
      seconds = '0',
      fraction = '',
      half,
      zone,
    ] = DATE_TIME.exec(text) ?? [];
    if (!mark) return Number.NaN;
    const yearFirst = first.length === 4;
    if (!yearFirst && third.length !== 4)
      throw new CellError(`the date in ${text} is ambiguous: its year needs four digits`);
    const order = this.dates ?? (mark === '.' ? 'dmy' : first === second ? 'dmy' : undefined);
    if (!yearFirst && !order) {
      throw new CellError(`the date in ${text} is ambiguous: add --dates dmy if the day comes first, or --dates mdy`);
    }
    const [year, month, day] = yearFirst
      ? [first, second, third]
      : order === 'dmy'
        ? [third, second, first]
        : [third, first, second];
    const hour = half ? (Number(hours) % 12) + (/p/i.test(half) ? 12 : 0) : Number(hours);
    const two = (part: string | number): string => String(part).padStart(2, '0');
    const clock = `${two(hour)}:${two(minutes)}:${two(seconds)}.${fraction.padEnd(3, '0').slice(0, 3)}`;
    const offset = zone && /\d/.test(zone) ? `${zone.slice(0, 3)}:${zone.length > 3 ? zone.slice(-2) : '00'}` : 'Z';
    const time = parseTime(`${year}-${two(month)}-${two(day)}T${clock}${offset}`) ?? Number.NaN;
    return zone || Number.isNaN(time) ? time : this.#fromLocal(text, time, previous);
  }

  #fromLocal(text: string, asIfUtc: number, previous = Number.NEGATIVE_INFINITY): number {
    if (!this.#clock) {
      throw new CellError(
        `${text} is ambiguous, since it names no time zone: add --zone UTC, or one such as Europe/Berlin`,
      );
    }
    const [earlier, later = earlier] = [-DAY_MS, DAY_MS]
      .map((shift) => asIfUtc - this.#offsetAt(asIfUtc + shift))
      .filter((time) => time + this.#offsetAt(time) === asIfUtc);
    if (earlier === undefined) throw new CellError(`${text} is a time that the clocks skipped in that zone`);
    return earlier > previous || previous > (later as number) ? earlier : (later as number);
  }

  #offsetAt(time: number): number {
    const quarter = Math.floor(time / QUARTER_HOUR_MS);
    let offset = this.#offsets.get(quarter);
    if (offset === undefined) {
      const [, sign, hours = 0, minutes = 0] = /GMT([+-])(\d\d):(\d\d)/.exec(this.#clock?.format(time) ?? '') ?? [];
      offset = (sign === '-' ? -60_000 : 60_000) * (Number(hours) * 60 + Number(minutes));
      this.#offsets.set(quarter, offset);
    }
    return offset;
  }
}
