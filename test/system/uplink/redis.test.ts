import { Redis, type RedisOptions } from 'ioredis';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { makeCertificates } from '../../support/certificates.ts';
import { senderContract } from '../../support/connector-contract.ts';
import { type Loose, startGateway } from '../../support/gateway.ts';
import { connectMqtt } from '../../support/mqtt.ts';
import { type RedisServer, startRedis } from '../../support/redis.ts';
import { cleanUp, scratchDir } from '../../support/scratch.ts';
import { freePort } from '../../support/server-process.ts';
import {
  deadLetters,
  fromBroker,
  numbers,
  part,
  pipeline,
  proxyTo,
  publishAll,
  waitForDeadLetters,
  waitForPart,
  waitUntilDrained,
} from '../../support/uplink.ts';
import { waitFor } from '../../support/wait.ts';

const QUICK = { reconnect_delay: '20ms', reconnect_max_delay: '100ms' };
const HISTORY_KEY = 'a-key-for-the-history';

function client(port: number, options: RedisOptions = {}) {
  const redis = new Redis(port, '127.0.0.1', options).on('error', () => {});
  cleanUp(() => redis.disconnect());
  return redis;
}

function toRedis(options: Loose) {
  return { senders: [{ id: 'out', transport: 'redis', options: { ...QUICK, ...options } }] };
}

async function server(settings: string[] = [], login: RedisOptions = {}) {
  const { port, stop } = await startRedis(settings);
  cleanUp(stop);
  return { port, address: `127.0.0.1:${port}`, redis: client(port, login) };
}

async function gatewayTo(options: Loose) {
  const gateway = await startGateway(pipeline([fromBroker(), toRedis(options)]));
  return { gateway, device: await connectMqtt(gateway.mqttPort) };
}

async function members(redis: Redis, key = 'mqtt:sensors/a') {
  return (await redis.zrange(key, '0', '-1')).map((member) => JSON.parse(member));
}

async function waitForMembers(redis: Redis, count: number, key = 'mqtt:sensors/a') {
  await waitFor(async () => (await redis.zcard(key)) === count, `${count} members of ${key}`);
  return members(redis, key);
}

describe('the sender contract', () => {
  let shared: RedisServer;
  beforeAll(async () => {
    shared = await startRedis();
  });
  afterAll(() => shared.stop());

  senderContract({
    serverPort: () => shared.port,
    open(port, name) {
      const redis = client(shared.port);
      return {
        config: toRedis({ address: `127.0.0.1:${port}`, key_prefix: `${name}:`, timeout: '1s' }),
        address: '',
        received: async () =>
          (await members(redis, `${name}:sensors/a`)).map(({ payload, encoding }) =>
            Buffer.from(payload, encoding === 'text' ? 'utf8' : encoding),
          ),
      };
    },
  });
});

test('each instance has its own database, password and encoding, and one that is down delays no other', async () => {
  const open = await server();
  const locked = await server(['--requirepass', 'sesame-sesame'], { password: 'sesame-sesame', db: 3 });
  const link = await proxyTo(locked.port);
  link.freeze();
  const { gateway, device } = await gatewayTo({
    instances: [
      { address: `127.0.0.1:${link.port}`, database: 3, password: 'sesame-sesame', encode: 'hex' },
      { address: open.address },
      { address: `redis://${open.address}`, database: 1, encode: 'Json' },
    ],
  });
  const before = Date.now();
  await publishAll(device, ['{"n": 9007199254740993}', 'ON', 'ON']);

  const [first, ...rest] = await waitForMembers(open.redis, 3);
  expect(first).toEqual({
    id: expect.any(String),
    ts: expect.any(Number),
    payload: '{"n": 9007199254740993}',
    encoding: 'text',
  });
  expect(rest.map(({ payload }) => payload)).toEqual(['ON', 'ON']);
  expect(first.ts).toBeGreaterThanOrEqual(before);
  const asJson = client(open.port, { db: 1 });
  expect((await waitForMembers(asJson, 3))[1]).toMatchObject({ payload: 'ON', encoding: 'text' });
  expect(await asJson.zrange('mqtt:sensors/a', '0', '0', 'WITHSCORES')).toEqual([
    `{"id":"${first.id}","ts":${first.ts},"payload":{"n": 9007199254740993}}`,
    String(first.ts),
  ]);

  link.restore();
  expect((await waitForMembers(locked.redis, 3))[1]).toEqual({ ...rest[0], payload: '4f4e', encoding: 'hex' });
  expect(await gateway.adminJson('/api/v1/history/out/2?subject=sensors/a&limit=1')).toMatchObject({
    messages: [first],
  });
});

test('a message sent again, even by a later run, is not stored twice', async () => {
  const { port, redis } = await server();
  const link = await proxyTo(port);
  const { gateway, device } = await gatewayTo({ address: `127.0.0.1:${link.port}` });
  await waitUntilDrained(gateway);
  link.freeze('server');
  await publishAll(device, Array(30).fill('same'));
  await device.publishAsync('sensors/a', 'same', { qos: 1, properties: { userProperties: { unit: 'C' } } });
  const stored = await waitForMembers(redis, 31);
  expect(stored.at(-1).headers).toEqual({ unit: 'C' });
  await gateway.kill();
  link.restore();
  await gateway.restart();
  expect((await waitUntilDrained(gateway)).counters.sender_messages_total).toBe(31);
  expect(await members(redis)).toEqual(stored);
});

test('trims by count and by age, and leaves a key of another type alone', async () => {
  const { address, redis } = await server();
  await redis.zadd('mqtt:sensors/b', Date.now() - 7_200_000, '"old"', Date.now() - 60_000, '"recent"');
  await redis.set('mqtt:sensors/taken', 'by another program');
  const { gateway, device } = await gatewayTo({ address, max_count: 5, max_age: '1h' });
  await publishAll(device, ['x'], 'sensors/taken');
  await publishAll(device, numbers(20));
  await publishAll(device, ['new'], 'sensors/b');
  await expect
    .poll(() => members(redis, 'mqtt:sensors/b'), { timeout: 30_000 })
    .toMatchObject(['recent', { payload: 'new' }]);
  expect((await waitForMembers(redis, 5)).map(({ payload }) => payload)).toEqual(numbers(5, 16));
  expect(await redis.ttl('mqtt:sensors/a')).toBeGreaterThan(3000);
  expect(await waitForDeadLetters(gateway, 1)).toMatchObject([{ subject: 'sensors/taken', error_code: 'WRONG_TYPE' }]);
  expect(await redis.ttl('mqtt:sensors/taken')).toBe(-1);
});

test('a wrong password, a missing database and a full server are outages that lose nothing', async () => {
  const { address, redis } = await server(['--requirepass', 'the-old-password', '--databases', '2'], {
    password: 'the-old-password',
  });
  const options = { address, password: 'the-new-password' };
  const { gateway, device } = await gatewayTo({ ...options, database: 5 });
  await publishAll(device, numbers(10));
  await waitForPart(gateway, 'out', ({ cause }) => /WRONGPASS/.test(cause));
  await redis.config('SET', 'requirepass', 'the-new-password');
  await waitForPart(gateway, 'out', ({ cause }) => /DB index is out of range/.test(cause));
  await redis.config('SET', 'maxmemory', '1');
  await gateway.reload(pipeline([fromBroker(), toRedis(options)]));
  await waitForPart(gateway, 'out', ({ cause }) => /OOM/.test(cause));
  expect(await redis.dbsize()).toBe(0);
  await redis.config('SET', 'maxmemory', '0');
  expect((await waitForMembers(redis, 10)).map(({ payload }) => payload)).toEqual(numbers(10));
  expect(await deadLetters(gateway)).toEqual([]);
  expect(JSON.stringify([gateway.logs, gateway.stderr, await part(gateway, 'out')])).not.toContain('the-new-password');
});

test('connects over mutual TLS as an ACL user, and dead-letters what that user may not write', async () => {
  const files = makeCertificates(scratchDir());
  const tlsPort = await freePort();
  const { redis } = await server(
    `--tls-port ${tlsPort} --tls-cert-file ${files.serverCert} --tls-key-file ${files.serverKey} --tls-ca-cert-file ${files.ca}`.split(
      ' ',
    ),
  );
  await redis.call('acl', 'setuser', 'edge', 'on', '>edge-password', '~mqtt:sensors/a', '+zadd');
  const { gateway, device } = await gatewayTo({
    address: `rediss://localhost:${tlsPort}`,
    username: 'edge',
    password: 'edge-password',
    tls: { ca_cert_file: files.ca, cert_file: files.clientCert, key_file: files.clientKey },
  });
  await publishAll(device, ['forbidden'], 'sensors/b');
  await publishAll(device, ['allowed']);
  expect(await waitForMembers(redis, 1)).toMatchObject([{ payload: 'allowed' }]);
  expect(await waitForDeadLetters(gateway, 1)).toMatchObject([{ error_code: 'NOT_AUTHORIZED' }]);
});

test('the history query pages through a range of time, for a key holder only', async () => {
  const { port, redis } = await server();
  const link = await proxyTo(port);
  const { gateway } = await gatewayTo({ address: `127.0.0.1:${link.port}`, api_key: HISTORY_KEY });
  await waitUntilDrained(gateway);
  await redis.zadd('mqtt:a b/ü', ...numbers(300).flatMap((n) => [Number(n) * 1000, `{"payload":${n}}`]));
  await redis.zadd('mqtt:foreign', Date.now() - 7_200_000, 'too old', Date.now(), '{"not json');
  await redis.zadd('mqtt:large', ...numbers(6).flatMap((n) => [n, n.repeat(1 << 20)]));
  const ask = (query: string, key = HISTORY_KEY) =>
    fetch(`${gateway.url}/api/v1/history/out?${query}`, { headers: { 'x-api-key': key } });
  const read = async (query: string) => (await (await ask(query)).json()) as Loose;
  const page = async (query: string) => {
    const { messages, total, has_more } = await read(`subject=a b/ü&${query}`);
    return { payloads: messages.map(({ payload }: Loose) => String(payload)), total, has_more };
  };

  expect(await page('')).toEqual({ payloads: numbers(300), total: 300, has_more: false });
  expect(await page('since=10000&until=1970-01-01T01:02:00+01:00')).toEqual({
    payloads: numbers(111, 10),
    total: 111,
    has_more: false,
  });
  expect(await page('since=10000&offset=5&limit=60')).toEqual({
    payloads: numbers(60, 15),
    total: 291,
    has_more: true,
  });
  expect(await page('until=200000&order=desc&offset=1&limit=2')).toEqual({
    payloads: ['199', '198'],
    total: 200,
    has_more: true,
  });
  expect(await page('since=5000&until=4000')).toEqual({ payloads: [], total: 0, has_more: false });
  expect(await page('offset=300')).toEqual({ payloads: [], total: 300, has_more: false });
  expect((await read('subject=foreign&since=1h')).messages).toEqual([{ payload: '{"not json', encoding: 'text' }]);
  const sensor = ['{"t":1.5}', '"{\\"t\\":2.5,\\"h\\":nan}","encoding":"text"', '{"h":3}'];
  await redis.zadd(
    'mqtt:shed',
    ...sensor.flatMap((payload, ts) => [ts, `{"id":"${ts}","ts":${ts},"payload":${payload}}`]),
  );
  expect((await read('subject=shed&field=$.t&since=1')).readings).toEqual([[1, 2.5]]);
  expect((await read('subject=shed&field=$.t&step=1h')).buckets).toEqual([
    { ts: 0, min: 1.5, max: 2.5, mean: 2, count: 2 },
  ]);
  const large = await read('subject=large');
  expect([large.messages.length, large.has_more]).toEqual([4, true]);

  for (const query of [
    '',
    'subject=a&since=yesterday',
    'subject=a&limit=10001',
    'subject=a&order=up',
    'subject=a&form=1',
  ]) {
    expect([query, (await ask(query)).status]).toEqual([query, 400]);
  }
  expect((await ask('subject=a', 'not-the-key-at-all')).status).toBe(401);
  link.freeze();
  const nine = Array.from({ length: 9 }, () => ask('subject=a'));
  expect(await (await Promise.race(nine)).text()).toContain('8 history queries are running already');
  link.restore();
  expect((await Promise.all(nine)).filter(({ ok }) => ok)).toHaveLength(8);
  link.cut();
  expect((await ask('subject=a')).status).toBe(503);
});

test('a lower max_count cures a server that is out of memory', async () => {
  const { address, redis } = await server();
  const { gateway, device } = await gatewayTo({ address });
  await publishAll(
    device,
    numbers(400).map((n) => n.padEnd(10_000)),
  );
  await waitUntilDrained(gateway);
  await redis.config('SET', 'maxmemory', Number(/used_memory:(\d+)/.exec(await redis.info('memory'))[1]) - 1_000_000);
  await publishAll(device, ['last']);
  await waitForPart(gateway, 'out', ({ cause }) => /OOM/.test(cause));
  await gateway.reload(pipeline([fromBroker(), toRedis({ address, max_count: 10 })]));
  await waitUntilDrained(gateway);
  expect((await waitForMembers(redis, 10)).at(-1).payload).toBe('last');
});
