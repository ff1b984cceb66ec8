import fc from 'fast-check';
import { expect, test } from 'vitest';
import { parsePayload, stringifyJson } from '../../src/core/json.ts';
import { formatPath, parsePath } from '../../src/match/path.ts';
import { SEED } from './samples.ts';

const parse = (text: string) => parsePayload(Buffer.from(text));

test.each([
  ['\uFEFF{"a":1}', { a: 1 }],
  ['\r\n 21.50\r\n', 21.5],
  ['null', null],
  ['9007199254740991', 9007199254740991],
  ['[-9007199254740993, 0.1]', [-9007199254740993n, 0.1]],
  ['{"n":1,"n":18446744073709551615}', { n: 18446744073709551615n }],
  ['{"s":" 90071992547409931"}', { s: ' 90071992547409931' }],
  ['[12345678901234567.5]', [Number('12345678901234567.5')]],
])('%j is JSON', (text, value) => {
  expect(parse(text)).toEqual(value);
});

test.each(['', 'ON', 'nan', '{"t":nan}', '+023.40', '9.75\0', '{"a":1} x', 'truely'])('%j is not JSON', (text) => {
  expect(parse(text)).toBeUndefined();
});

test('a string that is not UTF-8 is not JSON', () => {
  expect(parsePayload(Buffer.from('"caf\xe9"', 'latin1'))).toBeUndefined();
});

test('a __proto__ key beside a large integer stays data', () => {
  const value = parse('{"__proto__":{"admin":true},"n":9007199254740993}') as Record<string, unknown>;
  expect(value.admin).toBeUndefined();
  expect(Object.keys(value)).toEqual(['__proto__', 'n']);
});

test('deep nesting and endless digits are still read', () => {
  expect(parse(`${'['.repeat(50_000)}9007199254740993${']'.repeat(50_000)}`)).toBeInstanceOf(Array);
  expect(parse('7'.repeat(500_000))).toBe(Number.POSITIVE_INFINITY);
});

test('any JSON value is read as the native parser reads it, and a large integer beside it exactly', () => {
  const large = fc.bigInt({ min: 2n ** 53n, max: 10n ** 40n });
  fc.assert(
    fc.property(fc.json({ maxDepth: 3 }), large, (text, integer) => {
      const [value, exact] = parse(`[${text},${integer}]`) as unknown[];
      expect(JSON.stringify(JSON.parse(stringifyJson(value)))).toBe(JSON.stringify(JSON.parse(text)));
      expect(exact).toBe(integer);
    }),
    { ...SEED, numRuns: 500 },
  );
});

test('any path survives being written and read', () => {
  const step = fc.oneof(fc.nat(999), fc.string({ unit: fc.constantFrom(...'a0.[]"\\ \n$é') }));
  fc.assert(
    fc.property(fc.array(step), (path) => {
      expect(parsePath(formatPath(path))).toEqual(path);
    }),
    SEED,
  );
});
