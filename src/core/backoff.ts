export interface Backoff {
  initial_interval: number;
  max_interval: number;
  multiplier: number;
  /** The wait is shortened at random by up to this share. */
  jitter: number;
}

/** Milliseconds to wait after the given number of failures in a row, counted from 1. */
export function backoffDelay(backoff: Backoff, failures: number): number {
  const full = Math.min(backoff.max_interval, backoff.initial_interval * backoff.multiplier ** (failures - 1));
  return full * (1 - backoff.jitter * Math.random());
}
