import fc from 'fast-check';
import { afterEach, describe, expect, test, vi } from 'vitest';
import { wallNow } from '../../src/core/wall-clock.ts';
import { topicNameProblem } from '../../src/match/topic.ts';
import { makeStep, message, SEEDED, stepMaker } from './support.ts';

const readings = fc.array(fc.tuple(fc.constantFrom('a', 'b', 'c'), fc.integer({ min: -20, max: 20 })), {
  maxLength: 60,
});
const deletion = message('', 'a', { retained: true });

afterEach(() => vi.useRealTimers());

describe('split', () => {
  test('elements keep the subject, members add a level, and each has an id of its own', async () => {
    const { outputs, texts } = await makeStep({ split: '$' });
    const parts = (payload: string) =>
      outputs(message(payload, 's', { id: 'm' })).map(({ id, subject, payload: part }) => `${id} ${subject} ${part}`);
    expect(parts('[{"v":1},2]')).toEqual(['m.0 s {"v":1}', 'm.1 s 2']);
    expect(parts('{"state":"ON","a/#":""}')).toEqual(['m.0 s/state ON', 'm.1 s/a%2F%23 ""']);
    expect(parts('[]')).toEqual([]);
    expect(() => texts('21')).toThrow('needs a list or an object');
    expect(() => texts(`[${Array(10_001).fill(0)}]`)).toThrow('the limit is 10000');
  });

  test('any name makes exactly one valid level', async () => {
    const { outputs } = await makeStep({ split: 'values' });
    fc.assert(
      fc.property(fc.string({ unit: 'binary' }), (name) => {
        const [{ subject }] = outputs(message(JSON.stringify({ values: { [name]: 1 } })));
        expect(topicNameProblem(subject)).toBeUndefined();
        expect(subject.split('/').map(decodeURIComponent)).toEqual(['a', name]);
      }),
      SEEDED,
    );
  });
});

describe('changed', () => {
  test.each([undefined, 1, 2, 5])('by %s tenths agrees with a naive model', async (by) => {
    const make = await stepMaker({ changed: { field: '$.v', by: by && by / 10 } });
    fc.assert(
      fc.property(readings, (all) => {
        const { texts } = make();
        const last = {};
        for (const [noise, [subject, tenths]] of all.entries()) {
          const passes = !(Math.abs(tenths - last[subject]) < (by ?? 1));
          if (passes) last[subject] = tenths;
          expect(texts(JSON.stringify({ v: (200 + tenths) / 10, noise }), subject)).toHaveLength(Number(passes));
        }
      }),
      SEEDED,
    );
  });

  test('text, long values, an absent field and a deletion', async () => {
    const { texts, outputs } = await makeStep({ changed: { field: 'v', by: 5 } });
    const long = (end: string) => `{"v":"${'x'.repeat(300)}${end}"}`;
    const inputs = ['{"v":1}', '{"v":"2"}', '{"v":"nan"}', '{"v":1}', '{"w":1}', '{"w":1}', '{"w":2}'];
    const passes = [...inputs, long('a'), long('a'), long('b')].map((input) => texts(input).length);
    expect(passes).toEqual([1, 0, 1, 1, 1, 0, 1, 1, 0, 1]);
    expect([outputs(deletion).length, texts(long('b')).length]).toEqual([1, 1]);
  });

  test('or_every lets a repeat through once the time is up', async () => {
    const { texts } = await makeStep({ changed: { or_every: '1m' } });
    vi.useFakeTimers();
    const after = (ms: number) => vi.advanceTimersByTime(ms) && texts('ON').length;
    expect([0, 59_000, 1000, 1000].map(after)).toEqual([1, 0, 1, 0]);
  });

  test('a message that found no room passes again when its source repeats it', async () => {
    const { step, texts } = await makeStep({ changed: {} });
    await expect(step.process(message('1'), () => Promise.reject(new Error('full')))).rejects.toThrow('full');
    expect(texts('1')).toEqual(['1']);
  });

  test('it forgets the oldest subjects, and so passes more, not less', async () => {
    const { texts } = await makeStep({ changed: {} });
    const subject = (index: number) => `${'s'.repeat(4000)}${index}`;
    for (let index = 0; index < 3000; index++) texts('1', subject(index));
    expect([texts('1', subject(0)).length, texts('1', subject(2999)).length]).toEqual([1, 0]);
  });
});

describe('every', () => {
  test('each window of each subject comes out once, in order, as a naive model has it', async () => {
    const make = await stepMaker({ every: { window: '1m', field: 'v' } });
    fc.assert(
      fc.property(readings, fc.integer({ min: 1, max: 40_000 }), (all, gap) => {
        const { step, outputs, released } = make();
        const timed = all.map(([subject, v], index) => ({ subject, v, at: index * gap }));
        for (const { subject, v, at } of timed)
          expect(outputs(message(`{"v":${v}}`, subject, { receivedAt: at }))).toEqual([]);
        step.flush();
        for (const subject of 'abc') {
          const own = timed.filter((one) => one.subject === subject);
          const minutes = new Set(own.map(({ at }) => Math.floor(at / 60_000)));
          const expected = [...minutes].map((minute) => {
            const inside = own.filter(({ at }) => Math.floor(at / 60_000) === minute);
            const values = inside.map(({ v }) => v);
            const mean = expect.closeTo(values.reduce((sum, v) => sum + v) / values.length, 10);
            const summary = { min: Math.min(...values), max: Math.max(...values), mean, last: values.at(-1) };
            return [inside.at(-1).at, { ...summary, count: values.length }];
          });
          const got = released.filter((one) => one.subject === subject).map((one) => [one.receivedAt, one.json()]);
          expect(got).toEqual(expected);
        }
      }),
      SEEDED,
    );
  });

  test('a window closes when the clock reaches its end', async () => {
    const { texts, released } = await makeStep({ every: '1m' });
    vi.useFakeTimers({ now: 1_800_000_015_000 });
    const left = 60_000 - (wallNow() % 60_000);
    texts('20.1');
    texts('20.2');
    vi.advanceTimersByTime(left - 1);
    expect(released).toEqual([]);
    vi.advanceTimersByTime(200);
    expect(released.map((one) => one.json())).toEqual([{ min: 20.1, max: 20.2, mean: 20.15, last: 20.2, count: 2 }]);
    expect(vi.getTimerCount()).toBe(0);
  });

  test('what is no number fails, a deletion follows its window, and past the limit windows close early', async () => {
    const { step, texts, outputs, released } = await makeStep({ every: '1d' });
    expect(() => texts('ON')).toThrow('needs a number in $, but that is "ON"');
    texts('1');
    expect([outputs(deletion), released.length]).toEqual([[deletion], 1]);
    for (let index = 0; index < 3000; index++) texts('1', `${'s'.repeat(4000)}${index}`);
    expect(released.length).toBeGreaterThan(500);
    step.flush();
    expect(released).toHaveLength(3001);
  });
});
