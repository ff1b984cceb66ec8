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
}

/** Follows the longer intervals of an irregular sensor, but one outage can at most double the estimate. */
export function noteReport(cadence: Cadence, now: number): void {
  const { every } = cadence;
  const interval = now - cadence.burstAt;
  if (interval < BURST_MS) return;
  cadence.burstAt = now;
  if (every === 0) cadence.every = interval;
  else cadence.every = interval > every ? Math.min(interval, every * 2) : every * 0.9 + interval * 0.1;
}

/** How long a sensor may say nothing before its value is stale. */
export function silenceLimit(every: number): number {
  return every === 0 ? SILENCE_WHEN_UNKNOWN_MS : Math.max(SHORTEST_SILENCE_MS, every * MISSED_REPORTS);
}
