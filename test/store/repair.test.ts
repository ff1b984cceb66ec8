import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { open } from 'lmdb';
import { expect, test } from 'vitest';
import { commit, openDatabase } from '../../src/store/lmdb.ts';
import { withChecksum, withoutChecksum } from '../../src/store/records.ts';
import { checkFile } from '../../src/store/repair/check.ts';
import { Salvage, writeDatabase } from '../../src/store/repair/salvage.ts';
import { scratchDir } from '../support/scratch.ts';

const isIntact = (key, read) => withoutChecksum(read() ?? Buffer.alloc(0), key) !== undefined;

test('every file that lmdb writes passes the check, and so does its compact copy', async () => {
  const path = join(scratchDir(), 'any.mdb');
  const database = openDatabase(path, false);
  const size = fc.oneof({ weight: 6, arbitrary: fc.nat(400) }, fc.nat(30_000));
  const run = fc.record({ first: fc.nat(600), count: fc.nat(80), size: fc.option(size, { freq: 2 }) });
  const sound = { damage: undefined, usable: true };
  expect(await checkFile(path, isIntact)).toMatchObject(sound);
  for (const [index, runs] of fc.sample(fc.array(run, { maxLength: 4 }), { seed: 1, numRuns: 120 }).entries()) {
    const changes = runs.flatMap(({ first, count, size }) =>
      Array.from({ length: count }, (_, n) => {
        const key = String(first + n).padEnd((first + n) % 9 ? 4 : 700, '.');
        return { key, value: size === null ? undefined : withChecksum(Buffer.alloc(size), key) };
      }),
    );
    await commit(database, changes);
    expect(await checkFile(path, isIntact), `commit ${index}`).toMatchObject(sound);
    if (index % 40 !== 39) continue;
    await database.backup(`${path}-${index}`, true);
    expect(await checkFile(`${path}-${index}`, isIntact)).toMatchObject(sound);
  }
  await database.close();
});

test.each([4096, 16_384])(
  'any file of checksummed records can be salvaged, with pages of %i bytes',
  async (pageSize) => {
    const path = join(scratchDir(), 'any.mdb');
    const made = open({ path, pageSize, keyEncoding: 'binary', encoding: 'binary', overlappingSync: false });
    const keys = Array.from({ length: 2000 }, (_, n) => `key ${1000 + n}`);
    await made.batch(() => {
      for (const key of keys) made.put(Buffer.from(key), withChecksum(Buffer.alloc(50), key));
    });
    await made.close();
    const bytes = readFileSync(path);
    bytes[bytes.indexOf('key 1501') + 7] ^= 2;
    writeFileSync(path, bytes.fill(0, 0, pageSize));

    expect(await checkFile(path, isIntact)).toMatchObject({ damage: 'meta page 0 is damaged', usable: false });
    const kept = await Salvage.use(path, isIntact, (salvage) => writeDatabase(`${path}-new`, salvage.records()));
    expect(kept).toBe(1999);
    expect((await checkFile(`${path}-new`, isIntact)).damage).toBeUndefined();
    const rebuilt = openDatabase(`${path}-new`, true);
    expect([...rebuilt.getKeys({ start: '\0' })]).toEqual(keys.filter((key) => key !== 'key 1501'));
    await rebuilt.close();
  },
);
