import { expect, test } from 'vitest';
import { readPayload, summarize } from '../../src/web/console/data/payload.ts';
import { buildTree, visibleRows } from '../../src/web/console/data/topic-tree.ts';

test('levels that offer no choice share a row, and every topic keeps its own', () => {
  const rows = visibleRows(
    buildTree(['app/1/device/a/up', 'app/1/device/b/up', 'z/lamp', 'z/lamp/set/on']),
    () => true,
  );
  expect(rows.map(({ depth, name, path }) => `${' '.repeat(depth)}${name} ${path}`)).toEqual([
    'app/1/device app/1/device',
    ' a app/1/device/a',
    '  up app/1/device/a/up',
    ' b app/1/device/b',
    '  up app/1/device/b/up',
    'z z',
    ' lamp z/lamp',
    '  set z/lamp/set',
    '   on z/lamp/set/on',
  ]);
});

test.each([
  [{ Time: '1970-01-01T00:00:09', DHT11: { Humidity: 61 } }, 'Humidity 61 · Time 1970-01-01T00:00:09'],
  [{ battery: 90, temperature: 18 }, 'temperature 18 · battery 90'],
  [{ value: 4, unit: 'bar' }, '4 bar'],
  ['ON', 'ON'],
])('%j is summed up as %s', (payload, line) => {
  expect(summarize(payload)).toBe(line);
});

test.each([
  ['{"t":nan,"hum":76}', 'hum 76 · t nan'],
  ['1.10', '1.10'],
  ['{"year":2027}', 'year 2027'],
  ['\x01\x03\x00\x10', '4 B of data: 01 03 00 10'],
  ['21.5\0', '21.5 '],
  ['[INFO] started', '[INFO] started'],
])('the text %j shows as %s', (text, line) => {
  expect(summarize(readPayload(text))).toBe(line);
});
