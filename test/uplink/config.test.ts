import { mkdirSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { stringify } from 'yaml';
import { loadConfig } from '../../src/config/load.ts';
import { readCredentials } from '../../src/connectors/credentials.ts';
import { loadTls } from '../../src/connectors/tls.ts';
import { tlsSchema } from '../../src/connectors/tls-schema.ts';
import type { Loose } from '../support/gateway.ts';
import { scratchDir } from '../support/scratch.ts';
import { fromBroker, fromMqtt, pipeline, toMqtt, toStream } from '../support/uplink.ts';

const load = (config: Loose) => loadConfig(stringify(config), { file: 'bridge.yaml', secrets: 'skip' });
const problems = (config: Loose) =>
  load(config).then(
    () => [],
    (error) => error.problems.map(({ message }: Loose) => message),
  );
const receiving = (session: Loose, filters?: string[]) => pipeline([fromMqtt(1883, session, filters), toStream()]);
const redis = (options: Loose) => pipeline([fromBroker(), { senders: [{ id: 'out', transport: 'redis', options }] }]);
const V3 = { protocol_version: 'v3.1.1' };

test.each([
  [receiving({ broker_url: undefined }), 'broker_url is required'],
  [receiving({ broker_url: 'broker.lan:1883' }), 'expected a URL such as tcp://'],
  [receiving({ broker_url: 'mqtt://me:hunter2@broker.lan' }), 'put the login in `username` and `password`'],
  [
    receiving({ broker_url: undefined, broker_urls: ['tcp://a', 'tcp://b'] }),
    'a persistent session lives on one broker',
  ],
  [receiving({ client_id_suffix: 'nonce' }), 'the same client id at each start'],
  [receiving({ tls: { enable: true } }), 'write mqtts://'],
  [
    receiving({ broker_url: 'ws://broker.lan/mqtt', username: 'me', password: 'hunter2' }),
    'allow_plaintext_credentials',
  ],
  [receiving({ broker_url: 'tls://a', tls: { cert_file: 'a', cert_pem: 'b' } }), 'not both'],
  [receiving({ broker_url: 'tls://a', tls: { cert_file: 'a' } }), 'must be given together'],
  [redis({ address: 'cache', tls: { key_pem: 'hunter2' } }), 'must be given together'],
  [redis({ instances: [{ address: 'cache', tls: { cert_file: 'a' } }] }), 'must be given together'],
  [receiving({ ...V3, no_local: true }), 'MQTT 3.1.1 has no such option'],
  [receiving({ ...V3, session_expiry_interval: 60 }), 'the broker decides'],
  [receiving({ ...V3, clean_start: true }), 'keeps nothing after a clean start'],
  [receiving({ ...V3, password: 'hunter2' }), 'needs a username'],
  [receiving({ will: { topic: 'a/#' } }), 'wildcard'],
  [receiving({}, []), 'at least one topic'],
  [receiving({}, ['a', 'a']), 'listed twice'],
  [receiving({}, ['a/#/b']), 'not an MQTT filter'],
  [receiving({}, ['$share/group']), '$share/GROUP/FILTER'],
  [
    pipeline([fromMqtt(1883), toMqtt(1883, { client_id: 'upstream', broker_url: 'mqtt://localhost' })]),
    'each would disconnect the other',
  ],
  [pipeline([fromBroker(), toMqtt(1883)], { address: 'site/+/{subject}' }), 'wildcard'],
  [receiving({ max_payload_bytes: 2 ** 26 + 1 }), 'at most 67108864 bytes'],
  [redis({ instances: Array.from({ length: 17 }, (_, database) => ({ address: 'cache', database })) }), '16'],
  [redis({}), 'address is required'],
  [redis({ address: 'redis://:hunter2@cache:6379/0' }), 'expected HOST:PORT'],
  [redis({ address: 'cache', credentials_uri: 'pms://prod/redis' }), 'AWS Parameter Store'],
  [redis({ instances: [{ address: 'cache' }, { address: 'redis://Cache:6379', database: 0 }] }), 'listed twice'],
])('mistake %# is named, with no password quoted', async (config, expected) => {
  const found = await problems(config);
  expect(found).toEqual([expect.stringContaining(expected)]);
  expect(found.join()).not.toContain('hunter2');
});

test("takes all of GoBridge's session keys", async () => {
  const session = {
    broker_url: 'mqtt+ssl://broker.lan',
    client_id_suffix: 'hostname',
    assert_stable_client_identity: true,
    protocol_version: 'V5',
    message_id: 'random',
    keep_alive: 10,
    connect_timeout: '5s',
    reconnect_timeout: '5s',
    reconcile_timeout: '5s',
    unmatched_grace: '5s',
    clean_start: false,
    session_expiry_interval: 3600,
    receive_maximum: 192,
    max_payload_bytes: 262_144,
    ingress_memory_budget_bytes: 536_870_912,
    no_local: true,
    username: 'me',
    password: 'hunter2',
    allow_plaintext_credentials: false,
    will: { topic: 'status', payload: 'gone', qos: 1, retain: true },
    tls: { enable: true, ca_cert_file: 'ca.pem', cert_file: 'a.pem', key_file: 'a.key', insecure_skip_verify: false },
  };
  expect(await problems(receiving(session))).toEqual([]);
});

test('a Redis instance takes from its sender what it does not set, and is named for its server', async () => {
  const { senders } = await load(
    redis({
      password: 'shared',
      tls: { enable: true },
      instances: [
        { address: 'a' },
        { address: 'b', name: 'office' },
        { address: '[::1]:7000', database: 2, password: 'own', encode: 'hex' },
      ],
    }),
  );
  expect(senders).toMatchObject([
    { id: 'out/a:6379', options: { password: 'shared', database: 0, encode: 'STRING', tls: { enable: true } } },
    { id: 'out/office' },
    { id: 'out/[::1]:7000/2', options: { password: 'own', database: 2, encode: 'HEX', tls: { enable: true } } },
  ]);
});

describe('credentials and TLS files', () => {
  function folderWith(name: string, text: string) {
    const directory = scratchDir();
    mkdirSync(dirname(join(directory, name)), { recursive: true });
    writeFileSync(join(directory, name), text);
    return directory;
  }

  test('a credentials file is read with a BOM, CRLF and any letter case', async () => {
    const text =
      '\ufeff{\r\n"Credentials": {"password": {"USERNAME": "me", "password": "pw"}, "TLS": {"CAPEMs": ["a", "b"]}}}\r\n';
    const directory = folderWith('credentials/prod/mqtt.json', text);
    const expected = { username: 'me', password: 'pw', ca: 'a\nb', insecure: false };
    expect(await readCredentials('file://prod/mqtt', directory)).toEqual(expected);
    expect(await readCredentials(`file://${directory}/credentials/prod/mqtt.json`, '/elsewhere')).toEqual(expected);
  });

  test.each([
    ['{"credentials": hunter2}', 'is not valid JSON'],
    ['{"password": "hunter2"}', 'holds no credentials'],
    ['{"credentials": {"Password": {"Password": ["hunter2"]}}}', 'has a Password that is not a string'],
  ])('a bad one is explained and not quoted: %s', async (text, problem) => {
    const { message } = await readCredentials('file://a', folderWith('credentials/a.json', text)).catch(
      (error) => error,
    );
    expect(message).toContain(problem);
    expect(message).not.toContain('hunter2');
  });

  test.each([
    [{ ca_cert_file: 'missing.pem' }, /tls.ca_cert_file: .*missing.pem/],
    [{ ca_cert_file: 'junk.pem' }, /tls.ca_cert_file holds no certificate/],
    [{ cert_file: 'junk.pem' }, /must be given together/],
    [{ cert_file: 'junk.pem', key_pem: 'junk' }, /tls.cert_file holds no certificate/],
  ])('unusable TLS material is refused: %o', async (tls, problem) => {
    await expect(loadTls(tlsSchema.parse(tls), folderWith('junk.pem', 'junk'))).rejects.toThrow(problem);
  });
});
