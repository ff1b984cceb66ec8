import { readdirSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { openStore } from '../support/store.ts';
import { contentsOf, type Files, folderWith, PAGE, sampleStores } from './sample-store.ts';

/** Raise it for a longer search. */
const FLIPS_PER_PAGE = Number(process.env.FLIPS_PER_PAGE ?? 1);
const isLoginOrBoard = (key: string) => /^t(broker-users|console-boards)/.test(key);

let samples: ReturnType<typeof sampleStores>;
const sample = async (name: string) => {
  samples ??= sampleStores();
  return (await samples)[name] as { files: Files; contents: Map<string, string> };
};

function changed(files: Files, name: string, change: (bytes: Buffer) => unknown): Files {
  const bytes = Buffer.from(files[name]);
  change(bytes);
  return { ...files, [name]: bytes };
}

const flip = (files: Files, bit: number) =>
  changed(files, 'store.mdb', (bytes) => {
    bytes[bit >> 3] ^= 1 << (bit & 7);
  });

/** Opens damaged files, checks what must hold after any damage, and returns the keys of what is missing or out of date. */
async function survive(files: Files, expected: Map<string, string>, what: string, { oldData = false } = {}) {
  const directory = folderWith(files);
  const { store, reopen } = await openStore(directory);
  const found = contentsOf(store);
  const { state, damage, setAside, corruptReads } = store.status();
  const lost = [...expected.keys()].filter((key) => found.get(key) !== expected.get(key));
  const wrong = [...found].filter(([key, text]) => text !== expected.get(key));
  expect({ state, corruptReads }, what).toEqual({ state: 'ok', corruptReads: 0 });
  expect([...lost, ...wrong.map(([key]) => key)].filter(isLoginOrBoard), what).toEqual([]);
  if (!oldData) expect(wrong, what).toEqual([]);
  if (lost.length > 0) expect(damage, what).toMatch(/(was|were|may be) lost/);
  if (lost.length > 0) expect(damage, what).not.toMatch(/nothing/);
  for (const name of store.logNames('')) expect(store.log(name).count, what).toBe(store.log(name).read(0, 1e6).length);

  // Large enough to pass the journal and take pages from the free list.
  await store.table('other').put('new', 'x'.repeat(140_000));
  const again = (await reopen()).store;
  expect(contentsOf(again), what).toEqual(found);
  expect(again.status().setAside, `${what}: a second repair`).toBe(setAside);
  await again.backup(join(directory, 'backup'));
  await again.close();
  for (const name of readdirSync(directory)) rmSync(join(directory, name));
  return { lost, damage };
}

const pageOf = (bytes: Buffer, page: number) => bytes.subarray(page * PAGE, (page + 1) * PAGE);

/** Whether these bytes of the file have the record's key, or a part of its value. */
const holds = (bytes: Buffer, key: string, text: string) =>
  bytes.includes(key, 0, 'latin1') || bytes.includes(text.slice(0, text.indexOf('>') + 1));

describe.each(['stopped', 'crashed', 'restored'])('a store that was %s', (name) => {
  test('no damage is found where there is none', async () => {
    const { files, contents } = await sample(name);
    expect(await survive(files, contents, name)).toEqual({ lost: [], damage: undefined });
  });

  test('any page may be zeroed or overwritten, and costs only what it held', async () => {
    const { files, contents } = await sample(name);
    const pages = files['store.mdb'].length / PAGE;
    let pagesWithLoss = 0;
    for (let page = 0; page < pages; page++) {
      const fill = name === 'crashed' ? 0xa5 : 0;
      const damaged = changed(files, 'store.mdb', (bytes) => pageOf(bytes, page).fill(fill));
      const { lost } = await survive(damaged, contents, `page ${page}`);
      const held = pageOf(files['store.mdb'], page);
      expect(
        lost.filter((key) => !holds(held, key, contents.get(key))),
        `page ${page}`,
      ).toEqual([]);
      if (lost.length > 0) pagesWithLoss++;
    }
    expect(pagesWithLoss).toBeGreaterThan(10);
  }, 120_000);
});

test.each(process.env.FLIPS_PER_PAGE ? ['stopped', 'crashed', 'restored'] : ['crashed'])(
  'in a store that was %s, a bit may flip in any page, and costs at most what that page held',
  async (name) => {
    const { files, contents } = await sample(name);
    // A page starts with its header and index and ends with its nodes. A meta page has 168 bytes.
    const place = fc.oneof(fc.nat(40 * 8), fc.nat(168 * 8), fc.integer({ min: (PAGE - 200) * 8, max: PAGE * 8 - 1 }));
    for (let page = 0; page < files['store.mdb'].length / PAGE; page++) {
      for (const bit of fc.sample(place, { seed: page, numRuns: FLIPS_PER_PAGE, unbiased: true })) {
        const what = `page ${page}, byte ${bit >> 3}, bit ${bit & 7}`;
        const { lost } = await survive(flip(files, page * PAGE * 8 + bit), contents, what);
        const held = pageOf(files['store.mdb'], page);
        expect(
          lost.filter((key) => !holds(held, key, contents.get(key))),
          what,
        ).toEqual([]);
      }
    }
  },
  60_000 * FLIPS_PER_PAGE,
);

/** Where a record's key lies in a backup, which has no old copies. */
function keyAt(files: Files, key: string) {
  const at = files['store.mdb'].indexOf(key, 0, 'latin1');
  expect(at).toBeGreaterThan(0);
  return at;
}

test('a flipped bit in the key of a row is reported and corrected', async () => {
  const { files, contents } = await sample('restored');
  // The first two give the keys of the rows before and after; the third keeps the order.
  for (const [key, byte, bit] of [
    ['k21', 2, 0],
    ['k22', 2, 0],
    ['k39', 2, 6],
    ['k24', 1, 0],
    ['k24', -5, 6],
    ['k39', -17, 0],
  ] as const) {
    const at = keyAt(files, `tbroker-retained\0${key}`) + 'tbroker-retained\0'.length + byte;
    const { lost, damage } = await survive(flip(files, at * 8 + bit), contents, `${key} ${byte} ${bit}`);
    expect([lost, damage]).toEqual([[], expect.stringContaining('nothing was lost')]);
  }
});

test('a flipped bit in the key, length or value of a message costs that message, and names its log', async () => {
  const { files, contents } = await sample('restored');
  const keys = [...contents].filter(([, text]) => text.startsWith('<$queue/jobs')).map(([key]) => key);
  for (const key of [keys[0], keys[9], keys.at(-1)]) {
    // In the length, the key's length, the log's id, the sequence number's exponent and mantissa, and the value.
    for (const byte of [-8, -6, -2, 3, 11, 12, 18, 30]) {
      const what = `message ${keys.indexOf(key)}, byte ${byte}`;
      const { lost, damage } = await survive(flip(files, (keyAt(files, key) + byte) * 8 + 4), contents, what);
      expect([lost, damage], what).toEqual([
        [key],
        expect.stringContaining('1 record was lost (messages: 1 in $queue/jobs)'),
      ]);
    }
  }
});

test('either meta page may claim to be the newer one', async () => {
  const { files, contents } = await sample('stopped');
  for (const page of [0, 1]) {
    for (const bit of [0, 1, 2, 20]) {
      const { lost, damage } = await survive(flip(files, (page * PAGE + 152) * 8 + bit), contents, `${page} ${bit}`);
      expect([lost, damage]).toEqual([[], `meta page ${page} is damaged; nothing was lost`]);
    }
  }
});

test('a file that is cut short anywhere keeps what is in the part that is left', async () => {
  const { files, contents } = await sample('restored');
  const whole = files['store.mdb'];
  for (let length = 0; length < whole.length; length += 2.5 * PAGE) {
    const { lost, damage } = await survive({ ...files, 'store.mdb': whole.subarray(0, length) }, contents, `${length}`);
    const gone = whole.subarray(length - (length % PAGE));
    expect(lost.filter((key) => !holds(gone, key, contents.get(key)))).toEqual([]);
    expect(damage).toBeDefined();
  }
});

test('with both meta pages gone, the newest copy of each page is taken', async () => {
  const { files, contents } = await sample('crashed');
  const damaged = changed(files, 'store.mdb', (bytes) => bytes.fill(7, 0, 2 * PAGE));
  const { lost, damage } = await survive(damaged, contents, 'no meta page', { oldData: true });
  expect([lost, damage]).toEqual([[], 'meta page 0 is damaged; records may be lost']);
});

test('any page of the journal may be zeroed: it is reported, and logins are as they were last left', async () => {
  const { files, contents } = await sample('crashed');
  for (let page = 0; page < 5; page++) {
    const damaged = changed(files, 'store.mdb-journal', (bytes) => pageOf(bytes, page).fill(0));
    const { lost, damage } = await survive(damaged, contents, `page ${page}`);
    expect([lost.length, damage]).toEqual([page === 0 ? 0 : 1, expect.stringContaining('journal')]);
  }
});

test('the zeros that a power cut leaves at the end of the mirror are no damage', async () => {
  const { files, contents } = await sample('crashed');
  for (const length of [1, 70, PAGE]) {
    const torn = changed(files, 'store.mdb-mirror', (bytes) => bytes.subarray(-length).fill(0));
    expect(await survive(torn, contents, `${length} zeros`)).toEqual({ lost: [], damage: undefined });
  }
});

test('any page of the mirror may be overwritten: it is reported, and nothing is lost', async () => {
  const { files, contents } = await sample('crashed');
  const pages = Math.ceil(files['store.mdb-mirror'].length / PAGE);
  for (let page = 0; page < pages; page++) {
    const damaged = changed(files, 'store.mdb-mirror', (bytes) =>
      pageOf(bytes, page).fill(page < pages - 1 ? 0 : 0xa5),
    );
    expect(await survive(damaged, contents, `page ${page}`)).toEqual({
      lost: [],
      damage: expect.stringContaining('second copy'),
    });
  }
});
