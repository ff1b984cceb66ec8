import { beforeAll, expect, test } from 'vitest';
import type { GatewayProcess } from '../support/gateway.ts';
import { waitFor } from '../support/wait.ts';
import { connect091, deadLetters, startQueues, statusOf, waitForCount } from './clients.ts';

let gateway: GatewayProcess;

beforeAll(async () => {
  gateway = await startQueues({ queues: { retry_delay: '1m' } });
  return () => gateway.kill();
});

const list = (queue: string, group: string, query = '') =>
  gateway.adminJson(`/queues/${queue}/groups/${group}/messages${query}`);
const texts = ({ messages }) => messages.map(({ payload }) => atob(payload));
const discard = (path: string) => gateway.adminJson(`/queues/${path}`, { method: 'DELETE' });

async function addGroup(channel, queue: string, group: string) {
  await channel.collect(queue, { consumerTag: 'once', arguments: { 'x-consumer-group': group } });
  await channel.cancel('once');
}

test('a group shows what is stuck and why, and is cleared alone', async () => {
  const { channel } = await connect091(gateway);
  await addGroup(channel, 'jobs', 'other');
  const keyed = { headers: { 'partition-key': 'press' } };
  const large = `x${'é'.repeat(2000)}`;
  for (const [text, options] of [['done'], ['poison', keyed], ['next', keyed], ['held'], [large]]) {
    await channel.put('jobs', text, options);
  }
  await channel.prefetch(1);
  const received = await channel.collect('jobs', { consumerTag: 'worker-1' });
  channel.ack((await waitForCount(received, 1))[0]);
  channel.nack((await waitForCount(received, 2))[1]);
  await waitForCount(received, 3);

  const page = await list('jobs', 'default');
  expect(page).toMatchObject({
    lag: 4,
    end: 5,
    messages: [
      { offset: 1, state: 'retrying', deliveries: 1, failures: 1, partition_key: 'press', payload: btoa('poison') },
      { offset: 2, state: 'behind_key', deliveries: 0 },
      { offset: 3, state: 'held', deliveries: 1, failures: 0, holder: { name: 'worker-1', protocol: 'amqp091' } },
      { offset: 4, state: 'waiting', payload_bytes: 4001, age_ms: expect.any(Number) },
    ],
  });
  expect(texts(page)[3]).toHaveLength(1024);
  expect(await list('jobs', 'default', '?from=2&limit=2')).toMatchObject({ messages: [{ offset: 2 }, {}], next: 4 });
  const [listed, one, badOffset] = await Promise.all([
    gateway.cli(['queue', 'messages', 'jobs', 'default']),
    gateway.cli(['queue', 'messages', 'jobs', 'default', '4']),
    gateway.cli(['queue', 'clear', 'jobs', 'default', '--before', '']),
  ]);
  expect(listed.stdout).toMatch(/3 +held .* 1 +worker-1 \(amqp091\) for .* held\n4 +waiting .* xé+…\n4 in all/);
  expect(one.stdout).toContain(large);
  expect(badOffset).toMatchObject({ code: 2, stderr: expect.stringContaining('before must be a whole number') });
  expect((await gateway.admin('/queues/jobs/groups/default/messages/0')).status).toBe(404);

  // Clearing the poison message lets the next one with its key go.
  expect((await gateway.cli(['queue', 'clear', 'jobs', 'default', '--before', '2'])).stdout).toContain('discarded: 1.');
  channel.ack(received[2]);
  expect((await waitForCount(received, 4))[3].content.toString()).toBe('next');

  await channel.put('jobs', 'unseen');
  expect(await discard(`jobs/groups/default/messages?before=${page.end}`)).toEqual({ discarded: 2 });
  await gateway.kill();
  await gateway.start();
  expect(texts(await list('jobs', 'default'))).toEqual(['unseen']);
  expect((await list('jobs', 'other')).messages).toHaveLength(6);
});

test('a redriven letter is listed only for the group that gave it up', async () => {
  const { channel } = await connect091(gateway);
  await addGroup(channel, 'orders', 'other');
  await channel.put('orders', 'bad');
  channel.reject(await channel.get('orders'), false);
  const [{ id, extra_info }] = await deadLetters(gateway, 1);
  expect(extra_info).toEqual({ queue: 'orders', group: 'default' });
  await gateway.adminJson('/dlq/redrive', { json: { ids: [id] } });
  await waitFor(async () => (await statusOf(gateway, 'orders')).end === 2);
  expect((await list('orders', 'default')).messages).toMatchObject([{ offset: 1 }]);
  expect((await list('orders', 'other')).messages).toMatchObject([{ offset: 0 }]);
});

test('removing the last group discards its messages, up to the offset that was seen', async () => {
  const { channel } = await connect091(gateway);
  await addGroup(channel, 'alone', 'only');
  for (const text of ['a', 'b', 'c']) await channel.put('alone', text);
  expect(await discard('alone/groups/only?before=2')).toEqual({ discarded: 2 });
  await addGroup(channel, 'alone', 'only');
  expect(texts(await list('alone', 'only'))).toEqual(['c']);
  expect(await discard('alone/groups/only')).toEqual({ discarded: 1 });
  expect(await statusOf(gateway, 'alone')).toMatchObject({ depth: 0, groups: [] });
});
