import { expect, test } from 'vitest';
import { loadConfig } from '../../src/config/load.ts';
import { HttpReceiver } from '../../src/connectors/http/receiver.ts';
import { type HttpReceiverConfig, spec } from '../../src/connectors/http/spec.ts';
import { steadyNow } from '../../src/core/clock.ts';
import type { Inlet, Pending } from '../../src/core/contracts.ts';
import { StoreFullError } from '../../src/core/errors.ts';
import type { Link } from '../../src/core/link.ts';
import type { Message } from '../../src/core/message.ts';
import { deferred } from '../../src/core/waiting.ts';
import { waitFor } from '../support/wait.ts';
import { ADMIN_KEY, call, serve } from './harness.ts';

/** A receiver on a real server, whose routes answer as `routes` says. */
async function receiving(written: object = {}, key?: string) {
  const config = { id: 'in', options: spec.receiver?.options.parse(written) } as HttpReceiverConfig;
  const receiver = new HttpReceiver(config, key, { up() {} } as Link);
  const messages: Message[] = [];
  const routes: { delivery?: Pending; room?: Pending } = {};
  const deliver = (message: Message) => (messages.push(message) ? routes.delivery : undefined);
  receiver.start({ deliver, room: () => routes.room } as Inlet);
  const { url, metrics } = await serve('auto', receiver.endpoints);
  const post = (body: unknown, headers = {}, query = '', method = 'POST') =>
    call(`${url}/transport/http/receivers/in/messages${query}`, { method, body, headers });
  const requests = () => [...metrics.collect()].find(({ name }) => name === 'http_requests_total')?.value;
  return { receiver, messages, routes, post, requests };
}

test('an envelope gives the subject, id, headers and expiry, and its payload keeps its digits', async () => {
  const { post, messages } = await receiving();
  const expires = new Date(Date.now() + 3_600_000).toISOString();
  const reply = await post(`\ufeff{"Subject":"a/b", "payload": {"n":9007199254740993, "t":21.50} ,\r\n"id":"m1",
    "headers":{"site":"shed","try":2,"none":null,"X-Bridge.route":"x"},"expires_at":"${expires}"}`);
  expect([reply.status, reply.json()]).toEqual([200, { status: 'accepted' }]);
  const [message] = messages as [Message];
  expect([message.subject, message.id, message.headers]).toEqual(['a/b', 'm1', { site: 'shed', try: '2' }]);
  expect(message.payload.toString()).toBe('{"n":9007199254740993, "t":21.50}');
  expect(((message.expiresAt ?? 0) - steadyNow()) / 3_600_000).toBeCloseTo(1, 1);
});

test.each([
  ['', /JSON object/],
  ['[1]', /JSON object/],
  ['{"subject":"a"} x', /JSON object/],
  ['{"payload":1}', /subject is required/],
  ['{"subject":5}', /subject must be a string/],
  ['{"subject":"a/#"}', /wildcard/],
  ['{"subject":"a","value":21}', /"value" would be lost/],
  ['{"subject":"a","headers":[]}', /headers must be an object/],
  ['{"subject":"a","ts":1798880400}', /not seconds/],
  ['{"subject":"a","ts":"2h"}', /RFC 3339/],
  ['{"subject":"a","payload":1,"encoding":"text"}', /payload must be a string/],
  ['{"subject":"a","payload":"a b","encoding":"base64"}', /not base64/],
  ['{"subject":"a",}', /JSON object/],
  ['{"subject":"a","expires_at":"tomorrow"}', /RFC 3339/],
])('the envelope %s is refused with its cause', async (body, cause) => {
  const { post, messages } = await receiving();
  const reply = await post(body);
  expect([reply.status, reply.json().error, messages]).toEqual([400, expect.stringMatching(cause), []]);
});

const envelope = (more: object) => JSON.stringify({ subject: 'a', payload: 1, ...more });
const manyHeaders = (length: number) => Object.fromEntries(Array.from({ length }, (_, n) => [n, '']));

test.each<[string, number, (size: number) => [string, object?]]>([
  ['id is longer than 256', 256, (size) => [envelope({ id: 'i'.repeat(size) })]],
  ['more than 128 headers', 128, (size) => [envelope({ headers: manyHeaders(size) })]],
  ['limit of 65536 bytes', 65_536, (size) => [envelope({ headers: { a: 'x'.repeat(size - 8) } })]],
  ['longer than 65535 bytes', 65_535, (size) => [envelope({ subject: 's'.repeat(size) })]],
  ['Idempotency-Key is longer than 256', 256, (size) => [envelope({}), { 'Idempotency-Key': 'k'.repeat(size) }]],
  ['limit of 1048576 bytes', 1 << 20, (size) => [envelope({}).padEnd(size), { Connection: 'keep-alive' }]],
])('the limit "%s" is exact', async (cause, limit, request) => {
  const { post, messages } = await receiving();
  expect((await post(...request(limit))).status).toBe(200);
  expect((await post(...request(limit + 1))).text).toContain(cause);
  expect(messages).toHaveLength(1);
});

test('past 16 MiB of requests that wait for room, the next is refused, and those that waited go in order', async () => {
  const { post, messages, routes } = await receiving({ format: 'raw', max_dispatch_duration: '1ms' });
  const room = deferred();
  routes.room = room.promise;
  const statuses = [];
  for (let n = 0; n <= 16; n++) statuses.push((await post(Buffer.alloc(1 << 20, n))).status);
  expect(statuses).toEqual([...Array(16).fill(504), 503]);
  routes.room = undefined;
  room.resolve();
  await waitFor(() => messages.length === 16);
  expect(messages.map(({ payload }) => payload[0])).toEqual([...Array(16).keys()]);
});

test('a reload does not wait for a held request, which is still answered', async () => {
  const { post, messages, routes, receiver } = await receiving({ format: 'raw' });
  const delivery = deferred();
  routes.delivery = delivery.promise;
  const reply = post('1');
  await waitFor(() => messages.length);
  await receiver.stop(new AbortController().signal, true);
  delivery.resolve();
  expect((await reply).status).toBe(200);
});

test('a raw body is the payload, within its limit and behind its key', async () => {
  const key = 'a-key-for-publishers';
  const { post, messages } = await receiving({ format: 'raw', max_body_size: 4 }, key);
  const bytes = Buffer.from([0, 0xff, 0xfe, 0x0a]);
  expect((await post(bytes)).status).toBe(401);
  expect((await post('12345', { 'X-API-Key': key })).status).toBe(413);
  await post(bytes, { 'X-API-Key': key });
  await post('', {}, `?subject=a/b&token=${key}`);
  expect(messages.map(({ subject, payload }) => [subject, payload])).toEqual([
    ['in', bytes],
    ['a/b', Buffer.alloc(0)],
  ]);
});

test('an Idempotency-Key delivers once within the window, and cannot hide another message', async () => {
  const { post, messages } = await receiving({ format: 'raw', dedup_window: 2 });
  const send = (key: string, body = key) => post(body, { 'Idempotency-Key': key });
  await send('a');
  expect(await send('a')).toMatchObject({ status: 200, headers: { 'idempotent-replayed': 'true' } });
  expect((await send('a', 'other')).status).toBe(422);
  for (const key of 'bcca') await send(key);
  expect(messages.map(({ payload }) => payload.toString()).join('')).toBe('abca');
});

test('a repeat shares the fate of the first attempt, and may be tried again if that fails', async () => {
  const { post, messages, routes, requests } = await receiving({ format: 'raw' });
  const send = () => post('1', { 'Idempotency-Key': 'k' });
  const delivery = deferred();
  routes.delivery = delivery.promise;
  const replies = [send(), send()];
  await waitFor(() => requests() === 2);
  delivery.reject(new StoreFullError('the outbox is full'));
  for (const reply of replies)
    expect(await reply).toMatchObject({ status: 503, text: expect.stringContaining('full') });
  routes.delivery = undefined;
  expect([(await send()).status, messages.length]).toEqual([200, 2]);
});

test('a request waits for room, times out with 504, and is refused after a stop', async () => {
  const { post, messages, routes, receiver } = await receiving({ format: 'raw', max_dispatch_duration: '20ms' });
  const room = deferred();
  routes.room = room.promise;
  expect([(await post('1')).status, messages.length]).toEqual([504, 0]);
  const stopped = receiver.stop(new AbortController().signal, false);
  expect((await post('2')).status).toBe(503);
  routes.room = undefined;
  room.resolve();
  await stopped;
  expect(messages).toHaveLength(1);
});

test('beyond loopback a receiver needs a key or public: true, and paths cannot clash', async () => {
  const load = (listen: string, ...options: object[]) => {
    const receivers = options.map((one, index) => ({ id: `in${index}`, transport: 'http', options: one }));
    const config = {
      bridge: { id: 'test' },
      http: { listen },
      receivers,
      senders: [{ id: 'out', transport: 'http' }],
      bindings: [{ id: 'to-out', sender_id: 'out' }],
      routes: receivers.map(({ id }) => ({ id, receiver_id: id, bindings: ['to-out'] })),
    };
    return loadConfig(JSON.stringify(config), { file: 'bridge.yaml', secrets: 'skip' });
  };
  await load('127.0.0.1:80', {});
  await load('0.0.0.0:80', { public: true }, { api_key: 'a-key-for-publishers' });
  await expect(load('0.0.0.0:80', {})).rejects.toThrow(/needs an api_key/);
  await expect(load('127.0.0.1:80', { path: '/in' }, { path: '/in/' })).rejects.toThrow(/"in0" already has the path/);
  for (const path of ['/api/v1/admin/x', '/api/v1/openapi.json', '/api/v1/history/a'])
    await expect(load('127.0.0.1:80', { path })).rejects.toThrow(/own API/);
});

test("a stream's event, posted as an envelope, keeps its time and its bytes", async () => {
  const { post, messages } = await receiving();
  await post(envelope({ ts: 1_798_880_400_123, age_unknown: true, encoding: 'text', payload: 'ON' }));
  await post(envelope({ ts: '2027-01-02T10:00:00+01:00', encoding: 'base64', payload: '/wA=' }));
  expect(messages.map(({ receivedAt, ageUnknown, payload }) => [receivedAt, ageUnknown, [...payload]])).toEqual([
    [1_798_880_400_123, true, [0x4f, 0x4e]],
    [1_798_880_400_000, false, [0xff, 0]],
  ]);
});

test('a form or a query becomes JSON fields, without the key', async () => {
  const key = 'the-key-of-the-station';
  const { post, messages } = await receiving({ format: 'form' }, key);
  await post('tempf=71.20&id=007&mac=12e4&when=2027-01-02+09%3A00&tag=a&tag=-2\r\n', {}, `?token=${key}&site=%22`);
  await post(undefined, {}, `?subject=shelly/door&token=${key}&state=open&__proto__=1`, 'GET');
  expect(messages.map(({ subject, payload }) => [subject, payload.toString()])).toEqual([
    ['in', '{"site":"\\"","tempf":71.20,"id":"007","mac":"12e4","when":"2027-01-02 09:00","tag":["a",-2]}'],
    ['shelly/door', '{"state":"open","__proto__":1}'],
  ]);
  expect((await post(undefined, {}, '?state=open', 'GET')).status).toBe(401);
  expect((await post('', {}, `?token=${key}`)).status).toBe(400);
  expect((await post('{"a":1}', {}, `?token=${key}`)).status).toBe(415);
  expect(messages.length).toBe(2);
});

test('neither HEAD nor a link on a foreign page publishes to a form receiver', async () => {
  const { post, messages } = await receiving({ format: 'form' });
  expect((await post(undefined, {}, '?a=1', 'HEAD')).status).toBe(405);
  for (const headers of [{ Referer: 'http://foreign.test/page' }, { 'Sec-Fetch-Site': 'cross-site' }]) {
    expect((await post(undefined, headers, '?a=1', 'GET')).status).toBe(403);
  }
  expect(messages).toEqual([]);
});

test.each(['envelope', 'raw', 'form'])('a %s receiver takes a body that says it is raw', async (format) => {
  const { post, messages } = await receiving({ format });
  await post('ON', { 'Content-Type': 'application/vnd.edgebridge.raw' }, '?subject=cmnd/pump');
  expect(messages.map(({ subject, payload }) => `${subject} ${payload}`)).toEqual(['cmnd/pump ON']);
});

test('through a proxy, a path needs a key or `public: true`', async () => {
  const KEY = 'the-key-of-this-receiver';
  const [local, open, keyed] = [await receiving(), await receiving({ public: true }), await receiving({}, KEY)];
  const body = '{"subject":"a"}';
  for (const headers of [{ 'X-Forwarded-For': '192.0.2.7' }, { Host: '192.0.2.1' }]) {
    const refused = await local.post(body, headers);
    expect([refused.status, refused.json().error]).toEqual([403, expect.stringContaining('through a proxy')]);
    expect((await local.post(body, { ...headers, 'X-API-Key': ADMIN_KEY })).status).toBe(200);
    expect((await open.post(body, headers)).status).toBe(200);
    expect((await keyed.post(body, { ...headers, 'X-API-Key': KEY })).status).toBe(200);
  }
  expect((await local.post(body)).status).toBe(200);
  expect(local.messages).toHaveLength(3);
});
