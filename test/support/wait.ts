import { setTimeout as sleep } from 'node:timers/promises';

/** Polls until the check gives something truthy, and returns that. A check that throws is tried again. */
export async function waitFor<T>(
  check: () => T | Promise<T>,
  what = check.toString(),
  timeout = 30_000,
): Promise<NonNullable<T>> {
  const deadline = performance.now() + timeout;
  for (let pause = 2; ; pause = Math.min(pause * 2, 50)) {
    let cause: unknown;
    try {
      const result = await check();
      if (result) return result;
    } catch (error) {
      cause = error;
    }
    if (performance.now() > deadline) throw new Error(`timed out waiting for ${what}`, { cause });
    await sleep(pause);
  }
}
