import fc from 'fast-check';
import { afterEach, expect, test, vi } from 'vitest';
import { Message } from '../../src/core/message.ts';
import { openStore } from '../support/store.ts';

afterEach(() => vi.useRealTimers());

const failure = (changes = {}) => ({
  route_id: 'r',
  binding_id: 'b',
  sender_id: 's',
  source_id: 'in',
  address: '',
  category: 'rejected',
  error_code: 'NO',
  reason: 'no',
  attempts: 1,
  ...changes,
});
const message = (subject, bytes = 1) => new Message({ subject: String(subject), payload: Buffer.alloc(bytes) });
const subjects = async (deadLetters, filter = {}, page = { limit: 1000, offset: 0 }) =>
  (await deadLetters.list(filter, page)).entries.map((entry) => entry.message.subject);

test('every filter and page agrees with a plain list, even where the clock stepped back', async () => {
  vi.useFakeTimers({ toFake: ['Date'] });
  const first = await openStore();
  const kinds = {
    route_id: fc.constantFrom('r1', 'r2'),
    sender_id: fc.constantFrom('s1', 's2', ''),
    category: fc.constantFrom('rejected', 'expired'),
  };
  const time = fc.integer({ min: 1_800_000_000_000, max: 1_800_000_000_050 });
  const model = fc.sample(fc.record({ ...kinds, time }), { seed: 3, numRuns: 400 });
  for (const [index, { time: now, ...kind }] of model.entries()) {
    vi.setSystemTime(now);
    first.deadLetters.add(message(index), failure(kind));
  }
  const { deadLetters } = await first.reopen();
  await fc.assert(
    fc.asyncProperty(
      fc.record({ ...kinds, since: time, before: time }, { requiredKeys: [] }),
      fc.nat(450),
      fc.integer({ min: 1, max: 50 }),
      async (filter, offset, limit) => {
        const { since = 0, before = Number.POSITIVE_INFINITY, ...kind } = filter;
        const matches = (entry) =>
          entry.time >= since &&
          entry.time < before &&
          Object.entries(kind).every(([key, value]) => entry[key] === value);
        const all = model.flatMap((entry, index) => (matches(entry) ? String(index) : []));
        const page = await deadLetters.list(filter, { limit, offset });
        expect(page.entries.map((entry) => entry.message.subject)).toEqual(all.slice(offset, offset + limit));
        expect(page.has_more).toBe(all.length > offset + limit);
      },
    ),
    { seed: 4, numRuns: 300 },
  );
});

test('ids are not reused after a purge, a restart and a clock set back', async () => {
  vi.useFakeTimers({ toFake: ['Date'] });
  const first = await openStore();
  await first.deadLetters.add(message('a'), failure());
  const id = first.deadLetters.lastId;
  expect(await first.deadLetters.removeMatching({})).toBe(1);
  vi.setSystemTime(Date.now() - 3_600_000);
  const { deadLetters } = await first.reopen();
  await deadLetters.add(message('b'), failure());
  expect(Number(deadLetters.lastId)).toBeGreaterThan(Number(id));
  expect(deadLetters.get(id)).toBeUndefined();
});

test('at its cap a sender is refused and keeps what it has, and other senders are not', async () => {
  const { deadLetters } = await openStore();
  deadLetters.cap = { max_bytes: 5000, on_full: 'refuse' };
  await deadLetters.add(message('a', 2000), failure());
  await deadLetters.add(message('b', 2000), failure({ category: 'expired' }));
  await expect(deadLetters.add(message('c', 2000), failure())).rejects.toThrow(
    'no room in the dead letters of sender s: the cap is 5000 bytes',
  );
  await deadLetters.add(message('d', 2000), failure({ sender_id: 'other' }));
  expect(await subjects(deadLetters)).toEqual(['a', 'b', 'd']);
  await deadLetters.removeMatching({ category: 'expired' });
  await deadLetters.add(message('e', 2000), failure());
  expect(await subjects(deadLetters)).toEqual(['a', 'd', 'e']);
});

test('drop_oldest churns a million times within its cap, keeps the newest, and reuses its pages', async () => {
  const { deadLetters, store } = await openStore();
  deadLetters.cap = { max_bytes: 500_000, on_full: 'drop_oldest' };
  for (let n = 0; n < 1_000_000; n++) {
    deadLetters.add(message(n), failure());
    if (n % 500 === 499) await store.settle();
  }
  expect(deadLetters.bytes).toBeLessThan(700_000);
  expect(await subjects(deadLetters, {}, { limit: 5, offset: deadLetters.count - 1 })).toEqual(['999999']);
  expect(store.status().fileBytes).toBeLessThan(4_000_000);
}, 180_000);

test('a page of large letters lets other work run, and keeps only its view', async () => {
  const { deadLetters } = await openStore();
  await Promise.all(['a', 'b', 'c'].map((subject) => deadLetters.add(message(subject, 1 << 20), failure())));
  let turns = 0;
  const page = await deadLetters.list({}, { limit: 10, offset: 0 }, () => {
    setImmediate(() => turns++);
    return turns;
  });
  expect(page.entries).toEqual([0, 1, 2]);
  expect(await deadLetters.remove([deadLetters.lastId, deadLetters.lastId, '1'])).toBe(1);
});

test('a purge returns once everything has gone', async () => {
  const { deadLetters, store } = await openStore();
  for (let n = 0; n < 12_000; n++) deadLetters.add(message(n), failure());
  await store.settle();
  expect(await deadLetters.removeMatching({})).toBe(12_000);
  expect([deadLetters.count, deadLetters.bytes]).toEqual([0, 0]);
});
