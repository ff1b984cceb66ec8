import fc from 'fast-check';
import jsonata from 'jsonata';
import { expect, test } from 'vitest';
import { compileExpression, expressionProblem } from '../../src/pipeline/steps/map/expression.ts';
import { makeStep, message, SEEDED } from './support.ts';

const mapped = async (map: string, payload: string) => (await makeStep({ map })).texts(payload, 'tele/hall');

test.each([
  ['{ "c": $round(($.f - 32) * 5 / 9, 1), "room": $split($subject, "/")[1] }', '{"f":70}', '{"c":21.1,"room":"hall"}'],
  ['$.on ? "ON" : "OFF"', '{"on":true}', 'ON'],
  ['$ = "ON"', 'ON', 'true'],
  ['$ * 2', '\ufeff21.5\r\n', '43'],
  ['$.a', '{"a":""}', '""'],
  ['$.a', '{"a":null}', 'null'],
  ['$match($, /t=(\\d+)/).groups[0] ~> $number()', 't=21 h=40', '21'],
  ['{ "id": id }', '{"id":12345678901234567890}', '{"id":12345678901234567890}'],
  ['"#" & id', '{"id":12345678901234567890}', '#12345678901234567890'],
  ['$ ~> |$|{"b": 2}, "a"|', '{"a":1}', '{"b":2}'],
  ['$sum($map(a, function($v) { $v * 2 }))', `{"a":[${Array(20_000).fill(1)}]}`, '40000'],
])('map %s', async (map, payload, expected) => {
  expect(expressionProblem(map)).toBeUndefined();
  expect(await mapped(map, payload)).toEqual([expected]);
});

test('no result drops the message, a deletion passes, and id, time and flags stay', async () => {
  const { outputs } = await makeStep({ map: '$.a ? $ts' });
  expect(outputs(message('{"b":1}'))).toEqual([]);
  expect(outputs(message('', 'a', { retained: true }))[0].deletes).toBe(true);
  const input = message('{"a":1}', 'a', { receivedAt: 5, qos: 1, headers: { 'mqtt.content-type': 'x', unit: 'C' } });
  const [output] = outputs(input);
  expect([output.id, output.qos, output.headers, output.json()]).toEqual([input.id, 1, { unit: 'C' }, 5]);
});

test('an expression cannot change what other routes see of the message', async () => {
  const input = message('{"a":[]}');
  input.json();
  (await makeStep({ map: 'a{"k": 1}' })).outputs(input);
  expect(input.json()).toStrictEqual({ a: [] });
});

test.each([
  ['{ "a": ', /not a JSONata expression.*at character/],
  ['$rond($.a)', /\$rond is no function or variable/],
  ['$celsius + 1', /written \$\.celsius/],
  ['$process.env', /\$process is no function/],
  ['$match($, /(/)', /not a JSONata expression/],
])('%s is refused', (source, problem) => expect(expressionProblem(source)).toMatch(problem));

test('variables that an expression binds itself are known', () => {
  for (const source of ['($x := 1; $x)', 'a@$v#$i.[$v, $i]', 'a^(b)#$i.$i', 'a[b]#$i.$i', '$now() & $millis()'])
    expect(expressionProblem(source)).toBeUndefined();
});

test('an expression sees nothing but the message', async () => {
  for (const map of [
    'constructor',
    '$.__proto__',
    '$string.implementation',
    '$lookup($, "toString")',
    '$eval("$process")',
  ])
    expect(await mapped(map, '{}')).toEqual([]);
});

test.each([
  ['($f := function($n) { $f($n + 1) }; $f(0))', /ran for over/],
  ['($f := function($n) { 1 + $f($n + 1) }; $f(0))', /stack/i],
  ['$contains($pad("", 50, "a") & "!", /^(a+)+$/)', /ran for over/],
  ['($f := function($s) { $f($s & $s) }; $f("x"))', /more than 8 MiB/],
  ['$string($reduce([1..60], function($a, $b) { {"l": $a, "r": $a} }, 1))', /more than 8 MiB|ran for over/],
  ['$join([1..100000].("x"), $pad("", 5000))', /more than 8 MiB|ran for over/],
  ['[1..100000].$pad("", 1000000)', /more than 8 MiB|ran for over/],
  ['[1..9999999]', /sequence length/],
  ['1 / 0', /divided by zero/],
  ['$uppercase', /holds a function/],
  ['$.a + "x"', /must evaluate to a number, at character/],
])('%s fails with its cause', async (map, cause) => {
  await expect(mapped(map, '{"a":1}')).rejects.toThrow(cause);
});

test('after an overrun the next gets less time, and a good message still passes', async () => {
  const { texts } = await makeStep({ map: '($f := function($n) { $n = 0 ? "done" : $f($n - 1) }; $f($))' });
  expect(() => texts('-1')).toThrow('over 500 ms');
  expect(() => texts('-1')).toThrow('over 20 ms');
  expect(texts('3')).toEqual(['done']);
});

test('the synchronous evaluator agrees with the library as it is published', async () => {
  const leaf = fc.constantFrom('a', 'b', 'a.b', '$', '$$.b', '*', '**', '1', '0', '"x"', 'true', 'null', '[1..3]');
  const forms = [
    ...['+', '*', '&', '=', '<', 'and', 'or', 'in', '??'].map((operator) => `(X ${operator} Y)`),
    ...['[X, Y]', '{"p": X, "q": Y}', '(X).(Y)', '(X)[Y]', '(X ? Y)', '(X)^(>Y)', '(X){"k": Y}', '($v := X; [$v, Y])'],
    ...['$map(X, function($v) { Y })', '$filter(X, function($v) { Y })', '$reduce(X, function($s, $v) { [$s, Y] })'],
    ...[
      '$each(X, function($v) { Y })',
      '$sift(X, function($v) { Y })',
      '$sort(X)',
      '$string(X)',
      '$sum(X)',
      '$join(X)',
    ],
    ...['$replace($string(X), /\\d/, "n")', '$split($string(X), /,/)', '(X ~> |$|{"n": Y}|)', '$substring(?, 1)(X)'],
  ];
  const { expression } = fc.letrec((tie) => ({
    expression: fc.oneof(
      { maxDepth: 3 },
      leaf,
      fc
        .tuple(fc.constantFrom(...forms), tie('expression'), tie('expression'))
        .map(([form, X, Y]) => form.replace(/[XY]/g, (name) => String(name === 'X' ? X : Y))),
    ),
  }));
  const value = fc.constantFrom(1, 2.5, 'x', ['x', 'y'], [3, 1, 2], { b: 4 }, [{ b: 1 }, { b: [2, 3] }], null);
  const outcome = (run: () => unknown) =>
    Promise.resolve()
      .then(run)
      .then(JSON.stringify, () => 'fails');
  await fc.assert(
    fc.asyncProperty(expression, fc.record({ a: value, b: value }), async (source, input) => {
      const expected = await outcome(() => jsonata(String(source)).evaluate(structuredClone(input)));
      expect(await outcome(() => compileExpression(String(source))(structuredClone(input), {}))).toBe(expected);
    }),
    { ...SEEDED, numRuns: 600 },
  );
});
