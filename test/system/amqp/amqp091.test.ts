import { randomUUID } from 'node:crypto';
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { connector } from '../../../src/connectors/amqp091/index.ts';
import { spec } from '../../../src/connectors/amqp091/spec.ts';
import { steadyNow } from '../../../src/core/clock.ts';
import { OutageError } from '../../../src/core/errors.ts';
import { READING, runExample } from '../../support/cloud-example.ts';
import { receiverContract, senderContract } from '../../support/connector-contract.ts';
import { message, type PartOptions, startParts } from '../../support/connector-parts.ts';
import { startGateway } from '../../support/gateway.ts';
import { scratchDir } from '../../support/scratch.ts';
import { openStream } from '../../support/sse.ts';
import {
  distinct,
  numbers,
  pipeline,
  proxyTo,
  scriptedBroker,
  toMqtt,
  toStream,
  waitForPart,
  waitUntilDrained,
} from '../../support/uplink.ts';
import { waitFor } from '../../support/wait.ts';
import { GUEST, MAX_MESSAGE_BYTES, QUICK_RECONNECT, useRabbitMq } from './broker.ts';
import { testPrefetch } from './prefetch.ts';

const rabbit = useRabbitMq();

const session = (more = {}, port = rabbit.server.port) => ({
  session: { broker_url: `amqp://127.0.0.1:${port}`, ...QUICK_RECONNECT, ...more },
});
const start = (options: PartOptions) => startParts(spec, connector, { session: session(), ...options });
const running = async (options: PartOptions) => (await start(options)).up();

describe('sender', () => {
  test('publishes a persistent message with its id, subject, headers and what is left of its expiry', async () => {
    const queue = await rabbit.queue();
    const { send } = await running({ sender: {} });
    const headers = { unit: '°C', 'mqtt.content-type': 'text/plain', CC: 'another-queue' };
    await send(message('21.5', { id: 'm-1', headers, expiresAt: steadyNow() + 600_000 }), queue.name);
    const taken = await queue.take();
    expect(taken).toMatchObject({ properties: { messageId: 'm-1', contentType: 'text/plain', deliveryMode: 2 } });
    expect(taken.properties.headers).toEqual({
      unit: '°C',
      'gobridge.subject': 'sensors/room-1',
      'x-bridge.ts': expect.stringMatching(/^\d{13}$/),
    });
    expect(Number(taken.properties.expiration)).toBeGreaterThan(500_000);
  });

  test('rejects only the messages that reach no queue', async () => {
    const queue = await rabbit.queue();
    const { send } = await running({ sender: {} });
    const keys = [queue.name, 'nowhere', queue.name, 'nowhere', 'k'.repeat(256)];
    const results = await Promise.allSettled(keys.map((key) => send(message('x', { id: 'same' }), key)));
    const codes = results.map(({ reason }) => reason?.code);
    expect(codes).toEqual([undefined, 'UNROUTABLE', undefined, 'UNROUTABLE', 'INVALID_TOPIC']);
    expect(await queue.count()).toBe(2);
  });

  test('lets them go with allow_unroutable_drop', async () => {
    const { send } = await running({ sender: { sender: { allow_unroutable_drop: true } } });
    await expect(send(message('x'), 'nowhere')).resolves.toBeUndefined();
  });

  test('takes a full queue for an outage', async () => {
    const queue = await rabbit.queue({ maxLength: 1, overflow: 'reject-publish' });
    const { send } = await running({ sender: {} });
    await send(message('first'), queue.name);
    await expect(send(message('second'), queue.name)).rejects.toBeInstanceOf(OutageError);
  });

  test('rejects a message that is too large for the broker, and not its neighbour', async () => {
    const queue = await rabbit.queue();
    const { send, up } = await running({ sender: {} });
    const hugeHeaders = message('x', { headers: { a: 'h'.repeat(70_000) } });
    await expect(send(hugeHeaders, queue.name)).rejects.toMatchObject({ code: 'PAYLOAD_TOO_LARGE' });
    const payloads = [Buffer.alloc(MAX_MESSAGE_BYTES + 1), 'small'];
    const [large, small] = await Promise.allSettled(payloads.map((payload) => send(message(payload), queue.name)));
    expect(large.reason.code).toBe('PAYLOAD_TOO_LARGE');
    expect(small.reason).toBeInstanceOf(OutageError);
    await up();
    await send(message(Buffer.alloc(MAX_MESSAGE_BYTES)), queue.name);
  });

  test('creates a missing exchange, and uses one that exists with other settings', async () => {
    const exchange = randomUUID();
    const queue = await rabbit.queue();
    await running({ sender: { sender: { exchange }, publisher: { exchange_type: 'Topic' } } });
    await queue.channel.bindQueue(queue.name, exchange, 'a.*');
    const { send } = await running({ sender: { sender: { exchange, delivery_mode: 'transient' } } });
    await send(message('x'), 'a.b');
    expect((await queue.take()).properties.deliveryMode).toBe(1);
  });

  test('works with a login that may only write, and rejects the routing keys that it may not use', async () => {
    const password = 'p@ss/é:1';
    await rabbit.server.ctl('add_user', 'writer', password);
    await rabbit.server.ctl('set_permissions', 'writer', '^$', '.*', '^$');
    await rabbit.server.ctl('set_topic_permissions', 'writer', 'amq.topic', '^open', '^$');
    const broker_url = `amqp://writer:${encodeURIComponent(password)}@127.0.0.1:${rabbit.server.port}/%2F`;
    const sender = { sender: { exchange: 'amq.topic', allow_unroutable_drop: true } };
    const { send, up } = await running({ session: session({ broker_url }), sender });
    for (const key of ['closed', 'c'.repeat(190), 'c'.repeat(210), 'c'.repeat(255), 'fermé']) {
      await expect(send(message('x'), key), key).rejects.toMatchObject({ code: 'NOT_AUTHORIZED' });
      await up();
    }
    await send(message('x'), 'open');
  });

  test('is down while the broker has a memory alarm', async () => {
    const queue = await rabbit.queue();
    const { send, up, downWith } = await running({ sender: {} });
    await rabbit.server.ctl('set_vm_memory_high_watermark', '0');
    try {
      await expect(send(message('x'), queue.name)).rejects.toBeInstanceOf(OutageError);
      await downWith(/blocked publishers: low on memory/);
    } finally {
      await rabbit.server.ctl('set_vm_memory_high_watermark', '0.4');
    }
    await up();
    await send(message('y'), queue.name);
  });
});

describe('receiver', () => {
  test('declares and binds what its topics name, and again after the queue is deleted', async () => {
    const [name, exchange] = [randomUUID(), randomUUID()];
    const subscription = { exchange, exchange_type: 'topic', routing_key: 'orders.#' };
    const { inlet } = await running({ receiver: {}, topics: [{ topic: name, options: { subscription } }] });
    const { channel } = await rabbit.queue();
    const headers = { count: 3, ok: true, at: { '!': 'timestamp', value: 86_400 }, nested: { a: [1] } };
    channel.publish(exchange, 'orders.new', Buffer.from('1'), { messageId: 'o-1', replyTo: 'answers', headers });
    const [first] = await inlet.waitForMessages(1);
    expect(first).toMatchObject({ id: 'o-1', subject: 'orders.new' });
    expect(first.headers).toEqual({
      count: '3',
      ok: 'true',
      at: '1970-01-02T00:00:00.000Z',
      nested: '{"a":[1]}',
      'mqtt.response-topic': 'answers',
    });
    await channel.deleteQueue(name);
    await waitFor(() => channel.publish(exchange, 'orders.again', Buffer.from('2')) && inlet.messages.length > 1);
  });

  testPrefetch(rabbit, (queue_name, prefetch_count, more) =>
    running({ receiver: { receiver: { queue_name, prefetch_count, ...more } }, holding: prefetch_count > 0 }),
  );

  test('gets a message again after its delivery failed', async () => {
    const queue = await rabbit.queue();
    await queue.publish(['a']);
    const { inlet } = await running({ receiver: { receiver: { queue_name: queue.name } }, holding: true });
    await inlet.waitForMessages(1);
    inlet.held[0].reject(new Error('failed'));
    await inlet.waitForMessages(2);
    expect(inlet.payloads()).toEqual(['a', 'a']);
  });

  test('waits for a missing queue, while a sender on the same connection works', async () => {
    const [name, other] = [randomUUID(), await rabbit.queue()];
    const { links, send, up } = await start({ receiver: { receiver: { queue_name: name } }, sender: {} });
    await waitFor(() => links.receiver.cause?.includes('NOT_FOUND') && links.sender.state === 'up');
    await send(message('x'), other.name);
    await rabbit.queue({}, name);
    await up();
  });
});

describe('session', () => {
  test('connects with mutual TLS, and refuses a server that it cannot verify', async () => {
    const broker_url = `amqps://localhost:${rabbit.tlsPort}`;
    await running({ session: session({ broker_url, tls: rabbit.tls() }), sender: {} });
    await (await start({ session: session({ broker_url }), sender: {} })).downWith(/certificate/);
  });

  test('never logs in unencrypted when its credentials file holds certificates', async () => {
    const configDir = scratchDir();
    const { ca, clientCert, clientKey } = rabbit.certificates;
    const [CAPEMs, CertPEM, KeyPEM] = [ca, clientCert, clientKey].map((file) => readFileSync(file, 'utf8'));
    mkdirSync(join(configDir, 'credentials'));
    const credentials = { TLS: { CAPEMs: [CAPEMs], CertPEM, KeyPEM } };
    writeFileSync(join(configDir, 'credentials/rabbit.json'), JSON.stringify({ credentials }));
    const at = (port) => ({
      session: { ...session({ broker_url: `amqp://localhost:${port}` }), credentials_uri: 'file://rabbit' },
      sender: {},
      configDir,
    });
    await running(at(rabbit.tlsPort));
    await (await start(at(rabbit.server.port))).downWith(/SSL|TLS/);
  });

  test('opens the vhost of its URL, unless vhost names another', async () => {
    const broker_url = `amqp://127.0.0.1:${rabbit.server.port}/missing`;
    await (await start({ session: session({ broker_url }), sender: {} })).downWith(/vhost "missing"/);
    await running({ session: session({ broker_url, vhost: '/' }), sender: {} });
  });

  test('names a refused login', async () => {
    const { downWith, links } = await start({
      session: session({ username: 'guest', password: 'not-this' }),
      sender: {},
    });
    await downWith(/ACCESS.REFUSED/);
    expect(links.session.cause).not.toContain('not-this');
  });
});

describe('contract', () => {
  const serverPort = () => rabbit.server.port;
  const sessions = (port: number) => [
    { id: 'amqp', transport: 'amqp091', options: session({ heartbeat: '1s', connect_timeout: '2s' }, port) },
  ];
  senderContract({
    serverPort,
    async open(port, name) {
      const config = { sessions: sessions(port), senders: [{ id: 'out', session_id: 'amqp' }] };
      return { config, address: name, received: await (await rabbit.queue({}, name)).collect() };
    },
  });
  receiverContract({
    serverPort,
    async open(port, name) {
      const config = {
        sessions: sessions(port),
        receivers: [{ id: 'in', session_id: 'amqp', topics: [{ topic: name }] }],
      };
      return { config, publish: (await rabbit.queue({}, name)).publish };
    },
  });
});

test('a reload replaces an exclusive consumer on the same connection, and loses nothing', async () => {
  const [queue, link] = [await rabbit.queue(), await proxyTo(rabbit.server.port)];
  const config = (prefetch_count: number) => {
    const options = { receiver: { queue_name: queue.name, exclusive: true, prefetch_count } };
    const sessions = [{ id: 'amqp', transport: 'amqp091', options: session({}, link.port) }];
    return pipeline([{ sessions, receivers: [{ id: 'in', session_id: 'amqp', options }] }, toStream()]);
  };
  const gateway = await startGateway(config(1));
  const stream = await openStream(`${gateway.url}/events/live`);
  await queue.publish(numbers(500));
  await gateway.reload(config(50));
  await queue.publish(numbers(500, 501));
  const payloads = (await stream.waitForMessages(1000)).map(({ payload }) => String(payload));
  expect(payloads).toEqual(numbers(1000));
  expect(link.connections).toBe(1);
});

test('with a full outbox it takes nothing again, so a quorum queue deletes nothing', async () => {
  const queue = await rabbit.queue({ arguments: { 'x-queue-type': 'quorum', 'x-delivery-limit': 2 } });
  await queue.publish(numbers(300));
  const central = await scriptedBroker();
  const [link, uplink] = [await proxyTo(rabbit.server.port), await proxyTo(central.port)];
  uplink.cut();
  const source = {
    sessions: [{ id: 'rabbit', transport: 'amqp091', options: session({}, link.port) }],
    receivers: [
      { id: 'in', session_id: 'rabbit', options: { receiver: { queue_name: queue.name, prefetch_count: 200 } } },
    ],
    stores: { outbox: { options: { max_bytes: 4096 } } },
  };
  const gateway = await startGateway(pipeline([source, toMqtt(uplink.port)], { policy: { max_in_flight: 50 } }));
  await waitForPart(gateway, 'in', ({ cause }) => /a store is full/.test(cause));
  // As a consumer timeout does, each cut gives back all that was taken.
  for (let cuts = 1; cuts <= 4; cuts++) {
    link.cut();
    link.restore();
    await waitFor(async () => link.connections > cuts && (await queue.count()) > 250);
    await waitForPart(gateway, 'rabbit', ({ state }) => state === 'up');
  }
  expect((await queue.channel.checkQueue(queue.name)).consumerCount).toBe(0);
  uplink.restore();
  await gateway.reload(pipeline([{ ...source, stores: {} }, toMqtt(uplink.port)], { policy: { max_in_flight: 50 } }));
  await waitFor(() => distinct(central.payloads).length === 300);
});

test('the example forwards readings and takes commands', async () => {
  const { gateway, device, publishReading } = await runExample(
    'amqp091',
    `amqp://127.0.0.1:${rabbit.server.port}`,
    GUEST,
  );
  await waitUntilDrained(gateway, 'central:readings~exchange_type=fanout');
  const { channel, name, take } = await rabbit.queue();
  await channel.bindQueue(name, 'readings', '');
  await publishReading();
  expect(await waitFor(take)).toMatchObject({
    content: Buffer.from(READING),
    fields: { routingKey: 'sensors/room-1' },
  });
  channel.publish('commands', 'edge', Buffer.from('on'), { headers: { device: 'pump' } });
  await device.waitForMessages(1);
  expect(device.payloads()).toEqual(['on']);
});
