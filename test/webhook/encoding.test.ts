import fc from 'fast-check';
import { expect, test } from 'vitest';
import { pauseAskedFor } from '../../src/connectors/webhook/answers.ts';
import { compileEncoding } from '../../src/connectors/webhook/encoding.ts';
import { spec } from '../../src/connectors/webhook/spec.ts';
import { compilePath } from '../../src/connectors/webhook/url.ts';
import { message, SEEDED } from '../steps/support.ts';

const url = 'http://127.0.0.1/hook';
const anyText = fc.oneof(fc.string({ unit: 'binary' }), fc.string({ unit: fc.constantFrom(...'\\",= \n\r#{}$.&%/a') }));
const parse = (options: object) => spec.sender.options.safeParse({ url, ...options });

function encoded(options: object, payload: unknown, subject = 'a/b') {
  const text = typeof payload === 'string' ? payload : JSON.stringify(payload);
  return compileEncoding(parse(options).data).part(
    message(text, subject, { id: 'x-a42', receivedAt: 1700 }),
    '',
  ) as string;
}

test('any text stays one value in a JSON body, a form and a URL', () => {
  const form = { 'Content-Type': 'application/x-www-form-urlencoded' };
  const path = compilePath(`${url}/x{$.t}?q={$.t}`);
  fc.assert(
    fc.property(anyText, (t) => {
      for (const body of [{ text: '<{$.t}>' }, '{"text": "<{$.t}>"}'])
        expect(JSON.parse(encoded({ body }, { t }))).toEqual({ text: `<${t}>` });
      for (const body of [{ text: '{$.t}' }, 'text={$.t}'])
        expect([...new URLSearchParams(encoded({ body, headers: form }, { t }))]).toEqual([['text', t]]);
      const { pathname, searchParams } = new URL(path(message(JSON.stringify({ t })), ''), url);
      expect([pathname.split('/').map(decodeURIComponent), [...searchParams]]).toEqual([
        ['', 'hook', `x${t}`],
        [['q', t]],
      ]);
    }),
    SEEDED,
  );
});

test("a payload is no markup to Slack or Telegram, and the template's own markup stays", () => {
  const payload = { t: '<!channel> & *b*' };
  const text = (options: object) => JSON.parse(encoded(options, payload)).text;
  expect(text({ url: 'https://hooks.slack.com/services/x', body: { text: '<{$.t}' } })).toBe(
    '<&lt;!channel&gt; &amp; *b*',
  );
  expect(text({ body: { text: '{$.t}', parse_mode: 'HTML' } })).toBe('&lt;!channel&gt; &amp; *b*');
  expect(text({ body: { text: '*{$.t}*', parse_mode: 'MarkdownV2' } })).toBe('*<\\!channel\\> & \\*b\\**');
  expect(encoded({ body: '{subject}: {$.t}{$.absent} at {time}' }, payload)).toBe(
    'a/b: <!channel> & *b* at 1970-01-01T00:00:01.700Z',
  );
});

test('nor is an object that stands alone for the text', () => {
  const [payload, escaped] = [{ t: '<a>' }, '{"t":"&lt;a&gt;"}'];
  const body = { text: '{$}', data: '{$}', parse_mode: 'HTML' };
  expect(JSON.parse(encoded({ body }, payload))).toMatchObject({ text: escaped, data: payload });
  const headers = { 'Content-Type': 'application/x-www-form-urlencoded' };
  expect(new URLSearchParams(encoded({ body, headers }, payload)).get('data')).toBe(escaped);
});

test('line protocol', () => {
  const line = (payload: unknown, more = {}) => encoded({ format: 'influx', ...more }, payload);
  expect(line('21')).toBe('a/b value=21 1700000042');
  expect(line('ON', { url: `${url}?precision=s`, measurement: 'm' })).toBe('m,subject=a/b text="ON" 1');
  expect(
    line({ e: { w: 1.5, l: [true] }, time: 'x', no: null, id: 'k 1' }, { tags: { id: '{$.id}', gone: '{$.x}' } }),
  ).toBe('a/b,id=k\\ 1 e_w=1.5,e_l_0=true,time_="x",id="k 1" 1700000042');
  expect(line('')).toBeUndefined();
  expect(() => line({ a: null })).toThrow('holds no number');
  expect(() => line(`${'['.repeat(20)}1${']'.repeat(20)}`)).toThrow('nested over 16');
});

test('any text makes one line, with one tag and one field', () => {
  const name = String.raw`(?:[^\\", =\n\r]|\\[, =])+`;
  const grammar = new RegExp(String.raw`^(?!#)(?:=|${name})+,t=${name} ${name}="(?:[^\\"\n\r]|\\[\\"])*" \d+$`);
  fc.assert(
    fc.property(anyText, (text) => {
      expect(encoded({ format: 'influx', tags: { t: 'x{subject}' } }, { [text]: text }, text)).toMatch(grammar);
    }),
    SEEDED,
  );
});

test("Retry-After as seconds, or as a date on the server's clock", () => {
  const date = 'Mon, 01 Jan 2001 00:00:00 GMT';
  const pause = (wanted: string) => pauseAskedFor({ headers: { 'retry-after': wanted, date } } as never);
  expect(['3', 'Mon, 01 Jan 2001 00:01:00 GMT', 'soon', '999999'].map(pause)).toEqual([3000, 60_000, 0, 3_600_000]);
});

test.each([
  [{ url: 'ftp://a/b' }, 'https:// or http://'],
  [{ url: 'http://{$.host}/b' }, 'may not choose the host'],
  [{ url: 'http://a/{subject' }, 'a brace is unmatched'],
  [{ body: 'Alert: {message}' }, 'write {$.message}'],
  [{ body: '{"v": {$.v}}' }, 'not valid JSON'],
  [{ body: 'text', batch: 5 }, 'only a JSON body'],
  [{ format: 'raw', batch: 5 }, 'use format: ndjson'],
  [{ headers: { 'Content-Length': '1' } }, 'sets this header itself'],
  [{ tags: { a: 'b' } }, 'need format: influx'],
  [{ format: 'influx', url: `${url}?precision=h` }, 'precision must be'],
])('%j is refused', (written, problem) => {
  const { data: options, error } = parse(written);
  const problems = error?.issues.map(({ message: text }) => text) ?? [];
  if (options) spec.sender.check({ options } as never, (_path, text) => problems.push(text), undefined);
  expect(problems).toEqual([expect.stringContaining(problem)]);
});
