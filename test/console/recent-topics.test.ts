import fc from 'fast-check';
import { expect, test } from 'vitest';
import { History } from '../../src/features/console/history.ts';
import { RecentTopics } from '../../src/features/console/recent-topics.ts';
import { Series } from '../../src/web/console/data/series.ts';
import { message } from '../match/samples.ts';

const SEED = { seed: 1883, numRuns: 100 };

const viewOf = (topics: RecentTopics, subject: string) => [...topics.views([subject])][0];

test('history stays within its bytes, in order, and always holds something recent', () => {
  const reports = fc.array(fc.tuple(fc.integer({ min: 1, max: 60_000 }), fc.nat(400)), {
    minLength: 1,
    maxLength: 900,
    size: 'max',
  });
  fc.assert(
    fc.property(reports, fc.integer({ min: 2048, max: 65_536 }), (all, maxBytes) => {
      const history = new History();
      let now = 0;
      for (const [interval, size] of all) {
        now += interval;
        history.offer(now, 'x'.repeat(size + 1), maxBytes);
      }
      expect(history.payloads.join('').length).toBeLessThanOrEqual(maxBytes);
      expect(history.times.length).toBeLessThanOrEqual(360);
      expect(history.times).toEqual(history.times.toSorted((a, b) => a - b));
      expect(now - (history.times.at(-1) as number)).toBeLessThan(48_000);
    }),
    SEED,
  );
});

test('a sensor that reports each second has over two hours of history, with its outage marked', () => {
  const topics = new RecentTopics();
  for (let second = 0; second < 5 * 3600; second++) {
    if (second < 15_000 || second > 15_300) topics.record(message({ value: second }), second * 1000);
  }
  const values = topics.samples('yard/probe').map(([, text]) => text && JSON.parse(text).value);
  expect(values.at(-1) - values[0]).toBeGreaterThan(2 * 3600);
  expect(values.filter((value) => value === '')).toHaveLength(1);
  expect(values[values.indexOf('') + 1]).toBe(15_301);
});

test('a flood of topics forgets the longest silent, but not the pinned, which keep their history too', () => {
  const topics = new RecentTopics();
  topics.pin(new Set(['pinned']));
  for (const subject of ['pinned', 'silent']) topics.record(message('1', { subject }), 0);
  for (let n = 1; n <= 40_000; n++) topics.record(message('2', { subject: `flood/${n}` }), n);
  topics.record(message('3', { subject: 'pinned' }), 40_000);
  expect([...topics.views()].length).toBeLessThanOrEqual(16_384);
  expect(['silent', 'pinned', 'flood/40000'].map((subject) => viewOf(topics, subject)?.text)).toEqual([
    undefined,
    '3',
    '2',
  ]);
  expect(topics.samples('pinned').map(([, text]) => text)).toEqual(['1', '3']);
});

test('thousands of topics that only describe devices cost a sensor none of its history', () => {
  const topics = new RecentTopics();
  for (const at of [0, 1000]) {
    for (let n = 0; n < 5000; n++) topics.record(message('{}', { subject: `config/${n}`, retained: true }), at);
  }
  for (let n = 1; n <= 300; n++) topics.record(message({ value: n }), n * 1000);
  expect(topics.samples('yard/probe')).toHaveLength(300);
});

test('2,048 topics have a history, within 4 MiB, and a pinned one beyond those', () => {
  const topics = new RecentTopics();
  topics.pin(new Set(['2049']));
  const subjects = [...Array(2050).keys()].map(String);
  for (let round = 0; round < 12; round++) {
    for (const subject of subjects) topics.record(message('x'.repeat(400), { subject }), round * 30_000);
  }
  expect(subjects.filter((subject) => topics.samples(subject).length === 0)).toEqual(['2048']);
  expect(subjects.flatMap((subject) => topics.samples(subject)).length * 400).toBeLessThan(4 << 20);
});

test('amid more topics than fit, known and pinned ones are still followed', () => {
  const topics = new RecentTopics();
  topics.pin(new Set(['pinned']));
  for (let n = 0; n < 30_000; n++) topics.record(message('1', { subject: `flood/${n}` }), n / 100);
  for (const subject of ['flood/16000', 'new', 'pinned']) topics.record(message('2', { subject }), 301);
  expect(['flood/16000', 'new', 'pinned'].map((subject) => viewOf(topics, subject)?.text)).toEqual([
    '2',
    undefined,
    '2',
  ]);
});

test('large payloads are bounded in bytes', () => {
  const topics = new RecentTopics();
  for (let n = 0; n < 1000; n++) topics.record(message('x'.repeat(16_000), { subject: `big/${n}` }), n);
  expect([...topics.views()].length * 16_000).toBeLessThanOrEqual(4 * 1024 * 1024);
  topics.record(message('x'.repeat(20_000)), 5000);
  expect(viewOf(topics, 'yard/probe')).toMatchObject({ text: undefined, bytes: 20_000 });
});

test("a chart's series draws a failed reading as a gap, and skips a message without the field", () => {
  const series = new Series('$.t');
  for (const [index, payload] of [{ t: 1 }, { h: 5 }, { t: '2.5' }, { t: null }, '{"t":nan}', { t: 3 }].entries()) {
    series.add((index + 1) * 1000, payload);
  }
  expect(series.values).toEqual([1, 2.5, null, 3]);
});

test("a chart's series stays small for days, and keeps its span and its gap", () => {
  const series = new Series('$');
  const end = 3 * 86_400;
  for (let second = 1; second <= end; second++) {
    if (second === end - 7200) series.addGap();
    series.add(second * 1000, second);
  }
  expect(series.times.length).toBeLessThanOrEqual(1200);
  expect(end - (series.times[0] as number)).toBeGreaterThan(20 * 3600);
  expect(series.values.filter((value) => value === null)).toHaveLength(1);
  const steps = series.times.slice(1).map((time, index) => time - (series.times[index] as number));
  expect(Math.max(...steps)).toBeLessThan(1800);
});
