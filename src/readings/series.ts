/** A bigint is an integer that a double would round. */
export type Stored = number | bigint | boolean | string;

/** The start of the year 10000. Times are whole milliseconds from 0 until then. */
export const END_OF_TIME = 253_402_300_800_000;

/** From `since` until just before `end`. */
export interface Span {
  since: number;
  end: number;
}

/** Oldest first. */
export interface Readings {
  readonly times: readonly number[];
  readonly values: readonly Stored[];
}
