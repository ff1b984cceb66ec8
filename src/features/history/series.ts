import type { Cadence } from '../../core/cadence.ts';
import type { Stored } from '../../readings/series.ts';
import { END_OF_TIME } from '../../readings/series.ts';
import type { Batch } from './file.ts';
import { STATE, seriesKey } from './keys.ts';
import { LatestReading } from './latest.ts';
import type { Pending, Run } from './pending.ts';
import { NO_ROWS, type Rows } from './rows.ts';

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

/** What all series share. Each has the same slot in both. */
export interface Tables {
  readonly latest: Float64Array;
  readonly pending: Pending;
}

export interface SealedRun {
  run: Run;
  /** The number of the last journal frame that holds any of it. */
  through: number;
}

export class Series extends LatestReading {
  readonly id: number;
  readonly slot: number;
  readonly #pending: Pending;
  /** What waits in memory may repeat itself or what is stored, so it cannot just be counted. */
  mayHoldRepeats = false;
  removed = false;
  readonly subject: string;
  readonly field: string;
  holdings: Holdings = { count: 0, through: 0 };
  /** Full or closed by a checkpoint, and waiting to be stored. Oldest first. */
  sealed: SealedRun[] | undefined;

  constructor(id: number, { subject, field }: SeriesName, { latest, pending }: Tables, slot: number) {
    super(latest, slot);
    this.id = id;
    this.slot = slot;
    this.#pending = pending;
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
    const runs = this.sealed?.map(({ run }) => run) ?? [];
    const open = this.removed ? undefined : this.#pending.runIn(this.slot);
    if (open) runs.push(open);
    return runs;
  }

  /** Returns how many readings its open run then has. */
  hold(time: number, value: Stored, origin: number): number {
    if (this.note(time, value, origin)) this.mayHoldRepeats = true;
    return this.#pending.add(this.slot, time, value, origin);
  }

  /** Closes its open run, and returns whether it had one. */
  seal(through: number): boolean {
    const run = this.removed ? undefined : this.#pending.close(this.slot);
    if (run) this.sealed = [...(this.sealed ?? []), { run, through }];
    return run !== undefined;
  }

  /** Drops its oldest sealed run, which has been stored. */
  releaseOldest(): void {
    const oldest = this.sealed?.shift();
    if (oldest) this.#pending.release(oldest.run);
    if (this.sealed?.length) return;
    this.sealed = undefined;
    this.mayHoldRepeats &&= this.runs.length > 0;
  }

  /** Drops what it has in memory, and gives up its slot. */
  remove(): void {
    this.seal(0);
    while (this.sealed) this.releaseOldest();
    this.leaveTable();
    this.removed = true;
  }

  /** What still waits in memory, sorted. */
  pendingRows(since = 0, end = END_OF_TIME): Rows {
    let rows = NO_ROWS;
    for (const run of this.runs) {
      if (run.latest >= since && run.earliest < end) rows = rows.concat(this.#pending.read(run));
    }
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
