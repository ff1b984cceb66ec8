import { randomUUID } from 'node:crypto';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { connector } from '../../src/connectors/pulsar/index.ts';
import { spec } from '../../src/connectors/pulsar/spec.ts';
import { OutageError, RejectedError } from '../../src/core/errors.ts';
import { deferred } from '../../src/core/waiting.ts';
import { type Certificates, makeCertificates } from '../support/certificates.ts';
import { READING, runExample } from '../support/cloud-example.ts';
import { receiverContract, senderContract } from '../support/connector-contract.ts';
import { message, type PartOptions, startParts } from '../support/connector-parts.ts';
import { type Pulsar, startPulsar } from '../support/pulsar.ts';
import { cleanUp, scratchDir } from '../support/scratch.ts';
import { deadLetters } from '../support/uplink.ts';
import { waitFor } from '../support/wait.ts';

let pulsar: Pulsar;
let certificates: Certificates;
beforeAll(async () => {
  certificates = makeCertificates(scratchDir());
  pulsar = await startPulsar({ certFile: certificates.serverCert, keyFile: certificates.serverKey });
});
afterAll(() => pulsar?.stop());

const server = (more = {}, port = pulsar.port) => ({
  server: `ws://127.0.0.1:${port}`,
  auth_token: pulsar.token('admin'),
  reconnect_delay: '50ms',
  reconnect_max_delay: '200ms',
  ...more,
});
const start = (options: PartOptions) => startParts(spec, connector, options);
const running = async (options: PartOptions) => (await start(options)).up();
const subscriptions = async (topic: string) =>
  (await pulsar.admin('GET', `persistent/public/default/${topic}/stats`)).subscriptions;

async function producer(topic: string) {
  const client = await pulsar.produce(topic);
  cleanUp(() => client.close());
  return client;
}

async function consumer(topic: string) {
  const client = await pulsar.consume(topic);
  cleanUp(() => client.close());
  return client;
}

describe('receiver', () => {
  test('gives the metadata and the custom properties as headers', async () => {
    const topic = randomUUID();
    const { inlet } = await running({ receiver: server(), topics: [{ topic }] });
    const fields = { key: 'k-1', eventTime: '2024-05-06T07:08:09.010Z', properties: { unit: '°C', topic: 'forged' } };
    await (await producer(topic)).send(Buffer.from([0, 255]), fields);
    const [received] = await inlet.waitForMessages(1);
    const name = `persistent://public/default/${topic}`;
    expect(received).toMatchObject({ subject: name, payload: Buffer.from([0, 255]), id: received.headers.messageId });
    expect(received.headers).toEqual({
      topic: name,
      messageId: expect.any(String),
      publishTime: expect.stringMatching(/^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d)$/),
      eventTime: expect.any(String),
      key: 'k-1',
      unit: '°C',
      'property.topic': 'forged',
    });
    expect(Date.parse(received.headers.eventTime)).toBe(Date.parse(fields.eventTime));
  });

  test.each([
    [undefined, 'Shared'],
    ['exclusive', 'Exclusive'],
    ['FAILOVER', 'Failover'],
    ['keyshared', 'Key_Shared'],
    ['Key_Shared', 'Key_Shared'],
  ])('subscribes as %s, under a name for each topic', async (subscription_type, type) => {
    const [first, second] = [randomUUID(), randomUUID()];
    const topics = [
      { topic: first },
      { topic: `persistent://public/default/${second}`, subscription_name: 'its own+' },
    ];
    await running({ receiver: server({ subscription_type }), topics });
    expect(await subscriptions(first)).toMatchObject({ default: { type } });
    expect(await subscriptions(second)).toMatchObject({ 'its own+': { type } });
  });

  test('acknowledges after delivery, and gets again what failed', async () => {
    const topic = randomUUID();
    const receiver = server({ nack_redelivery_delay: '200ms' });
    const { inlet } = await running({ receiver, topics: [{ topic }], holding: true });
    const { send } = await producer(topic);
    await Promise.all([send('good'), send('bad')]);
    await inlet.waitForMessages(2);
    expect((await subscriptions(topic)).default.msgBacklog).toBe(2);
    inlet.held[0].resolve();
    inlet.held[1].reject(new Error('failed'));
    await inlet.waitForMessages(3);
    expect(inlet.payloads()).toEqual(['good', 'bad', 'bad']);
    inlet.held[2].resolve();
    await waitFor(async () => (await subscriptions(topic)).default.msgBacklog === 0);
  });

  test('finishes what it has taken before it stops, and leaves the rest', async () => {
    const topic = randomUUID();
    const options = { receiver: server({ receiver_queue_size: 2 }), topics: [{ topic }] };
    const { inlet, stop } = await running({ ...options, holding: true });
    const { send } = await producer(topic);
    for (const payload of ['a', 'b', 'c', 'd']) await send(payload);
    await inlet.waitForMessages(2);
    const stopped = stop();
    for (const delivery of inlet.held) delivery.resolve();
    await stopped;
    expect(inlet.payloads()).toEqual(['a', 'b']);
    await waitFor(async () => (await subscriptions(topic)).default.consumers.length === 0);
    const next = await running(options);
    await next.inlet.waitForMessages(2);
    expect(next.inlet.payloads()).toEqual(['c', 'd']);
  });

  test('gives back large messages that the routes have no room for, and later delivers each once', async () => {
    const topic = randomUUID();
    const { inlet, links } = await running({ receiver: server(), topics: [{ topic }] });
    const [full, overflowed] = [deferred(), deferred<string>()];
    inlet.full = full;
    links.receiver.watch(() => overflowed.resolve(links.receiver.cause));
    const { send } = await producer(topic);
    for (let index = 0; index < 30; index++) await send(Buffer.alloc(780_000, index));
    expect(await overflowed.promise).toContain('for 11 at a time');
    inlet.full = undefined;
    full.resolve();
    const firstBytes = (await inlet.waitForMessages(30)).map(({ payload }) => payload[0]);
    expect(firstBytes.sort((a, b) => a - b)).toEqual([...Array(30).keys()]);
  });

  test('waits its turn on an exclusive subscription, while its other topics flow', async () => {
    const [taken, free] = [randomUUID(), randomUUID()];
    const receiver = server({ subscription_type: 'Exclusive' });
    const first = await running({ receiver, topics: [{ topic: taken }] });
    const second = await start({ receiver, topics: [{ topic: taken }, { topic: free }] });
    await second.downWith(new RegExp(`${taken}: Pulsar answered 409`));
    await waitFor(async () => (await subscriptions(free)).default);
    await (await producer(free)).send('x');
    await second.inlet.waitForMessages(1);
    await first.stop();
    await second.up();
  });
});

describe('sender', () => {
  test('writes headers as properties, and keys a message by its subject unless it has a key', async () => {
    const topic = randomUUID();
    const { frames } = await consumer(topic);
    const { send } = await running({ sender: server() });
    await send(message('', { id: 'm-1', headers: { topic: 'mine', eventTime: '1969-01-01T00:00:00Z' } }), topic);
    await send(message('x', { headers: { key: 'k', eventTime: '2024-05-06T09:08:09+02:00' } }), topic);
    await waitFor(() => frames.length === 2);
    expect(frames[0]).toMatchObject({ payload: '', key: 'sensors/room-1' });
    expect(frames[0].properties).toEqual({
      topic: 'mine',
      eventTime: '1969-01-01T00:00:00Z',
      'gobridge.subject': 'sensors/room-1',
      'x-bridge.message-id': 'm-1',
      'x-bridge.ts': expect.stringMatching(/^\d{13}$/),
    });
    expect([frames[1].key, Date.parse(frames[1].eventTime)]).toEqual(['k', Date.parse('2024-05-06T07:08:09Z')]);
  });

  test.each(['küche+1', 'a b', '50%', 'a?b#c', 'a;b', 'a%2Fb'])(
    'reaches the topic %s under that very name',
    async (name) => {
      const { send } = await running({ sender: server() });
      await send(message('x'), name);
      expect(await pulsar.admin('GET', 'persistent/public/default')).toContain(`persistent://public/default/${name}`);
    },
  );

  test('rejects what is too large, whether or not it knows the limit', async () => {
    const topic = randomUUID();
    const large = message(Buffer.alloc(800_000));
    const knowing = await running({ sender: server() });
    await expect(knowing.send(large, topic)).rejects.toMatchObject({ code: 'PAYLOAD_TOO_LARGE' });
    await knowing.send(message(Buffer.alloc(780_000)), topic);
    const unknowing = await running({ sender: server({ max_frame_size: '4MiB' }) });
    await expect(unknowing.send(large, topic)).rejects.toMatchObject({ code: 'PAYLOAD_TOO_LARGE' });
  });

  test('fails only the messages for a topic that it may not write or that cannot exist', async () => {
    const allowed = randomUUID();
    await pulsar.admin('PUT', `persistent/public/default/${allowed}`);
    await pulsar.admin('POST', `persistent/public/default/${allowed}/permissions/sensor`, ['produce']);
    const limited = await running({ sender: server({ auth_token: pulsar.token('sensor') }) });
    const admin = await running({ sender: server() });
    for (const [{ send, links }, topic] of [
      [limited, 'forbidden'],
      [limited, 'no/such/namespace'],
      [admin, 'no/such/namespace'],
      [admin, 'public/none/namespace'],
    ]) {
      const [bad, good] = await Promise.allSettled([send(message('x'), topic), send(message('y'), allowed)]);
      expect(bad.reason, String(bad.reason)).not.toBeInstanceOf(OutageError);
      expect([bad.status, good.status, links.sender.state]).toEqual(['rejected', 'fulfilled', 'up']);
    }
    await expect(admin.send(message('x'), '../../admin')).rejects.toBeInstanceOf(RejectedError);
  });

  test('keeps a bounded number of producers', async () => {
    const { send } = await running({ sender: server() });
    const topics = Array.from({ length: 70 }, () => randomUUID());
    for (const topic of topics) await send(message('x'), topic);
    const publishers = async (topic) =>
      (await pulsar.admin('GET', `persistent/public/default/${topic}/stats`)).publishers.length;
    await waitFor(async () => (await publishers(topics[0])) === 0);
    expect(await publishers(topics[69])).toBe(1);
  });
});

describe('connection', () => {
  const both = (options) => ({ sender: options, receiver: options, topics: [{ topic: randomUUID() }] });

  test('uses TLS, and refuses a server that it cannot verify', async () => {
    const secure = server({ server: `wss://localhost:${pulsar.tlsPort}` });
    await running(both({ ...secure, tls: { ca_cert_file: certificates.ca } }));
    await (await start(both(secure))).downWith(/certificate/);
  });

  test('is down with a bad token', async () => {
    const { downWith, send } = await start(both(server({ auth_token: `${pulsar.token('admin')}x` })));
    await downWith(/401/);
    await expect(send(message('x'), 'any')).rejects.toBeInstanceOf(OutageError);
  });
});

describe('contract', () => {
  const serverPort = () => pulsar.port;
  const through = (port: number) => server({ keep_alive: '1s', connect_timeout: '3s' }, port);
  senderContract({
    serverPort,
    async open(port, name) {
      const { frames } = await consumer(name);
      const received = () => frames.map(({ payload }) => Buffer.from(payload, 'base64'));
      return {
        config: { senders: [{ id: 'out', transport: 'pulsar', options: through(port) }] },
        address: name,
        received,
      };
    },
  });
  receiverContract({
    serverPort,
    async open(port, topic) {
      const { send } = await producer(topic);
      const options = { ...through(port), subscription_type: 'Exclusive' };
      const config = { receivers: [{ id: 'in', transport: 'pulsar', options, topics: [{ topic }] }] };
      return { config, publish: (payloads) => Promise.all(payloads.map((payload) => send(payload))) };
    },
  });
});

test('the example forwards readings, takes commands, and answers those that ask with their properties', async () => {
  const [readings, answers, commands] = [
    await consumer('readings'),
    await consumer('answers'),
    await producer('commands'),
  ];
  const env = { PULSAR_TOKEN: pulsar.token('admin') };
  const { gateway, device, publishReading } = await runExample('pulsar', `ws://127.0.0.1:${pulsar.port}`, env);
  await publishReading();
  expect((await waitFor(() => readings.frames[0])).payload).toBe(btoa(READING));
  await commands.send('on', { properties: { device: 'pump' } });
  await commands.send('off', { properties: { device: 'pump', responseTopic: 'answers', correlationId: '12345' } });
  await device.waitForMessages(2);
  expect(device.payloads()).toEqual(['on', 'off']);
  const { payload, properties } = await waitFor(() => answers.frames[0]);
  expect(atob(payload)).toBe('off');
  expect(Object.keys(properties).sort()).toEqual([
    'correlationId',
    'device',
    'gobridge.subject',
    'x-bridge.message-id',
    'x-bridge.ts',
  ]);
  expect(properties.correlationId).toBe('12345');
  expect(await deadLetters(gateway)).toEqual([]);
});
