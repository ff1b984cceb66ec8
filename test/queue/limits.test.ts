import { once } from 'node:events';
import rhea from 'rhea';
import { beforeAll, expect, test } from 'vitest';
import type { GatewayProcess } from '../support/gateway.ts';
import { connectMqtt } from '../support/mqtt.ts';
import { waitFor } from '../support/wait.ts';
import { connect10, connect091, startQueues, statusOf, waitForCount, waitForDepth } from './clients.ts';

let gateway: GatewayProcess;

beforeAll(async () => {
  gateway = await startQueues();
  return () => gateway.kill();
});

const nested = (depth: number) => Array.from({ length: depth - 1 }).reduce((inner) => [inner], []);
const times = (count: number, make) => Promise.all(Array.from({ length: count }, (_, n) => make(n)));

/** Each resolves to nothing if it went through, and else to the words of the refusal. */
async function over091(act) {
  const { channel, open, closed } = await connect091(gateway);
  const refused = Promise.race([channel.failed, closed]).then(({ message }) => message);
  return act(channel, open).then(
    () => undefined,
    () => refused,
  );
}

async function over10(message) {
  const sender = (await connect10(gateway)).sender('limits');
  const rejected = once(sender, 'rejected').then(([{ delivery }]) => delivery.remote_state.error.description);
  return (await sender.put(message)) === 'accepted' ? undefined : rejected;
}

async function subscribing(userProperties: Record<string, string>) {
  const client = await connectMqtt(gateway.mqttPort);
  return client.subscribeAsync('$queue/empty', { qos: 1, properties: { userProperties } }).then(
    () => undefined,
    async () => JSON.stringify(await gateway.adminJson('/broker/refusals')),
  );
}

/** AMQP 1.0 arrays, each of one array, round an empty one. */
function nestedArrays(depth: number) {
  let data = Buffer.of(2, 0, 0x40);
  for (let level = 1; level < depth; level++) data = Buffer.concat([Buffer.of(data.length + 2, 1, 0xe0), data]);
  return Buffer.concat([Buffer.of(0, 0x53, 0x77, 0xe0), data]);
}

/** One section: its descriptor, its list, and nulls. */
function valuesInAll(count: number) {
  const bytes = Buffer.alloc(12 + count - 2, 0x40);
  bytes.set([0, 0x53, 0x77, 0xd0]);
  bytes.writeUInt32BE(count - 2, bytes.writeUInt32BE(bytes.length - 8, 4));
  return bytes;
}

const putting = (headers: object) => over091((channel) => channel.put('limits', '', { headers }));
const consumers = (channel, queue: string, count: number) => times(count, () => channel.collect(queue));

test.each([
  ['a queue name', 200, 'at most 200 bytes', (n) => over091((channel) => channel.put('q'.repeat(n), ''))],
  ['a group name', 200, 'at most 200 bytes', (n) => subscribing({ 'consumer-group': 'g'.repeat(n) })],
  ['a partition key', 256, 'at most 256 characters', (n) => putting({ 'partition-key': 'k'.repeat(n) })],
  ['a prefetch', 10_000, 'from 1 to 10000', (n) => subscribing({ prefetch: String(n) })],
  ['nested AMQP 0.9.1 headers', 32, 'more than 32 deep', (n) => putting({ inside: nested(n - 1) })],
  ['nested AMQP 1.0 lists', 32, 'more than 32 deep', (n) => over10({ body: nested(n) })],
  ['nested AMQP 1.0 arrays', 32, 'more than 32 deep', (n) => over10(nestedArrays(n))],
  ['the values of an AMQP 1.0 message', 200_000, 'more than 200000 values', (n) => over10(valuesInAll(n))],
  ['the consumers of a channel', 256, 'at most 256 consumers', (n) => over091((c) => consumers(c, `c${n}`, n))],
  [
    'the members of a group',
    1000,
    'already has 1000 members',
    (n) =>
      over091(async (last, open) => {
        await times(4, async () => consumers(await open(), `m${n}`, 240));
        await consumers(last, `m${n}`, n - 960);
      }),
  ],
])('%s: %i is taken, and one more is refused with the cause', async (_what, limit, cause, attempt) => {
  expect(await attempt(limit)).toBeUndefined();
  expect(await attempt(limit + 1)).toContain(cause);
});

test('a consumer that sets no limit holds 1,000 deliveries', async () => {
  const { channel } = await connect091(gateway);
  await times(1100, () => channel.put('held', 'x'));
  await waitForCount(await channel.collect('held', { arguments: { 'x-consumer-group': 'old' } }), 1000);
  await waitForCount((await connect10(gateway)).receiver('held', { credit_window: 2000 }).received, 1000);
  expect((await statusOf(gateway, 'held')).groups.map(({ in_flight }) => in_flight)).toEqual([1000, 1000]);
});

test('large messages from many AMQP clients wait their turn for memory, and all arrive', async () => {
  const own = await startQueues({ broker: { max_receive_buffer: '1MiB' } });
  const body = Buffer.alloc(700_000, 'x');
  const old = times(8, async () => {
    const { channel } = await connect091(own);
    return times(3, () => channel.put('large', body));
  });
  const modern = times(8, async () => {
    const sender = (await connect10(own)).sender('large');
    return times(3, () => sender.put({ body: rhea.message.data_section(body) }));
  });
  expect(new Set((await Promise.all([old, modern])).flat(2))).toEqual(new Set([true, 'accepted']));
  const received = await waitForCount(await (await connect091(own)).channel.collect('large', { noAck: true }), 48);
  expect(received.every(({ content }) => content.equals(body))).toBe(true);
  await waitForDepth(own, 'large', 0);
});

test.each(['mqtt', 'amqp091', 'amqp10'])(
  'a frozen %s consumer is given only what its socket takes',
  async (protocol) => {
    const queue = `frozen-${protocol}`;
    const { channel } = await connect091(gateway);
    if (protocol === 'mqtt') {
      const client = await connectMqtt(gateway.mqttPort);
      await client.subscribeAsync(`$queue/${queue}`, { qos: 1, properties: { userProperties: { prefetch: '1000' } } });
      client.stream.pause();
    } else if (protocol === 'amqp091') {
      const client = await connect091(gateway);
      await client.channel.collect(queue);
      client.connection.connection.stream.removeAllListeners('readable').pause();
    } else {
      const client = await connect10(gateway);
      await once(client.receiver(queue), 'receiver_open');
      client.connection.socket.pause();
    }
    await waitFor(async () => (await statusOf(gateway, queue)).groups[0]?.members.length);
    await times(40, () => channel.put(queue, Buffer.alloc(1 << 20)));
    // The kernel's own buffers take a few.
    expect((await statusOf(gateway, queue)).groups[0].in_flight).toBeLessThan(20);
  },
);
