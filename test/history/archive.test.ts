import { closeSync, cpSync, openSync, readFileSync, statSync, truncateSync, writeFileSync, writeSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { gunzipSync } from 'node:zlib';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { ByteReader, ByteWriter } from '../../src/features/history/format/bytes.ts';
import { planColumn } from '../../src/features/history/format/column.ts';
import { readColumn } from '../../src/features/history/format/column-reader.ts';
import { removeReadings } from '../../src/features/history/removal.ts';
import { Retention } from '../../src/features/history/retention.ts';
import { FINAL } from '../../src/features/history/rows.ts';
import { removeSpent } from '../../src/features/history/spent.ts';
import { Buckets } from '../../src/readings/buckets.ts';
import { scratchDir } from '../support/scratch.ts';
import { ALL, add, DAY, HOUR, open, read, sensor, sourceOf } from './support.ts';

const START = Date.UTC(2026, 0, 1);
const total = (buckets) => buckets.reduce((sum, { count }) => sum + count, 0);

/** The files as a power cut would leave them. */
function afterPowerCut(archive) {
  const folder = scratchDir();
  cpSync(dirname(archive.file.path), folder, { recursive: true });
  return join(folder, 'history.mdb');
}

function overwrite(path: string, at: number, bytes: Buffer) {
  const file = openSync(path, 'r+');
  writeSync(file, bytes, 0, bytes.length, at);
  closeSync(file);
}

test('any column of integers is read back as it was', () => {
  const within = (bits: number) => fc.integer({ min: -(2 ** bits), max: 2 ** bits });
  const column = fc.tuple(fc.nat(40), fc.nat(49), fc.constantFrom(1, 1, 7, 1000)).chain(([usual, rare, unit]) => {
    const item = fc.oneof(
      { weight: 6, arbitrary: fc.constant(5) },
      { weight: usual % 3 ? 30 : 1, arbitrary: within(usual % 26).map((n) => n * unit) },
      { weight: rare % 2, arbitrary: within(rare) },
    );
    return fc.array(item, { maxLength: 256, size: 'max' });
  });
  const check = (integers: number[]) => {
    const out = new ByteWriter();
    planColumn(Float64Array.from(integers)).write(out);
    const input = new ByteReader(out.written);
    expect([...readColumn(input, integers.length, new Float64Array(integers.length))].join()).toBe(integers.join());
    expect(input.at).toBe(out.length);
  };
  fc.assert(fc.property(column, check), { seed: 18, numRuns: 1000 });
});

test('readings of every kind, in any order and with repeats, match a plain list through checkpoints and power cuts', async () => {
  const value = fc.oneof(
    fc.integer({ min: -300, max: 300 }).map((n) => n / 10),
    fc.double({ noNaN: true, min: -1e300, max: 1e300 }).map((n) => n + 0),
    fc.boolean(),
    fc.constantFrom('ON', 'geöffnet', 9007199254740993n),
    fc.string({ minLength: 20, maxLength: 40 }),
  );
  const time = fc.oneof(fc.nat(3), fc.nat(20_000), fc.nat(2 ** 30)).map((n) => START + n);
  const batch = fc.oneof(
    fc.array(fc.tuple(time, value), { maxLength: 600, size: 'max' }),
    fc.tuple(fc.nat(6000), time, fc.nat(3)).map(([count, start, seed]) => sensor(count, start, seed)),
  );
  const steps = fc.array(fc.tuple(batch, fc.constantFrom('wait', 'checkpoint', 'checkpoint', 'cut')), {
    minLength: 3,
    maxLength: 6,
  });
  const check = async (all, since: number, step: number) => {
    let archive = await open();
    const model = new Map();
    for (const [readings, then] of all) {
      add(archive, 'a', readings);
      for (const reading of readings) {
        const key = `${reading[0]} ${typeof reading[1]} ${reading[1]}`;
        model.delete(key);
        model.set(key, reading);
      }
      if (then === 'checkpoint') await archive.checkpoint();
      else if (then === 'cut' && (await archive.flush())) archive = await open(afterPowerCut(archive));
    }
    const expected = [...model.values()].sort((a, b) => a[0] - b[0]);
    expect((await read(archive, 'a')).join('|')).toBe(expected.join('|'));
    const span = { since, end: since + 2 ** 29 };
    const buckets = new Buckets(step);
    for (const [at, one] of expected) if (at >= since && at < span.end) buckets.at(at).add(one);
    const shape = (list) => list.map(({ ts, min, max, count }) => [ts, min, max, count]).join('|');
    expect(shape(await sourceOf(archive, 'a').buckets(span, step, 1e6))).toBe(shape(buckets.sorted()));
    await archive.checkpoint();
    expect(sourceOf(archive, 'a').extent()).toEqual({
      first: expected[0]?.[0] ?? null,
      last: expected.at(-1)?.[0] ?? null,
      count: expected.length,
    });
  };
  const step = fc.constantFrom(7, 60_000, 5 * HOUR);
  await fc.assert(fc.asyncProperty(steps, time, step, check), { seed: 18, numRuns: 10, endOnFailure: true });
});

test('equal readings of one millisecond all count if they were received here, also after a cut in mid-checkpoint', async () => {
  const archive = await open();
  const readings = ['ON', 'OFF', 'ON', 'ON'].map((state) => [START, state]);
  for (const subject of ['stored', 'waiting']) add(archive, subject, readings, FINAL);
  await archive.flush();
  await archive.store([archive.catalog.find('stored', '$')]);
  const next = await open(afterPowerCut(archive));
  expect([await read(next, 'stored'), await read(next, 'waiting')]).toEqual([readings, readings]);
});

test('past `keep` and past the quota, the oldest readings become hourly summaries that still show a spike', async () => {
  const archive = await open();
  const start = Math.floor(Date.now() / DAY) * DAY - 12 * DAY;
  const readings = sensor(10 * 8640, start);
  readings[100][1] = -2.5;
  for (const subject of 'abcd') add(archive, subject, readings);
  await archive.checkpoint();
  const hours = () => sourceOf(archive, 'a').buckets(ALL, HOUR, 1000);
  const shape = async () =>
    (await hours()).map(({ ts, min, max, mean, count }) => [ts, min, max, mean.toFixed(6), count]);
  const before = await shape();
  expect(before[0][1]).toBe(-2.5);

  const retention = new Retention(archive, { keep: 11 * DAY });
  await retention.enforceAge();
  const [[oldest]] = await read(archive, 'a');
  expect(Math.abs(oldest - (Date.now() - 11 * DAY))).toBeLessThan(HOUR);
  expect(await shape()).toEqual(before);

  retention.limits = { keep: 11 * DAY, max_size: 256 << 10 };
  await retention.enforceSize();
  expect(archive.file.usedBytes).toBeLessThan(256 << 10);
  for (const subject of 'abcd') {
    const left = await read(archive, subject);
    expect([left[0][0] > oldest + DAY, left.length > 8640, left.at(-1)]).toEqual([true, true, readings.at(-1)]);
  }
  add(archive, 'a', readings);
  await archive.checkpoint();
  expect(await shape()).toEqual(before);
  expect(sourceOf(archive, 'a').extent()).toMatchObject({ first: start, count: readings.length });
});

test('a span can be deleted, and a whole series', async () => {
  const archive = await open();
  const readings = sensor(20_000, START);
  add(archive, 'a', readings);
  await archive.checkpoint();
  const all = [...archive.catalog.byId.values()];
  expect(await removeReadings(archive, all, { since: readings[10][0], end: readings[15_000][0] })).toBe(14_990);
  expect(await read(archive, 'a')).toEqual([...readings.slice(0, 10), ...readings.slice(15_000)]);
  expect(await removeReadings(archive, all, ALL)).toBe(5010);
  expect((await open(afterPowerCut(archive))).catalog.byId.size).toBe(0);
});

test('a new series inherits nothing from a deleted one, and is not reached through it', async () => {
  const archive = await open();
  add(archive, 'old', [...sensor(500, START), [START + DAY, 'ON']]);
  add(archive, 'other', sensor(100, START));
  const [old, oldSource] = [archive.catalog.find('old', '$'), sourceOf(archive, 'old')];
  await removeReadings(archive, [old], ALL);
  const readings = [
    [START, 'ON'],
    [START + 1, 2.5],
  ];
  add(archive, 'new', readings);
  old.value = 'stray';
  expect([await archive.store([old]), oldSource.extent().count]).toEqual([true, 0]);
  const { slot, time, value, cadence } = archive.catalog.find('new', '$');
  expect([slot, time, value, cadence.every]).toEqual([old.slot, START + 1, 2.5, 0]);
  expect([await read(archive, 'new'), await read(archive, 'other')]).toEqual([readings, sensor(100, START)]);
  await archive.checkpoint();
  expect(archive.catalog.pending.usedBytes).toBe(0);
});

test('to make room, a crowd of one-off series goes first, and a series in use never does', async () => {
  const archive = await open();
  const old = Date.now() - DAY;
  add(archive, 'door/back', [[old - DAY, 'open']]);
  add(archive, 'reply/sensor', sensor(4, old));
  add(archive, 'gone/sensor', sensor(100, old - 40 * DAY));
  for (let n = 0; n < 200; n++) {
    add(archive, `reply/${n}`, [[old, n]]);
    if (n === 100) await archive.checkpoint();
  }
  add(archive, 'reply/new', [[Date.now(), 1]]);
  const subjects = ({ catalog }) => [...catalog.bySubject.keys()];
  expect(await removeSpent(archive, 30 * DAY)).toEqual({ series: 200, readings: 200 });
  await archive.flush();
  expect(subjects(await open(afterPowerCut(archive)))).toEqual([
    'door/back',
    'reply/sensor',
    'gone/sensor',
    'reply/new',
  ]);
  expect(await removeSpent(archive, 30 * DAY)).toEqual({ series: 2, readings: 101 });
  expect(subjects(archive)).toEqual(['reply/sensor', 'reply/new']);
});

test('a bad page costs only what it held, wherever it is', async () => {
  const archive = await open();
  const readings = sensor(9000, START);
  for (const subject of 'abc') add(archive, subject, readings);
  await archive.checkpoint(true);
  const pages = statSync(archive.file.path).size / 4096;
  const harms = [...Array(pages).keys()].map(
    (page) => (path) => overwrite(path, page * 4096, Buffer.alloc(4096, 0x5a)),
  );
  const kept = [];
  for (const harm of [...harms, (path) => truncateSync(path, (pages - 1) * 4096)]) {
    const path = afterPowerCut(archive);
    harm(path);
    const repaired = await open(path);
    const found = (await Promise.all([...'abc'].map((subject) => read(repaired, subject)))).flat();
    const valueAt = new Map(readings);
    expect(found.filter(([time, value]) => valueAt.get(time) !== value)).toEqual([]);
    expect([...'abc'].reduce((sum, subject) => sum + sourceOf(repaired, subject).extent().count, 0)).toBe(found.length);
    kept.push(found.length);
    add(repaired, 'a', [[START + 100 * DAY, 1]]);
    expect(await repaired.checkpoint()).toBe(true);
  }
  // The file has two leaves, each of which leads to some of the blocks. Any other page holds one block at most.
  expect(Math.min(...kept)).toBeGreaterThanOrEqual(9000);
  expect(kept.filter((count) => count < 27_000 - 4500).length).toBeLessThanOrEqual(2);
});

test('a damaged frame of the journal costs only its own readings', async () => {
  const archive = await open();
  for (const n of [1, 2, 3]) {
    add(archive, 'a', [[START + n, n]]);
    await archive.flush();
  }
  const path = afterPowerCut(archive);
  overwrite(`${path}-journal-0`, 4096 + 20, Buffer.from('harm'));
  expect((await read(await open(path), 'a')).map(([, value]) => value)).toEqual([1, 3]);
});

test('a file of format 1 opens whole, with its journal, and a newer format is refused', async () => {
  const path = join(scratchDir(), 'history.mdb');
  for (const suffix of ['', '-journal-1']) {
    writeFileSync(path + suffix, gunzipSync(readFileSync(new URL(`formats/1.mdb${suffix}.gz`, import.meta.url))));
  }
  const archive = await open(path);
  const expected = JSON.parse(gunzipSync(readFileSync(new URL('formats/1.json.gz', import.meta.url))).toString());
  expect([...archive.catalog.bySubject.keys()]).toEqual(Object.keys(expected));
  for (const [subject, { readings, count }] of Object.entries(expected)) {
    expect((await read(archive, subject)).map(([time, value]) => `${time} ${typeof value} ${value}`)).toEqual(readings);
    expect(total(await sourceOf(archive, subject).buckets(ALL, DAY, 1000))).toBe(count);
  }
  await archive.saveMeta({ format: 2 });
  await expect(open(afterPowerCut(archive))).rejects.toThrow('has format 2');
});
