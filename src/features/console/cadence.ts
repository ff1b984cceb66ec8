// Shared by the gateway and the browser, so that both judge a sensor silent by the same rule.

/** Messages closer together than this are one burst, and say nothing about how often a sensor reports. */
const BURST_MS = 250;
const SHORTEST_SILENCE_MS = 5000;
const SILENCE_WHEN_UNKNOWN_MS = 3_600_000;
const MISSED_REPORTS = 3;

export interface Cadence {
  /** The usual time between reports, or 0 while that is unknown. */
  every: number;
  /** When the latest burst of messages began. */
  burstAt: number;
  /** A fading memory of the last interval that was far longer than usual. */
  surprise: number;
}

/**
 * Follows the longer intervals of an irregular sensor. One long silence is taken for an outage, and at most doubles the
 * estimate; a second soon after shows that the sensor is just slow.
 */
export function noteReport(cadence: Cadence, now: number): void {
  const { every, surprise } = cadence;
  const interval = now - cadence.burstAt;
  if (interval < BURST_MS) return;
  cadence.burstAt = now;
  if (every === 0) cadence.every = interval;
  else if (interval <= every) cadence.every = every * 0.9 + interval * 0.1;
  else cadence.every = Math.min(interval, Math.max(every * 2, surprise));
  cadence.surprise = interval > cadence.every ? interval : surprise * 0.8;
}

/** How long a sensor may say nothing before its value is stale. */
export function silenceLimit(every: number): number {
  return every === 0 ? SILENCE_WHEN_UNKNOWN_MS : Math.max(SHORTEST_SILENCE_MS, every * MISSED_REPORTS);
}
