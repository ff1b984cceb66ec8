import { readdirSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setImmediate } from 'node:timers/promises';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { Message } from '../../src/core/message.ts';
import { openDatabase } from '../../src/store/lmdb.ts';
import { decodeMessage, encodeMessage } from '../../src/store/message-codec.ts';
import { withChecksum } from '../../src/store/records.ts';
import { scratchDir } from '../support/scratch.ts';
import { openStore } from '../support/store.ts';
import { waitFor } from '../support/wait.ts';

const texts = (log) => log.read(0, 1e6).map(({ record }) => record.toString());

test('a log behaves as a list under any appends, removals and trims, and reopens the same', async () => {
  let opened = await openStore();
  const expected = new Map();
  const step = fc.oneof(
    { weight: 5, arbitrary: fc.record({ append: fc.string({ maxLength: 5000 }) }) },
    fc.record({ remove: fc.nat(30) }),
    fc.record({ trim: fc.nat(30) }),
    fc.constant({ flush: true }),
  );
  await fc.assert(
    fc.asyncProperty(fc.array(step, { maxLength: 40, size: 'max' }), async (steps) => {
      const log = opened.store.log(`log-${expected.size}`);
      let model = [];
      for (const { append, remove, trim, flush } of steps) {
        if (append !== undefined) {
          model.push([log.end, append]);
          log.append(Buffer.from(append));
        } else if (remove < log.end) {
          model = model.filter(([sequence]) => sequence !== remove);
          log.remove(remove);
        } else if (trim !== undefined) {
          model = model.filter(([sequence]) => sequence >= trim);
          log.trim(trim);
        }
        if (flush) await opened.store.settle();
        const readable = model.map(([sequence]) => sequence).filter((sequence) => sequence < log.flushedEnd);
        const later = readable.filter((sequence) => sequence >= 3);
        expect([log.countBetween(0, 1e6), log.countBetween(3, 1e6)]).toEqual([readable.length, later.length]);
        for (const index of [0, 2, -1, -3]) expect(log.sequenceAt(3, 1e6, index)).toBe(later.at(index));
      }
      await opened.store.settle();
      const state = {
        texts: model.map(([, text]) => text),
        count: model.length,
        bytes: model.map(([, text]) => text).join('').length,
        end: log.end,
      };
      expect({ texts: texts(log), count: log.count, bytes: log.bytes, end: log.end }).toEqual(state);
      expected.set(log.name, state);
    }),
    { seed: 1, numRuns: 60 },
  );
  opened = await opened.reopen();
  expect(opened.store.status().damage).toBeUndefined();
  for (const [name, state] of expected) {
    const log = opened.store.log(name);
    expect({ texts: texts(log), count: log.count, bytes: log.bytes, end: log.end }).toEqual(state);
  }
});

test('a count is right at every moment of a removal', async () => {
  const { store } = await openStore();
  const log = store.log('dlq');
  for (let n = 0; n < 6000; n++) log.append(Buffer.from('x'));
  await store.settle();
  for (let n = 0; n < 5000; n++) log.remove(n);
  store.hurry();
  const counts = new Set();
  for (; log.count > 1000; await setImmediate())
    counts.add(log.countBetween(0, 1e6)).add(log.countBetween(0, 5999) + 1);
  expect([...counts]).toEqual([1000]);
});

test('a long trim gives all of its room back, and a destroyed log loses its name', async () => {
  const { store, reopen } = await openStore();
  const log = store.log('queue/jobs');
  for (let n = 0; n < 12_000; n++) log.append(Buffer.from('job'));
  await store.settle();
  expect(store.logNames('queue/')).toEqual(['queue/jobs']);
  log.destroy();
  expect(log.read(0, 1)).toEqual([]);
  await waitFor(() => log.count === 0 && log.bytes === 0);
  expect((await reopen()).store.logNames('')).toEqual([]);
});

test('a table keeps keys of any length apart, and lists by prefix', async () => {
  const { store, reopen } = await openStore();
  const long = 'ü'.repeat(30_000);
  const table = store.table('sessions');
  for (const key of ['a/1', 'a/2', 'b', `${long}1`, `${long}2`, '']) table.put(key, key.slice(-3));
  store.table('sessions2').put('a/3', 'other table');
  await table.remove('b');
  const again = (await reopen()).store.table('sessions');
  expect([...again.values('a/')]).toEqual(['a/1', 'a/2']);
  expect([`${long}1`, `${long}2`, '', 'b'].map((key) => again.get(key))).toEqual(['üü1', 'üü2', '', undefined]);
});

test('writes made in one tick share one flush', async () => {
  const { store } = await openStore();
  await Promise.all(Array.from({ length: 5000 }, (_, n) => store.log(`log-${n % 3}`).append(Buffer.from('x'))));
  expect(store.status().flushes).toBe(1);
});

test('any message survives the codec', () => {
  const init = fc.record({
    subject: fc.string({ unit: 'binary' }),
    payload: fc.uint8Array().map(Buffer.from),
    id: fc.option(fc.string(), { nil: undefined }),
    headers: fc.option(fc.dictionary(fc.string(), fc.string()), { nil: undefined }),
    qos: fc.constantFrom(undefined, 0, 1, 2),
    retained: fc.boolean(),
    expiresAt: fc.option(fc.nat(), { nil: undefined }),
    via: fc.array(fc.string()),
  });
  fc.assert(
    fc.property(init, (fields) => {
      const message = new Message(fields);
      const named = message.with({ id: message.id });
      expect(decodeMessage(encodeMessage(message, { n: 1 }))).toEqual({ message: named, note: { n: 1 } });
    }),
    { seed: 2 },
  );
});

test('a store of a newer format is refused and left alone', async () => {
  const directory = scratchDir();
  const database = openDatabase(join(directory, 'store.mdb'), false);
  await database.put('format', withChecksum(Buffer.from('3')));
  await database.close();
  await expect(openStore(directory)).rejects.toThrow(/has format 3, and this edgebridge reads up to 2/);
  expect(readdirSync(directory).filter((name) => name.includes('damaged'))).toEqual([]);
});

test('with no folder to be had, writes are refused and reads are empty', async () => {
  const blocker = join(scratchDir(), 'a-file');
  writeFileSync(blocker, '');
  const { store } = await openStore(join(blocker, 'state'));
  expect(store.status()).toMatchObject({ state: 'unavailable', cause: expect.stringContaining('ENOTDIR') });
  await expect(store.log('outbox').append(Buffer.from('x'))).rejects.toThrow(/nothing can be stored/);
  expect(store.table('users').get('a')).toBeUndefined();
});

test('only its owner can read the store', async () => {
  const { directory } = await openStore();
  expect(statSync(join(directory, 'store.mdb')).mode & 0o077).toBe(0);
});
