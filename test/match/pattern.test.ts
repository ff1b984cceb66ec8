import fc from 'fast-check';
import { expect, test } from 'vitest';
import { valueAt } from '../../src/match/path.ts';
import { compilePattern, parsePattern } from '../../src/match/pattern.ts';
import { regexSize } from '../../src/match/regex.ts';
import { equalityKey } from '../../src/match/values.ts';
import { matcher, message, SEED } from './samples.ts';

const pump = message({
  name: 'Große Pumpe',
  bar: 3,
  serial: '3',
  fault: null,
  tags: ['well', 'north', 'spare'],
  motor: { phases: [{ amps: 4 }, { amps: 9 }], maker: 'Acme' },
});

test.each([
  [{ bar: 3, motor: { maker: 'Acme' } }, true],
  [{ motor: { maker: 'Other' } }, false],
  [{ bar: '3' }, false],
  [{ serial: 3 }, false],
  [{ fault: null }, true],
  [{ missing: null }, false],
  [{ motor: {} }, true],
  [{ bar: {} }, false],
  [{ tags: ['spare', 'well'] }, true],
  [{ tags: ['well', 'south'] }, false],
  [{ tags: 'well' }, false],
  [{ motor: { phases: [{ amps: matcher('greater-than', 8) }] } }, true],
  [{ bar: matcher('greater-than', 3) }, false],
  [{ bar: matcher('less-than', 3.5) }, true],
  [{ serial: matcher('less-than', 4) }, false],
  [{ name: matcher('case-insensitive', 'GROSSE PUMPE') }, true],
  [{ name: matcher('case-insensitive', 'große') }, false],
  [{ name: matcher('regex', 'Pumpe$') }, true],
  [{ bar: matcher('regex', '3') }, false],
  [{ bar: matcher('not', 4) }, true],
  [{ missing: matcher('not', 4) }, false],
  [{ missing: matcher('not', matcher('exists', true)) }, true],
  [matcher('not', { missing: 4 }), true],
  [{ bar: matcher('any-of', [1, matcher('greater-than', 2)]) }, true],
  [{ bar: matcher('any-of', []) }, false],
  [{ missing: matcher('any-of', [1, matcher('exists', false)]) }, true],
  [{ fault: matcher('exists') }, true],
  [{ toString: matcher('exists', true) }, false],
])('%j is %s', (pattern, expected) => {
  expect(compilePattern(pattern).matches(pump)).toBe(expected);
});

test.each(['7', '[]', 'null', 'ON', '', Buffer.from([0xff])])('{} matches the payload %j', (payload) => {
  expect(parsePattern('{}').matches(message(payload))).toBe(true);
});

test('a payload that is not JSON is matched as the text that readers get', () => {
  expect(parsePattern('"ON"').matches(message('ON'))).toBe(true);
  expect(compilePattern(matcher('case-insensitive', 'on')).matches(message('ON'))).toBe(true);
  expect(parsePattern('{"t":1}').matches(message('{"t":1,"h":nan}'))).toBe(false);
});

test.each([
  ['{"n":9007199254740993}', true],
  ['{"n":9007199254740992}', false],
  ['{"n":{"__match__":"greater-than","value":9007199254740992}}', true],
  ['{"round":100000000000000000000}', true],
])('large integers are exact: %s', (text, expected) => {
  expect(parsePattern(text).matches(message('{"n":9007199254740993,"round":1e20}'))).toBe(expected);
});

test.each([
  ['{"a":', 'not JSON'],
  [`"${'x'.repeat(17_000)}"`, 'larger than 16384 bytes'],
  [`${'['.repeat(5000)}${']'.repeat(5000)}`, 'nested more than 32'],
  [JSON.stringify(Array(600).fill(1)), 'more than 512 values'],
  [JSON.stringify({ a: [matcher('greater-than', '1')] }), 'at $.a[0]: greater-than needs a number'],
  [JSON.stringify({ a: matcher('not') }), 'not needs a pattern'],
  [JSON.stringify({ ...matcher('exists'), vaule: false }), 'not "vaule"'],
  [JSON.stringify(matcher('regex', '(a')), 'missing closing )'],
  [JSON.stringify(matcher('regex', '(?:abc){900}')), 'too large'],
  [JSON.stringify(matcher('regex', `(?i)[${'B-\u{1e942}'.repeat(9)}]`)), 'too large'],
  [JSON.stringify(matcher('regex', `[${'\\pL'.repeat(99)}]`)), 'too large'],
  [JSON.stringify([matcher('regex', 'a{400}'), matcher('regex', 'b{400}')]), 'regexes together'],
])('bad pattern %# is refused with its cause', (text, cause) => {
  expect(() => parsePattern(text)).toThrow(cause);
});

test.each([
  ['ab{3}', 4],
  ['(ab){2,10}', 30],
  ['((a){10}){10}', 210],
  ['[(]{5}\\({5}', 10],
  ['\\x{1000}\\p{Greek}', 2],
])('the size of %s is %i', (source, size) => {
  expect(regexSize(source)).toBe(size);
});

test('a match that needs too much work gives up, and the next starts afresh', () => {
  const pattern = compilePattern(Array(100).fill(1));
  expect(pattern.matches(message([...Array(10_000).fill(0), 1]))).toBeUndefined();
  expect(pattern.stepsTaken).toBe(200_000);
  expect(pattern.matches(message([0, 1]))).toBe(true);
  expect(compilePattern(matcher('regex', 'a[ab]{100}c')).matches(message('ab'.repeat(10_000)))).toBeUndefined();
});

// biome-ignore lint/suspicious/noExplicitAny: the model reads untyped JSON
function model(pattern: any, value: any): boolean {
  const name = pattern?.__match__;
  if (name === 'exists') return (value !== undefined) === pattern.value;
  if (name === 'any-of') return pattern.value.some((option: unknown) => model(option, value));
  if (name === 'not' && pattern.value?.__match__ === 'exists') return !model(pattern.value, value);
  if (value === undefined) return false;
  if (name === 'not') return !model(pattern.value, value);
  if (name === 'greater-than') return typeof value === 'number' && value > pattern.value;
  if (name === 'less-than') return typeof value === 'number' && value < pattern.value;
  if (name === 'case-insensitive')
    return typeof value === 'string' && value.toLowerCase() === pattern.value.toLowerCase();
  if (name === 'regex') return typeof value === 'string' && new RegExp(pattern.value).test(value);
  if (Array.isArray(pattern)) return Array.isArray(value) && pattern.every((p) => value.some((v) => model(p, v)));
  if (pattern === null || typeof pattern !== 'object') return pattern === value;
  if (value === null || typeof value !== 'object' || Array.isArray(value)) return false;
  return Object.keys(pattern).every((key) => model(pattern[key], value[key]));
}

test('patterns agree with a naive model, and a match meets every equality', () => {
  const scalar = fc.constantFrom<unknown>(0, 1, '1', 'a', 'A', true, null);
  const nested = (inner: fc.Arbitrary<unknown>) => [
    fc.array(inner, { maxLength: 2 }),
    fc.dictionary(fc.constantFrom('x', 'y'), inner, { maxKeys: 2, noNullPrototype: true }),
  ];
  const using = (name: string, value: fc.Arbitrary<unknown>) => value.map((operand) => matcher(name, operand));
  const { json, pattern } = fc.letrec((tie) => ({
    json: fc.oneof({ maxDepth: 2 }, scalar, ...nested(tie('json'))),
    pattern: fc.oneof(
      { maxDepth: 2 },
      scalar,
      ...nested(tie('pattern')),
      using('not', tie('pattern')),
      using('any-of', fc.array(tie('pattern'), { maxLength: 3 })),
      using('exists', fc.boolean()),
      using('greater-than', fc.constant(0)),
      using('less-than', fc.constant(1)),
      using('case-insensitive', fc.constant('A')),
      using('regex', fc.constantFrom('^a', '\\d|A')),
    ),
  }));
  let matched = 0;
  fc.assert(
    fc.property(pattern, fc.record({ x: json }, { requiredKeys: [] }), (inner, value) => {
      const compiled = compilePattern({ x: inner });
      const expected = model({ x: inner }, value);
      expect(compiled.matches(message(value))).toBe(expected);
      if (!expected) return;
      matched++;
      for (const { path, key } of compiled.equalities) expect(equalityKey(valueAt(value, path))).toBe(key);
    }),
    { ...SEED, numRuns: 5000 },
  );
  expect(matched).toBeGreaterThan(500);
});
