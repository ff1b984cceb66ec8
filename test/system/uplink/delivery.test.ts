import { expect, test } from 'vitest';
import { type Loose, startGateway } from '../../support/gateway.ts';
import { connectMqtt } from '../../support/mqtt.ts';
import { openStream } from '../../support/sse.ts';
import {
  deadLetters,
  distinct,
  fromBroker,
  fromMqtt,
  mosquitto,
  numbers,
  part,
  pipeline,
  proxyTo,
  publishAll,
  subscribe,
  toMqtt,
  toStream,
  waitForDeadLetters,
  waitForPart,
  waitUntilDrained,
} from '../../support/uplink.ts';
import { waitFor } from '../../support/wait.ts';

const UNBOUNDED = { config: ['max_queued_messages 0', 'set_tcp_nodelay true'] };
const SMALL_OUTBOX = { stores: { outbox: { options: { max_bytes: '64KiB' } } } };
const kilobytes = (count: number) => numbers(count).map((n) => n.padEnd(1000, '.'));

/** A gateway that feeds a stream and a central broker, whose link starts cut. */
async function withDeadUplink(sources: Loose[], route: Loose = {}) {
  const central = await mosquitto(UNBOUNDED);
  const watcher = await subscribe(central.port);
  const link = await proxyTo(central.port);
  link.cut();
  const gateway = await startGateway(pipeline([...sources, toStream(), toMqtt(link.port)], route));
  await gateway.waitUntilSubscribed();
  return { watcher, link, gateway, stream: await openStream(`${gateway.url}/events/live`) };
}

test('whatever was acknowledged reaches the central broker in order, through repeated kill -9 and cuts', async () => {
  const { watcher, link, gateway } = await withDeadUplink([fromBroker()]);
  const acknowledged: string[] = [];
  for (const round of [0, 1, 2, 3]) {
    const device = await connectMqtt(gateway.mqttPort);
    const before = acknowledged.length;
    for (const n of numbers(1500, round * 1500))
      device.publish('sensors/a', n, { qos: 1 }, (error) => error || acknowledged.push(n));
    await waitFor(() => acknowledged.length > before + 100);
    if (round % 2 === 0) link.restore();
    else link.cut();
    await gateway.kill();
    await gateway.restart();
  }
  link.restore();
  await waitUntilDrained(gateway);
  await waitFor(() => watcher.payloads().includes(acknowledged.at(-1) as string));
  const arrived = distinct(watcher.payloads());
  expect(arrived).toEqual(arrived.toSorted((a, b) => Number(a) - Number(b)));
  expect(new Set([...arrived, ...acknowledged]).size).toBe(arrived.length);
});

test('under direct_hold a dead sender freezes no stream, and its dead letters redrive themselves in order with their ids', async () => {
  const upstream = await mosquitto(UNBOUNDED);
  const { watcher, link, gateway, stream } = await withDeadUplink([fromMqtt(upstream.port)], {
    delivery_mode: 'direct_hold',
    policy: { max_in_flight: 10 },
  });
  await publishAll(await connectMqtt(upstream.port), numbers(200));
  const streamed = await stream.waitForMessages(200);
  expect((await waitForDeadLetters(gateway, 200))[0]).toMatchObject({ category: 'outage', redrive_mode: 'auto' });
  await gateway.restart();
  link.restore();
  const forwarded = await watcher.waitForMessages(200);
  expect(watcher.payloads()).toEqual(numbers(200));
  expect(forwarded.map(({ properties }) => properties?.userProperties?.['mqtt.message-id'])).toEqual(
    streamed.map(({ id }) => id),
  );
  await waitForDeadLetters(gateway, 0);
});

test('a full outbox leaves an upstream broker waiting, and everything arrives once there is room', async () => {
  const upstream = await mosquitto(UNBOUNDED);
  const { watcher, link, gateway } = await withDeadUplink([fromMqtt(upstream.port), SMALL_OUTBOX], {
    policy: { max_in_flight: 20 },
  });
  await publishAll(await connectMqtt(upstream.port), kilobytes(300));
  await gateway.waitForLog(/a store is full/);
  await waitForPart(gateway, 'in', ({ counters }) => counters.receiver_in_flight === 20);
  expect((await part(gateway, 'out')).backlog).toBeLessThan(66);
  await gateway.kill();
  await gateway.restart();
  link.restore();
  await waitFor(() => distinct(watcher.payloads()).length === 300);
  expect(distinct(watcher.payloads())).toEqual(kilobytes(300));
  expect(await deadLetters(gateway)).toEqual([]);
});

test('a full outbox refuses a local publisher with 0x97, keeps what it has, and the stream still gets every message', async () => {
  const { watcher, link, gateway, stream } = await withDeadUplink([fromBroker(), SMALL_OUTBOX]);
  const device = await connectMqtt(gateway.mqttPort);
  const payloads = kilobytes(100);
  const codes = await Promise.all(
    payloads.map((payload) =>
      publishAll(device, [payload]).then(
        () => 0,
        ({ code }) => code,
      ),
    ),
  );
  expect(new Set(codes)).toEqual(new Set([0, 0x97]));
  await stream.waitForMessages(100);
  link.restore();
  await waitUntilDrained(gateway);
  const accepted = payloads.filter((_, index) => codes[index] === 0);
  await watcher.waitForMessages(accepted.length);
  expect(watcher.payloads()).toEqual(accepted);
});

test('a message that expires in the outbox is a dead letter, and the others go on', async () => {
  const { watcher, link, gateway } = await withDeadUplink([fromBroker()]);
  const device = await connectMqtt(gateway.mqttPort);
  await device.publishAsync('sensors/a', 'brief', { qos: 1, properties: { messageExpiryInterval: 1 } });
  await publishAll(device, ['lasting']);
  expect(await waitForDeadLetters(gateway, 1)).toMatchObject([{ category: 'expired' }]);
  link.restore();
  await watcher.waitForMessages(1);
  expect(watcher.payloads()).toEqual(['lasting']);
});
