import { execFile } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { promisify } from 'node:util';
import { expect, test } from 'vitest';
import { parse } from 'yaml';
import { connectMqtt } from '../support/mqtt.ts';
import { connect10, connect091, queueConfig, startQueues, statusOf, waitForCount, waitForDepth } from './clients.ts';

test('the command line and the metrics show depth, lag and members, and an abandoned group can go', async () => {
  const gateway = await startQueues({ queues: { declare: [{ name: 'fixed', groups: ['g'] }] } });
  const { channel } = await connect091(gateway);
  await channel.collect('tasks/jobs', { consumerTag: 'once', arguments: { 'x-consumer-group': 'gone' } });
  await channel.cancel('once');
  const held = await channel.collect('tasks/jobs', { consumerTag: 'worker-1' });
  await Promise.all(['a', 'b', 'c'].map((text) => channel.put('tasks/jobs', text)));
  channel.ack((await waitForCount(held, 3))[0]);

  const [list, show, busy, declared, missing] = await Promise.all(
    [
      [],
      ['show', '$queue/tasks/jobs'],
      ['remove-group', 'tasks/jobs', 'default'],
      ['delete', 'fixed'],
      ['show', 'x'],
    ].map((args) => gateway.cli(['queue', ...args])),
  );
  expect(list.stdout).toMatch(/tasks\/jobs +3 .* gone +3 +0 +0\n.* default +2 +2 +1\n/);
  expect(show.stdout).toMatch(/default +2 +worker-1 +amqp091 +2/);
  expect(busy).toMatchObject({ code: 1, stderr: expect.stringContaining('still has members: worker-1') });
  expect(declared).toMatchObject({ code: 1, stderr: expect.stringContaining('queues.declare') });
  expect(missing).toMatchObject({ code: 1, stderr: expect.stringContaining('there is no queue "x"') });
  const metrics = await (await gateway.admin('/metrics')).text();
  expect(metrics).toContain('edgebridge_queue_depth{queue="tasks/jobs"} 3');
  expect(metrics).toContain('edgebridge_queue_group_lag{group="default",queue="tasks/jobs"} 2');
  expect(metrics).toContain('edgebridge_queue_group_members{group="default",queue="tasks/jobs"} 1');

  const json = async (...args: string[]) => JSON.parse((await gateway.cli(['queue', ...args, '--json'])).stdout);
  expect(await json('remove-group', 'tasks/jobs', 'gone')).toEqual({ discarded: 1 });
  expect(await json('purge', 'tasks/jobs')).toEqual({ discarded: 2 });
  await channel.close();
  expect(await json('delete', 'tasks/jobs')).toEqual({ discarded: 0 });
  await gateway.restart();
  expect((await gateway.adminJson('/queues')).queues.map(({ name }) => name)).toEqual(['fixed']);
});

test('routes write to queues and read from them, and a loop ends', async () => {
  const gateway = await startQueues({
    receivers: [
      { id: 'alarms-in', transport: 'broker', topics: [{ topic: 'alarms/#', qos: 1 }] },
      { id: 'queue-in', transport: 'queue', options: { queue: '$queue/alarms' } },
    ],
    senders: [
      { id: 'to-queue', transport: 'queue', options: { queue: 'alarms' } },
      { id: 'to-broker', transport: 'broker' },
    ],
    bindings: [
      { id: 'queued', sender_id: 'to-queue' },
      { id: 'copied', sender_id: 'to-queue', address: '$queue/copies' },
      { id: 'shown', sender_id: 'to-broker', address: 'shown' },
    ],
    routes: [
      { id: 'in', receiver_id: 'alarms-in', bindings: ['copied', 'queued'], resolver: { type: 'all' } },
      { id: 'loop', receiver_id: 'queue-in', bindings: ['queued', 'shown'], resolver: { type: 'all' } },
    ],
  });
  const client = await connectMqtt(gateway.mqttPort);
  await client.subscribeAsync('shown', { qos: 1 });
  await client.publishAsync('alarms/press', 'hot', { qos: 1 });
  await client.waitForMessages(1);
  await waitForDepth(gateway, 'alarms', 0);
  expect(await (await gateway.admin('/metrics')).text()).toContain(
    'edgebridge_queue_published_total{queue="alarms"} 2',
  );
  expect((await statusOf(gateway, 'alarms')).groups).toMatchObject([
    { name: 'queue-in', members: [{ protocol: 'receiver' }] },
  ]);

  await client.subscribeAsync('$queue/copies', { qos: 1 });
  const copy = (await client.waitForMessages(2))[1];
  expect([copy.payload.toString(), copy.properties.userProperties['x-source-topic']]).toEqual(['hot', 'alarms/press']);
});

test('a reload keeps connections, applies new settings, and closes a listener that it drops', async () => {
  const gateway = await startQueues();
  const [{ channel }, modern] = [await connect091(gateway), await connect10(gateway)];
  await channel.put('jobs', 'x'.repeat(2000));
  await gateway.reload(queueConfig({ broker: { amqp10_listen: undefined }, queues: { max_bytes: 1024 } }));
  await expect(channel.put('jobs', 'y')).rejects.toThrow(/nacked/);
  expect(await modern.closed).toMatchObject({ condition: 'amqp:connection:forced' });
});

test('a clean stop saves every acknowledgement and counts no failure', async () => {
  const gateway = await startQueues({ queues: { max_deliveries: 1 } });
  const before = await connect091(gateway);
  await Promise.all(['done', 'held'].map((text) => before.channel.put('jobs', text)));
  before.channel.ack((await waitForCount(await before.channel.collect('jobs'), 2))[0]);
  await before.channel.checkQueue('jobs');
  await gateway.restart();
  expect((await before.closed).message).toContain('the gateway is stopping');
  const again = await (await connect091(gateway)).channel.get('jobs');
  expect([again.content.toString(), again.fields.redelivered, again.fields.messageCount]).toEqual(['held', true, 0]);
});

test('the order pipeline example gives each group every order', async () => {
  const { queues } = parse(readFileSync('examples/order-pipeline.yaml', 'utf8'));
  const gateway = await startQueues({ queues });
  const flags = ['mqtt', 'amqp10', 'amqp091'].flatMap((name) => [`--${name}`, gateway.ready[name]]);
  const { stdout } = await promisify(execFile)(process.execPath, ['examples/order-pipeline.mjs', ...flags]);
  expect(stdout).toContain('published: 30\norder-validators: 30\norder-fulfillment: 30\norder-shipper: 30\n');
  await waitForDepth(gateway, 'tasks/orders', 0);
});
