import { expect, test } from 'vitest';
import { type Loose, startGateway } from '../support/gateway.ts';
import { connectMqtt } from '../support/mqtt.ts';
import type { ScriptedBroker } from '../support/scripted-broker.ts';
import {
  deadLetters,
  distinct,
  fromBroker,
  numbers,
  pipeline,
  publishAll,
  scriptedBroker,
  toMqtt,
  waitForDeadLetters,
  waitForPart,
  waitUntilDrained,
} from '../support/uplink.ts';
import { waitFor } from '../support/wait.ts';

async function forwarding(broker: ScriptedBroker, { session, sender, route }: Loose = {}) {
  const gateway = await startGateway(pipeline([fromBroker(), toMqtt(broker.port, session, sender)], route));
  return { gateway, device: await connectMqtt(gateway.mqttPort) };
}

test("keeps to the broker's Receive Maximum, Maximum QoS and Maximum Packet Size", async () => {
  const properties = { receiveMaximum: 3, maximumQoS: 1, maximumPacketSize: 500 };
  let outstanding = 0;
  let most = 0;
  const broker = await scriptedBroker({
    connect: (_, peer) => peer.accept({ properties }),
    publish: (packet, peer) => {
      most = Math.max(most, ++outstanding);
      setTimeout(() => {
        outstanding--;
        peer.acknowledge(packet);
      }, 5);
    },
  });
  const { gateway, device } = await forwarding(broker, { sender: { qos: 2 } });
  await publishAll(device, ['x'.repeat(500), ...numbers(30)]);
  await waitUntilDrained(gateway);
  expect(broker.payloads.map(String)).toEqual(numbers(30));
  expect(most).toBe(3);
  expect(distinct(broker.peer.got('publish').map(({ qos }) => qos))).toEqual(['1']);
  expect(await deadLetters(gateway)).toMatchObject([
    { error_code: 'BROKER_LIMIT', reason: expect.stringContaining('Maximum Packet Size') },
  ]);
});

test("while the broker's Receive Maximum holds a backlog up, the status and the log name the cure", async () => {
  const broker = await scriptedBroker({
    connect: (_, peer) => peer.accept({ properties: { receiveMaximum: 20 } }),
    publish: (packet, peer) => setTimeout(() => peer.acknowledge(packet), 50),
  });
  const { gateway, device } = await forwarding(broker);
  await publishAll(device, numbers(4000));
  const cure = /only 20 messages at a time.*max_inflight_messages 5000/;
  await waitForPart(gateway, 'central', ({ state, cause }) => state === 'up' && cure.test(cause));
  await gateway.waitForLog(cure);
  broker.script = {};
  await waitUntilDrained(gateway);
  await waitForPart(gateway, 'central', ({ cause }) => cause === undefined);
});

test('keeps at most 5,000 publishes in flight, each under an id of its own, and the rest wait', async () => {
  const broker = await scriptedBroker({ publish: () => {} });
  const { gateway, device } = await forwarding(broker, {
    route: { delivery_mode: 'direct_hold', policy: { max_in_flight: 6000 } },
  });
  await waitUntilDrained(gateway);
  const publishing = publishAll(device, numbers(5010));
  await waitForPart(gateway, 'out', ({ backlog }) => backlog === 5010 && broker.payloads.length >= 5000);
  const held = broker.peer.got('publish');
  expect([held.length, new Set(held.map(({ messageId }) => messageId)).size]).toEqual([5000, 5000]);
  broker.script = {};
  for (const packet of held) broker.peer.acknowledge(packet);
  await publishing;
  expect(broker.payloads.map(String)).toEqual(numbers(5010));
});

test('fills in the address, carries properties over, and dead-letters a topic that is not one', async () => {
  const broker = await scriptedBroker();
  const { gateway, device } = await forwarding(broker, {
    sender: { retain: true },
    route: { address: 'site/{site}/{subject}' },
  });
  const properties = { contentType: 'text/plain', responseTopic: 'replies', correlationData: Buffer.from([0xff, 0]) };
  for (const site of ['a/#', 'north']) {
    await device.publishAsync('sensors/a', site, {
      qos: 1,
      properties: { ...properties, messageExpiryInterval: 600, userProperties: { site } },
    });
  }
  await waitUntilDrained(gateway);
  const [packet, ...others] = broker.peer.got('publish');
  expect(others).toEqual([]);
  expect(packet).toMatchObject({ topic: 'site/north/sensors/a', qos: 1, retain: true, properties });
  expect(packet.properties?.messageExpiryInterval).toBeGreaterThan(500);
  expect({ ...packet.properties?.userProperties }).toEqual({
    site: 'north',
    'gobridge.subject': 'sensors/a',
    'mqtt.message-id': expect.any(String),
    'x-bridge.ts': expect.stringMatching(/^\d{13}$/),
    'x-bridge.via': expect.stringMatching(/^[\w-]{8}$/),
  });
  expect(await deadLetters(gateway)).toMatchObject([{ error_code: 'INVALID_TOPIC', address: 'site/a/#/sensors/a' }]);
});

test('a refusal is a dead letter, an unexplained error is retried a few times, and a full quota for as long as it lasts', async () => {
  let quotaRefusals = 4;
  const taken: string[] = [];
  const broker = await scriptedBroker({
    publish: (packet, peer) => {
      const text = packet.payload.toString();
      const code = { forbidden: 0x87, odd: 0x80, patient: quotaRefusals > 0 ? 0x97 : 0, unheard: 0x10 }[text] ?? 0;
      if (code === 0x97) quotaRefusals--;
      if (code < 0x80) taken.push(text);
      peer.acknowledge(packet, code);
    },
  });
  const { gateway, device } = await forwarding(broker, {
    sender: { throttle_retry_after: '10ms' },
    route: { policy: { max_replay_attempts: 2, backoff: { initial_interval: '10ms' } } },
  });
  await publishAll(device, ['forbidden', 'unheard', 'odd']);
  await waitForDeadLetters(gateway, 2);
  await publishAll(device, ['patient']);
  await waitUntilDrained(gateway);
  expect(taken).toEqual(['unheard', 'patient']);
  expect(await deadLetters(gateway)).toMatchObject([
    { error_code: 'NOT_AUTHORIZED' },
    { error_code: 'RETRIES_EXHAUSTED', attempts: 2 },
  ]);
});

test('a message over which the broker disconnects is set aside, but not while it disconnects over every message', async () => {
  let full = true;
  const taken: string[] = [];
  const broker = await scriptedBroker({
    publish: (packet, peer) => {
      if (full || packet.payload.toString() === 'poison') return peer.socket.destroy();
      taken.push(packet.payload.toString());
      peer.acknowledge(packet);
    },
  });
  const { gateway, device } = await forwarding(broker, {
    session: { protocol_version: 'v3.1.1', reconnect_max_delay: '20ms' },
  });
  await publishAll(device, [...numbers(5), 'poison', ...numbers(5, 6)]);
  await waitFor(() => broker.peers.length > 7);
  expect(await deadLetters(gateway)).toEqual([]);
  full = false;
  expect(await waitForDeadLetters(gateway, 1)).toMatchObject([{ error_code: 'BROKER_DISCONNECTS', payload_bytes: 6 }]);
  await waitForPart(gateway, 'out', ({ backlog }) => backlog === 0);
  expect(distinct(taken).toSorted()).toEqual(numbers(10).toSorted());
});

test('`source` keeps the QoS and the retain flag, at an outside broker and in the embedded one', async () => {
  const broker = await scriptedBroker();
  const kept = { qos: 'source', retain: 'source' };
  const local = { senders: [{ id: 'local', transport: 'broker', options: kept }] };
  const gateway = await startGateway(
    pipeline([fromBroker(), toMqtt(broker.port, {}, kept), local], { address: 'copy/{subject}' }),
  );
  const device = await connectMqtt(gateway.mqttPort);
  const copies = [];
  device.on('message', (_topic, _payload, { qos, retain }) => copies.push({ qos, retain }));
  await device.subscribeAsync('copy/#', { qos: 2, rap: true });
  const sent = [0, 1, 2].map((qos) => ({ qos, retain: qos !== 1 }));
  for (const flags of sent) await device.publishAsync('sensors/a', 'x', flags);
  await waitFor(() => broker.payloads.length === 3 && copies.length === 3);
  expect(broker.peer.got('publish')).toMatchObject(sent);
  expect(copies).toEqual(sent);
});
