import fc from 'fast-check';
import { expect, test } from 'vitest';
import { firstReport, isSwitch, noteReport, silenceLimit } from '../../src/core/cadence.ts';
import { parsePath, valueAt } from '../../src/match/path.ts';
import { assemble, readFields, readValues } from '../../src/match/readings.ts';

const read = (payload: string | Buffer) => Object.fromEntries(readFields(Buffer.from(payload)));

test.each([
  ['21.5', { $: 21.5 }],
  ['\uFEFF -0.50\r\n\0', { $: -0.5 }],
  ['0', { $: 0 }],
  ['007', { $: '007' }],
  ['ON', { $: 'ON' }],
  ['"geöffnet"', { $: 'geöffnet' }],
  ['true', { $: true }],
  ['nan', { $: Number.NaN }],
  ['{"t":nan,"hum":76,"p":-inf,"q":null}', { '$.t': Number.NaN, '$.hum': 76, '$.p': Number.NaN, '$.q': null }],
  ['{"t":"21.5","u":" 1e3 ","id":9007199254740993}', { '$.t': 21.5, '$.u': 1000, '$.id': 9007199254740993n }],
  [
    '{"Time":"2027-01-04T08:00:00","Uptime":"0T01:02:03","a.b":{"c":[1,"x"]}}',
    { '$["a.b"].c[0]': 1, '$["a.b"].c[1]': 'x' },
  ],
  [JSON.stringify({ wave: Array(500).fill(1), note: `${'x'.repeat(200)}\\"`, peak: 3 }), { '$.peak': 3 }],
  [JSON.stringify(Object.fromEntries(Array.from({ length: 513 }, (_, n) => [n, n]))), {}],
  ['['.repeat(100_000), {}],
  ['{"a":1', {}],
  ['{"a":oops}', {}],
  ['\x01\x03\x00\x10', {}],
  [Buffer.of(0x41, 0xff), {}],
  ['', {}],
])('the readings of payload %#', (payload, fields) => {
  expect(read(payload)).toEqual(fields);
});

test('numbers and booleans are those that JSON.parse finds, whatever layout was expected', () => {
  const leaf = fc.oneof(
    fc.double({ min: -1e15, max: 1e15, noNaN: true }),
    fc.integer().map((n) => n / 100),
    fc.boolean(),
  );
  const key = fc.constantFrom('a', 'b', 'é"', '', 'x.y');
  const flat = fc.dictionary(key, leaf);
  const document = fc.dictionary(key, fc.oneof(leaf, flat, fc.array(leaf, { maxLength: 3 }), fc.string()));
  const check = (documents: object[]) => {
    const values = [];
    let layout: ReturnType<typeof readValues> | undefined;
    for (const text of documents.flatMap((one) => [JSON.stringify(one), JSON.stringify(one)])) {
      layout = readValues(Buffer.from(text), values, layout);
      const fields = new Map(layout.fields.map((field, slot) => [field, values[slot]]));
      expect(Object.fromEntries([...fields].filter(([, value]) => value !== undefined))).toEqual(read(text));
      for (const [field, value] of fields) {
        const expected = valueAt(JSON.parse(text), parsePath(field) ?? []);
        if (typeof expected !== 'string') expect(value).toBe(expected);
        expect(valueAt(assemble(fields), parsePath(field) ?? [])).toBe(value);
      }
    }
  };
  fc.assert(fc.property(fc.array(document), check), { seed: 18, numRuns: 80 });
});

test.each([
  ['steady', [10, 10, 10, 10], 30],
  ['in bursts', [0.01, 0.01, 60, 0.01, 0.01, 60], 180],
  ['after an outage', [10, 10, 86_400], 60],
  ['quick at boot and slow after', [1, 300, 300], 900],
  ['after two outages far apart', [10, 10, 3600, ...Array(60).fill(10), 3600], 60],
  ['fast', Array(100).fill(0.01), 5],
  ['steady across a step back of the clock', [10, 10, -3600, 10], 30],
  ['heard once', [], 3600],
  ['heard twice', [2], 3600],
])('a sensor that is %s is stale after the right silence', (_name, intervals, seconds) => {
  const cadence = firstReport(0);
  let now = 0;
  for (const interval of intervals) {
    now += interval * 1000;
    noteReport(cadence, now);
  }
  expect(silenceLimit(cadence) / 1000).toBeCloseTo(seconds, 0);
});

test.each([
  ['open', 'closed'],
  [true, false],
  [0, 1],
])('a door that goes between %s and %s is not expected to go on doing so', (one, other) => {
  const cadence = firstReport(0);
  for (let n = 1; n <= 6; n++) noteReport(cadence, n * 2000, isSwitch(one, other));
  expect(silenceLimit(cadence)).toBe(25 * 3_600_000);
});
