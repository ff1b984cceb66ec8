import { setTimeout as sleep } from 'node:timers/promises';

/** The most that one attempt can count for, so that time spent suspended does not use up the wait. */
const MAX_ATTEMPT_MS = 10_000;

/** Repeats `attempt` until it returns something truthy without throwing. */
export async function eventually<T>(what: string, attempt: () => T | Promise<T>, seconds = 1200, pollMs = 500) {
  let lastError: unknown;
  for (let spent = 0; spent < seconds * 1000; ) {
    const start = performance.now();
    try {
      const result = await attempt();
      if (result) return result;
    } catch (error) {
      lastError = error;
    }
    await sleep(pollMs);
    spent += Math.min(performance.now() - start, MAX_ATTEMPT_MS);
  }
  throw new Error(`gave up waiting for ${what}`, { cause: lastError });
}
