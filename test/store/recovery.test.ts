import { existsSync, readdirSync, readFileSync, renameSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { gunzipSync } from 'node:zlib';
import pino from 'pino';
import { expect, test, vi } from 'vitest';
import { Metrics } from '../../src/core/metrics.ts';
import { commit, openDatabase } from '../../src/store/lmdb.ts';
import { withChecksum, withoutChecksum } from '../../src/store/records.ts';
import { Store } from '../../src/store/store.ts';
import { KEEP_FORMAT_FILE } from '../../src/store/store-files.ts';
import { cleanUp, scratchDir } from '../support/scratch.ts';
import { openStore } from '../support/store.ts';
import { waitFor } from '../support/wait.ts';
import { contentsOf, filesOf, folderWith, PAGE } from './sample-store.ts';

async function storeWithLogin(messages = 200, bytes = 200) {
  const { store, directory } = await openStore();
  store.table('broker-users').put('probe', { key: 'probe', text: 'password' });
  for (let n = 0; n < messages; n++) store.log('outbox').append(Buffer.from(`<message ${n}>`.padEnd(bytes, '.')));
  await store.close();
  return { directory, file: join(directory, 'store.mdb') };
}

/** In place, as a card does it. */
function zeroPagesWith(file: string, text: string) {
  const bytes = readFileSync(file);
  for (let at = bytes.indexOf(text); at >= 0; at = bytes.indexOf(text))
    bytes.fill(0, at - (at % PAGE), at - (at % PAGE) + PAGE);
  writeFileSync(file, bytes, { flag: 'r+' });
}

async function withDatabase(file: string, use) {
  const database = openDatabase(file, false);
  try {
    return await use(database);
  } finally {
    await database.close();
  }
}

test('the damaged file is kept as it was, and the report stays until that file is deleted', async () => {
  const { directory, file } = await storeWithLogin();
  zeroPagesWith(file, '<message 50>');
  const damaged = readFileSync(file);
  const { store } = await (await openStore(directory)).reopen();
  const lost = 200 - store.log('outbox').count;
  expect(store.status().damage).toMatch(`is damaged; ${lost} records were lost (messages: ${lost} in outbox)`);
  expect(readFileSync(store.status().setAside).equals(damaged)).toBe(true);
  rmSync(store.status().setAside);
  expect(store.status()).toMatchObject({ damage: undefined, setAside: undefined });
});

test('a card that keeps failing leaves three damaged files at most', async () => {
  const { directory, file } = await storeWithLogin();
  for (const n of [10, 40, 70, 100, 130]) {
    zeroPagesWith(file, `<message ${n}>`);
    await (await openStore(directory)).store.close();
  }
  expect(readdirSync(directory).filter((name) => name.includes('damaged'))).toEqual(
    [3, 4, 5].map((n) => `store.mdb.damaged-${n}`),
  );
});

test('a power cut at any step of a repair costs nothing more', async () => {
  const { directory, file } = await storeWithLogin();
  zeroPagesWith(file, 'password');
  const before = filesOf(directory);
  const atEachError: Buffer[] = [];
  // The last error is logged once the new file is in place, and before the repair is stored.
  const log = pino({ level: 'error' }, { write: () => atEachError.push(readFileSync(file)) });
  const repaired = await Store.open(directory, { log, metrics: new Metrics() });
  const rebuilt = atEachError.at(-1);
  const expected = contentsOf(repaired);
  await repaired.close();
  expect(expected.get('tbroker-users\0probe')).toBe('password');

  const { 'store.mdb': damaged, ...rest } = before;
  for (const files of [
    { ...before, 'store.mdb-rebuilt': rebuilt.subarray(0, 3 * PAGE) },
    { ...rest, 'store.mdb.damaged-1': damaged, 'store.mdb-rebuilt': rebuilt },
    { ...rest, 'store.mdb.damaged-1': damaged, 'store.mdb': rebuilt },
  ]) {
    const { store } = await openStore(folderWith(files));
    expect(contentsOf(store)).toEqual(expected);
    expect(store.status().damage).toContain('is damaged');
  }
});

test('a login that an older release removed does not come back from the mirror', async () => {
  const { directory, file } = await storeWithLogin();
  await withDatabase(file, (database) => commit(database, [{ key: 'tbroker-users\0probe', value: undefined }]));
  expect((await openStore(folderWith(filesOf(directory)))).store.status().damage).toBeUndefined();
  zeroPagesWith(file, '<message 50>');
  const { store } = await openStore(directory);
  expect([store.status().setAside, store.table('broker-users').get('probe')]).toEqual([`${file}.damaged-1`, undefined]);
});

test('deleting store.mdb starts afresh', async () => {
  const { directory, file } = await storeWithLogin();
  rmSync(file);
  const { store } = await (await openStore(directory)).reopen();
  expect([contentsOf(store).size, existsSync(`${file}-mirror`)]).toEqual([0, false]);
});

test('a damaged store of a newer format is left alone', async () => {
  const { directory, file } = await storeWithLogin();
  await withDatabase(file, (database) => commit(database, [{ key: 'format', value: withChecksum(Buffer.from('3')) }]));
  zeroPagesWith(file, '<message 50>');
  const before = readFileSync(file);
  await expect(openStore(directory)).rejects.toThrow('has format 3');
  expect(readFileSync(file).equals(before)).toBe(true);
});

test('the mirror stays small, however often a login changes', async () => {
  const { store, directory } = await openStore();
  for (let n = 0; n < 100; n++) {
    store.table('broker-users').put('probe', 'x'.repeat(5000));
    await store.settle();
  }
  const { size, mode } = statSync(join(directory, 'store.mdb-mirror'));
  expect([size < 100_000, mode & 0o077]).toEqual([true, 0]);
});

test('a large store has its messages read at start only after a crash of the process', async () => {
  const { directory, file } = await storeWithLogin(34, 1 << 20);
  const bytes = readFileSync(file);
  bytes[bytes.indexOf('<message 7>') + 100_000] ^= 1;
  writeFileSync(file, bytes);
  writeFileSync(`${file}-in-use`, 'the id of an earlier boot');
  const { store } = await openStore(directory);
  expect(store.status().damage).toBeUndefined();
  expect([store.log('outbox').read(0, 100).length, store.status().corruptReads]).toEqual([33, 1]);

  renameSync(`${file}-in-use`, `${file}-crashed`);
  await store.close();
  renameSync(`${file}-crashed`, `${file}-in-use`);
  const afterCrash = (await openStore(directory)).store;
  expect(afterCrash.status().damage).toContain('1 record was lost (messages: 1 in outbox)');
  await afterCrash.close();
  expect(existsSync(`${file}-in-use`)).toBe(false);
});

test.each([
  ['a read', 50, (log) => expect(() => log.read(0, 200)).toThrow('MDB_CORRUPTED')],
  ['a commit', 199, (log) => expect(log.append(Buffer.alloc(200_000))).rejects.toThrow('nothing can be stored')],
])(
  'when %s meets a page that went bad since the start, the process ends and the next start repairs',
  async (_, message, use) => {
    const { directory, file } = await storeWithLogin();
    const exit = vi.fn();
    const store = await Store.open(directory, { log: pino({ level: 'silent' }), metrics: new Metrics(), exit });
    cleanUp(() => store.close());
    const log = store.log('outbox');
    zeroPagesWith(file, `<message ${message}>`);
    await use(log);
    await waitFor(() => exit.mock.calls.length > 0);
    const next = (await openStore(folderWith(filesOf(directory)))).store;
    expect(next.log('outbox').count).toBeGreaterThanOrEqual(200 - Math.floor(PAGE / 200));
    await next.log('outbox').append(Buffer.alloc(200_000));
  },
);

test('a store keeps its format while a system update is on trial, and is raised afterwards', async () => {
  const directory = scratchDir();
  const formatOf = (files) =>
    withDatabase(join(folderWith(files), 'store.mdb'), (database) => String(withoutChecksum(database.get('format'))));
  writeFileSync(join(directory, 'store.mdb'), gunzipSync(readFileSync(new URL('formats/1.mdb.gz', import.meta.url))));
  writeFileSync(join(directory, KEEP_FORMAT_FILE), '');
  const { store } = await openStore(directory);
  for (const text of ['one', 'two']) await store.log('trial').append(Buffer.from(text));
  const crashed = filesOf(directory);
  expect([await formatOf(crashed), crashed['store.mdb-journal']]).toEqual(['1', undefined]);
  expect((await openStore(folderWith(crashed))).store.log('trial').count).toBe(2);

  rmSync(join(directory, KEEP_FORMAT_FILE));
  await store.log('trial').append(Buffer.from('three'));
  expect(await formatOf(filesOf(directory))).toBe('2');
});
