import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import rhea from 'rhea';
import { beforeAll, expect, test } from 'vitest';
import { SESSION_WINDOW } from '../../src/queue/amqp10/rhea-internals.ts';
import type { GatewayProcess } from '../support/gateway.ts';
import { connectMqtt } from '../support/mqtt.ts';
import { waitFor } from '../support/wait.ts';
import { connect10, deadLetters, startQueues, statusOf, waitForCount, waitForDepth } from './clients.ts';

let gateway: GatewayProcess;
const bodies = (received) => received.map(({ message }) => message.body);

beforeAll(async () => {
  const declare = [
    { name: 'small', max_bytes: 1024 },
    { name: 'impatient', visibility_timeout: '50ms', retry_delay: '1h', max_retry_delay: '1h' },
  ];
  gateway = await startQueues({ broker: { max_packet_size: '1MiB' }, queues: { declare } });
  return () => gateway.kill();
});

async function filled(queue: string, messages: unknown[]) {
  const client = await connect10(gateway);
  const sender = client.sender(queue);
  await Promise.all(messages.map((body) => sender.put({ body })));
  return client;
}

test('accept, release and reject', async () => {
  const client = await filled('$queue/outcomes', ['job']);
  const { received } = client.receiver('$queue/outcomes', { properties: { 'consumer-group': 'work' } });
  (await waitForCount(received, 1))[0].delivery.release();
  (await waitForCount(received, 2))[1].delivery.modified({ delivery_failed: true });
  (await waitForCount(received, 3))[2].delivery.reject({ condition: 'app:bad', description: 'no such part' });
  expect(received.map(({ message }) => message.delivery_count)).toEqual([0, 1, 2]);
  expect(await deadLetters(gateway, 1)).toMatchObject([{ reason: 'no such part', extra_info: { group: 'work' } }]);
  await client.sender('outcomes').put({ body: 'next' });
  (await waitForCount(received, 4))[3].delivery.accept();
  await waitForDepth(gateway, 'outcomes', 0);
});

test('credit bounds the deliveries, and a drain returns what is left of it', async () => {
  const client = await filled('credit', ['a', 'b', 'c']);
  const receiver = client.receiver('credit', { credit_window: 0 });
  receiver.add_credit(2);
  await waitForCount(receiver.received, 2);
  expect((await statusOf(gateway, 'credit')).groups).toMatchObject([{ name: 'default', in_flight: 2 }]);
  receiver.add_credit(5);
  receiver.drain_credit();
  await once(receiver, 'receiver_drained');
  expect([bodies(receiver.received), receiver.credit]).toEqual([['a', 'b', 'c'], 0]);
});

test('an outcome sent with the detach counts, and the rest comes back', async () => {
  const client = await filled('detach', ['done', 'left']);
  const first = client.receiver('detach');
  (await waitForCount(first.received, 2))[0].delivery.accept();
  first.close();
  expect(bodies(await waitForCount(client.receiver('detach').received, 1))).toEqual(['left']);
  expect((await statusOf(gateway, 'detach')).groups[0].lag).toBe(1);
});

test('a receiver that settles second has its outcome confirmed', async () => {
  const receiver = (await filled('second', ['a'])).receiver('second', { rcv_settle_mode: 1, autoaccept: false });
  (await waitForCount(receiver.received, 1))[0].delivery.accept();
  await once(receiver, 'settled');
  await waitForDepth(gateway, 'second', 0);
});

test('a pre-settled link needs no outcome, and a link with no target goes by `to`', async () => {
  const client = await connect10(gateway);
  expect(await client.sender({ target: {} }).put({ to: '$queue/relay', body: 'a' })).toBe('accepted');
  await waitForCount(client.receiver('relay', { snd_settle_mode: 1 }).received, 1);
  await waitForDepth(gateway, 'relay', 0);
});

test('bodies and properties keep their types, and reach MQTT as text', async () => {
  const client = await connect10(gateway);
  const mqtt = await connectMqtt(gateway.mqttPort);
  await mqtt.subscribeAsync('$queue/types', { qos: 1 });
  const { received } = client.receiver('types');
  const sender = client.sender('types');
  const large = randomBytes(300_000);
  const sent = [
    { body: 'text', application_properties: { n: 7, ok: true }, content_type: 'text/plain', priority: 9 },
    { body: { t: 21.5 }, message_id: 12, message_annotations: { 'x-opt': 1 } },
    { body: rhea.message.data_section(large), footer: { sum: 1 } },
  ];
  await Promise.all(sent.map(sender.put));
  await waitForCount(received, 3);
  expect(received.slice(0, 2).map(({ message }) => message)).toMatchObject(sent.slice(0, 2));
  expect([received[2].message.body.content.equals(large), received[2].message.footer]).toEqual([true, { sum: 1 }]);
  const [text, map] = await mqtt.waitForMessages(3);
  expect(text.properties).toMatchObject({ contentType: 'text/plain', userProperties: { n: '7', ok: 'true' } });
  expect([text.payload.toString(), map.payload.toString()]).toEqual(['text', '{"t":21.5}']);
});

test('a refusal next to an acceptance is reported as a refusal', async () => {
  const sender = (await connect10(gateway)).sender('small');
  await sender.ready;
  const messages = [{ body: 'a' }, { body: 'x'.repeat(2000) }, { body: 'b' }, Buffer.of(0x40), { body: 'c' }];
  expect(await Promise.all(messages.map(sender.put))).toEqual([
    'accepted',
    'amqp:resource-limit-exceeded',
    'accepted',
    'amqp:decode-error',
    'accepted',
  ]);
});

test('a sender and a receiver may have one name', async () => {
  const client = await connect10(gateway);
  await client.sender({ name: 'same', target: 'twins' }).put({ body: 'a' });
  // This client could not tell two links of one name apart either, so it is given the name only on the wire.
  const receiver = client.receiver('twins');
  receiver.local.attach.name = 'same';
  const { session } = receiver;
  session.links.other = session.links.same;
  session.links.same = receiver;
  delete session.links[receiver.name];
  expect(bodies(await waitForCount(receiver.received, 1))).toEqual(['a']);
});

test('a delivery that is never answered does not stall its session', async () => {
  const client = await connect10(gateway, { session_buffer_size: 4 * SESSION_WINDOW });
  await client.sender('impatient').put({ body: 'ignored' });
  await waitForCount(client.receiver('impatient').received, 1);
  const { received } = client.receiver('busy', { autoaccept: true });
  const sender = client.sender('busy');
  await Promise.all(Array.from({ length: SESSION_WINDOW + 100 }, (_, body) => sender.put({ body })));
  await waitForCount(received, SESSION_WINDOW + 100);
  await waitForDepth(gateway, 'busy', 0);
});

test.each([
  ['a bad name', 'a/#', 'amqp:invalid-field'],
  ['a dynamic node', { dynamic: true }, 'amqp:not-implemented'],
  ['browsing', { address: 'a', distribution_mode: 'copy' }, 'amqp:not-implemented'],
  ['a filter', { address: 'a', filter: rhea.filter.selector('n > 1') }, 'amqp:not-implemented'],
])('%s is refused, and the connection goes on', async (_what, source, condition) => {
  const client = await connect10(gateway);
  expect(await client.receiver(source).refused).toMatchObject({ condition });
  expect(await client.sender('after').put({ body: 'x' })).toBe('accepted');
});

test('an oversized message closes its connection', async () => {
  const client = await connect10(gateway);
  client.sender('large').put({ body: Buffer.alloc(2 << 20) });
  expect(await client.closed).toMatchObject({ condition: 'amqp:link:message-size-exceeded' });
  await waitFor(async () => JSON.stringify(await gateway.adminJson('/broker/refusals')).includes('packet_too_large'));
});
