import { readdirSync, statSync } from 'node:fs';
import { expect, test } from 'vitest';
import { shippedConfig, startGateway } from '../support/gateway.ts';
import { connectMqtt } from '../support/mqtt.ts';
import { waitFor } from '../support/wait.ts';

const tile = (subject: string) => ({ subject, field: '$', kind: 'chart' });

/** Collects a stream's text, and says when it has ended. */
async function read(url: string) {
  const response = await fetch(url);
  const seen = { status: response.status, text: '', ended: false };
  const collect = async () => {
    for await (const chunk of response.body ?? []) seen.text += Buffer.from(chunk);
  };
  collect()
    .catch(() => {})
    .then(() => Object.assign(seen, { ended: true }));
  return seen;
}

test('the console is served under a strict policy, compressed, and within its size budget', async () => {
  const gateway = await startGateway(shippedConfig());
  const page = await fetch(gateway.url);
  expect(page.headers.get('content-security-policy')).toMatch(
    /^default-src 'none'; script-src 'self'; style-src 'self'/,
  );
  expect(page.headers.get('content-encoding')).toBe('gzip');
  const html = await page.text();
  expect(html).not.toMatch(/https?:/);
  expect(await (await fetch(gateway.url, { headers: { 'accept-encoding': 'gzip;q=0' } })).text()).toBe(html);
  const again = await fetch(gateway.url, { headers: { 'if-none-match': page.headers.get('etag') as string } });
  expect(again.status).toBe(304);
  const sizes = readdirSync('dist/web').map((name) => (name.endsWith('.gz') ? statSync(`dist/web/${name}`).size : 0));
  expect(sizes.reduce((sum, size) => sum + size)).toBeLessThan(120_000);
});

test('topics are listed whether routed or not, and retained ones return after a restart', async () => {
  const gateway = await startGateway({ ...shippedConfig(), history: undefined });
  const device = await connectMqtt(gateway.mqttPort);
  await device.publishAsync('sensors/temperature/a', '{"value":21.50}', { qos: 1 });
  await device.publishAsync('unrouted/Tür', 'ÖFFEN', { qos: 1, retain: true });
  await device.publishAsync('binary', Buffer.from([0xff, 0]), { qos: 1 });
  await device.publishAsync('deleted', '1', { qos: 1, retain: true });
  await device.publishAsync('deleted', '', { qos: 1, retain: true });
  const listed = async () => (await gateway.adminJson('/topics')).topics.map(({ subject, text }) => [subject, text]);
  expect(await listed()).toEqual([
    ['sensors/temperature/a', '{"value":21.50}'],
    ['unrouted/Tür', 'ÖFFEN'],
    ['binary', undefined],
  ]);
  for (const path of [
    '/api/v1/admin/topics',
    '/api/v1/admin/boards',
    '/api/v1/admin/streams/sse-other/key',
    '/events?stream=$console',
  ]) {
    expect((await fetch(gateway.url + path)).status).toBe(401);
  }

  await gateway.restart();
  expect((await gateway.adminJson('/topics')).topics).toMatchObject([{ text: 'ÖFFEN', restored: true }]);
  await (await connectMqtt(gateway.mqttPort)).publishAsync('unrouted/Tür', 'ZU', { qos: 1 });
  expect((await gateway.adminJson('/topics')).topics[0]).not.toHaveProperty('restored');
});

test('the largest list of topics goes to many consoles at once from a small heap, though some never read it', async () => {
  const gateway = await startGateway({ broker: {} }, { nodeArgs: ['--max-old-space-size=48'] });
  const device = await connectMqtt(gateway.mqttPort);
  // Each of these bytes takes six in JSON.
  for (let n = 0; n < 230; n++) await device.publishAsync(`${n}`, '\x01'.repeat(16_384), { qos: 1 });
  await device.publishAsync('large', 'x'.repeat(16_385), { qos: 1 });
  const [reply] = await Promise.all(Array.from({ length: 20 }, () => gateway.admin('/topics')));
  const { topics } = await reply.json();
  expect(topics.map(({ text }) => text?.length)).toEqual([...Array(230).fill(16_384), undefined]);
  expect((await gateway.adminJson('/system')).memory.rss_bytes).toBeLessThan(256e6);
});

test('32 boards of 48 tiles are taken, and no more', async () => {
  const gateway = await startGateway({});
  const json = { name: 'n'.repeat(80), tiles: Array(48).fill(tile('s'.repeat(1024))) };
  for (let n = 0; n < 32; n++) await gateway.adminJson('/boards', { json });
  const reply = await gateway.admin('/boards', { json });
  expect([reply.status, await reply.json()]).toEqual([409, { error: expect.stringContaining('32 boards') }]);
});

test("a board's key reads that board's subjects and nothing else", async () => {
  const gateway = await startGateway(shippedConfig());
  const device = await connectMqtt(gateway.mqttPort);
  const { id, key } = await gateway.adminJson('/boards', { json: { name: 'Shed', tiles: [tile('a'), tile('#')] } });
  const other = await gateway.adminJson('/boards', { json: { name: 'Safe', tiles: [tile('private')] } });
  const stream = await read(`${gateway.url}/events?stream=$board/${id}&token=${key}&ready=1`);
  for (const subject of ['private', 'a']) await device.publishAsync(subject, '7', { qos: 1 });
  await waitFor(() => stream.text.includes('"subject":"a"'));
  expect(stream.text).not.toContain('private');

  const data = await (await fetch(`${gateway.url}/api/v1/boards/${id}?token=${key}`)).json();
  expect(data).toMatchObject({ name: 'Shed', topics: [{ subject: 'a', text: '7' }] });
  const elsewhere = [`/api/v1/boards/${other.id}?`, '/api/v1/boards/none?', '/api/v1/admin/topics?'];
  for (const path of [...elsewhere, `/events?stream=$board/${other.id}&`, '/events?stream=$console&']) {
    expect((await fetch(`${gateway.url}${path}token=${key}`, { headers: { 'x-api-key': key } })).status).toBe(401);
  }

  // What a removed tile showed cannot be replayed.
  const firstId = /^id: (.+)$/m.exec(stream.text)?.[1];
  await gateway.adminJson(`/boards/${id}`, { method: 'PUT', json: { name: 'Shed', tiles: [tile('b')] } });
  await waitFor(() => stream.text.includes('outdated'));
  const resumed = await read(
    `${gateway.url}/events?stream=$board/${id}&token=${key}&snapshot=1&ready=1&last_event_id=${firstId}`,
  );
  await waitFor(() => resumed.text.includes('event: heartbeat'));
  expect(resumed.text).not.toContain('"subject":"a"');

  expect((await gateway.admin(`/boards/${id}/key?version=1`, { method: 'POST' })).status).toBe(409);
  const renewed = await gateway.adminJson(`/boards/${id}/key`, { method: 'POST' });
  await waitFor(() => resumed.ended);
  await gateway.kill();
  await gateway.restart();
  expect((await read(`${gateway.url}/events?stream=$board/${id}&token=${key}`)).status).toBe(401);
  expect((await read(`${gateway.url}/events?stream=$board/${id}&token=${renewed.key}`)).status).toBe(200);
});

test('bad boards and patterns are refused with the cause', async () => {
  const gateway = await startGateway(shippedConfig());
  const cases = [
    ['/boards', {}, 'name must be text'],
    ['/boards', { name: 'a', key: 'chosen' }, 'unknown field'],
    ['/boards', { name: 'a', tiles: Array(49).fill(tile('a')) }, 'at most 48'],
    ['/boards', { name: 'a', tiles: [{ ...tile('a'), field: 'value' }] }, 'payload path'],
    ['/boards', { name: 'a', tiles: [null] }, 'tiles.0 must be a JSON object'],
    ['/patterns/test', { pattern: '{"a":' }, 'not JSON'],
  ] as const;
  for (const [path, json, cause] of cases) {
    const reply = await gateway.admin(path, { json });
    expect([reply.status, await reply.json()]).toEqual([400, { error: expect.stringContaining(cause) }]);
  }
});

test("after a restart a silent sensor has its last values, age and interval, and a board's key reads its tiles' history", async () => {
  const gateway = await startGateway({ history: {} });
  const last = Date.now() - 600_000;
  const series = [
    { subject: 'shed', field: '$.t', readings: [3, 2, 1, 0].map((n) => [last - n * 60_000, 20 + n]) },
    { subject: 'shed', field: '$.door', readings: [[last - 900_000, 'open']] },
  ];
  await gateway.adminJson('/history/import', { json: { series } });
  const tiles = [{ ...tile('shed'), field: '$.t' }];
  const { key } = await gateway.adminJson('/boards', { json: { name: 'Shed', tiles } });
  await gateway.restart();
  const { topics, now } = await gateway.adminJson('/topics');
  expect(topics).toMatchObject([
    { text: '{"t":20}', every_ms: 60_000, earlier: [{ field: '$.door', text: '"open"' }] },
  ]);
  expect(Math.abs(now - topics[0].age_ms - last)).toBeLessThan(5000);
  const status = async (path: string) => (await fetch(`${gateway.url}/api/v1/${path}&token=${key}`)).status;
  expect(await status('readings?subject=shed&field=$.t')).toBe(200);
  for (const query of [
    'subject=shed&field=$.door',
    'subject=shed&format=csv',
    'subject=shed&field=$.t&topic=%23&format=csv',
  ]) {
    expect(await status(`readings?${query}`)).toBe(401);
  }
  expect(await status('series?subject=shed&field=$.t')).toBe(401);
});
