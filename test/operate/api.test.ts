import { setTimeout as sleep } from 'node:timers/promises';
import { Ajv2020 } from 'ajv/dist/2020.js';
import { expect, test } from 'vitest';
import { Metrics } from '../../src/core/metrics.ts';
import { LoopDelay } from '../../src/features/admin/process-metrics.ts';
import { renderMetrics } from '../../src/features/admin/prometheus.ts';
import { ADMIN_KEY, type Loose, runCli, startGateway } from '../support/gateway.ts';
import { freePort } from '../support/server-process.ts';
import { openStream } from '../support/sse.ts';
import { fromMqtt, pipeline, toStream } from '../support/uplink-configs.ts';
import { waitFor } from '../support/wait.ts';
import { health, publish, streamsConfig, streamsText } from './support.ts';

const MONITOR_KEY = 'monitor-key-for-the-tests';

test('a dead uplink is degraded and not subscribed, yet live and ready; open paths name nothing', async () => {
  const login = { username: 'pi', password: 'uplink-password' };
  const gateway = await startGateway(pipeline([fromMqtt(await freePort(), login), toStream()]));
  await waitFor(async () => (await health(gateway)).status === 'degraded');
  expect(await health(gateway)).toEqual({ status: 'degraded', causes: ['link_down'] });
  const paths = [
    'live',
    'ready',
    'health',
    'ready?level=connected',
    'ready?level=subscribed',
    'ready?level=full',
    'ready?level=toString',
  ];
  const responses = await Promise.all(paths.map((path) => fetch(`${gateway.url}/api/v1/monitor/${path}`)));
  expect(responses.map(({ status }) => status)).toEqual([200, 200, 200, 503, 503, 503, 400]);
  const deep = JSON.stringify(await gateway.adminJson('/api/v1/monitor/deephealth'));
  expect(deep).toContain('session upstream is down');
  expect(deep).not.toContain(login.password);
});

test('the OpenAPI description lists what is served, and every path needs the key that it says', async () => {
  const gateway = await startGateway(streamsConfig(['a'], { http: { monitor_api_key: MONITOR_KEY } }));
  const { openapi, paths } = await gateway.adminJson('/api/v1/openapi.json');
  expect(openapi).toBe('3.1.0');
  expect(paths['/events/a'].get.security).toEqual([]);
  expect(paths['/api/v1/admin/dlq/messages/{id}'].get.parameters).toMatchObject([{ name: 'id', in: 'path' }]);

  const operations = Object.entries<Loose>(paths).flatMap(([path, methods]) =>
    Object.entries<Loose>(methods).map(([method, operation]) => ({ path, method: method.toUpperCase(), operation })),
  );
  const names = operations.flatMap(({ operation }) => operation.operationId ?? []);
  expect(new Set(names).size).toBe(names.length);
  const status = async (method: string, path: string, key = '') =>
    (await fetch(gateway.url + path.replace(/\{\w+\}/g, '1'), { method, headers: { 'x-api-key': key } })).status;
  for (const { path, method } of operations.filter(({ path }) => path.startsWith('/api/v1/admin'))) {
    expect(await status(method, path), path).toBe(401);
    expect([401, 403], path).toContain(await status(method, path, MONITOR_KEY));
    expect(await status(method, `${path}?token=${ADMIN_KEY}`), path).toBe(401);
  }
  for (const path of ['/metrics', '/api/v1/monitor/topology', '/api/v1/monitor/routes', '/api/v1/monitor/deephealth']) {
    expect([await status('GET', path), await status('GET', path, MONITOR_KEY)], path).toEqual([401, 200]);
  }
});

test('real requests and answers fit the schemas of the OpenAPI description', async () => {
  const gateway = await startGateway(streamsConfig(['a']));
  await publish(gateway, 'sensors/lost', '1', '2');
  await gateway.reload(streamsConfig(['a', 'b']));
  await gateway.admin('/config', { method: 'PUT', body: 'oops: 1' });
  const { paths } = await gateway.adminJson('/api/v1/openapi.json');
  const { id } = (await gateway.adminJson('/dlq/messages')).messages[0];
  const ajv = new Ajv2020({ validateFormats: false });
  const samples = [
    { subject: 'sensors/a/x', payload: '1' },
    { ids: [id] },
    { since: '1h' },
    { confirm_purge_all: true },
    { sender_id: 'gone' },
  ];

  const described = Object.entries<Loose>(paths)
    .filter(([path]) =>
      /^\/metrics|\/monitor\/|\/admin\/(status|bridge|routes|system|backup|explain|config|dlq)/.test(path),
    )
    .flatMap(([path, methods]) =>
      Object.entries<Loose>(methods).map(([method, operation]) => ({ ...operation, path, method })),
    );
  expect(described.length).toBeGreaterThanOrEqual(26);
  for (const { path, method, requestBody, responses } of described) {
    const name = `${method} ${path}`;
    const takes = requestBody?.content['application/json']?.schema;
    const body = takes
      ? JSON.stringify(samples.find((sample) => ajv.validate(takes, sample)))
      : requestBody && streamsText(['a']);
    const response = await gateway.admin(path.replace('{id}', path.includes('dlq') ? id : 'sort'), { method, body });
    const [[type, { schema }]] = Object.entries<Loose>(responses['2XX'].content) as [[string, Loose]];
    expect([response.ok, response.headers.get('content-type')], name).toEqual([true, expect.stringContaining(type)]);
    const answer = await response.text();
    if (schema) expect(ajv.validate(schema, JSON.parse(answer)) || ajv.errors, name).toBe(true);
  }
});

test.each([
  ['PUT', '/config', 2 << 20, 422],
  ['POST', '/config/validate', 2 << 20, 200],
  ['POST', '/explain', 1 << 20, 400],
  ['POST', '/routes/sort/inject', 1 << 20, 400],
])('%s %s reads %i bytes, and no more', async (method, path, limit, status) => {
  const gateway = await startGateway(streamsConfig(['a']));
  const send = async (bytes: number) => (await gateway.admin(path, { method, body: '#'.repeat(bytes) })).status;
  expect([await send(limit), await send(limit + 1)]).toEqual([status, 413]);
});

test('metrics, topology and status count what passed', async () => {
  const gateway = await startGateway(streamsConfig(['a', 'b']));
  await openStream(`${gateway.url}/events/a`);
  await publish(gateway, 'sensors/a/x', '1', '2');
  await publish(gateway, 'sensors/nowhere', '3');

  const text = await (await gateway.admin('/metrics')).text();
  for (const line of [
    /^edgebridge_receiver_messages_total\{receiver="in"\} 3$/m,
    /^edgebridge_rule_matches_total\{.*route="sort",rule="1"\} 2$/m,
    /^edgebridge_sender_messages_total\{sender="a"\} 2$/m,
    /^edgebridge_stream_readers\{stream="a"\} 1$/m,
    /^edgebridge_dlq_messages 1$/m,
    /^edgebridge_store_file_bytes [1-9]/m,
    /^edgebridge_event_loop_delay_seconds\{stat="p99"\} \d/m,
  ]) {
    expect(text).toMatch(line);
  }
  const { parts, routes } = await gateway.adminJson('/api/v1/monitor/topology');
  expect(parts.find(({ id }: Loose) => id === 'a').counters).toMatchObject({
    sender_messages_total: 2,
    stream_readers: 1,
  });
  expect(routes).toMatchObject([{ id: 'sort', counters: { route_messages_total: 3 } }]);

  const { stdout } = await runCli(['status', '--url', gateway.url], { env: { EDGEBRIDGE_KEY: ADMIN_KEY } });
  expect(stdout).toMatch(/^receiver +in +broker +up +3/m);
  expect(stdout).toMatch(/^a +\/events\/a +1 +open$/m);
  expect(await runCli(['status', '--url', gateway.url])).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('--key'),
  });
});

test('event-loop delay shows a blocked loop', async () => {
  const metrics = new Metrics();
  const delay = new LoopDelay(metrics);
  await delay.sample();
  await sleep(150);
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 300);
  await sleep(20);
  await delay.sample();
  expect([...metrics.collect()].find(({ labels }) => labels.stat === 'max')?.value).toBeGreaterThan(0.19);
});

test('labels stay text, and the series of a name stand together', () => {
  const metrics = new Metrics();
  metrics.child({ id: 'a"\\\nb' }).counter('x_total', 'X.').value = 2;
  metrics.gauge('y', 'Y\n.', () => Number.POSITIVE_INFINITY);
  metrics.child({ id: 'c' }).counter('x_total', 'X.');
  expect(renderMetrics(metrics).split('\n')).toEqual([
    '# HELP edgebridge_y Y\\n.',
    '# TYPE edgebridge_y gauge',
    'edgebridge_y +Inf',
    '# HELP edgebridge_x_total X.',
    '# TYPE edgebridge_x_total counter',
    'edgebridge_x_total{id="a\\"\\\\\\nb"} 2',
    'edgebridge_x_total{id="c"} 0',
    '',
  ]);
});

test('explain sends nothing, inject does, and both refuse a bad body', async () => {
  const gateway = await startGateway(streamsConfig(['a', 'b']));
  const stream = await openStream(`${gateway.url}/events/b`);
  const { routes } = await gateway.adminJson('/explain', { json: { subject: 'sensors/b/1', payload: '1' } });
  expect(routes[0].deliveries).toMatchObject([{ sender_id: 'b' }]);
  await gateway.adminJson('/routes/sort/inject', { json: { subject: 'sensors/b/1', payload: '2' } });
  expect(await stream.waitForMessages(1)).toMatchObject([{ payload: 2 }]);
  expect((await gateway.admin('/routes/none/inject', { json: { subject: 's' } })).status).toBe(404);
  for (const json of [{}, [], { subject: 1 }, { subject: 's', headers: { a: 1 } }, { topic: 's' }]) {
    expect((await gateway.admin('/explain', { json })).status).toBe(400);
  }
  expect(await gateway.adminJson('/system')).toMatchObject({
    node: process.version,
    disk: { free_bytes: expect.any(Number) },
  });
});

test('admin_addr and monitor_addr get their own ports, and commands follow', async () => {
  const http = { admin_addr: `127.0.0.1:${await freePort()}`, monitor_addr: `127.0.0.1:${await freePort()}` };
  const gateway = await startGateway(streamsConfig(['a'], { http }));
  expect(gateway.ready).toMatchObject({ admin: http.admin_addr, monitor: http.monitor_addr });
  expect((await gateway.admin('/status')).status).toBe(404);
  expect((await fetch(`http://${http.monitor_addr}/api/v1/monitor/ready`)).status).toBe(200);
  expect((await gateway.cli(['status'])).code).toBe(0);
});
