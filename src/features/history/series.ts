import { type Cadence, firstReport, isSwitch, noteReport } from '../../core/cadence.ts';
import type { Stored } from '../../readings/series.ts';
import { END_OF_TIME } from '../../readings/series.ts';
import type { Batch } from './file.ts';
import { STATE, seriesKey } from './keys.ts';
import type { Run } from './pending.ts';
import { CARRIED, Rows } from './rows.ts';

/** Where the stored readings lie whose times came from one setting of an unconfirmed clock. */
export type Provisional = [origin: number, first: number, last: number];

/** What the file holds of a series. It changes only with a commit. */
export interface Holdings {
  /** Those that live on in summaries count too. */
  count: number;
  /** The last journal frame whose readings are in the blocks. */
  through: number;
  /** The time of the last reading that made way for a summary. */
  summarized?: number | undefined;
  provisional?: Provisional[] | undefined;
}

export interface SeriesName {
  subject: string;
  field: string;
}

export interface SeriesRecord extends SeriesName, Holdings {
  /** A value in a list is a bigint. */
  latest?: [time: number, value: number | boolean | string | [string], origin: number, ageUnknown: boolean] | undefined;
  cadence: Cadence;
}

export class Series {
  readonly id: number;
  readonly subject: string;
  readonly field: string;
  holdings: Holdings = { count: 0, through: 0 };
  /** The latest reading. It has no value before the first, or once its topic was cleared. */
  value: Stored | undefined;
  time = 0;
  origin = CARRIED;
  ageUnknown = false;
  cadence: Cadence = firstReport(0);
  /** Takes new readings. */
  run: Run | undefined;
  /** Full or closed by a checkpoint, and waiting to be stored. Oldest first. */
  sealed: Run[] | undefined;
  removed = false;
  /** What waits in memory may repeat itself or what is stored, so it cannot just be counted. */
  mayHoldRepeats = false;

  constructor(id: number, { subject, field }: SeriesName) {
    this.id = id;
    this.subject = subject;
    this.field = field;
  }

  restore({ count, through, summarized, provisional, latest, cadence }: SeriesRecord): void {
    this.holdings = { count, through, summarized, provisional };
    this.cadence = cadence;
    if (!latest) return;
    const [time, value, origin, ageUnknown] = latest;
    Object.assign(this, { time, origin, ageUnknown, value: Array.isArray(value) ? BigInt(value[0]) : value });
  }

  get runs(): Run[] {
    return [...(this.sealed ?? []), ...(this.run ? [this.run] : [])];
  }

  /** A reading that was timed here is the latest even if the clock has gone back. */
  noteLatest(time: number, value: Stored, origin: number): void {
    if (origin === CARRIED && (time <= this.time || this.value === undefined)) this.mayHoldRepeats = true;
    if (this.value === undefined) this.cadence.burstAt = time;
    else if (origin === CARRIED && time < this.time) return;
    else if (time !== this.time) noteReport(this.cadence, time, isSwitch(this.value, value));
    this.value = value;
    this.time = time;
    this.origin = origin;
    this.ageUnknown = false;
  }

  /** What still waits in memory, sorted. */
  pendingRows(since = 0, end = END_OF_TIME): Rows {
    const rows = new Rows();
    for (const run of this.runs) if (run.latest >= since && run.earliest < end) run.readInto(rows);
    return rows.sorted().between(since, end);
  }

  save(batch: Batch, changes: Partial<Holdings>): void {
    const { subject, field, time, value, origin, ageUnknown, cadence } = this;
    const holdings = { ...this.holdings, ...changes };
    const record: SeriesRecord = { subject, field, ...holdings, cadence };
    if (value !== undefined) {
      record.latest = [time, typeof value === 'bigint' ? [String(value)] : value, origin, ageUnknown];
    }
    batch.putJson(seriesKey(STATE, this.id), record);
    batch.onCommit.push(() => {
      this.holdings = holdings;
    });
  }
}
