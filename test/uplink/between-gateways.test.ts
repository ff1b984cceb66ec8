import { deflateSync } from 'node:zlib';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { joinId } from '../../src/core/message.ts';
import { BatchPacker, BatchUnpacker } from '../../src/protocol/gateway/batch.ts';
import { readStamp, writeStamp } from '../../src/protocol/gateway/stamp.ts';
import { stampOf } from '../../src/protocol/mqtt/message.ts';
import { PublishProperties } from '../../src/protocol/mqtt/properties.ts';
import { prepareGateway, startGateway } from '../support/gateway.ts';
import { connectMqtt } from '../support/mqtt.ts';
import { openStream } from '../support/sse.ts';
import {
  deadLetters,
  fromBroker,
  fromMqtt,
  numbers,
  pipeline,
  proxyTo,
  publishAll,
  scriptedBroker,
  toMqtt,
  toStream,
  waitForPart,
  waitUntilDrained,
} from '../support/uplink.ts';

const essentials = (events) => events.map(({ id, ts, subject, payload }) => ({ id, ts, subject, payload }));
const live = (gateway) => openStream(`${gateway.url}/events/live`);

test('a reading keeps its time and id through an outage, in every form, and the lean ones cost less', async () => {
  const central = await startGateway(pipeline([fromBroker(), toStream()]));
  const link = await proxyTo(central.mqttPort);
  const config = (sender) => pipeline([fromBroker(), toMqtt(link.port, {}, sender), toStream()]);
  const edge = await startGateway(config({}));
  const device = await connectMqtt(edge.mqttPort);
  const bytes = [];
  for (const sender of [{}, { metadata: 'lean' }, { batch: '200ms' }]) {
    await edge.reload(config(sender));
    const [here, there] = [await live(edge), await live(central)];
    link.cut();
    await waitForPart(edge, 'out', ({ state }) => state === 'down');
    await publishAll(device, numbers(100), 'sensors/zigbee2mqtt/kitchen');
    const before = link.bytesFrom.client;
    link.restore();
    await there.waitForMessages(100);
    await publishAll(device, numbers(100, 101), 'sensors/zigbee2mqtt/hall');
    expect(essentials(await there.waitForMessages(200))).toEqual(essentials(await here.waitForMessages(200)));
    await waitUntilDrained(edge);
    bytes.push(link.bytesFrom.client - before);
  }
  expect([bytes[1] < bytes[0] / 2, bytes[2] < bytes[1] / 2], String(bytes)).toEqual([true, true]);
});

test('a centre that subscribes to a site gets the times of what waited there', async () => {
  const edge = await startGateway(pipeline([fromBroker(), toStream()]));
  const link = await proxyTo(edge.mqttPort);
  const central = await startGateway(pipeline([fromMqtt(link.port), toStream()]));
  await central.waitUntilSubscribed();
  const [here, there] = [await live(edge), await live(central)];
  link.cut();
  await publishAll(await connectMqtt(edge.mqttPort), numbers(3));
  link.restore();
  expect(await there.waitForMessages(3)).toMatchObject(essentials(await here.waitForMessages(3)));
});

test("a batch keeps flags and properties, and cannot pass the centre's access rules", async () => {
  const central = prepareGateway({ broker: { allow_anonymous: true } });
  await central.start();
  const added = await central.cli(
    ['user', 'add', 'north', '--password-stdin', '--publish', 'sensors/north/#'],
    'secret-word',
  );
  expect(added).toMatchObject({ code: 0 });
  const reader = await connectMqtt(central.mqttPort);
  await reader.subscribeAsync('#', { qos: 1, rap: true });
  const sender = { batch: '100ms', qos: 'source', retain: 'source' };
  const edge = await startGateway(
    pipeline([fromBroker(), toMqtt(central.mqttPort, { username: 'north', password: 'secret-word' }, sender)]),
  );
  await waitUntilDrained(edge);
  const device = await connectMqtt(edge.mqttPort);
  const properties = { contentType: 'text/plain', userProperties: { room: 'küche' } };
  await device.publishAsync('sensors/north/a', Buffer.of(0, 255), { qos: 1, retain: true, properties });
  expect(await reader.waitForMessages(1)).toMatchObject([{ payload: Buffer.of(0, 255), retain: true, properties }]);

  const big = 'x'.repeat(200_000);
  await Promise.all([
    publishAll(device, ['1'], 'sensors/north/a'),
    publishAll(device, ['2'], 'sensors/south/a'),
    publishAll(device, ['3', big, '4'], 'sensors/north/a'),
  ]);
  await reader.waitForMessages(5);
  await waitUntilDrained(edge);
  expect(reader.payloads().slice(1)).toEqual(['1', '3', big, '4']);
  expect(await deadLetters(edge)).toMatchObject([{ subject: 'sensors/south/a', error_code: 'NOT_AUTHORIZED' }]);
});

test('another broker gets no batch, and the status says so', async () => {
  const broker = await scriptedBroker();
  const edge = await startGateway(pipeline([fromBroker(), toMqtt(broker.port, {}, { batch: '1h', metadata: 'none' })]));
  await waitForPart(edge, 'out', ({ cause }) => /`batch` has no effect/.test(cause));
  await publishAll(await connectMqtt(edge.mqttPort), ['1']);
  await waitUntilDrained(edge);
  expect(broker.peer.got('publish').map(({ topic, properties }) => [topic, properties])).toEqual([
    ['sensors/a', undefined],
  ]);
});

const stamps = fc.record({
  receivedAt: fc.integer({ min: 0, max: 2 ** 42 - 1 }),
  ageUnknown: fc.boolean(),
  id: fc.oneof(
    fc.string({ minLength: 1 }),
    fc.integer({ min: 1, max: 1e14 }).map((sequence) => joinId('aB3_-xYz', sequence)),
  ),
});

test('stamps and runs of batches come back as they went in', () => {
  const publishes = fc.record({
    topic: fc.string({ unit: 'grapheme' }),
    qos: fc.constantFrom(0, 1, 2),
    retain: fc.boolean(),
    payload: fc.uint8Array().map((bytes) => Buffer.from(bytes)),
    propertyBlock: fc.constant(Buffer.alloc(0)),
    stamp: stamps,
  });
  const roundTrip = (batches) => {
    const [packer, unpacker] = [new BatchPacker(), new BatchUnpacker()];
    for (const batch of batches) {
      for (const { stamp } of batch) expect(readStamp(writeStamp(stamp))).toEqual(stamp);
      const unpacked = unpacker.unpack(packer.pack(batch)).map((publish) => ({
        ...publish,
        propertyBlock: Buffer.alloc(0),
        stamp: stampOf(new PublishProperties(publish.propertyBlock).values),
      }));
      expect(unpacked).toEqual(batch);
    }
  };
  fc.assert(fc.property(fc.array(fc.array(publishes), { maxLength: 4 }), roundTrip), { seed: 17, numRuns: 60 });
});

test('a batch that is too large, malformed or out of turn is refused', () => {
  const framed = (json) => deflateSync(Buffer.concat([Buffer.of(0, 0, 0, json.length), Buffer.from(json)]));
  const packer = new BatchPacker();
  packer.pack([]);
  const bad = [
    deflateSync(Buffer.alloc(2 << 20)),
    framed('[["a"],[1],[9],[0],[""],[""]]'),
    framed('7'),
    packer.pack([]),
  ];
  for (const batch of bad) expect(() => new BatchUnpacker().unpack(batch)).toThrow(/cannot be unpacked/);
});
