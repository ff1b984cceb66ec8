import { connect } from 'node:net';
import { describe, expect, test } from 'vitest';
import { call, ENGINES } from '../http/harness.ts';
import { ADMIN_KEY, startGateway } from '../support/gateway.ts';
import { openStream } from '../support/sse.ts';
import { waitFor } from '../support/wait.ts';
import { hubConfig, post } from './hub.ts';

const [KEY, OTHER_KEY] = ['the-key-of-the-hub-stream', 'the-key-of-the-copy-stream'];
const payloads = (messages: { payload: unknown }[]) => messages.map(({ payload }) => payload);

describe.each(ENGINES)('streams on the %s engine', (engine) => {
  const http = { engine };

  test('the example is a whole jsonhub, with heartbeats', async () => {
    const gateway = await startGateway(hubConfig({ http, sender: { heartbeat_interval: '50ms' } }));
    const matcher = (__match__: string, value: unknown) => ({ __match__, value });
    const subscribe = (q: object) => openStream(`${gateway.url}/hub?${new URLSearchParams({ q: JSON.stringify(q) })}`);
    const equal = await subscribe({ age: 36, trade: 'Grower' });
    const loose = await subscribe({ age: matcher('greater-than', 36), trade: matcher('case-insensitive', 'grower') });
    const everything = await subscribe({});
    const values = ['text', [1], null, { age: 36, trade: 'Grower', site: {} }, { age: 50, trade: 'GROWER' }];
    for (const value of values) await post(gateway, value);

    expect(payloads(await everything.waitForMessages(5))).toEqual(values);
    expect(payloads(await equal.waitForMessages(1))).toEqual([values[3]]);
    expect(payloads(await loose.waitForMessages(1))).toEqual([values[4]]);
    expect((await equal.waitForEvent('heartbeat')).data.interval_ms).toBe(50);
    expect(equal.raw).toContain('\n: heartbeat\n\n');
    expect(equal.response.headers).toMatchObject({
      'content-type': 'text/event-stream',
      'cache-control': 'no-cache',
      'x-accel-buffering': 'no',
      'x-content-type-options': 'nosniff',
    });
  });

  test('keys, filters, snapshot and resume combine on one connection, and a restart gives a gap', async () => {
    const gateway = await startGateway(hubConfig({ http, sender: { api_key: KEY }, copy: { api_key: OTHER_KEY } }));
    const both = `${gateway.url}/events?stream=subscribers&stream=copy&topic=a/+&snapshot=1&token=${KEY}`;
    expect((await call(both)).status).toBe(401);
    expect((await call(`${both}&stream=none&token=${OTHER_KEY}`)).status).toBe(404);
    const open = (lastId = '') => openStream(both, { 'X-API-Key': OTHER_KEY, 'Last-Event-ID': lastId });
    const story = ({ events }: Awaited<ReturnType<typeof open>>) =>
      events.map(({ event, data }) => [event, data.stream, data.payload].join(' ').trim());

    await post(gateway, 1, 'a/x');
    const first = await open();
    await first.waitForEvent('snapshot');
    await post(gateway, 2, 'a/x');
    await first.waitForMessages(2);
    first.close();
    expect(story(first)).toEqual([
      'snapshot copy 1',
      'snapshot subscribers 1',
      'message subscribers 2',
      'message copy 2',
    ]);

    await post(gateway, 3, 'b/x');
    await post(gateway, 4, 'a/y');
    const second = await open(first.events[2]?.id);
    await second.waitForMessages(3);
    expect(story(second)).toEqual(['message copy 2', 'message subscribers 4', 'message copy 4']);

    await gateway.restart();
    expect([second.closed, second.response.complete]).toEqual([true, true]);
    await post(gateway, 5, 'a/x');
    const third = await open(second.events[2]?.id);
    await waitFor(() => third.events.length === 3);
    expect(story(third)).toEqual(['gap', 'snapshot copy 5', 'snapshot subscribers 5']);
    expect(JSON.stringify(gateway.logs)).not.toContain('the-key-of');
  });

  test("Python's requests, which waits for the end of each chunk, gets an event without waiting for the next", async () => {
    const gateway = await startGateway(hubConfig({ http }));
    const socket = connect(gateway.port('http'), '127.0.0.1').on('error', () => {});
    let wire = '';
    socket.on('data', (chunk) => {
      wire += chunk;
    });
    socket.write('GET /hub HTTP/1.1\r\nHost: localhost\r\nUser-Agent: python-requests/2.32.0\r\n\r\n');
    await waitFor(() => wire);
    await post(gateway, 1);
    await waitFor(() => wire.includes('"payload":1}\n\n\r\n'));
  });

  test('a full stream answers 503, or busy to a browser, until a reader leaves', async () => {
    const gateway = await startGateway(hubConfig({ http, sender: { max_clients: 1 } }));
    const holder = await openStream(`${gateway.url}/events?stream=subscribers&stream=copy`);
    expect(await call(`${gateway.url}/hub`)).toMatchObject({ status: 503, headers: { 'retry-after': '3' } });
    expect(await call(`${gateway.url}/hub`, { headers: { Accept: 'text/event-stream' } })).toMatchObject({
      status: 200,
      text: expect.stringMatching(/^retry: \d+\nevent: busy\ndata: \{"reason":"connection limit reached".*\n\n$/),
    });
    holder.close();
    await waitFor(async () => (await openStream(`${gateway.url}/hub`)).status === 200);
  });

  test('a reader that pauses gets whole events in order, a gap for the rest, and delays nobody', async () => {
    const gateway = await startGateway(
      hubConfig({ http, sender: { replay_buffer_size: '2MiB', write_timeout: '1m' } }),
    );
    const [slow, quick] = [await openStream(`${gateway.url}/hub`), await openStream(`${gateway.url}/hub`)];
    const patient = await openStream(`${gateway.url}/copy`);
    slow.response.pause();
    patient.response.pause();
    const numbers = (stream: typeof slow) => stream.messages().map(({ payload }) => payload.n);
    const all = Array.from({ length: 60 }, (_, n) => n);
    for (const n of all) {
      await post(gateway, { n, pad: 'x'.repeat(n % 2 ? 500_000 : 30_000) });
      await quick.waitForMessages(n + 1);
      if (n !== 27) continue;
      // More than the sockets hold, and less than the default ring. Nothing follows that would push its end out.
      patient.response.resume();
      await patient.waitForMessages(28);
    }
    slow.response.resume();
    expect((await slow.waitForEvent('gap')).data).toEqual({ reason: 'slow_reader' });
    const beforeGap = slow.messages().length;
    await post(gateway, { n: 60 });
    await slow.waitForMessages(beforeGap + 1);
    expect(numbers(slow)).toEqual([...all.slice(0, beforeGap), 60]);
    expect(numbers(quick).slice(0, 60)).toEqual(all);
    expect(gateway.logs.filter(({ msg }) => /slow reader/.test(msg))).toHaveLength(1);
  });

  test('a frozen reader is dropped after write_timeout', async () => {
    const gateway = await startGateway(hubConfig({ http, sender: { write_timeout: '100ms' } }));
    (await openStream(`${gateway.url}/hub`)).response.pause();
    for (let n = 0; n < 12; n++) await post(gateway, 'x'.repeat(1_000_000));
    await gateway.waitForLog(/within write_timeout/);
  });

  test('a reload keeps the readers and events of an edited stream, and a changed key ends only its users', async () => {
    const gateway = await startGateway(hubConfig({ http, sender: { api_key: KEY } }));
    const byKey = await openStream(`${gateway.url}/hub?token=${KEY}`);
    const byAdmin = await openStream(`${gateway.url}/hub`, { 'X-API-Key': ADMIN_KEY });
    const anonymous = await openStream(`${gateway.url}/copy`);
    await gateway.reload(hubConfig({ http, sender: { api_key: KEY, max_clients: 7 }, copy: { path: '/moved' } }));
    await post(gateway, 1);
    for (const reader of [byKey, byAdmin, anonymous]) await reader.waitForMessages(1);

    await gateway.reload(hubConfig({ http, sender: { api_key: OTHER_KEY }, copy: { api_key: KEY } }));
    await waitFor(() => byKey.closed && anonymous.closed);
    await post(gateway, 2);
    expect(payloads(await byAdmin.waitForMessages(2))).toEqual([1, 2]);
    const back = await openStream(`${gateway.url}/hub?token=${OTHER_KEY}&last_event_id=${byKey.events[0]?.id}`);
    expect(payloads(await back.waitForMessages(1))).toEqual([2]);

    const rotated = { ...http, admin_api_key: 'another-admin-key-entirely' };
    gateway.writeConfig(hubConfig({ http: rotated, sender: { api_key: OTHER_KEY } }));
    await waitFor(() => byAdmin.closed);
    await post(gateway, 3);
    await back.waitForMessages(2);

    await gateway.reload({ bridge: { id: 'jsonhub' }, http: rotated });
    await waitFor(() => back.closed);
  });
});

test('a stream may have the path /events, which still multiplexes', async () => {
  const gateway = await startGateway(hubConfig({ copy: { path: '/events', api_key: KEY } }));
  expect((await call(`${gateway.url}/events`)).status).toBe(401);
  const own = await openStream(`${gateway.url}/events?token=${KEY}`);
  const other = await openStream(`${gateway.url}/events?stream=subscribers`);
  await post(gateway, 1);
  expect((await own.waitForMessages(1))[0].stream).toBeUndefined();
  expect((await other.waitForMessages(1))[0].stream).toBe('subscribers');
});

test('tail prints streams by id, path or URL, and names what is wrong', async () => {
  const gateway = await startGateway(hubConfig({ copy: { api_key: KEY } }));
  await fetch(`${gateway.url}/hub?subject=a/%E2%80%AE`, { method: 'POST', body: '{"n": 21.50}' });
  await post(gateway, 2, 'b');
  const tail = (...args: string[]) => gateway.cli(['tail', '--snapshot', ...args]);
  const [all, byPath, byUrl, keyless, wrong] = await Promise.all([
    tail('-t', 'a/#', '-n', '2'),
    tail('/hub', '-q', '2', '--json', '-n', '1'),
    tail(`${gateway.url}/copy`, '--key', KEY, '-n', '1'),
    tail(`${gateway.url}/copy`),
    tail('copy', '--throttle', '5'),
  ]);
  expect(all.stdout.replace(/^\d\d:\d\d:\d\d {2}/gm, '')).toBe(
    'copy  a/\\u202e  {"n": 21.50}  (snapshot)\nsubscribers  a/\\u202e  {"n": 21.50}  (snapshot)\n',
  );
  expect(JSON.parse(byPath.stdout)).toMatchObject({ subject: 'b', payload: 2 });
  expect(byUrl.code).toBe(0);
  expect(keyless).toMatchObject({ code: 1, stderr: expect.stringContaining('API key') });
  expect(wrong).toMatchObject({ code: 2, stderr: expect.stringContaining('throttle: ') });
});

test('tail carries on through a restart', async () => {
  const gateway = await startGateway(hubConfig());
  const tailing = gateway.cli(['tail', 'copy', '-n', '1', '--json']);
  await waitFor(async () => /stream_readers\{stream="copy"\} 1/.test(await (await gateway.admin('/metrics')).text()));
  await gateway.restart();
  await post(gateway, 1);
  const { stdout, stderr } = await tailing;
  expect([JSON.parse(stdout).payload, /reconnecting.*missed/s.test(stderr)]).toEqual([1, true]);
});
