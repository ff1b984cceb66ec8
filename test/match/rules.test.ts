import fc from 'fast-check';
import { expect, test, vi } from 'vitest';
import { conditionSchema } from '../../src/match/condition-schema.ts';
import { type Condition, compileCondition, type Operator } from '../../src/match/conditions.ts';
import { compileAllRules, compileRules } from '../../src/match/rules.ts';
import { matcher, message, SEED } from './samples.ts';

const reading = message(
  `{"n":5,"text":"5.0","on":true,"word":"true","none":null,"list":[7,{"k":"v"}],"a.b":1,"switch:0":{"w":58.2},
    "big":9007199254740993,"bigText":"9007199254740993","blank":""}`,
  { headers: { site: 'north' }, qos: 1 },
);

test.each<[string, Operator, unknown, boolean]>([
  ['subject', 'eq', 'yard/probe', true],
  ['subject', 'prefix', 'yard/', true],
  ['subject', 'prefix', 'Yard/', false],
  ['subject', 'contains', 'd/p', true],
  ['subject', 'regex', 'pro.e$', true],
  ['subject', 'regex', '(?i)^YARD', true],
  ['subject', 'regex', '^probe', false],
  ['subject', 'topic', '+/probe/#', true],
  ['subject', 'topic', 'yard', false],
  ['header.site', 'eq', 'north', true],
  ['site', 'in', ['south', 'north'], true],
  ['header.mqtt.topic', 'topic', 'yard/+', true],
  ['mqtt.qos', 'gte', 1, true],
  ['mqtt.retained', 'eq', false, true],
  ['constructor', 'exists', undefined, false],
  ['$.n', 'eq', '5', true],
  ['$.text', 'eq', 5, true],
  ['$.text', 'eq', '5', false],
  ['$.blank', 'eq', 0, false],
  ['$.on', 'eq', true, true],
  ['$.on', 'eq', 'true', true],
  ['$.on', 'eq', 1, false],
  ['$.word', 'eq', true, false],
  ['$.none', 'eq', null, true],
  ['$.none', 'exists', true, true],
  ['$.none', 'lt', 1, false],
  ['$.missing', 'eq', null, false],
  ['$.missing', 'ne', 1, false],
  ['$.missing', 'prefix', '', false],
  ['$.missing', 'exists', false, true],
  ['$.n', 'ne', 6, true],
  ['$.n', 'gt', 5, false],
  ['$.n', 'gte', 5, true],
  ['$.text', 'lt', 5.5, true],
  ['$.n', 'lte', 4.9, false],
  ['$.n', 'in', [true, '4', 5], true],
  ['$.n', 'in', [], false],
  ['$.list[0]', 'eq', 7, true],
  ['$.list[1].k', 'eq', 'v', true],
  ['$.list[2]', 'exists', true, false],
  ['$.list.length', 'exists', true, false],
  ['$.list', 'contains', '"k":"v"', true],
  ['$["a.b"]', 'eq', 1, true],
  ['$.switch:0.w', 'gt', 58, true],
  ['$.big', 'eq', 9007199254740993n, true],
  ['$.big', 'eq', 9007199254740992, false],
  ['$.big', 'eq', '9007199254740993', true],
  ['$.big', 'gt', 9007199254740992n, true],
  ['$.bigText', 'eq', 9007199254740992n, false],
  ['$.bigText', 'eq', 9007199254740993n, true],
  ['$', 'pattern', { n: matcher('less-than', 6), list: [{ k: 'v' }] }, true],
  ['$.list', 'pattern', [8], false],
])('%s %s %o is %s', (field, operator, value, expected) => {
  expect(compileCondition(conditionSchema.parse({ field, operator, value }))(reading)).toBe(expected);
});

test.each<[string | Buffer, Operator, unknown, boolean]>([
  ['ON', 'eq', 'ON', true],
  ['19.88', 'gt', 19, true],
  ['+023.40', 'eq', 23.4, true],
  ['nan', 'lt', 1, false],
  ['0x10', 'eq', 16, false],
  ['', 'eq', '', true],
  ['x'.repeat(65_536), 'regex', 'x', true],
  ['x'.repeat(65_537), 'regex', 'x', false],
  [`${'a'.repeat(5000)}!`, 'regex', '^(a+)+$', false],
  [`${'['.repeat(50_000)}${']'.repeat(50_000)}`, 'contains', 'x', false],
  [Buffer.from([0xff]), 'exists', true, false],
  [Buffer.from([0xff]), 'pattern', {}, true],
])('whole payload %#', (payload, operator, value, expected) => {
  expect(compileCondition({ field: '$', operator, value })(message(payload))).toBe(expected);
});

test.each([
  ['$.a..b', 'eq', 1, 'field', 'payload path'],
  ['$.a', 'eq', [1], 'value', 'operator in'],
  ['$.a', 'eq', undefined, 'value', 'expected a string'],
  ['$.a', 'in', 'a', 'value', 'list'],
  ['$.a', 'contains', 5, 'value', 'quotes'],
  ['$.a', 'gt', 'warm', 'value', 'number'],
  ['$.a', 'exists', 'yes', 'value', 'true or false'],
  ['$.a', 'regex', '(?=a)', 'value', 'RE2'],
  ['$.a', 'regex', 'a'.repeat(4097), 'value', '4096 bytes'],
  ['$.a', 'topic', 'a/#/b', 'value', 'last level'],
  ['$', 'pattern', { a: matcher('near', 1) }, 'value', 'at $.a: unknown matcher "near"'],
])('bad condition %# is refused with its cause', (field, operator, value, key, cause) => {
  const issues = conditionSchema.safeParse({ field, operator, value }).error?.issues;
  expect(issues).toMatchObject([{ path: [key], message: expect.stringContaining(cause) }]);
});

test('the index picks the same rule as trying each in turn', () => {
  const scalar = fc.constantFrom<unknown>('a', 'a/b', 'ab', '', '1', '1.0', 1, 2, true, null);
  const field = fc.constantFrom('subject', '$.x', '$.y');
  const withValue = (operator: Operator, value: fc.Arbitrary<unknown>) =>
    fc.record<Condition>({ field, operator: fc.constant(operator), value });
  const pattern = fc.oneof(
    scalar,
    fc.tuple(fc.constantFrom('greater-than', 'less-than', 'not'), fc.nat(2)).map((parts) => matcher(...parts)),
    fc.constantFrom(
      matcher('any-of', [1, 'a']),
      matcher('any-of', [[], matcher('exists')]),
      matcher('regex', '^a/b'),
      {},
    ),
  );
  const condition = fc.oneof(
    withValue('eq', scalar),
    withValue('ne', scalar),
    withValue('in', fc.array(scalar, { maxLength: 3 })),
    withValue('prefix', fc.constantFrom('a', 'a/', 'ab', '1', '')),
    withValue('topic', fc.constantFrom('a/#', '+', '+/b', '1')),
    withValue('regex', fc.constantFrom('^a/b', '^ab$', '^a/?', '^a/b|1', 'b', '^1\\.0')),
    ...(['gt', 'gte', 'lt', 'lte'] as const).map((operator) => withValue(operator, fc.constantFrom(0, 1, 1.5, 2))),
    withValue('pattern', pattern),
    fc
      .record({ x: pattern, y: pattern }, { requiredKeys: [] })
      .map((value) => ({ field: '$', operator: 'pattern' as const, value })),
  );
  const rules = fc.array(fc.record({ match: fc.array(condition, { minLength: 1, maxLength: 3 }) }), {
    maxLength: 30,
    size: 'max',
  });
  const payload = fc.record({ x: scalar, y: scalar }, { requiredKeys: [] });
  fc.assert(
    fc.property(rules, fc.constantFrom('a', 'a/b', 'ab', '1'), payload, (all, subject, json) => {
      const sample = message(json, { subject });
      const matching = [...all.keys()].filter((rule) => all[rule].match.every((one) => compileCondition(one)(sample)));
      expect(compileRules(all)(sample)).toBe(matching[0] ?? -1);
      expect(compileAllRules(all)(sample)).toEqual(matching);
    }),
    { ...SEED, numRuns: 1000 },
  );
});

test.each<[string, (n: number) => Condition[]]>([
  ['thresholds', (n) => [{ field: '$.n', operator: 'lte', value: n }]],
  [
    'ranges',
    (n) => [
      { field: '$.n', operator: 'gte', value: n },
      { field: '$.n', operator: 'lt', value: n + 1 },
    ],
  ],
  ['patterns', (n) => [{ field: '$', operator: 'pattern', value: { kind: 't', n } }]],
  ['pattern thresholds', (n) => [{ field: '$', operator: 'pattern', value: { n: matcher('less-than', n + 1) } }]],
])('of 1,000 rules with %s, few are tried', (_, match) => {
  const choose = compileRules(Array.from({ length: 1000 }, (_, n) => ({ match: match(n) })));
  for (const n of [0, 511, 999]) {
    const sample = message({ kind: 't', n });
    const reads = vi.spyOn(sample, 'json');
    expect(choose(sample)).toBe(n);
    expect(reads.mock.calls.length).toBeLessThan(20);
  }
});

test('a regex matches what the native one does, whatever its literal prefix is taken to be', () => {
  const piece = fc.constantFrom('a', 'b', '/', '\\.', '.', 'a?', 'b*', 'a{0,2}', '|', '(a|b)', '[|(]?', '\\|?', '$');
  const source = fc.array(piece, { maxLength: 5 }).map((pieces) => `^${pieces.join('')}`);
  fc.assert(
    fc.property(source, fc.string({ unit: fc.constantFrom(...'ab/.'), maxLength: 4 }), (value, subject) => {
      const holds = compileCondition({ field: 'subject', operator: 'regex', value })(message('', { subject }));
      expect(holds).toBe(new RegExp(value).test(subject));
    }),
    SEED,
  );
});

test('outcomes are remembered by subject only when no rule reads anything else', () => {
  const bySubject = { field: 'subject', operator: 'regex', value: '[05]$' } as const;
  const choose = compileRules([{ match: [bySubject] }]);
  for (let n = 0; n < 20_000; n++) {
    const number = n % 2 === 0 ? n : n % 7;
    expect(choose(message('', { subject: `s/${number}` }))).toBe(number % 5 === 0 ? 0 : -1);
  }
  const mixed = compileRules([{ match: [bySubject, { field: '$', operator: 'eq', value: 1 }] }]);
  expect(['1', '2'].map((payload) => mixed(message(payload, { subject: 's/5' })))).toEqual([0, -1]);
});

test.each([2, 50])('a rule with no conditions takes whatever %i earlier rules leave', (count) => {
  const earlier = Array.from({ length: count }, (_, n) => ({
    match: [{ field: '$.n', operator: 'eq' as const, value: n }],
  }));
  const choose = compileRules([...earlier, { match: [] }]);
  expect([choose(message({ n: 1 })), choose(message('ON'))]).toEqual([1, count]);
});
