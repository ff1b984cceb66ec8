// When a sensor counts as silent. The gateway and the browser share this, so tiles, charts and alerts all agree.

/** Messages closer together than this are one burst, and say nothing about how often a sensor reports. */
const BURST_MS = 250;
const SHORTEST_SILENCE_MS = 5000;
const SILENCE_WHEN_UNKNOWN_MS = 3_600_000;
/** A door may well stay shut from one day to the next. */
const SILENCE_BETWEEN_CHANGES_MS = 25 * 3_600_000;
const MISSED_REPORTS = 3;
const WORDS = /^[\p{L}_ -]+$/u;

/** How a sensor has been seen to report. */
export interface Habit {
  /** The usual time between reports, or 0 while that is unknown. */
  every: number;
  /** It has reported changes of state, and shown no interval. */
  onChange: boolean;
}

export interface Cadence extends Habit {
  /** When the latest burst of messages began. */
  burstAt: number;
  /** A fading memory of the last interval that was far longer than usual. */
  surprise: number;
}

export function firstReport(now: number): Cadence {
  return { every: 0, onChange: false, burstAt: now, surprise: 0 };
}

function isState(value: unknown): boolean {
  return typeof value === 'string' ? WORDS.test(value) : typeof value === 'boolean' || value === 0 || value === 1;
}

/** Whether a field has switched, as a door contact or a relay does. */
export function isSwitch(before: unknown, after: unknown): boolean {
  return before !== after && isState(before) && isState(after);
}

/**
 * Follows the longer intervals of an irregular sensor, and needs two before it trusts one. One long silence is taken for
 * an outage, and at most doubles the estimate; a second soon after shows that the sensor is just slow. A report that
 * `switched` was caused by an event, so it tells nothing of the interval.
 */
export function noteReport(cadence: Cadence, now: number, switched = false): void {
  const interval = now - cadence.burstAt;
  if (switched) cadence.onChange = cadence.every === 0;
  if (interval >= 0 && interval < BURST_MS) return;
  cadence.burstAt = now;
  if (switched || interval < 0) return;
  const { every, surprise } = cadence;
  if (every === 0) cadence.every = surprise === 0 ? 0 : Math.max(interval, surprise);
  else if (interval <= every) cadence.every = every * 0.9 + interval * 0.1;
  else cadence.every = Math.min(interval, Math.max(every * 2, surprise));
  cadence.surprise = interval > cadence.every ? interval : every === 0 ? 0 : surprise * 0.8;
  if (cadence.every > 0) cadence.onChange = false;
}

/** How long a sensor may say nothing before its value is stale. */
export function silenceLimit({ every, onChange }: Habit): number {
  if (every > 0) return Math.max(SHORTEST_SILENCE_MS, every * MISSED_REPORTS);
  return onChange ? SILENCE_BETWEEN_CHANGES_MS : SILENCE_WHEN_UNKNOWN_MS;
}
