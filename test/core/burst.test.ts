import { expect, test } from 'vitest';
import { arrivingTogether, atEndOfBurst, Gatherer } from '../../src/core/burst.ts';

function recording() {
  const done: number[] = [];
  return { done, gatherer: new Gatherer((n: number) => void done.push(n)) };
}

test('outside a burst the work is done at once', () => {
  const { done, gatherer } = recording();
  gatherer.add(1);
  expect(done).toEqual([1]);
});

test('in a burst at most 63 items wait, and all are done in order by its end', () => {
  const { done, gatherer } = recording();
  let mostWaiting = 0;
  arrivingTogether(() => {
    for (let n = 0; n < 200; n++) {
      gatherer.add(n);
      mostWaiting = Math.max(mostWaiting, n + 1 - done.length);
    }
  });
  expect(mostWaiting).toBe(63);
  expect(done).toEqual(Array.from({ length: 200 }, (_, n) => n));
});

test('what was gathered is done although the burst throws', () => {
  const { done, gatherer } = recording();
  const burst = () => {
    gatherer.add(1);
    throw new Error('a bad packet');
  };
  expect(() => arrivingTogether(burst)).toThrow('a bad packet');
  gatherer.add(2);
  expect(done).toEqual([1, 2]);
});

test.each([true, false])('one that feeds another at the end keeps its order; the fed one began first: %s', (first) => {
  const { done, gatherer: fed } = recording();
  const feeding = new Gatherer((n: number) => fed.add(n));
  arrivingTogether(() => {
    if (first) fed.add(1);
    feeding.add(2);
    if (!first) fed.add(1);
    feeding.add(3);
  });
  expect(done).toEqual([1, 2, 3]);
});

test('a task for the end of a burst follows all that was gathered, even if the last of that asked for it', () => {
  const { done, gatherer } = recording();
  const asking = new Gatherer((n: number) => void atEndOfBurst(() => done.push(n)));
  arrivingTogether(() => {
    gatherer.add(1);
    asking.add(3);
    expect(atEndOfBurst(() => done.push(2))).toBe(true);
  });
  expect(done).toEqual([1, 2, 3]);
});

test('outside a burst no task is taken, also after one whose gathered work threw', () => {
  const done: string[] = [];
  const failing = new Gatherer(() => {
    throw new Error('no memory');
  });
  const burst = () => {
    failing.add(1);
    atEndOfBurst(() => done.push('inside'));
  };
  expect(() => arrivingTogether(burst)).toThrow('no memory');
  expect(atEndOfBurst(() => done.push('outside'))).toBe(false);
  arrivingTogether(() => {});
  expect(done).toEqual(['inside']);
});
