import fc from 'fast-check';
import { expect, test, vi } from 'vitest';
import { steadyNow } from '../../src/core/clock.ts';
import { Message } from '../../src/core/message.ts';
import { RecentTopics } from '../../src/features/console/recent-topics.ts';
import { message } from '../match/samples.ts';

const at = (now: number, age = 0) => ({ now, age });
const viewOf = (topics: RecentTopics, subject: string) => [...topics.views([subject])][0];

test('a flood of topics forgets the longest silent, but not the pinned', () => {
  const topics = new RecentTopics();
  topics.pin(new Set(['pinned']));
  for (const subject of ['pinned', 'silent']) topics.record(message('1', { subject }), at(0));
  for (let n = 1; n <= 40_000; n++) topics.record(message('2', { subject: `flood/${n}` }), at(n));
  topics.record(message('3', { subject: 'pinned' }), at(40_000));
  expect([...topics.views()].length).toBeLessThanOrEqual(16_384);
  expect(['silent', 'pinned', 'flood/40000'].map((subject) => viewOf(topics, subject)?.text)).toEqual([
    undefined,
    '3',
    '2',
  ]);
});

test('amid more topics than fit, known and pinned ones are still followed', () => {
  const topics = new RecentTopics();
  topics.pin(new Set(['pinned']));
  for (let n = 0; n < 30_000; n++) topics.record(message('1', { subject: `flood/${n}` }), at(n / 100));
  for (const subject of ['flood/16000', 'new', 'pinned']) topics.record(message('2', { subject }), at(301));
  expect(['flood/16000', 'new', 'pinned'].map((subject) => viewOf(topics, subject)?.text)).toEqual([
    '2',
    undefined,
    '2',
  ]);
});

test('large payloads are bounded in bytes', () => {
  const topics = new RecentTopics();
  for (let n = 0; n < 1000; n++) topics.record(message('x'.repeat(16_000), { subject: `big/${n}` }), at(n));
  expect([...topics.views()].length * 16_000).toBeLessThanOrEqual(4 * 1024 * 1024);
  topics.record(message('x'.repeat(20_000)), at(5000));
  expect(viewOf(topics, 'yard/probe')).toMatchObject({ text: undefined, bytes: 20_000 });
});

test('a field keeps its latest value through messages that lack it, and forgets it rather than risk a wrong one', () => {
  const topics = new RecentTopics();
  const earlier = () => viewOf(topics, 'yard/probe')?.earlier?.map(({ field, text }) => `${field} ${text}`);
  for (const [n, payload] of [{ POWER: 'ON' }, { Timer1: 1 }, { POWER: 'OFF' }, { Dimmer: 0 }].entries()) {
    topics.record(message(payload), at(n * 2000));
  }
  expect(earlier()).toEqual(['$.Timer1 1', '$.POWER "OFF"']);
  expect(viewOf(topics, 'yard/probe')).toMatchObject({ on_change: true, every_ms: 0 });
  for (let n = 0; n < 3000; n++) topics.record(message('1', { subject: 'flood' }), at(6001));
  for (const payload of [{ POWER: 'ON' }, { Dimmer: 5 }]) topics.record(message(payload), at(6002));
  expect(earlier()).toBeUndefined();
});

test('a message that waited keeps its age, replaces no newer one, and is no younger for being sent again', () => {
  const topics = new RecentTopics();
  topics.record(message('1', { receivedAt: Date.now() - 77_000 }));
  expect(topics.record(message('0', { receivedAt: Date.now() - 99_000 }))).toBe(false);
  topics.record(message('1', { retained: true, ageUnknown: true }));
  expect(viewOf(topics, 'yard/probe')).toMatchObject({ text: '1', age_unknown: undefined });
  expect(topics.note('yard/probe')?.age_ms).toBeGreaterThan(76_900);
  topics.record(message('2', { retained: true, ageUnknown: true }));
  expect(viewOf(topics, 'yard/probe')).toMatchObject({ text: '2', age_unknown: true });
});

test('in a flood a topic always has its latest payload, and a time that is at most 50 ms old', () => {
  const topics = new RecentTopics();
  for (let n = 0; n < 20_000; n++) {
    const now = n / 100;
    topics.record(message(`${n}`), at(now));
    if (n % 777 > 0) continue;
    const view = viewOf(topics, 'yard/probe');
    expect(view.text).toBe(`${n}`);
    const notedAt = steadyNow() - view.age_ms;
    expect(notedAt).toBeGreaterThan(now - 51);
  }
});

test('messages that are recorded later give every answer as if each had been recorded at once', () => {
  const step = fc.record({
    does: fc.constantFrom(...Array(40).fill('later'), 'now', 'note', 'views', 'restore'),
    subject: fc.constantFrom('a', 'b', 'c'),
    payload: fc.constantFrom('{"POWER":"ON"}', '{"POWER":"OFF"}', '{"t":1}', '', 'x'.repeat(2000)),
    retained: fc.boolean(),
    age: fc.constantFrom(0, 0, 5000),
    pause: fc.nat(3000),
  });
  const withoutAges = (answer: unknown) => JSON.stringify(answer, (key, value) => (key === 'age_ms' ? 0 : value));
  const property = fc.property(fc.array(step, { size: 'large' }), (steps) => {
    const [lazy, eager] = [new RecentTopics(), new RecentTopics()];
    const agree = (ask: (topics: RecentTopics) => unknown) =>
      expect(withoutAges(ask(lazy))).toBe(withoutAges(ask(eager)));
    let now = 0;
    for (const { does, subject, payload, retained, age, pause } of steps) {
      now += pause;
      const next = message(payload, { subject, retained });
      if (does === 'later') {
        lazy.recordLater(next, at(now, age));
        eager.record(next, at(now, age));
      } else if (does === 'now') agree((topics) => topics.record(next, at(now, age)));
      else if (does === 'note') agree((topics) => topics.note(subject));
      else if (does === 'views') agree((topics) => [...topics.views()]);
      else for (const topics of [lazy, eager]) topics.restore(next, now);
    }
    agree((topics) => [...topics.views()]);
  });
  fc.assert(property, { seed: 7, numRuns: 100 });
});

test.each([
  ['a small one waits', { payload: Buffer.from('1') }, 0],
  ['a large payload does not', { payload: Buffer.alloc(2000) }, 1],
  ['nor does a part of a large allocation', { payload: Buffer.alloc(1 << 20).subarray(0, 1) }, 1],
  ['nor do headers', { payload: Buffer.from('1'), headers: { note: 'x' } }, 1],
])('only a message that keeps little memory alive waits to be recorded: %s', (_, init, readings) => {
  const next = new Message({ subject: 'a', ...init });
  const read = vi.spyOn(next, 'deletes', 'get');
  new RecentTopics().recordLater(next);
  expect(read).toHaveBeenCalledTimes(readings);
});
