import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { get } from 'node:http';
import { buffer } from 'node:stream/consumers';
import { gunzipSync } from 'node:zlib';
import { describe, expect, test } from 'vitest';
import { type ClientOptions, WebSocket } from 'ws';
import { call, send } from '../http/harness.ts';
import { makeCertificates } from '../support/certificates.ts';
import { type Loose, shippedConfig, startGateway } from '../support/gateway.ts';
import { connectMqtt } from '../support/mqtt.ts';
import { cleanUp, scratchDir } from '../support/scratch.ts';
import { openStream } from '../support/sse.ts';
import { waitFor } from '../support/wait.ts';
import { hubConfig, post } from './hub.ts';

const KEY = 'the-key-of-the-hub-stream';
const http = { stream_listen: '127.0.0.1:0', cors_origins: ['http://panel.lan'] };

async function startOnBothPorts(sender: Loose = {}) {
  const gateway = await startGateway(hubConfig({ http, sender }));
  return { gateway, streamPort: gateway.port('streams') };
}

async function openSocket(url: string, options?: ClientOptions) {
  const socket = new WebSocket(url, options);
  cleanUp(() => socket.terminate());
  const events: Loose[] = [];
  socket.on('message', (text, binary) => events.push(binary ? { event: 'binary' } : JSON.parse(String(text))));
  await once(socket, 'open');
  const story = () => events.map(({ event, data }) => [event, data.stream, data.reason ?? data.payload?.n].join(' '));
  return { socket, events, story, until: (count: number) => waitFor(() => events.length >= count) };
}

describe.each(['main', 'stream'])('on the %s port', (listener) => {
  const start = async (sender: Loose = {}) => {
    const { gateway, streamPort } = await startOnBothPorts(sender);
    return { gateway, base: listener === 'main' ? gateway.url : `http://127.0.0.1:${streamPort}` };
  };

  test('a WebSocket has the events, filters, snapshot, resume, groups, keys and Origin check of a stream', async () => {
    const { gateway, base } = await start({ api_key: KEY });
    const url = `${base}/hub?token=${KEY}&topic=a/%23`;
    await expect(openSocket(`${base}/hub`)).rejects.toThrow('401');
    await expect(openSocket(url, { origin: 'http://stranger.lan' })).rejects.toThrow('403');
    await expect(openSocket(`${url}&throttle=1`)).rejects.toThrow('400');
    await expect(openSocket(`${base}/nothing`)).rejects.toThrow('404');

    await post(gateway, { n: 1 }, 'a/x');
    const first = await openSocket(`${url}&snapshot=1&ready=1`, { origin: 'http://panel.lan' });
    const plain = await openStream(url);
    const members = [await openSocket(`${url}&group=g`), await openStream(`${url}&group=g`)] as const;
    await first.until(2);
    first.socket.send('a keep-alive');
    first.socket.ping();
    await once(first.socket, 'pong');
    for (const [n, subject] of ['b', 'a/x', 'a/y'].entries()) await post(gateway, { n: n + 2, text: 'ü\n' }, subject);
    await Promise.all([first.until(4), plain.waitForMessages(2), members[0].until(1), members[1].waitForMessages(1)]);
    expect(first.story()).toEqual(['snapshot  1', 'heartbeat  ', 'message  3', 'message  4']);
    expect(first.events.slice(2)).toEqual(plain.events.map(({ id, event, data }) => ({ id, event, data })));
    expect([members[0].story(), members[1].messages()[0].payload.n]).toEqual([['message  3'], 4]);

    const both = `${base}/events?stream=subscribers&stream=copy&last_event_id=`;
    const resumed = await openSocket(both + first.events[2]?.id, { headers: { 'X-API-Key': KEY } });
    const lost = await openSocket(`${both}nonsense&token=${KEY}`);
    await Promise.all([resumed.until(3), lost.until(1)]);
    expect(resumed.story()).toEqual(['message copy 3', 'message subscribers 4', 'message copy 4']);
    expect(lost.story()).toEqual(['gap  unknown_id']);

    const closed = once(first.socket, 'close');
    await gateway.reload(hubConfig({ http, sender: { api_key: 'another-key-altogether' } }));
    expect((await closed)[0]).toBe(1001);
    const last = await openSocket(`${base}/copy`);
    last.socket.close();
    await waitFor(async () => /readers\{stream="copy"\} 0/.test(await (await gateway.admin('/metrics')).text()));
    (await openSocket(`${base}/copy`)).socket.pause();
    expect(await gateway.stop()).toBe(0);
  });

  test('a WebSocket that pauses gets large events whole, and one that freezes is dropped', async () => {
    const { gateway, base } = await start({ write_timeout: '100ms' });
    const [frozen, slow] = [await openSocket(`${base}/hub`), await openSocket(`${base}/copy`)];
    frozen.socket.pause();
    slow.socket.pause();
    const sent = [400_000, 10, 60_000, 70_000, 100, 450_000, 300_000, 500_000, 200, 500_000, 500_000].map(
      (length, n) => ({
        n,
        text: 'é'.repeat(length),
      }),
    );
    for (const payload of sent) await post(gateway, payload);
    await gateway.waitForLog(/within write_timeout/);
    slow.socket.resume();
    await slow.until(sent.length);
    expect(slow.events.every(({ data }, n) => data.payload.text === sent[n]?.text)).toBe(true);
  });

  test('gzip shrinks a snapshot, gives each live event at once, and ends as a whole file', async () => {
    const { gateway, base } = await start();
    for (let n = 0; n < 40; n++) await post(gateway, { n, temperature: 20 + n / 10 }, `room/${n}`);
    const [response] = await once(
      get(`${base}/hub?snapshot=1`, { headers: { 'Accept-Encoding': 'gzip' } }),
      'response',
    );
    const wire = buffer(response);
    const live = (await fetch(`${base}/hub`)).body?.pipeThrough(new TextDecoderStream()).getReader();
    await post(gateway, 'now');
    for (let text = ''; !text.includes('"now"}\n\n'); ) text += (await live?.read())?.value;
    await gateway.stop();
    const text = gunzipSync(await wire).toString();
    expect([response.headers['content-encoding'], text.match(/^data: /gm)?.length]).toEqual(['gzip', 41]);
    expect((await wire).length).toBeLessThan(text.length / 3);
  });
});

test('compress: false sends plain text, and an EventSource alone gets a heartbeat first', async () => {
  const gateway = await startGateway(hubConfig({ sender: { compress: false } }));
  const open = (cache: string) =>
    openStream(`${gateway.url}/hub`, { 'Accept-Encoding': 'gzip', 'Cache-Control': cache });
  const streams = [await open('no-store'), await open('no-cache')];
  await post(gateway, 1);
  for (const stream of streams) await stream.waitForMessages(1);
  const blocks = streams.map(({ raw }) =>
    raw
      .split('\n\n')
      .slice(0, -1)
      .map((block) => /^event: (.*)/m.exec(block)?.[1]),
  );
  expect(blocks).toEqual([['message'], ['heartbeat', 'message']]);
});

test('offers of HTTP/2 are declined on a connection that stays open, and the stream port may post to the main one', async () => {
  const { gateway, streamPort } = await startOnBothPorts();
  const offer =
    'POST /hub HTTP/1.1\r\nHost: localhost\r\nConnection: Upgrade\r\nUpgrade: h2c\r\nContent-Length: 1\r\n\r\n1';
  const peer = send(gateway.port('http'), '');
  for (let n = 1; n <= 12; n++) {
    peer.socket.write(offer);
    await waitFor(() => peer.answer.split('accepted').length > n);
  }
  expect(gateway.stderr).toBe('');
  const from = (port: number) =>
    call(`${gateway.url}/hub`, { method: 'POST', headers: { Origin: `http://127.0.0.1:${port}` } });
  expect((await from(streamPort)).headers['access-control-allow-origin']).toBeDefined();
  expect((await from(streamPort + 1)).status).toBe(403);
});

test('a burst of 16 kB messages at QoS 1 waits for a reader that keeps reading', async () => {
  const gateway = await startGateway(shippedConfig());
  const reader = await openStream(`${gateway.url}/events/other`);
  const sensor = await connectMqtt(gateway.mqttPort);
  const payload = JSON.stringify('x'.repeat(16_000));
  await Promise.all(Array.from({ length: 1500 }, () => sensor.publishAsync('sensors/log', payload, { qos: 1 })));
  await waitFor(() => reader.events.length === 1500 || reader.named('gap').length > 0);
  expect(reader.named('gap')).toEqual([]);
});

test('over TLS, a WebSocket on either port needs its key, gets large events whole, and is closed at a stop', async () => {
  const { ca, serverCert, serverKey } = makeCertificates(scratchDir());
  const gateway = await startGateway({
    http: { ...http, tls_cert_file: serverCert, tls_key_file: serverKey },
    broker: {},
    flows: [{ from: '#', to: { stream: '/all', api_key: KEY } }],
  });
  const tls = { ca: readFileSync(ca) };
  const readers = [];
  for (const listener of ['http', 'streams']) {
    const url = `wss://127.0.0.1:${gateway.port(listener)}/all`;
    await expect(openSocket(url, tls)).rejects.toThrow('401');
    readers.push(
      await openSocket(`${url}?token=${KEY}`, { ...tls, origin: new URL(url.replace('wss', 'https')).origin }),
    );
  }
  const sent = [10, 450_000, 20_000, 450_000, 1].map((length, n) => ({ n, text: 'é'.repeat(length) }));
  const device = await connectMqtt(gateway.mqttPort);
  for (const { socket } of readers) socket.pause();
  for (const payload of sent) await device.publishAsync('t', JSON.stringify(payload), { qos: 1 });
  for (const { socket, events, until } of readers) {
    socket.resume();
    await until(sent.length);
    expect(events.map(({ data }) => data.payload)).toEqual(sent);
  }
  const codes = readers.map(async ({ socket }) => (await once(socket, 'close'))[0]);
  expect([await gateway.stop(), await Promise.all(codes)]).toEqual([0, [1001, 1001]]);
});
