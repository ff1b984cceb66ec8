import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import rhea from 'rhea';
import { describe, expect, test } from 'vitest';
import { connector } from '../../../src/connectors/amqp10/index.ts';
import { spec } from '../../../src/connectors/amqp10/spec.ts';
import { OutageError } from '../../../src/core/errors.ts';
import { READING, runExample } from '../../support/cloud-example.ts';
import { receiverContract, senderContract } from '../../support/connector-contract.ts';
import { message, type PartOptions, startParts } from '../../support/connector-parts.ts';
import { cleanUp } from '../../support/scratch.ts';
import { waitFor } from '../../support/wait.ts';
import { GUEST, MAX_MESSAGE_BYTES, QUICK_RECONNECT, useRabbitMq } from './broker.ts';
import { testPrefetch } from './prefetch.ts';

const rabbit = useRabbitMq();

const session = (more = {}, port = rabbit.server.port) => ({
  session: { address: `amqp://guest:guest@127.0.0.1:${port}`, ...QUICK_RECONNECT, ...more },
});
const start = (options: PartOptions) => startParts(spec, connector, { session: session(), ...options });
const running = async (options: PartOptions) => (await start(options)).up();
const receiver = (name: string, more = {}) => ({ receiver: { address: `/amq/queue/${name}`, ...more } });
const sender = (name: string, more = {}) => ({ sender: { address: `/amq/queue/${name}`, ...more } });

describe('messages', () => {
  test('keep their id, subject, headers and bytes', async () => {
    const { name } = await rabbit.queue();
    const { send, inlet } = await running({ receiver: receiver(name), sender: sender(name) });
    const headers = { unit: '°C', 'mqtt.content-type': 'text/plain', 'mqtt.correlation-data': 'c-1' };
    const payloads = [Buffer.from([0, 255, 254, 10]), Buffer.alloc(0), Buffer.alloc(300_000, 7)];
    for (const payload of payloads) await send(message(payload, { id: 'm-1', headers }));
    const received = await inlet.waitForMessages(3);
    expect(received.map(({ payload }) => payload.toString('hex'))).toEqual(payloads.map((p) => p.toString('hex')));
    expect(received[0]).toMatchObject({ id: 'm-1', subject: 'sensors/room-1' });
    expect(received[0].headers).toEqual(headers);
  });

  test.each([
    [true, 2],
    [false, 1],
  ])('sent with durable: %s have delivery mode %i', async (durable, deliveryMode) => {
    const queue = await rabbit.queue();
    await (await running({ sender: sender(queue.name, { durable }) })).send(message('x'));
    expect((await queue.take()).properties.deliveryMode).toBe(deliveryMode);
  });

  test('stay in order when more are sent at once than a session holds', async () => {
    const { name } = await rabbit.queue();
    const { send, inlet } = await running({ receiver: receiver(name), sender: sender(name, { durable: false }) });
    const payloads = Array.from({ length: 4500 }, (_, index) => String(index));
    await Promise.all(payloads.map((payload) => send(message(payload))));
    await inlet.waitForMessages(payloads.length);
    expect(inlet.payloads()).toEqual(payloads);
  });

  test('wait, as in an outage, while their queue is full', async () => {
    const { name } = await rabbit.queue({ maxLength: 1, overflow: 'reject-publish' });
    const { send } = await running({ sender: sender(name, { timeout: '2s' }) });
    await send(message('first'));
    await expect(send(message('second'))).rejects.toBeInstanceOf(OutageError);
  });

  test('are rejected if they are too large for the broker', async () => {
    const { name } = await rabbit.queue();
    const { send, up } = await running({ sender: sender(name, { timeout: '5s' }) });
    await expect(send(message(Buffer.alloc(MAX_MESSAGE_BYTES + 1)))).rejects.toMatchObject({
      code: 'PAYLOAD_TOO_LARGE',
    });
    await up();
    await send(message('small'));
  });
});

describe('receiver', () => {
  testPrefetch(rabbit, (name, link_credit, more) =>
    running({ receiver: receiver(name, { link_credit, ...more }), holding: link_credit > 0 }),
  );

  test('waits for a missing queue, while a sender on the same connection works', async () => {
    const [name, other] = [randomUUID(), await rabbit.queue()];
    const { links, send, up } = await start({ receiver: receiver(name), sender: sender(other.name) });
    await waitFor(() => links.receiver.state === 'down' && links.sender.state === 'up');
    await send(message('x'));
    await rabbit.queue({}, name);
    await up();
  });
});

describe('session', () => {
  test('connects with mutual TLS, and refuses a server that it cannot verify', async () => {
    const { name } = await rabbit.queue();
    const address = `amqps://guest:guest@localhost:${rabbit.tlsPort}`;
    await running({ session: session({ address, tls: rabbit.tls() }), sender: sender(name) });
    await (await start({ session: session({ address }), sender: sender(name) })).downWith(/certificate/);
  });

  test('logs in by its certificate with sasl_mechanism: external, and names its vhost', async () => {
    const { ca, serverCert, serverKey } = rabbit.certificates;
    const peer = rhea.create_container().on('disconnected', () => {});
    const opened = once(peer, 'connection_open');
    const tls = {
      ca: readFileSync(ca),
      cert: readFileSync(serverCert),
      key: readFileSync(serverKey),
      requestCert: true,
    };
    const server = peer.listen({ transport: 'tls', host: '127.0.0.1', port: 0, enable_sasl_external: true, ...tls });
    cleanUp(() => server.close());
    await once(server, 'listening');
    const address = `amqps://127.0.0.1:${server.address().port}`;
    await start({ session: session({ address, tls: rabbit.tls(), sasl_mechanism: 'external', vhost: 'vhost:plant' }) });
    const [{ connection }] = await opened;
    expect([connection.get_peer_certificate().subject.CN, connection.hostname]).toEqual(['client', 'vhost:plant']);
  });

  test('names a refused login', async () => {
    const { downWith } = await start({ session: session({ password: 'not-this' }), sender: sender('any') });
    await downWith(/unauthorized-access/);
  });
});

describe('contract', () => {
  const serverPort = () => rabbit.server.port;
  const sessions = (port: number) => [
    { id: 'amqp', transport: 'amqp10', options: session({ idle_timeout: '2s', connect_timeout: '2s' }, port) },
  ];
  senderContract({
    serverPort,
    async open(port, name) {
      const config = { sessions: sessions(port), senders: [{ id: 'out', session_id: 'amqp', options: sender(name) }] };
      return { config, address: '', received: await (await rabbit.queue({}, name)).collect() };
    },
  });
  receiverContract({
    serverPort,
    async open(port, name) {
      const config = {
        sessions: sessions(port),
        receivers: [{ id: 'in', session_id: 'amqp', options: receiver(name) }],
      };
      return { config, publish: (await rabbit.queue({}, name)).publish };
    },
  });
});

test('the example forwards readings and takes commands', async () => {
  const [readings, commands] = [await rabbit.queue({}, 'readings'), await rabbit.queue({}, 'commands')];
  const { device, publishReading } = await runExample('amqp10', `amqp://127.0.0.1:${rabbit.server.port}`, GUEST);
  await publishReading();
  expect(String((await waitFor(readings.take)).content)).toBe(READING);
  await (await running({ sender: sender(commands.name) })).send(message('on', { headers: { device: 'pump' } }));
  await device.waitForMessages(1);
  expect(device.payloads()).toEqual(['on']);
});
