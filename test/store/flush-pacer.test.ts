import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { Acknowledger } from '../../src/core/acknowledger.ts';
import { Committer } from '../../src/store/committer.ts';

beforeEach(() => vi.useFakeTimers());
afterEach(() => vi.useRealTimers());

/** Simulated time, and a disk whose flush takes 2 ms. */
function simulation(patient = false) {
  const counts = { flushes: 0, acknowledged: 0 };
  const write = () => new Promise((resolve) => setTimeout(resolve, 2)).then(() => void counts.flushes++);
  const committer = new Committer({ refusal: () => undefined, write });
  const participant = { stage: (writes) => writes.put(Buffer.of(1), Buffer.of(1)) ?? (() => {}) };
  const publisher = (onAcknowledged = () => {}) => {
    const release = () => ++counts.acknowledged && onAcknowledged();
    const acknowledger = new Acknowledger(release, () => committer.hurry());
    return () => acknowledger.push(undefined, committer.enlist(participant, 1, patient));
  };
  return { counts, publisher };
}

test.each([1, 4, 7, 10, 15, 20, 40, 200])(
  '200 messages a second from %i steady publishers cost about ten flushes a second',
  async (publishers) => {
    const { counts, publisher } = simulation();
    for (let n = 0; n < publishers; n++) setTimeout(() => setInterval(publisher(), publishers * 5), n * 5);
    await vi.advanceTimersByTimeAsync(20_000);
    expect(counts.flushes).toBeLessThanOrEqual(220);
    expect(counts.acknowledged).toBeGreaterThan(3700);
  },
);

test.each([1, 20])('a publisher that waits with %i outstanding is not held to ten flushes a second', async (window) => {
  const { counts, publisher } = simulation();
  const publish = publisher(() => setTimeout(publish, 1));
  for (let n = 0; n < window; n++) publish();
  await vi.advanceTimersByTimeAsync(5000);
  expect(counts.acknowledged).toBeGreaterThan(1000 * window);
});

test.each([30, 80, 200])(
  'retained changes of a publisher that waits, %i ms away, are not held to one a second',
  async (away) => {
    const { counts, publisher } = simulation(true);
    const publish = publisher(() => setTimeout(publish, away));
    publish();
    await vi.advanceTimersByTimeAsync(20_000);
    expect(counts.acknowledged).toBeGreaterThan(18_000 / Math.max(away + 5, 110));
  },
);

test.each([1, 20, 200])(
  '20 retained changes a second from %i steady publishers cost few flushes',
  async (publishers) => {
    const { counts, publisher } = simulation(true);
    for (let n = 0; n < publishers; n++) setTimeout(() => setInterval(publisher(), publishers * 50), n * 50);
    await vi.advanceTimersByTimeAsync(120_000);
    expect(counts.flushes).toBeLessThan(240);
  },
);

test('acknowledgements leave in arrival order, each with its own outcome', async () => {
  const released = [];
  const acknowledger = new Acknowledger(
    (token, error) => released.push([token, error?.message]),
    () => {},
  );
  acknowledger.push('slow', new Promise((resolve) => setTimeout(resolve, 50)));
  acknowledger.push('failed', Promise.reject(new Error('full')));
  acknowledger.push('instant', undefined);
  await vi.advanceTimersByTimeAsync(49);
  expect(released).toEqual([]);
  await vi.advanceTimersByTimeAsync(1);
  expect(released).toEqual([
    ['slow', undefined],
    ['failed', 'full'],
    ['instant', undefined],
  ]);
});
