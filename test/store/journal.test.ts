import { copyFileSync, existsSync, readdirSync, readFileSync, rmSync, truncateSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { JournaledDatabase } from '../../src/store/journaled-database.ts';
import { openDatabase } from '../../src/store/lmdb.ts';
import { Records, withChecksum } from '../../src/store/records.ts';
import { scratchDir } from '../support/scratch.ts';
import { openStore } from '../support/store.ts';
import { waitFor } from '../support/wait.ts';

const PAGE = 4096;
const SECTOR = 512;
const KEYS = { start: 'k', end: 'l' };

/** A database in a new folder, from the bytes of its two files. */
async function start({ store, journal } = {}) {
  const path = join(scratchDir(), 'store.mdb');
  if (store) writeFileSync(path, store);
  if (journal) writeFileSync(`${path}-journal`, journal);
  const records = new Records({ badChecksum: expect.unreachable, badPage: expect.unreachable });
  records.view(openDatabase(path, false));
  const database = new JournaledDatabase(path, records);
  const damage = await database.replay();
  const files = () => ({
    store: readFileSync(path),
    journal: existsSync(`${path}-journal`) ? readFileSync(`${path}-journal`) : undefined,
  });
  const contents = () => [...records.keys(KEYS)].map((key) => [key, records.get(key).toString()]);
  return { path, records, database, damage, files, contents };
}

async function contentsAfterCrash(files) {
  const { database, damage, contents } = await start(files);
  const found = contents();
  await database.close();
  expect(damage).toBeUndefined();
  return found;
}

const key = fc.tuple(fc.constantFrom('k', 'k\0', 'k\xff'), fc.nat(7)).map((parts) => parts.join(''));
const size = fc.oneof({ weight: 12, arbitrary: fc.nat(3000) }, fc.constantFrom(120_000, 140_000));
const commit = fc.array(fc.tuple(key, fc.option(size, { nil: undefined, freq: 3 })), { minLength: 1, maxLength: 5 });

function applied(model, writes, stamp) {
  const changes = writes.map(([key, size]) => {
    if (size === undefined) model.delete(key);
    else model.set(key, String(stamp).repeat(size).slice(0, size));
    return { key, value: size === undefined ? undefined : withChecksum(Buffer.from(model.get(key))) };
  });
  return { changes, expected: [...model].sort(([a], [b]) => (a < b ? -1 : 1)) };
}

test('a crash at any point keeps every flushed commit, and the one under way whole or not at all', async () => {
  const step = fc.record({
    writes: commit,
    sectors: fc.array(fc.boolean(), { minLength: 7, maxLength: 7 }),
    after: fc.constantFrom(...Array(10).fill('go on'), 'crash', 'crash twice', 'small steps'),
  });
  const property = fc.asyncProperty(fc.array(step, { minLength: 20, maxLength: 20 }), async (steps) => {
    let running = await start();
    const model = new Map();
    for (const [stamp, { writes, sectors, after }] of steps.entries()) {
      const [before, old] = [running.contents(), running.files()];
      const { changes, expected } = applied(model, writes, stamp);
      await running.database.write(changes);
      const now = running.files();
      expect(running.contents()).toEqual(expected);
      expect(await contentsAfterCrash(now)).toEqual(expected);

      // LMDB's own commit is all or nothing. Of the journal's, any sectors may have reached the disk.
      const torn = Buffer.from(now.journal);
      // The end mark is written only after the flush.
      old.journal?.copy(torn, 0, 0, PAGE);
      for (let at = PAGE; old.journal && at < torn.length; at += SECTOR) {
        if (sectors[(at / SECTOR) % sectors.length]) old.journal.copy(torn, at, at, at + SECTOR);
      }
      expect([before, expected]).toContainEqual(await contentsAfterCrash({ store: old.store, journal: torn }));

      if (after === 'small steps') await running.database.checkpointInSmallSteps();
      for (let crashes = ['crash', 'crash twice'].indexOf(after) + 1; crashes > 0; crashes--) {
        const files = running.files();
        await running.database.close();
        running = await start(files);
      }
    }
    await running.database.close();
  });
  await fc.assert(property, { seed: 1, numRuns: 5 });
});

test('reads through the overlay agree with a sorted list', async () => {
  const { database, records } = await start();
  const model = new Map();
  const property = fc.asyncProperty(commit, key, key, async (writes, start, end) => {
    const { changes, expected } = applied(model, writes, 1);
    await database.write(changes);
    const keys = expected.map(([key]) => key).filter((key) => key >= start && key < end);
    if (start < end) {
      expect([...records.keys({ start, end })]).toEqual(keys);
      expect(records.count({ start, end })).toBe(keys.length);
      for (let index = -keys.length - 1; index <= keys.length; index++) {
        expect(records.keyAt({ start, end }, index)).toBe(keys.at(index));
      }
    }
    expect([records.get(start)?.toString(), records.size(start)]).toEqual([model.get(start), model.get(start)?.length]);
  });
  await fc.assert(property, { seed: 2, numRuns: 300 });
  await database.close();
});

test('generations follow each other in a file of one size, and the overlay stays small', async () => {
  const { database, records, files } = await start();
  const value = withChecksum(Buffer.from('x'));
  let most = 0;
  for (let n = 0; n < 600; n++) {
    const count = n < 300 ? 1 : 30;
    await database.write(Array.from({ length: count }, (_, index) => ({ key: `k${n}/${index}`, value })));
    most = Math.max(most, records.overlay.changes.length);
  }
  expect(most).toBeLessThanOrEqual(4000);
  expect(files().journal.length).toBe(1 << 20);
  expect(await contentsAfterCrash(files())).toHaveLength(300 + 300 * 30);
  await database.close();
});

async function crashedStore() {
  const { store, directory } = await openStore();
  for (const text of ['checkpointed', 'first', 'second', 'third']) {
    store.log('outbox').append(Buffer.from(text));
    await store.settle();
  }
  const journalHasEndMark = () => readFileSync(join(directory, 'store.mdb-journal')).readUInt32BE(28) === 4 * PAGE;
  await waitFor(journalHasEndMark);
  const crashed = scratchDir();
  for (const name of ['store.mdb', 'store.mdb-journal']) copyFileSync(join(directory, name), join(crashed, name));
  return { store, directory, crashed, journal: join(crashed, 'store.mdb-journal') };
}

const texts = (store) =>
  store
    .log('outbox')
    .read(0, 10)
    .map(({ record }) => record.toString());

function flip(file, text) {
  const bytes = readFileSync(file);
  bytes[bytes.indexOf(text)] ^= 1;
  writeFileSync(file, bytes);
}

test.each([
  ['missing', (file) => rmSync(file), []],
  ['zeroed', (file) => writeFileSync(file, Buffer.alloc(1 << 20)), []],
  ["another store's", async (file) => copyFileSync((await crashedStore()).journal, file), []],
  ['cut short', (file) => truncateSync(file, 2 * PAGE + 30), ['first']],
  ['flipped in one commit', (file) => flip(file, 'second'), ['first', 'third']],
  ['flipped in its last commit', (file) => flip(file, 'third'), ['first', 'second']],
  ['zeroed from its second commit on', (file) => writeFileSync(file, readFileSync(file).fill(0, 2 * PAGE)), ['first']],
])('a journal that is %s is reported, and the store keeps the rest and works', async (_, damage, kept) => {
  const { crashed, journal } = await crashedStore();
  await damage(journal);
  const { store } = await (await openStore(crashed)).reopen();
  expect(store.status()).toMatchObject({
    state: 'ok',
    setAside: join(crashed, 'store.mdb.damaged-1'),
    damage: expect.stringContaining('journal'),
  });
  expect(store.log('outbox').count).toBe(1 + kept.length);
  expect(texts(store)).toEqual(['checkpointed', ...kept]);
  const log = store.log('outbox');
  log.trim(log.end);
  await log.append(Buffer.from('new'));
  expect([texts(store), log.count]).toEqual([['new'], 1]);
});

test('a backup and a clean stop each leave everything in one file', async () => {
  const { store, directory } = await crashedStore();
  const copy = scratchDir();
  await store.backup(join(copy, 'store.mdb'));
  await store.close();
  for (const folder of [copy, directory]) {
    expect(readdirSync(folder)).not.toContain('store.mdb-journal');
    const opened = (await openStore(folder)).store;
    expect([texts(opened), opened.status().damage]).toEqual([['checkpointed', 'first', 'second', 'third'], undefined]);
  }
});

test('the journal of a store that was emptied is still replayed', async () => {
  const { crashed } = await crashedStore();
  truncateSync(join(crashed, 'store.mdb'), 0);
  const { store } = await openStore(crashed);
  expect(store.status().setAside).toBe(join(crashed, 'store.mdb.damaged-1'));
  expect(texts(store)).toEqual(['first', 'second', 'third']);
});
