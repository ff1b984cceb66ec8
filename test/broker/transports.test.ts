import { generateKeyPairSync } from 'node:crypto';
import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { WebSocket } from 'ws';
import { makeCertificates } from '../support/certificates.ts';
import { connectMqtt } from '../support/mqtt.ts';
import { scratchDir } from '../support/scratch.ts';
import { RawClient, startBroker, until, withUser } from './support.ts';

const FREE = '127.0.0.1:0';

async function secureBroker(tls = {}, more = {}) {
  const files = makeCertificates(join(scratchDir(), 'tls'));
  const config = {
    tls_listen: FREE,
    ws_listen: FREE,
    wss_listen: FREE,
    tls: { cert_file: files.serverCert, key_file: files.serverKey, client_ca_file: files.ca, ...tls },
    ...more,
  };
  const running = await startBroker(config);
  const dial = (protocol, options = {}) =>
    connectMqtt(running.broker.addresses[protocol].port, { protocol, ca: readFileSync(files.ca), ...options });
  return { ...running, files, config, dial };
}

const identity = ({ clientCert, clientKey }) => ({ cert: readFileSync(clientCert), key: readFileSync(clientKey) });

test('small and large messages pass intact between all four transports', async () => {
  const { dial, broker } = await secureBroker();
  const protocols = ['mqtt', 'mqtts', 'ws', 'wss'];
  const clients = await Promise.all(protocols.map((protocol) => dial(protocol)));
  for (const client of clients) await client.subscribeAsync('t', { qos: 1 });
  const payloads = Array.from({ length: 200 }, (_, n) => `${n} `.repeat(n % 50 === 49 ? 100_000 : n + 1));
  for (const [index, client] of clients.entries()) {
    await Promise.all(
      payloads.slice(index * 50, index * 50 + 50).map((payload) => client.publishAsync('t', payload, { qos: 1 })),
    );
  }
  for (const client of clients) {
    await client.waitForMessages(200);
    expect(client.payloads().every((payload, n) => payload === payloads[n])).toBe(true);
  }
  expect(
    broker.gate
      .devices()
      .map(({ protocol }) => protocol)
      .sort(),
  ).toEqual(protocols);
  for (const client of clients) client.stream.destroy();
  await until(() => expect([...broker.exchange.sessions.values()]).toEqual([]));
});

test('`listen: off` closes the plain listener, and keeps the others', async () => {
  const { apply, config, dial, broker, port } = await secureBroker();
  await apply({ ...config, listen: 'off' });
  expect(Object.keys(broker.addresses)).toEqual(['mqtts', 'ws', 'wss']);
  await expect(RawClient.open(port)).rejects.toThrow('ECONNREFUSED');
  await dial('mqtts');
});

test('a signed certificate logs in as the user that it names', async () => {
  const { dial, broker, files, causes } = await secureBroker({ require_client_cert: true }, { allow_anonymous: false });
  await expect(dial('mqtts', identity(files))).rejects.toThrow('Not authorized');
  await broker.users.add({ name: 'client' });
  await dial('wss', identity(files));
  await dial('mqtts', identity(files));
  expect(broker.gate.devices().map(({ user }) => user)).toEqual(['client', 'client']);
  await expect(dial('mqtts')).rejects.toThrow('Not authorized');
  await expect(dial('mqtts', identity(makeCertificates(scratchDir())))).rejects.toThrow('Not authorized');
  expect(causes()).toEqual(['bad_certificate', 'bad_certificate', 'anonymous']);
});

test('a client on the wrong port is named in the refusals', async () => {
  const { broker, causes, port } = await secureBroker();
  await expect(RawClient.connect(broker.addresses.mqtts.port)).rejects.toThrow('closed');
  await expect(connectMqtt(port, { protocol: 'mqtts' })).rejects.toThrow();
  expect(causes()).toEqual(['protocol_error', 'tls_failed']);
  expect(broker.gate.refusals.list().map(({ address }) => address)).toEqual(['127.0.0.1', '127.0.0.1']);
});

test('an unusable certificate fails the reload, and a new one keeps the connections', async () => {
  const { apply, config, dial, files } = await secureBroker();
  const client = await dial('mqtts');
  const mismatched = { ...config, tls: { ...config.tls, key_file: files.clientKey } };
  await expect(apply(mismatched)).rejects.toThrow('broker.tls.key_file is not the key of the certificate');
  const rsaKey = join(scratchDir(), 'rsa.key');
  const { privateKey } = generateKeyPairSync('rsa', { modulusLength: 2048 });
  writeFileSync(rsaKey, privateKey.export({ type: 'pkcs8', format: 'pem' }));
  await expect(apply({ ...config, tls: { ...config.tls, key_file: rsaKey } })).rejects.toThrow('the key is RSA');
  await dial('mqtts');
  const renewed = makeCertificates(scratchDir());
  await apply({ ...config, tls: { cert_file: renewed.serverCert, key_file: renewed.serverKey } });
  await dial('mqtts', { ca: readFileSync(renewed.ca) });
  await client.publishAsync('t', 'x', { qos: 1 });
});

test('a half-sent WebSocket message gives way when another needs its memory, and an oversized one is refused', async () => {
  const { broker, dial, causes } = await secureBroker({}, { max_receive_buffer: '64KiB' });
  const open = async () => {
    const socket = new WebSocket(`ws://127.0.0.1:${broker.addresses.ws.port}`, 'mqtt').on('error', () => {});
    await once(socket, 'open');
    return socket;
  };
  const stalled = await open();
  stalled.send(Buffer.alloc(200_000), { fin: false });
  const sender = await dial('wss');
  await sender.publishAsync('t', Buffer.alloc(500_000), { qos: 1 });
  expect(causes()).toEqual(['slow_client']);
  (await open()).send(Buffer.alloc(5_000_000));
  await until(() => expect(causes()).toEqual(['packet_too_large', 'slow_client']));
});

test('a connection by TLS or WebSocket takes two places', async () => {
  const { dial, causes } = await secureBroker({}, { max_connections: 5 });
  for (const protocol of ['mqtts', 'ws']) await dial(protocol);
  await expect(dial('mqtts')).rejects.toThrow();
  await dial('mqtt');
  expect(causes()).toEqual(['too_many_connections']);
});

test('a page connects only from an origin that the config names', async () => {
  const { broker, causes } = await startBroker({ ws_listen: FREE }, { cors_origins: ['http://panel.lan'] });
  const open = async (headers) => {
    const socket = new WebSocket(`ws://127.0.0.1:${broker.addresses.ws.port}/mqtt`, 'mqtt', { headers });
    await once(socket, 'open');
    socket.close();
  };
  await open({ origin: 'http://panel.lan' });
  await expect(open({ origin: 'http://other.example' })).rejects.toThrow('403');
  await expect(open({ origin: 'http://rebound.example', host: 'rebound.example' })).rejects.toThrow('403');
  expect(causes()).toEqual(['bad_origin']);
});

test('a WebSocket that a proxy forwarded is not local, so it needs a login', async () => {
  const running = await startBroker({ ws_listen: FREE });
  const dial = (headers, login = {}) =>
    connectMqtt(running.broker.addresses.ws.port, { protocol: 'ws', wsOptions: { headers }, ...login });
  const login = await withUser(running, 'phone');
  for (const headers of [
    { host: 'site.example.com' },
    { host: '192.0.2.7:443' },
    { 'X-Forwarded-For': '127.0.0.1' },
    { 'X-Real-IP': '192.0.2.7' },
    { Forwarded: 'for=192.0.2.7' },
    { Via: '1.1 Caddy' },
  ]) {
    await expect(dial(headers)).rejects.toThrow('Not authorized');
    await dial(headers, login);
  }
  for (const host of ['127.0.0.1:9001', 'LOCALHOST', '[::1]:9001', 'panel.localhost']) await dial({ host });

  await running.apply({ ws_listen: FREE, allow_anonymous: true });
  const visitor = await dial({ 'X-Forwarded-For': '192.0.2.7' });
  await running.apply({ ws_listen: FREE });
  await until(() => expect(visitor.connected).toBe(false));
  expect(running.broker.gate.devices()).toHaveLength(10);
});
