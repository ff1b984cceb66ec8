import fc from 'fast-check';
import { expect, test } from 'vitest';
import { ByteWriter } from '../../src/features/history/format/bytes.ts';
import { writeGroup } from '../../src/features/history/format/group.ts';
import { Groups } from '../../src/features/history/format/group-reader.ts';
import { FINAL, Rows } from '../../src/features/history/rows.ts';
import { Buckets } from '../../src/readings/buckets.ts';

const START = Date.UTC(2026, 0, 1);

test('a packed group falls into the same buckets as its readings, however it was coded', () => {
  const shape = fc.record({
    count: fc.oneof(fc.constant(256), fc.integer({ min: 1, max: 256 })),
    interval: fc.constantFrom(0, 1, 30, 10_000),
    jitter: fc.constantFrom(1, 2, 41, 3000, 50_000),
    sleeps: fc.boolean(),
    changes: fc.constantFrom(0, 3, 20, 30, 100),
    spread: fc.constantFrom(1, 1, 40, 2 ** 30),
    trend: fc.constantFrom(0, 0, 5),
    spikes: fc.boolean(),
    seed: fc.integer({ min: 1, max: 2 ** 30 }),
  });
  const check = ({ count, interval, jitter, sleeps, changes, spread, trend, spikes, seed }, step: number) => {
    let state = seed;
    const below = (limit: number) => {
      state = (state * 48_271) % 0x7fff_ffff;
      return state % limit;
    };
    const times = [];
    for (let n = 0; n < count; n++) {
      times.push((sleeps ? (times.at(-1) ?? START) + interval : START + n * interval) + below(jitter));
    }
    times.sort((a, b) => a - b);
    const rows = new Rows();
    let value = 0;
    for (const time of times) {
      value += trend + (below(100) < changes ? (below(2) * 2 - 1) * (1 + below(spread)) : 0);
      rows.push(time, spikes && below(60) === 0 ? value - 5000 : value, FINAL);
    }
    const out = new ByteWriter();
    writeGroup(out, rows, 0, count, START);
    const [one, other] = [times[below(count)], times[below(count)]];
    for (const span of [
      { since: 0, end: 2 * START },
      { since: Math.min(one, other), end: Math.max(one, other) + below(2) },
    ]) {
      const [found, expected] = [new Buckets(step), new Buckets(step)];
      const group = new Groups(out.written, START);
      group.next();
      group.sumInto(found, span);
      expected.addAll(rows.between(span.since, span.end));
      expect(JSON.stringify(found.sorted())).toBe(JSON.stringify(expected.sorted()));
    }
  };
  const step = fc.constantFrom(1, 50, 10_000, 87_000, 2 ** 30);
  fc.assert(fc.property(shape, step, check), { seed: 18, numRuns: 1000 });
});
