import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { afterEach, describe, expect, test, vi } from 'vitest';
import { ConfigError } from '../../src/config/load.ts';
import { scratchDir } from '../support/scratch.ts';
import { load, problems } from './loading.ts';

afterEach(() => vi.unstubAllEnvs());

const shipped = readFileSync('test/support/rules.yaml', 'utf8');
const placeholder = (name) => `$\{${name}}`;

test('every mistake is listed with its line, column and cause', async () => {
  const text = `bridge:
  log_levl: info
  drain_timeout: 30
http:
  listen: nowhere
senders:
  - id: out
    transport: htpp
  - id: live
    transport: http
    options: { api_key: short, max_client: 5 }
bindings:
  - { id: b, sender_id: lve }
routes:
  - id: r
    receiver_id: missing
    bindings: [b]
    resolver: { type: rules, rules: [{ binding_id: c }] }
rutes: []
`;
  expect(await problems(text)).toEqual([
    '2:3 bridge.log_levl: unknown key; did you mean "log_level"?',
    '3:18 bridge.drain_timeout: expected a duration with a unit, such as 500ms, 30s or 1h30m',
    '5:11 http.listen: expected HOST:PORT, such as 127.0.0.1:8080',
    expect.stringMatching(/^8:16 senders\[0\].transport: a sender's transport is one of .*did you mean "http"\?$/),
    '11:25 senders[1].options.api_key: a key needs at least 16 characters',
    '11:32 senders[1].options.max_client: unknown key; did you mean "max_clients"?',
    '13:25 bindings[0].sender_id: there is no sender "lve"; did you mean "live"?',
    '16:18 routes[0].receiver_id: there is no receiver "missing"',
    expect.stringMatching(/^18:52 routes\[0\].resolver.rules\[0\].binding_id: "c" is not in this route's bindings/),
    '19:1 rutes: unknown key; did you mean "routes"?',
  ]);
});

test.each([
  ['', /^1:1 the file is empty/],
  ['# only a comment\n', /the file is empty/],
  ['just words', /expected sections/],
  ['bridge:\n\tid: a\n', /^2:1 this line is indented with a tab/],
  ['bridge:\n  id:\u00a0a\n  log_level: info\n', /^2:6 this is a no-break space/m],
  [`\`\`\`yaml\n${shipped}\`\`\`\n`, /^1:1 remove this Markdown fence/],
  ['bridge: { id: a }\nbridge: { id: b }\n', /^2:1 the key "bridge" is repeated/],
  ['bridge: {}\n---\nhttp: {}\n', /^2:1 a second YAML document/],
  ['bridge: &a { id: *a }\n', /refers to itself/],
  ['bridge: *nothing\n', /^1:9 no anchor above has this name; text that starts with \* needs quotes$/],
  ['http: { admin_api_key: !hunter2 }', /^1:24 this YAML tag cannot be used; text that starts with ! needs quotes$/],
  [`x-a: &a ${'a'.repeat(1 << 20)}\nx-b: [${'*a,'.repeat(8)}]`, /^2:6 with its aliases written out, this is larger/],
  [`x-a: ${'['.repeat(101)}${']'.repeat(101)}`, /nested more than 100 deep/],
  ['http: { admin_api_key: change-me-to-a-real-key }', /^1:24 http.admin_api_key: this is still a "change-me"/],
  ['bridge:\n  id:\n', /^2:6 bridge.id: this key has no value; expected text/],
  [`bridge: ${'['.repeat(20_000)}`, /./],
  [`# ${'x'.repeat(3 << 20)}`, /larger than 2097152 bytes/],
  [Buffer.from(`\ufeff${shipped}`, 'utf16le'), /not UTF-8 text/],
  [`bindings: [${'a,'.repeat(10_001)}]`, /at most 10000 entries/],
  [`bindings: [${'a,'.repeat(201)}]`, /stopped after 200 problems/],
  [`bridge: { id: ${'a'.repeat(129)} }`, /1 to 128 characters/],
  [
    `routes: [{ resolver: { rules: [{ match: [${'{ field: subject, operator: exists },'.repeat(101)}] }] } }]`,
    /at most 100/,
  ],
  [`routes: [{ resolver: { rules: [${'{ binding_id: a },'.repeat(10_001)}] } }]`, /at most 10000/],
  ['http: { listen: "0.0.0.0:1883" }\nbroker: {}', /^2:1 broker.listen: http.listen already has the port 1883/],
  ['bridge: { cluster: { members: [a] } }', /bridge.cluster: not supported: there are no clusters/],
  ['stores: { dlq: { type: dynamodb } }', /DynamoDB is not supported/],
  ['senders: { id: a }', /senders: expected a list/],
  ['senders: [{ id: a, transport: mqtt }]', /needs a session_id/],
  [shipped.replace('id: to-humidity, s', 'id: to-other, s'), /the id "to-other" is already used/],
  [shipped.replace(/routes:[\s\S]*/, ''), /no route takes from "sensor-in"/],
  [shipped.replace(/ {4}resolver:[\s\S]*/, ''), /several bindings need a resolver/],
  [
    shipped.replace('operator: prefix, value: sensors/humidity/', 'operator: regex, value: "(a"'),
    /rules\[1\].match\[0\].value/,
  ],
  [`${shipped}    processors: [filter]\n`, /processors are Go code/],
])('a bad file is refused with its cause (%#)', async (text, cause) => {
  expect((await problems(text)).join('\n')).toMatch(cause);
});

test.each([
  ['a BOM', `\ufeff${shipped}`],
  ['CRLF', shipped.replaceAll('\n', '\r\n')],
  ['CR', shipped.replaceAll('\n', '\r')],
  ['no last newline', shipped.trimEnd()],
  ['document marks', `---\n${shipped}...\n`],
  ['capitals in keys', shipped.replace(/\b[a-z_]+(?=:\s)/g, (key) => key.toUpperCase())],
  ['capitals in choices', shipped.replace(/(?<=(transport|type|mode|operator): )\w+/g, (word) => word.toUpperCase())],
  ['anchors', `x-stream: &stream { transport: http }\n${shipped.replaceAll('transport: http', '<<: *stream')}`],
])('a file saved with %s means the same', async (_, text) => {
  expect(await load(Buffer.from(text))).toEqual(await load(shipped));
});

test('a value is read as it was meant', async () => {
  const config = await load(
    'bridge: { id: 007 }\nhttp: { admin_api_key: 12345678901234567890 }\nbroker:\nstores: { dlq: { options: { max_bytes: 2MiB } } }',
  );
  expect(config).toMatchObject({
    bridge: { id: '007' },
    http: { admin_api_key: '12345678901234567890' },
    broker: {},
    routing: { dead_letters: { cap: { max_bytes: 2 << 20 } } },
  });
  expect((await load('broker: { allow_anonymous: no }')).broker.allow_anonymous).toBe(false);
});

test('what looks like a number keeps its spelling as an id, as a key and through an anchor', async () => {
  const config = await load(`x-key: &key { api_key: 0012345678901234.50 }
receivers: [{ id: 01, transport: http }]
senders: [{ id: 007, transport: http, options: { <<: *key } }]
bindings: [{ id: 1.10, sender_id: 007 }]
routes:
  - { id: r, receiver_id: "01", bindings: [1.10], resolver: { type: header_map, header_key: v, header_map: { 1.10: 1.10 } } }
`);
  expect(config.senders).toMatchObject([{ id: '007', options: { api_key: '0012345678901234.50' } }]);
  expect(config.routing.routes[0].choice.by_value).toEqual({ '1.10': '1.10' });
});

describe('secrets', () => {
  const text = `http: { admin_api_key: "${placeholder('ADMIN')}", monitor_api_key: "${placeholder('file:key.txt')}" }`;

  test('come from the environment and from files, as text', async () => {
    const directory = scratchDir();
    writeFileSync(join(directory, 'key.txt'), '\ufeffa-key-from-a-file \r\n \r\n');
    vi.stubEnv('ADMIN', 'sixteen: "characters" # }');
    const config = await load(text, { file: join(directory, 'bridge.yaml') });
    expect(config.http).toMatchObject({
      admin_api_key: 'sixteen: "characters" # }',
      monitor_api_key: 'a-key-from-a-file',
    });
    expect(config.secrets.sort()).toEqual(['a-key-from-a-file', 'sixteen: "characters" # }']);
  });

  test.each([
    [Buffer.from('\ufeffa-key-from-PowerShell', 'utf16le'), 'key.txt is not UTF-8 text'],
    ['the-first-of-two-keys\nthe-second\n', 'a key is one line'],
    ['x'.repeat((1 << 20) + 1), 'at most 1 MiB'],
  ])('in a file that cannot be what was meant are refused (%#)', async (content, cause) => {
    const directory = scratchDir();
    writeFileSync(join(directory, 'key.txt'), content);
    vi.stubEnv('ADMIN', 'a-key-from-the-environment');
    expect(await problems(text, { file: join(directory, 'bridge.yaml') })).toEqual([expect.stringContaining(cause)]);
  });

  test('that are missing are named, and check reads none', async () => {
    expect(await problems(text)).toEqual([
      expect.stringContaining('ADMIN is not set'),
      expect.stringContaining('key.txt'),
    ]);
    expect(await problems(text, { secrets: 'skip' })).toEqual([]);
  });

  test('that are not read leave the rest of the file as it is', async () => {
    const config = await load(
      `bridge: { state_dir: /data, drain_timeout: "${placeholder('T')}" }\nhttp: { listen: "127.0.0.1:99", admin_api_key: "${placeholder('K')}" }`,
      { secrets: 'skip' },
    );
    expect(config).toMatchObject({ bridge: { state_dir: '/data' }, http: { listen: { port: 99 } } });
  });
});

test('the state folder is the one imposed, then that of the file, then the folder of a store', async () => {
  const stores = 'stores: { dlq: { type: sqlite, options: { path: /var/lib/old/dlq.db } } }\n';
  const stateDir = async (text, overrides = {}) => (await load(text, { overrides })).bridge.state_dir;
  expect(await stateDir('bridge: {}')).toBe('/etc/edgebridge/state');
  expect(await stateDir(stores)).toBe('/var/lib/old');
  expect(await stateDir(`${stores}bridge: { state_dir: ../data }`)).toBe('/etc/data');
  expect(await stateDir(stores, { stateDir: '/flag' })).toBe('/flag');
});

test('a mangled file loads or gets a ConfigError, and never a crash', async () => {
  const files = [
    shipped,
    readFileSync('bridge.yaml', 'utf8'),
    ...readdirSync('examples', { recursive: true })
      .filter((name) => name.endsWith('.yaml'))
      .map((name) => readFileSync(join('examples', name), 'utf8')),
  ];
  const edit = fc.tuple(
    fc.nat(),
    fc.constantFrom('', '~', '[]', '{}', '7', 'true', '[x]', '{ id: x }', placeholder('X'), '"', '__proto__', '-1'),
  );
  await fc.assert(
    fc.asyncProperty(fc.constantFrom(...files), fc.array(edit, { minLength: 1, maxLength: 3 }), async (file, edits) => {
      const pieces = file.replace(/^\s*#.*\n/gm, '').split(/(?<=: |- |\n)/);
      for (const [at, text] of edits)
        pieces[at % pieces.length] = pieces[at % pieces.length].replace(/[^\s:].*?(?=: |\n|$)/, () => text);
      const outcome = await load(pieces.join(''), { secrets: 'skip' }).catch((error) => error);
      if (outcome instanceof Error) expect(outcome).toBeInstanceOf(ConfigError);
      else expect(outcome.routing.routes).toBeInstanceOf(Array);
    }),
    { seed: 6, numRuns: 400 },
  );
});
