import { randomBytes } from 'node:crypto';
import amqplib from 'amqplib';
import { beforeAll, expect, test } from 'vitest';
import type { GatewayProcess } from '../support/gateway.ts';
import { connectMqtt } from '../support/mqtt.ts';
import { waitFor } from '../support/wait.ts';
import { connect091, deadLetters, startQueues, statusOf, waitForCount, waitForDepth } from './clients.ts';

let gateway: GatewayProcess;
const texts = (messages) => messages.map(({ content }) => content.toString());

beforeAll(async () => {
  const declare = [
    { name: 'small', max_bytes: 1024 },
    { name: 'impatient', visibility_timeout: '50ms', max_deliveries: 1000 },
  ];
  gateway = await startQueues({ broker: { max_packet_size: '1MiB' }, queues: { declare } });
  return () => gateway.kill();
});

test('ordinary workers share a queue that has a bare name, within their prefetch', async () => {
  const { channel, open } = await connect091(gateway);
  await channel.assertQueue('shared');
  await Promise.all(['a', 'b', 'c', 'd'].map((text) => channel.put('$queue/shared', text)));
  expect(await channel.checkQueue('shared')).toEqual({ queue: 'shared', messageCount: 4, consumerCount: 0 });
  await channel.prefetch(2);
  const first = await waitForCount(await channel.collect('shared'), 2);
  const other = await open();
  await other.prefetch(1, true);
  const second = await waitForCount(await other.collect('shared'), 1);
  expect((await statusOf(gateway, 'shared')).groups).toMatchObject([{ name: 'default', lag: 4, in_flight: 3 }]);
  other.ack(second[0]);
  await waitForCount(second, 2);
  channel.ack(first[1], true);
  other.ackAll();
  await waitForDepth(gateway, 'shared', 0);
  expect([texts(first), texts(second)]).toEqual([
    ['a', 'b'],
    ['c', 'd'],
  ]);
});

test('requeue redelivers with a count, and reject makes a dead letter that redrives to its own group only', async () => {
  const { channel } = await connect091(gateway);
  const audit = await channel.collect('retries', { noAck: true, arguments: { 'x-consumer-group': 'audit' } });
  const work = await channel.collect('retries', { arguments: { 'x-consumer-group': 'work' } });
  await channel.put('retries', 'job', { contentType: 'a/b', headers: { n: 1 }, appId: 'app' });
  channel.nack((await waitForCount(work, 1))[0]);
  channel.reject((await waitForCount(work, 2))[1], false);
  expect(work.map(({ fields }) => fields.redelivered)).toEqual([false, true]);
  expect(work[1].properties).toMatchObject({
    contentType: 'a/b',
    appId: 'app',
    headers: { n: 1, 'x-delivery-count': 1 },
  });

  const [{ id }] = await deadLetters(gateway, 1);
  await gateway.adminJson('/dlq/redrive', { json: { ids: [id] } });
  channel.ack((await waitForCount(work, 3))[2]);
  await waitForDepth(gateway, 'retries', 0);
  expect(texts(audit)).toEqual(['job']);
});

test('a plain delivery has its tag, routing key and id', async () => {
  const { channel } = await connect091(gateway);
  await channel.put('plain', 'x', { messageId: 'é-1' });
  expect(await waitForCount(await channel.collect('plain', { consumerTag: 'café' }), 1)).toMatchObject([
    {
      fields: { consumerTag: 'café', deliveryTag: 1, redelivered: false, exchange: '', routingKey: '$queue/plain' },
      properties: { messageId: 'é-1', deliveryMode: 2, headers: {} },
    },
  ]);
});

test('get, cancel and recover', async () => {
  const { channel } = await connect091(gateway);
  expect(await channel.get('pulled')).toBe(false);
  await Promise.all(['a', 'b'].map((text) => channel.put('pulled', text)));
  expect(await channel.get('pulled', { noAck: true })).toMatchObject({ fields: { messageCount: 1 } });
  await channel.get('pulled');
  await channel.recover();
  const pushed = await waitForCount(await channel.collect('pulled', { consumerTag: 'mine' }), 1);
  await channel.cancel('mine');
  await channel.put('pulled', 'c');
  channel.ack(pushed[0]);
  await waitForDepth(gateway, 'pulled', 1);
  expect(texts(pushed)).toEqual(['b']);
});

test('closing a channel gives back what it held', async () => {
  const { channel, open } = await connect091(gateway);
  await channel.put('abandoned', 'job');
  await waitForCount(await channel.collect('abandoned'), 1);
  await channel.close();
  expect(texts(await waitForCount(await (await open()).collect('abandoned'), 1))).toEqual(['job']);
});

test('a late ack of a delivery that timed out is no error', async () => {
  const { channel } = await connect091(gateway);
  await channel.put('impatient', 'slow');
  const [late] = await waitForCount(await channel.collect('impatient'), 2);
  channel.ack(late);
  await waitForDepth(gateway, 'impatient', 0);
  await channel.checkQueue('impatient');
});

test.each([0, 1, 4088, 4089, 1 << 20])('a body of %i bytes crosses in frames of 4096', async (size) => {
  const { channel } = await connect091(gateway, { frameMax: 4096 });
  const body = randomBytes(size);
  await channel.put(`size-${size}`, body);
  expect((await channel.get(`size-${size}`)).content.equals(body)).toBe(true);
});

test('a flood larger than every buffer arrives whole and in order', async () => {
  const { channel } = await connect091(gateway);
  const padding = ' '.repeat(20_000);
  const numbers = Array.from({ length: 600 }, (_, n) => n);
  await Promise.all(numbers.map((n) => channel.put('flood', n + padding)));
  const received = await waitForCount(await channel.collect('flood', { noAck: true }), numbers.length);
  expect(texts(received).map(Number)).toEqual(numbers);
});

test('large bodies that come side by side, on several channels and connections, stay apart', async () => {
  const connections = await Promise.all([4096, 131_072].map((frameMax) => connect091(gateway, { frameMax })));
  const channels = await Promise.all(connections.flatMap(({ channel, open }) => [channel, open()]));
  const cross = async (channel, index) => {
    const bodies = Array.from({ length: 12 }, (_, n) => randomBytes(140_000 + 20_000 * ((n + index) % 5)));
    const received = await channel.collect(`apart-${index}`, { noAck: true });
    await Promise.all(bodies.map((body) => channel.put(`apart-${index}`, body)));
    await waitForCount(received, bodies.length);
    expect(bodies.findIndex((body, n) => !body.equals(received[n].content))).toBe(-1);
  };
  await Promise.all(channels.map(cross));
});

test('properties cross to MQTT and back', async () => {
  const { channel } = await connect091(gateway);
  const client = await connectMqtt(gateway.mqttPort);
  await client.subscribeAsync('$queue/to-mqtt', { qos: 1 });
  await channel.put('to-mqtt', 'x', {
    contentType: 'text/plain',
    correlationId: 'c1',
    replyTo: 'back',
    headers: { n: 7 },
  });
  const [{ properties }] = await client.waitForMessages(1);
  expect(properties).toMatchObject({ contentType: 'text/plain', responseTopic: 'back', userProperties: { n: '7' } });
  await client.publishAsync('$queue/from-mqtt', 'x', { qos: 1, properties });
  expect((await channel.get('from-mqtt')).properties).toMatchObject({
    contentType: 'text/plain',
    correlationId: 'c1',
    replyTo: 'back',
    headers: { n: '7' },
  });
});

test('a full queue nacks just what it refuses, and closes a channel that has no confirms', async () => {
  const { channel, connection } = await connect091(gateway);
  const results = await Promise.allSettled(['a', 'x'.repeat(2000), 'b'].map((text) => channel.put('small', text)));
  expect(results.map(({ status }) => status)).toEqual(['fulfilled', 'rejected', 'fulfilled']);
  const plain = await connection.createChannel();
  plain.sendToQueue('small', Buffer.alloc(2000));
  expect(await new Promise((resolve) => plain.on('error', resolve))).toMatchObject({ code: 311 });
});

test.each([
  ['a passive declare of no queue', 404, (channel) => channel.checkQueue('nowhere')],
  ['another exchange', 404, (channel) => channel.publish('logs', 'a', Buffer.alloc(1))],
  ['a bad name', 406, (channel) => channel.put('a/#', 'x')],
  ['an oversized message', 406, (channel) => channel.put('large', Buffer.alloc((1 << 20) + 1))],
  ['a forged user id', 406, (channel) => channel.put('a', 'x', { userId: 'root' })],
  ['an unknown delivery tag', 406, (channel) => channel.ack({ fields: { deliveryTag: 9 } })],
])('%s closes the channel alone', async (_what, code, act) => {
  const { channel, open } = await connect091(gateway);
  Promise.resolve(act(channel)).catch(() => {});
  expect(await channel.failed).toMatchObject({ code });
  expect(await (await open()).put('after', 'x')).toBe(true);
});

test.each([
  ['exchange.declare', (channel) => channel.assertExchange('logs', 'fanout')],
  ['queue.bind', (channel) => channel.bindQueue('a', 'logs', '')],
  ['queue.delete', (channel) => channel.deleteQueue('a')],
  ['exclusive', (channel) => channel.assertQueue('', { exclusive: true })],
  ['x-message-ttl', (channel) => channel.assertQueue('a', { messageTtl: 5 })],
])('%s is answered with not-implemented', async (what, act) => {
  const { channel, closed } = await connect091(gateway);
  act(channel).catch(() => {});
  expect(await closed).toMatchObject({ code: 540, message: expect.stringContaining(what) });
});

test('AMQPLAIN logs in, and an unknown virtual host does not', async () => {
  await connect091(gateway, {}, { credentials: amqplib.credentials.amqplain('guest', 'guest') });
  await expect(connect091(gateway, { vhost: 'other' })).rejects.toThrow();
  await waitFor(async () => JSON.stringify(await gateway.adminJson('/broker/refusals')).includes('no virtual host'));
});

test('what was published before a clean close survives a kill, even with no confirms', async () => {
  const own = await startQueues();
  const { connection, channel } = await connect091(own);
  await channel.put('kept', 'confirmed');
  const plain = await connection.createChannel();
  plain.sendToQueue('kept', Buffer.from('unconfirmed'));
  await plain.close();
  await own.kill();
  await own.restart();
  expect((await statusOf(own, 'kept')).depth).toBe(2);
});

test('a message with no properties still carries the time at which it was received', async () => {
  const { channel } = await connect091(await startQueues());
  const before = Date.now();
  await channel.put('timed', 'plain');
  const after = Date.now();
  const { headers, deliveryMode } = (await channel.get('timed')).properties;
  expect([Object.keys(headers), deliveryMode]).toEqual([['x-bridge.ts'], 2]);
  expect(Number(headers['x-bridge.ts'])).toBeGreaterThanOrEqual(before - 5);
  expect(Number(headers['x-bridge.ts'])).toBeLessThanOrEqual(after + 5);
});
