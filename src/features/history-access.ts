import type { Habit } from '../core/cadence.ts';
import type { Stored } from '../readings/series.ts';

export interface LastValue extends Habit {
  field: string;
  value: Stored;
  /** On the wall clock. */
  time: number;
  /** It may be older than that. */
  ageUnknown: boolean;
}

/** What other features can ask of history. */
export interface HistoryAccess {
  /** By subject, also from before this start. Waits for the file to open, and rejects if it cannot. */
  lastValues(): Promise<Iterable<[subject: string, values: LastValue[]]>>;
}

/** The access that reading history needs. An authenticator may grant it for one series. */
export interface SeriesAccess {
  readonly key: string;
  /** Absent if the request is for more than one. */
  readonly series: { subject: string; field: string } | undefined;
}
