import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { get, request } from 'node:http';
import { createRequire } from 'node:module';
import { connect } from 'node:net';
import { hostname } from 'node:os';
import { Readable } from 'node:stream';
import { buffer } from 'node:stream/consumers';
import pino from 'pino';
import { describe, expect, test, vi } from 'vitest';
import { StoreFullError } from '../../src/core/errors.ts';
import { Metrics } from '../../src/core/metrics.ts';
import { deferred } from '../../src/core/waiting.ts';
import { listenerAddresses, servesBeyondLoopback } from '../../src/http/addresses.ts';
import { httpSchema } from '../../src/http/config.ts';
import { type Access, type Endpoint, HttpError } from '../../src/http/endpoint.ts';
import { HttpServer } from '../../src/http/server.ts';
import { cleanUp } from '../support/scratch.ts';
import { freePort } from '../support/server-process.ts';
import { waitFor } from '../support/wait.ts';
import { ADMIN_KEY, call, ENGINES, serve } from './harness.ts';

const OWN_KEY = 'the-own-key-of-one-part';
const MONITOR_KEY = 'the-monitor-key-of-this-test';

function endpoint(path: string, handle: Endpoint['handle'], more: Partial<Endpoint> = {}): Endpoint {
  return { method: 'GET', path, access: 'open', summary: `serves ${path}`, handle, ...more };
}
const ok = () => ({ json: { ok: true } });
const guarded = (path: string, access: Access) => endpoint(path, ok, { access });
const echo = endpoint('/echo', ({ body }) => ({ body }), { method: 'POST', maxBodyBytes: 300_000 });
const GUARDED = [
  guarded('/open', 'open'),
  guarded('/metrics', 'monitor'),
  guarded('/admin', 'admin'),
  guarded('/own', { key: OWN_KEY }),
  guarded('/same', { key: ADMIN_KEY }),
  guarded('/keyless', { key: undefined }),
  echo,
];

test('uWS runs natively where it has a binary, and its JavaScript imitation is never loaded', async () => {
  const { server } = await serve('auto', [], { stream_listen: '127.0.0.1:0' });
  if (process.versions.node.startsWith('20.')) expect(server.engine).toBe('uws');
  expect(server.engine).toBe(ENGINES[0]);
  const loaded = Object.keys(createRequire(import.meta.url).cache);
  expect(loaded.filter((file) => /uws-js-unofficial.*\.js$/.test(file))).toEqual([]);
});

describe.each(ENGINES)('the %s engine', (engine) => {
  test('routes by method and path, preferring literal segments', async () => {
    const { url } = await serve(engine, [
      endpoint('/things/{id}', ({ params, query, remoteAddress }) => ({
        json: [params, query.get('a'), remoteAddress],
      })),
      endpoint('/things/all', () => ({ body: 'all' })),
      endpoint('/things/{name}', () => ({ status: 204 }), { method: 'DELETE' }),
    ]);
    expect((await call(`${url}/things/a%2Fb%20%C3%BC?a=1%262`)).json()).toEqual([{ id: 'a/b ü' }, '1&2', '127.0.0.1']);
    expect((await call(`${url}/things/all/`)).text).toBe('all');
    expect((await call(`${url}/things/all`, { method: 'DELETE' })).status).toBe(204);
    expect(await call(`${url}/things/all`, { method: 'HEAD' })).toMatchObject({ status: 200, text: '' });
    expect(await call(`${url}/things/x`, { method: 'PUT' })).toMatchObject({
      status: 405,
      headers: { allow: 'GET, DELETE' },
    });
    expect((await call(`${url}/things`)).status).toBe(404);
    expect((await call(`${url}/things/%E0`)).status).toBe(400);
  });

  test('turns errors into statuses, and keeps the cause of a fault out of the reply', async () => {
    const failing = (error: Error) => () => Promise.reject(error);
    const { url, logs } = await serve(engine, [
      endpoint('/told', failing(new HttpError(409, 'taken'))),
      endpoint('/full', failing(new StoreFullError('the disk is full'))),
      endpoint('/fault', failing(new Error('private detail'))),
      endpoint('/forged', () => ({ headers: { Location: '/\r\nSet-Cookie: a=b' } })),
    ]);
    expect(await call(`${url}/told`)).toMatchObject({ status: 409, text: '{"error":"taken"}\n' });
    expect((await call(`${url}/full`)).status).toBe(503);
    const fault = await call(`${url}/fault`);
    expect([fault.status, fault.text.includes('private')]).toEqual([500, false]);
    expect(logs.join()).toContain('private detail');
    const forged = await call(`${url}/forged`);
    expect([forged.status, forged.headers['set-cookie']]).toEqual([500, undefined]);
  });

  test('reads a body of any framing, and refuses one past the limit', async () => {
    const { url } = await serve(engine, [echo]);
    for (const headers of [{}, { 'Transfer-Encoding': 'chunked' }]) {
      for (const size of [0, 1, 300_000]) {
        const body = randomBytes(size);
        expect((await call(`${url}/echo`, { method: 'POST', headers, body })).bytes.equals(body)).toBe(true);
      }
      const keepAlive = { ...headers, Connection: 'keep-alive' };
      const refused = await call(`${url}/echo`, { method: 'POST', headers: keepAlive, body: Buffer.alloc(300_001) });
      expect([refused.status, refused.json().error]).toEqual([413, expect.stringContaining('300000 bytes')]);
    }
  });

  test('a body that is cut short reaches no handler', async () => {
    const handle = vi.fn(ok);
    const { url, port } = await serve(engine, [endpoint('/in', handle, { method: 'POST' })]);
    const socket = connect(port, '127.0.0.1').resume();
    socket.end('POST /in HTTP/1.1\r\nHost: localhost\r\nContent-Length: 10\r\n\r\n12345');
    await once(socket, 'close');
    await call(`${url}/in`, { method: 'POST', body: 'whole' });
    expect(handle).toHaveBeenCalledTimes(1);
  });

  test('streams a large body intact to a reader that pauses', async () => {
    const chunks = [5_000_000, 1, 70_000, 3_000_000, 10].map((size) => randomBytes(size));
    const { url } = await serve(engine, [endpoint('/file', () => ({ body: Readable.from(chunks) }))]);
    const [response] = await once(get(`${url}/file`, { agent: false }), 'response');
    await call(`${url}/other`);
    expect((await buffer(response)).equals(Buffer.concat(chunks))).toBe(true);
  });

  test('closes the source of a body when its reader leaves', async () => {
    const source = new Readable({ read: () => source.push(Buffer.alloc(65_536)) });
    const { url } = await serve(engine, [endpoint('/file', () => ({ body: source }))]);
    const [response] = await once(get(`${url}/file`, { agent: false }), 'response');
    response.destroy();
    await waitFor(() => source.destroyed);
  });

  test('each key opens what it should and no more', async () => {
    const { url, logs } = await serve(engine, GUARDED, { monitor_api_key: MONITOR_KEY });
    const opened = async (headers: object, query = '') => {
      const paths = ['open', 'keyless', 'metrics', 'own', 'same', 'admin'];
      const replies = await Promise.all(paths.map((path) => call(`${url}/${path}${query}`, { headers })));
      return paths.filter((_, index) => replies[index]?.status === 200).join(' ');
    };
    expect(await opened({})).toBe('open keyless');
    expect(await opened({ 'X-API-Key': `${OWN_KEY}x` })).toBe('open keyless');
    expect(await opened({ 'X-API-Key': OWN_KEY })).toBe('open keyless own');
    expect(await opened({}, `?token=other&token=${OWN_KEY}`)).toBe('open keyless own');
    expect(await opened({ Authorization: `bearer ${MONITOR_KEY}` })).toBe('open keyless metrics');
    expect(await opened({ Authorization: `Bearer ${ADMIN_KEY}` })).toBe('open keyless metrics own same admin');
    expect(await opened({}, `?token=${ADMIN_KEY}&token=${MONITOR_KEY}`)).toBe('open keyless');
    expect((await call(`${url}/own`)).headers['www-authenticate']).toMatch(/^Bearer /);
    expect(logs.join()).toContain('HTTP request denied');
    expect(logs.join()).not.toMatch(/key-of/);
  });

  test('only pages from its own or a named origin may call, key or no key', async () => {
    const { url, port } = await serve(engine, GUARDED, { cors_origins: 'HTTP://Panel.lan:80/, https://b.lan' });
    const from = (Origin: string, method = 'POST') =>
      call(`${url}/echo`, { method, headers: { Origin, 'X-API-Key': ADMIN_KEY } });
    expect((await from(`http://127.0.0.1:${port}`)).status).toBe(200);
    expect(await from('http://panel.lan')).toMatchObject({
      status: 200,
      headers: { 'access-control-allow-origin': 'http://panel.lan', vary: 'Origin' },
    });
    const asking = { Origin: 'http://panel.lan', 'Access-Control-Request-Headers': 'hx-request,x-api-key' };
    expect((await call(`${url}/echo`, { method: 'OPTIONS', headers: asking })).headers).toMatchObject({
      'access-control-allow-headers': 'hx-request,x-api-key',
      'access-control-allow-credentials': 'true',
    });
    for (const origin of ['http://panel.lan:81', 'http://127.0.0.1:1', 'null']) {
      for (const reply of [await from(origin), await from(origin, 'OPTIONS')]) {
        expect([reply.status, reply.headers['access-control-allow-origin']]).toEqual([403, undefined]);
      }
    }
  });

  test('a request with no key needs a host name that rebinding cannot produce', async () => {
    const { url } = await serve(engine, GUARDED, { allowed_hosts: ['Shed.example.org'] });
    const status = async (Host: string, more = {}, path = '/keyless') =>
      (await call(url + path, { headers: { Host, ...more } })).status;
    const own = hostname().split('.')[0];
    for (const host of ['localhost:1', '10.0.0.7', '[::1]:80', hostname(), `${own}.local.:80`, 'shed.EXAMPLE.org']) {
      expect([host, await status(host)]).toEqual([host, 200]);
    }
    for (const host of ['rebound.test', `${own}.rebound.test`, '127.0.0.1.rebound.test']) {
      expect([host, await status(host), await status(host, { 'X-API-Key': 'made-up' })]).toEqual([host, 403, 403]);
    }
    expect(await status('rebound.test', { 'X-API-Key': ADMIN_KEY })).toBe(200);
    expect(await status('rebound.test', {}, `/own?token=${OWN_KEY}`)).toBe(200);
  });

  test('an authenticator sees a cookie only from the same origin', async () => {
    const { url } = await serve(engine, GUARDED, { cors_origins: ['http://panel.lan'] }, [
      ({ cookie }) => cookie === 'login=1',
    ]);
    const status = async (more: object) =>
      (await call(`${url}/admin`, { headers: { Cookie: 'login=1', ...more } })).status;
    expect(await status({ 'Sec-Fetch-Site': 'same-origin' })).toBe(200);
    expect(await status({ Origin: url })).toBe(200);
    expect(await status({ 'Sec-Fetch-Site': 'same-site' })).toBe(401);
    expect(await status({ Origin: 'http://panel.lan' })).toBe(401);
  });

  test('admin_addr takes the admin API off the main listener, and monitor_addr serves monitoring alone', async () => {
    const { server } = await serve(engine, GUARDED, { admin_addr: '127.0.0.1:0', monitor_addr: '127.0.0.1:0' });
    const statuses = (port?: number) =>
      Promise.all(
        ['own', 'metrics', 'admin'].map(async (path) => {
          return (await call(`http://127.0.0.1:${port}/${path}`, { headers: { 'X-API-Key': ADMIN_KEY } })).status;
        }),
      );
    expect(await statuses(server.address?.port)).toEqual([200, 200, 404]);
    expect(await statuses(server.adminAddress?.port)).toEqual([200, 200, 200]);
    expect(await statuses(server.monitorAddress?.port)).toEqual([404, 200, 404]);
  });

  test('a taken port or a clash of paths is a clear error that changes nothing', async () => {
    const [first, second] = [await serve(engine, GUARDED), await serve(engine, GUARDED)];
    const keepingItsPort = await first.prepare({});
    await expect(second.prepare({ listen: `127.0.0.1:${first.port}` })).rejects.toThrow(/http\.listen.*already in use/);
    keepingItsPort.commit();
    await expect(second.prepare({}, [...GUARDED, guarded('/open/', 'admin')])).rejects.toThrow(/used twice/);
    await (await second.prepare({}, [])).abort();
    expect((await call(`${second.url}/open`)).status).toBe(200);
  });

  test('a listener that moves takes its connections with it', async () => {
    const source = new Readable({ read() {} });
    source.push('begun');
    const { url, apply } = await serve(engine, [endpoint('/file', () => ({ body: source }))]);
    const [response] = await once(get(`${url}/file`, { agent: false }), 'response');
    response.on('error', () => {});
    await apply({ allowed_hosts: ['unrelated.lan'] });
    await call(`${url}/other`);
    expect(source.destroyed).toBe(false);
    await apply({ listen: '127.0.0.2:0' });
    await waitFor(() => source.destroyed);
  });

  test('while it starts, an EventSource gets a lost connection to retry, not a 503', async () => {
    const server = new HttpServer({ log: pino({ enabled: false }), metrics: new Metrics() });
    cleanUp(() => server.stop(AbortSignal.abort()));
    const listen = `127.0.0.1:${await freePort()}`;
    const change = await server.prepare({ http: httpSchema.parse({ listen, engine }), endpoints: [], configDir: '.' });
    expect((await call(`http://${listen}/`)).status).toBe(503);
    await expect(call(`http://${listen}/`, { headers: { Accept: 'text/event-stream' } })).rejects.toThrow();
    change.commit();
  });

  test('stopping waits for replies that are under way', async () => {
    const answer = deferred<{ body: string }>();
    const slow = vi.fn(() => answer.promise);
    const { url, server } = await serve(engine, [endpoint('/slow', slow)]);
    const reply = call(`${url}/slow`);
    await waitFor(() => slow.mock.calls.length);
    const stopped = server.stop(new AbortController().signal);
    answer.resolve({ body: 'late' });
    expect((await reply).text).toBe('late');
    await stopped;
    expect((await once(request(`${url}/slow`).end(), 'error'))[0].code).toMatch(/^ECONN/);
  });
});

test('listeners default to loopback, and the environment moves only those with no host', () => {
  const hosts = (http: object) => [...listenerAddresses(httpSchema.parse(http)).values()].map(({ host }) => host);
  expect(hosts({ admin_addr: ':8080', monitor_addr: ':8081' })).toEqual(['127.0.0.1', '127.0.0.1']);
  expect(hosts({ admin_addr: '0.0.0.0:8080' })).toEqual(['0.0.0.0']);
  expect(hosts({ listen: '0.0.0.0:8080', admin_addr: ':8080' })).toEqual(['0.0.0.0']);
  expect(servesBeyondLoopback(httpSchema.parse({ monitor_addr: '0.0.0.0:9' }))).toBe(false);
  vi.stubEnv('EDGEBRIDGE_DEFAULT_HOST', '0.0.0.0');
  expect(hosts({})).toEqual(['0.0.0.0']);
  expect(hosts({ listen: '127.0.0.1:8080' })).toEqual(['127.0.0.1']);
  expect(servesBeyondLoopback(httpSchema.parse({}))).toBe(true);
  vi.unstubAllEnvs();
});

test.each(['*', 'panel.lan', 'http://panel.lan/page', 'http://*.lan'])('cors_origins refuses %s', (origin) => {
  expect(httpSchema.safeParse({ cors_origins: [origin] }).error?.message).toContain('is not an origin');
});
