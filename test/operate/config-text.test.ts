import { appendFileSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import pino from 'pino';
import { expect, test, vi } from 'vitest';
import { parse, stringify } from 'yaml';
import { isCutShort } from '../../src/app/config-file.ts';
import { ConfigWatcher } from '../../src/app/config-watcher.ts';
import { amend } from '../../src/config/amend.ts';
import { secretSpans } from '../../src/config/secret-spans.ts';
import { SecretMask } from '../../src/features/admin/secret-mask.ts';
import { cleanUp, scratchDir } from '../support/scratch.ts';

test.each([
  ['a: 1\n', 'a: 1\nb: 2\n', true],
  ['a: 1', 'a: 12\n', true],
  ['a: x', 'a: x#y\n', true],
  ['a: 1\n# b', 'a: 1\n# b\nc: 3\n', true],
  ['a: 1\r\n', 'a: 1\r\nb: 2\r\n', true],
  ['a: 1', 'a: 1\n', false],
  ['a: 1', 'a: 1 # note\r\n\r\n', false],
  ['a: 1\n', 'a: 1\n# b: 2\n\n', false],
  ['a: 1\n', 'a: 1\n', false],
  ['a: 2\n', 'a: 1\nb: 2\n', false],
])('%j is %j cut short: %s', (found, running, expected) => {
  expect(isCutShort(Buffer.from(found), Buffer.from(running))).toBe(expected);
});

test('a file that is still being written is not reported until it has settled', () => {
  vi.useFakeTimers();
  cleanUp(() => vi.useRealTimers());
  const file = join(scratchDir(), 'bridge.yaml');
  writeFileSync(file, '');
  const reports: string[] = [];
  const watcher = new ConfigWatcher(file, pino({ enabled: false }));
  watcher.follow({ mode: 'poll', poll_interval: 100, debounce: 500 }, () => reports.push(readFileSync(file, 'utf8')));
  for (const piece of 'abcdef') {
    appendFileSync(file, piece);
    vi.advanceTimersByTime(400);
  }
  vi.advanceTimersByTime(5000);
  watcher.stop();
  expect(reports).toEqual(['abcdef']);
});

const secrets = new SecretMask(secretSpans, 'a key');
const mask = {
  hide: (text: string) => secrets.hide(Buffer.from(text)),
  restore: (edited: string, original: string) => secrets.restore(edited, [Buffer.from(original)]),
};

test.each([
  'password: hunter2\n',
  'id: a\rpassword: hunter2\r',
  'Password: "hunter2" # the old one\r\n',
  '\uFEFFhttp: { admin_api_key: hunter2, listen: ":80" }\n',
  'x-login: &login hunter2\nsession: { password: *login }\n',
  'broker_url: tcp://pi:hunter2@central:1883\n',
  'urls: ["amqp://pi:p@ss:hunter2@central"]\n',
  '# password: hunter2\n',
  'a: 1 # was amqp://pi:hunter2@central\n',
  'password: amqp://pi:hunter2@central\n',
  'password: "$&hunter2$1"\n',
  `password: hunter2-\${SUFFIX}\n`,
])('masks and restores %j', async (text) => {
  const hidden = await mask.hide(text);
  expect(hidden).not.toContain('hunter2');
  expect(() => parse(hidden.replace(/\r\n?/g, '\n'))).not.toThrow();
  expect(await mask.restore(hidden, text)).toBe(text);
});

test.each([
  'a: [\npassword: hunter2\n',
  'password: "hunter2\nport: 1\n',
  'a: [\npassword:hunter2\n',
  'http: { admin_api_key: hunter2, port: 1\r\nb: 2\r\n',
  'a: [\n  key_pem: |\n    hunter2\n    hunter2\nport: 1\n',
  'a: [\n  - to: { webhook: "https://hooks.example.com/x?token=hunter2" }\n',
])('masks and restores %j, which is not YAML, and keeps its lines', async (text) => {
  const hidden = await mask.hide(text);
  expect(hidden).not.toContain('hunter2');
  expect(hidden.split('\n')).toHaveLength(text.split('\n').length);
  expect(await mask.restore(hidden, text)).toBe(text);
});

test('no slip in a placeholder becomes the secret', async () => {
  const original = 'password: hunter2\n';
  const { password } = parse(await mask.hide(original));
  const slips = [...password].flatMap((_, at) => [
    password.slice(0, at) + password.slice(at + 1),
    ...['x', '-', '!'].map((typed) => password.slice(0, at + 1) + typed + password.slice(at + 1)),
    ...(at >= 3 ? [password.slice(0, at)] : []),
  ]);
  for (const slip of slips)
    await expect(mask.restore(`id: a\npassword: ${slip}\n`, original), slip).rejects.toThrow(
      /^line 2: this placeholder/,
    );
  expect(await mask.restore('password: top__secret\n', original)).toBe('password: top__secret\n');
});

test.each([
  'broker: {}',
  '\uFEFFbroker: {} # on\r\n',
  'http:\nflows:\n',
  'http: # none\nflows: []\n',
  '{ http: {}, flows: [{ from: a }] }',
  'http: { cors_origins: [http://a] }\nflows:\n- from: a # first\n\n# The end\nhistory: {}\n',
  'http:\r\n  listen: :80 # web\r\nflows:\r\n    -   from: a\r\n        to: b\r\n',
  'http:\n  cors_origins:\n    - http://a\n  # more\n  listen: :80\n',
  'http:\n  cors_origins: http://a\n',
])('adds a flow and an origin to %j, and leaves the rest', (text) => {
  const flow = { from: '#', to: { stream: '/events/a b', api_key: '12' } };
  const amended = amend(text, { flow, origin: 'http://b:81' });
  const [before, after] = [parse(text), parse(amended)];
  expect(after.flows).toEqual(expect.arrayContaining([...(before.flows ?? []), flow]));
  expect(String(after.http.cors_origins).split(',').sort()).toEqual(
    [before.http?.cors_origins ?? [], 'http://b:81'].flat(),
  );
  expect({ ...after, flows: 0, http: after.http.listen }).toEqual({ ...before, flows: 0, http: before.http?.listen });
  for (const comment of text.match(/# .*/g) ?? []) expect(amended).toContain(comment);
  expect(/(?<!\r)\n/.test(amended) && text.includes('\r')).toBe(false);
});

test('leaves references, paths and ordinary values readable', async () => {
  const text = `password: \${PASSWORD}\npassword_file: pw.txt\nmax_login_failures: 3\nurl: http://host:80/a@b\n`;
  expect(await mask.hide(text)).toBe(text);
});

test('a placeholder may be moved or quoted', async () => {
  const original = 'password: "a: b"\ntoken: plain\n';
  const { password, token } = parse(await mask.hide(original));
  const edited = `other: { secret: '${password}', token: "${token}" }`;
  expect(parse(await mask.restore(edited, original))).toEqual({ other: { secret: 'a: b', token: 'plain' } });
});

test('any secret in any YAML style is hidden, and comes back as the same value', async () => {
  const styles = fc.constantFrom('PLAIN', 'QUOTE_DOUBLE', 'QUOTE_SINGLE', 'BLOCK_LITERAL', 'BLOCK_FOLDED' as const);
  const text = fc.string({ unit: fc.constantFrom(...'ab :#"\'\n\\,{}$é-') });
  await fc.assert(
    fc.asyncProperty(text, text, styles, async (before, after, defaultStringType) => {
      const value = { session: { password: `${before}S3CRET${after}`, port: 1 }, next: 'x' };
      const file = stringify(value, { defaultStringType, defaultKeyType: 'PLAIN' });
      fc.pre(!/^\$\{[^}]+\}$/.test(value.session.password));
      const hidden = await mask.hide(file);
      expect(hidden).not.toContain('S3CRET');
      expect(parse(await mask.restore(hidden, file))).toEqual(parse(file));
    }),
    { seed: 5, numRuns: 500 },
  );
});
