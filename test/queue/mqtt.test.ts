import { expect, test } from 'vitest';
import { connectMqtt } from '../support/mqtt.ts';
import { waitFor } from '../support/wait.ts';
import { deadLetters, startQueues, statusOf, waitForDepth } from './clients.ts';

const JOBS = '$queue/tasks/jobs';
const withProperties = (userProperties: Record<string, string>) => ({
  qos: 1 as const,
  properties: { userProperties },
});
const groupsOf = async (gateway) => (await statusOf(gateway, JOBS)).groups.map(({ name }) => name);

test('MQTT 5 and 3.1.1 clients share a group, and another group gets everything', async () => {
  const gateway = await startQueues();
  const [modern, old, other] = await Promise.all(
    [5, 4, 5].map((protocolVersion: 4 | 5) => connectMqtt(gateway.mqttPort, { protocolVersion })),
  );
  await modern.subscribeAsync(JOBS, withProperties({ 'consumer-group': 'workers' }));
  await old.subscribeAsync(`$share/workers/${JOBS}`, { qos: 2 });
  await other.subscribeAsync(JOBS, withProperties({ 'consumer-group': 'audit' }));
  const jobs = ['0', '1', '2', '3', '4', '5'];
  await Promise.all(jobs.map((job) => other.publishAsync(JOBS, job, withProperties({ colour: 'red' }))));
  await waitForDepth(gateway, JOBS, 0);

  expect([modern.received.length, old.received.length]).toEqual([3, 3]);
  expect([...modern.payloads(), ...old.payloads()].sort()).toEqual(jobs);
  expect(other.payloads()).toEqual(jobs);
  expect(other.received[2]).toMatchObject({ topic: JOBS, qos: 1 });
  expect({ ...other.received[2].properties.userProperties }).toEqual({
    colour: 'red',
    'mqtt.message-id': expect.any(String),
    'message-id': 'tasks/jobs:2',
    'group-id': 'audit',
    queue: 'tasks/jobs',
    offset: '2',
    'delivery-count': '1',
  });
});

test('with manual acks, only the holder settles, by $ack, $nack or $reject', async () => {
  const gateway = await startQueues();
  const [worker, stranger] = await Promise.all([connectMqtt(gateway.mqttPort), connectMqtt(gateway.mqttPort)]);
  await worker.subscribeAsync(JOBS, withProperties({ 'consumer-group': 'workers', ack: 'manual', prefetch: '3' }));
  for (const job of ['good', 'later', 'bad']) await worker.publishAsync(JOBS, job, { qos: 1 });
  const [good, later, bad] = (await worker.waitForMessages(3)).map(({ properties }) => ({
    ...properties.userProperties,
  }));
  const settle = (client, verb: string, delivery: object) =>
    client.publishAsync(`${JOBS}/${verb}`, '', withProperties({ ...delivery }));

  await expect(settle(stranger, '$ack', good)).rejects.toMatchObject({ code: 0x83 });
  await expect(settle(worker, '$ack', { reason: 'no ids' })).rejects.toMatchObject({ code: 0x83 });
  expect((await statusOf(gateway, JOBS)).groups[0].in_flight).toBe(3);
  await settle(worker, '$ack', good);
  await settle(worker, '$reject', { ...bad, reason: 'no such part' });
  await settle(worker, '$nack', later);

  const again = (await worker.waitForMessages(4))[3];
  expect([again.payload.toString(), again.properties.userProperties['delivery-count']]).toEqual(['later', '2']);
  expect(await deadLetters(gateway, 1)).toMatchObject([{ category: 'queue', reason: 'no such part' }]);
  await worker.unsubscribeAsync(JOBS);
  await settle(worker, '$ack', later);
  await waitForDepth(gateway, JOBS, 0);
});

test('what a client held when it disconnected goes to the next', async () => {
  const gateway = await startQueues();
  const first = await connectMqtt(gateway.mqttPort, { customHandleAcks: () => {} });
  await first.publishAsync(JOBS, 'job', { qos: 1 });
  await first.subscribeAsync(`$share/workers/${JOBS}`, { qos: 1 });
  await waitFor(async () => (await statusOf(gateway, JOBS)).groups[0].in_flight === 1);
  const second = await connectMqtt(gateway.mqttPort);
  await second.subscribeAsync(`$share/workers/${JOBS}`, { qos: 1 });
  first.stream.destroy();
  await second.waitForMessages(1);
  expect(second.payloads()).toEqual(['job']);
});

test('a group named by a client id lives as long as its session, through a restart', async () => {
  const gateway = await startQueues();
  const persistent = { clientId: 'panel', clean: false, protocolVersion: 4 as const };
  const [panel, visitor] = [
    await connectMqtt(gateway.mqttPort, persistent),
    await connectMqtt(gateway.mqttPort, { clientId: 'visitor' }),
  ];
  await panel.subscribeAsync(JOBS, { qos: 1 });
  await visitor.subscribeAsync(JOBS, { qos: 1 });
  expect(await groupsOf(gateway)).toEqual(['panel', 'visitor']);
  await panel.endAsync();
  await visitor.publishAsync(JOBS, 'while away', { qos: 1 });
  await visitor.endAsync();
  await waitFor(async () => (await groupsOf(gateway)).length === 1);

  await gateway.restart();
  const back = await connectMqtt(gateway.mqttPort, persistent);
  await back.waitForMessages(1);
  expect(back.payloads()).toEqual(['while away']);
  await connectMqtt(gateway.mqttPort, { ...persistent, clean: true });
  await waitFor(async () => (await groupsOf(gateway)).length === 0);
});

test('refusals have the right reason codes', async () => {
  const gateway = await startQueues({ queues: { max_bytes: 1024, max_groups: 1 } });
  const client = await connectMqtt(gateway.mqttPort);
  const granted = (filter: string, options: object) =>
    client.subscribeAsync(filter, { qos: 1, ...options }).then(
      ([{ qos }]) => qos,
      (error) => error.packet.granted[0],
    );
  expect(await granted(JOBS, { qos: 0 })).toBe(0x83);
  expect(await granted('$queue/tasks/#', {})).toBe(0x8f);
  expect(await granted('$queue/a', withProperties({ ack: 'never' }))).toBe(0x83);
  expect(await granted('$share/one/$queue/b', {})).toBe(1);
  expect(await granted('$share/two/$queue/b', {})).toBe(0x97);
  await expect(client.publishAsync(`${JOBS}/$ack/1`, '', { qos: 1 })).rejects.toMatchObject({ code: 0x90 });
  await expect(client.publishAsync(JOBS, 'x'.repeat(1024), { qos: 1 })).rejects.toMatchObject({ code: 0x97 });
});
