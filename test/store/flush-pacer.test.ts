import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { Acknowledger } from '../../src/core/acknowledger.ts';
import { Committer } from '../../src/store/committer.ts';

beforeEach(() => vi.useFakeTimers());
afterEach(() => vi.useRealTimers());

/** Simulated time, and a disk whose flush takes 2 ms. */
function simulation() {
  const counts = { flushes: 0, acknowledged: 0, longestWait: 0 };
  const write = () => new Promise((resolve) => setTimeout(resolve, 2)).then(() => void counts.flushes++);
  const committer = new Committer({ refusal: () => undefined, write });
  const participant = { stage: (writes) => writes.put(Buffer.of(1), Buffer.of(1)) ?? (() => {}) };
  const publisher = (onAcknowledged = () => {}) => {
    const release = (sentAt) => {
      counts.acknowledged++;
      counts.longestWait = Math.max(counts.longestWait, performance.now() - sentAt);
      onAcknowledged();
    };
    const acknowledger = new Acknowledger(release, () => committer.hurry());
    return () => acknowledger.push(performance.now(), committer.enlist(participant, 1));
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

test.each([30, 80, 300])(
  'a publisher that pauses %i ms after each acknowledgement waits one flush at most',
  async (pause) => {
    const { counts, publisher } = simulation();
    setInterval(publisher(), 5);
    const publish = publisher(() => setTimeout(publish, pause));
    publish();
    await vi.advanceTimersByTimeAsync(10_000);
    expect(counts.longestWait).toBeLessThan(115);
  },
);

test('steady publishers cost under twenty flushes a second, even in step with the store', async () => {
  for (const period of [10, 25, 50, 60, 100, 110, 125, 250, 1000]) {
    for (const publishers of [1, 10]) {
      const { counts, publisher } = simulation();
      for (let n = 0; n < publishers; n++) setTimeout(() => setInterval(publisher(), period), (n * 37) % period);
      await vi.advanceTimersByTimeAsync(10_000);
      vi.clearAllTimers();
      expect(counts.flushes).toBeLessThan(publishers === 1 ? 100 : 200);
    }
  }
});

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
