import { createHash } from 'node:crypto';
import { expect, test } from 'vitest';
import { type Loose, startGateway } from '../support/gateway.ts';
import type { Peer, ScriptedBroker } from '../support/scripted-broker.ts';
import { openStream } from '../support/sse.ts';
import {
  fromMqtt,
  numbers,
  part,
  pipeline,
  scriptedBroker,
  toMqtt,
  toStream,
  waitForDeadLetters,
  waitForPart,
} from '../support/uplink.ts';
import { waitFor } from '../support/wait.ts';

const acknowledged = (peer: Peer) => peer.got('puback').map(({ messageId }) => messageId);
const requested = (peer: Peer) => peer.got('subscribe').flatMap(({ subscriptions }) => subscriptions);

async function streaming(broker: ScriptedBroker, session: Loose = {}, filters?: string[]) {
  const gateway = await startGateway(pipeline([fromMqtt(broker.port, session, filters), toStream()]));
  return { gateway, stream: await openStream(`${gateway.url}/events/live`) };
}

/** A route that holds each message until the test has the sink acknowledge it. */
async function holding(session: Loose, policy: Loose) {
  const broker = await scriptedBroker();
  const sink = await scriptedBroker({ publish: () => {} });
  const gateway = await startGateway(
    pipeline([fromMqtt(broker.port, session), toMqtt(sink.port)], { delivery_mode: 'direct_hold', policy }),
  );
  await gateway.waitUntilSubscribed();
  await waitForPart(gateway, 'out', ({ state }) => state === 'up');
  return { broker, sink, gateway };
}

test.each(['v5', 'v3.1.1'])(
  '%s: holds a window of messages, and acknowledges them in order once delivered',
  async (protocol_version) => {
    const { broker, sink, gateway } = await holding({ protocol_version }, { max_in_flight: 5 });
    expect(broker.peer.connect).toMatchObject({ clean: false, clientId: 'upstream', keepalive: 30 });
    expect(broker.peer.connect.properties).toEqual(
      protocol_version === 'v5'
        ? { receiveMaximum: 5, sessionExpiryInterval: 86_400, userProperties: { edgebridge: '1' } }
        : undefined,
    );

    // Three more than the window, as Mosquitto 2.0.11 sends.
    for (const n of numbers(8)) broker.peer.publish('sensors/a', n, Number(n));
    await waitFor(() => sink.payloads.length === 5);
    expect((await part(gateway, 'in')).counters.receiver_messages_total).toBe(5);
    const held = sink.peer.got('publish');
    for (const packet of held.slice(1)) sink.peer.acknowledge(packet);
    expect((await part(gateway, 'in')).counters.receiver_in_flight).toBe(5);
    expect(acknowledged(broker.peer)).toEqual([]);
    sink.script = {};
    sink.peer.acknowledge(held[0]);
    await waitFor(() => acknowledged(broker.peer).length === 8);
    expect(acknowledged(broker.peer)).toEqual(numbers(8).map(Number));
  },
);

test('never acknowledges on a later connection, where the packet id may mean another message', async () => {
  const { broker, sink } = await holding({}, {});
  broker.peer.publish('sensors/a', 'first', 1);
  await waitFor(() => sink.payloads.length === 1);
  broker.peer.socket.destroy();
  await waitFor(() => broker.peers[1]?.got('subscribe').length);
  broker.peer.publish('sensors/a', 'second', 2);
  await waitFor(() => sink.payloads.length === 2);
  for (const packet of sink.peer.got('publish')) sink.peer.acknowledge(packet);
  await waitFor(() => acknowledged(broker.peer).length > 0);
  expect(acknowledged(broker.peer)).toEqual([2]);
  expect(broker.peers.map((peer) => requested(peer)[0].rh)).toEqual([0, 1]);
});

test('stops reading a flood that the routes cannot take, stays connected meanwhile, and loses none of it', async () => {
  const { broker, sink } = await holding({ keep_alive: 1 }, { max_in_flight: 2 });
  const { peer } = broker;
  // More than the gateway reads ahead, with the 36 MiB that Linux may hold for one connection.
  const flood = numbers(120);
  for (const n of flood) peer.publish('sensors/a', n.padEnd(500_000));
  await waitFor(() => peer.got('pingreq').length >= 2);
  expect(peer.socket.writableLength).toBeGreaterThan(0);
  sink.script = {};
  for (const packet of sink.peer.got('publish')) sink.peer.acknowledge(packet);
  await waitFor(() => sink.payloads.length === flood.length);
  expect(sink.payloads.map((payload) => payload.toString().trim())).toEqual(flood);
  expect(broker.peers).toHaveLength(1);
});

test('a session that forwards to itself reads past a flood to its acknowledgements, and has the rest sent again', async () => {
  const unacknowledged = new Set(numbers(30).map(Number));
  const broker = await scriptedBroker({
    connect: (_, peer) => peer.accept({ sessionPresent: true }),
    subscribe: ({ messageId }, peer) => {
      peer.send({ cmd: 'suback', messageId, granted: [1] });
      for (const id of unacknowledged) peer.publish('sensors/a', String(id).padEnd(500_000), id);
    },
    puback: ({ messageId }) => unacknowledged.delete(messageId as number),
  });
  const sender = { senders: [{ id: 'out', session_id: 'upstream' }] };
  await startGateway(
    pipeline([fromMqtt(broker.port), sender], {
      address: 'archive',
      delivery_mode: 'direct_hold',
      policy: { max_in_flight: 2 },
    }),
  );
  await waitFor(() => unacknowledged.size === 0);
  expect(broker.payloads.map((payload) => payload.toString().trim())).toEqual(numbers(30));
  expect(broker.peers).toHaveLength(2);
});

test('dead-letters an oversized message, keeps only a sample of a huge one, and carries on', async () => {
  const broker = await scriptedBroker();
  const { gateway, stream } = await streaming(broker, { max_payload_bytes: 1000, message_id: 'content_hash' });
  await gateway.waitUntilSubscribed();
  for (const [index, size] of [1001, 20_000_000, 1000].entries())
    broker.peer.publish('sensors/a', Buffer.alloc(size, 'x'), index + 1);
  const hash = createHash('sha256')
    .update(`sensors/a\0${'x'.repeat(1000)}`)
    .digest('base64url');
  expect(await stream.waitForMessages(1)).toMatchObject([{ id: `mqtt-sha256:${hash}` }]);
  expect(await waitForDeadLetters(gateway, 2)).toMatchObject([
    { error_code: 'PAYLOAD_TOO_LARGE', payload_bytes: 1001 },
    { error_code: 'PAYLOAD_TRUNCATED', payload_bytes: 4096 },
  ]);
  await waitFor(() => acknowledged(broker.peer).length === 3);
});

test('dead-letters a message whose properties are bad or too many or too long, and carries on', async () => {
  const broker = await scriptedBroker();
  const { gateway, stream } = await streaming(broker);
  await gateway.waitUntilSubscribed();
  const user = (count: number, value = '') => ({ userProperties: { name: Array(count).fill(value) } });
  const cases = [{ responseTopic: 'a/#' }, user(1001), user(150, 'x'.repeat(60_000)), user(1000)];
  for (const [index, properties] of cases.entries()) {
    const packet = { topic: 'sensors/a', payload: String(index), qos: 1, dup: false, retain: false } as const;
    broker.peer.send({ cmd: 'publish', ...packet, messageId: index + 1, properties });
  }
  expect(await stream.waitForMessages(1)).toMatchObject([{ payload: 3 }]);
  const letters = await waitForDeadLetters(gateway, 3);
  expect(letters.map(({ error_code }) => error_code)).toEqual([
    'INVALID_HEADERS',
    'INVALID_HEADERS',
    'PAYLOAD_TRUNCATED',
  ]);
  await waitFor(() => acknowledged(broker.peer).length === 4);
  expect(broker.peers).toHaveLength(1);
});

test('a QoS 2 message, queued for the program that had the session before, is answered only once delivered', async () => {
  const { broker, sink } = await holding({}, {});
  broker.peer.send({
    cmd: 'publish',
    topic: 'sensors/a',
    payload: '1',
    qos: 2,
    messageId: 7,
    dup: false,
    retain: false,
  });
  await waitFor(() => sink.payloads.length === 1);
  expect(broker.peer.got('pubrec')).toEqual([]);
  sink.peer.acknowledge(sink.peer.got('publish')[0]);
  await waitFor(() => broker.peer.got('pubrec').length > 0);
  broker.peer.send({ cmd: 'pubrel', messageId: 7 });
  expect(await waitFor(() => broker.peer.got('pubcomp')[0])).toMatchObject({ messageId: 7 });
});

test('recovers from refusals, nonsense, silence and disconnection, and falls back to 3.1.1', async () => {
  const misdeeds: ((peer: Peer) => void)[] = [
    (peer) => peer.accept({ reasonCode: 0x86 }),
    (peer) => peer.accept({ reasonCode: 0x88 }),
    (peer) => peer.socket.write('HTTP/1.1 400 Bad Request\r\n\r\n'),
    () => {},
    (peer) => peer.socket.resetAndDestroy(),
    (peer) => {
      peer.accept();
      peer.send({ cmd: 'disconnect', reasonCode: 0x8e });
    },
  ];
  const only311 = (peer: Peer) =>
    peer.connect.protocolVersion === 5 ? peer.socket.end(Buffer.from([0x20, 2, 0, 1])) : peer.accept();
  let subscribes = 0;
  const broker = await scriptedBroker({
    connect: (_, peer) => (misdeeds.shift() ?? only311)(peer),
    subscribe: ({ messageId }, peer) =>
      peer.connect.protocolVersion === 4 && subscribes++ > 0 && peer.send({ cmd: 'suback', messageId, granted: [1] }),
  });
  const { gateway, stream } = await streaming(broker, { connect_timeout: '500ms', reconcile_timeout: '500ms' });
  await gateway.waitUntilSubscribed();
  broker.peer.publish('sensors/a', '1', 1);
  expect(await stream.waitForMessages(1)).toMatchObject([{ subject: 'sensors/a', payload: 1 }]);
  const causes = gateway.logs.map(({ cause }) => cause).join('\n');
  for (const cause of [
    /Bad User Name or Password/,
    /is not MQTT/,
    /within connect_timeout/,
    /Session taken over/,
    /did not answer a change of subscriptions/,
  ])
    expect(causes).toMatch(cause);
});

test('a refused filter is named and asked for again, while the others deliver', async () => {
  let refusing = true;
  const broker = await scriptedBroker({
    subscribe: ({ messageId, subscriptions }, peer) =>
      peer.send({
        cmd: 'suback',
        messageId,
        granted: subscriptions.map(({ topic }) => (refusing && topic === 'secret/#' ? 0x87 : 1)),
      }),
  });
  const filters = [
    'secret/#',
    '$share/group/shared/#',
    'resubscribe',
    '__proto__',
    ...numbers(10).map((n) => `sensors/${n}`),
  ];
  const { gateway, stream } = await streaming(broker, { no_local: true }, filters);
  await waitForPart(
    gateway,
    'in',
    ({ state, cause }) => state === 'down' && cause.includes('secret/# (Not authorized)'),
  );
  broker.peer.publish('sensors/10', '1', 1);
  await stream.waitForMessages(1);
  refusing = false;
  await gateway.waitUntilSubscribed();
  const all = requested(broker.peer);
  expect(all.slice(0, filters.length).map(({ topic, nl }) => [topic, nl])).toEqual(
    filters.map((topic) => [topic, !topic.startsWith('$share')]),
  );
  expect(new Set(all.slice(filters.length).map(({ topic }) => topic))).toEqual(new Set(['secret/#']));
});

test('an ephemeral session tries each of its brokers in turn, with its will and a suffix on its id', async () => {
  const dead = await scriptedBroker({ connect: (_, peer) => peer.socket.destroy() });
  const live = await scriptedBroker();
  const will = { topic: 'status/edge', payload: 'offline', qos: 1, retain: true };
  const source = fromMqtt(0, {
    broker_url: undefined,
    broker_urls: [dead.url, live.url],
    client_id_suffix: 'nonce',
    will,
  });
  source.sessions[0].session_mode = 'ephemeral';
  const gateway = await startGateway(pipeline([source, toStream()]));
  await gateway.waitUntilSubscribed();
  expect(live.peer.connect).toMatchObject({
    clean: true,
    clientId: expect.stringMatching(/^upstream-[\w-]{8}$/),
    will: { ...will, payload: Buffer.from('offline') },
  });
  await gateway.stop();
  expect(live.peer.got('disconnect')).toHaveLength(1);
});
