import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { makeCertificates } from '../../support/certificates.ts';
import { prepareGateway, startGateway } from '../../support/gateway.ts';
import { connectMqtt } from '../../support/mqtt.ts';
import { scratchDir } from '../../support/scratch.ts';
import { freePort } from '../../support/server-process.ts';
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
  scriptedBroker,
  subscribe,
  toMqtt,
  toStream,
  waitForDeadLetters,
  waitForPart,
  waitUntilDrained,
} from '../../support/uplink.ts';
import { waitFor } from '../../support/wait.ts';

const VERSIONS = ['v5', 'v3.1.1'];

test.each(['SIGTERM', 'SIGKILL'] as const)(
  '%s in the middle of a flow loses nothing, and SIGTERM repeats nothing',
  async (signal) => {
    const { port } = await mosquitto({ config: ['max_queued_messages 0'] });
    const sink = await scriptedBroker({ publish: (packet, peer) => setTimeout(() => peer.acknowledge(packet), 20) });
    const gateway = await startGateway(
      pipeline([fromMqtt(port), toMqtt(sink.port)], { delivery_mode: 'direct_hold', policy: { max_in_flight: 50 } }),
    );
    await gateway.waitUntilSubscribed();
    const publishing = publishAll(await connectMqtt(port), numbers(2000));
    await waitFor(() => sink.payloads.length > 200);
    await gateway.stop(signal);
    expect(sink.payloads.length).toBeLessThan(2000);
    await publishing;
    await gateway.restart();
    await waitFor(() => distinct(sink.payloads).length === 2000);
    expect(signal === 'SIGTERM' ? sink.payloads.map(String) : distinct(sink.payloads)).toEqual(numbers(2000));
  },
);

test('starts with the broker absent, outlasts a refused login, and subscribes again when the broker has forgotten it', async () => {
  const broker = await mosquitto({ users: { edge: 'another-password' } });
  await broker.kill();
  const login = { username: 'edge', password: 'the-edge-password' };
  const gateway = await startGateway(pipeline([fromMqtt(broker.port, login), toStream()]));
  const stream = await openStream(`${gateway.url}/events/live`);
  await waitForPart(gateway, 'upstream', ({ cause }) => /ECONNREFUSED/.test(cause));
  await broker.restart();
  await waitForPart(gateway, 'upstream', ({ cause }) => /Not authorized/.test(cause));
  for (const count of [1, 2]) {
    await broker.kill();
    await waitForPart(gateway, 'in', ({ state }) => state === 'down');
    await broker.restart({ users: { edge: login.password } });
    await gateway.waitUntilSubscribed();
    await publishAll(await connectMqtt(broker.port, login), [String(count)]);
    await stream.waitForMessages(count);
  }
  expect(JSON.stringify(gateway.logs)).not.toContain(login.password);
});

test('reaches a broker by TLS, mutual TLS from a credentials file and WebSocket, and refuses a stranger', async () => {
  const files = makeCertificates(scratchDir());
  const [tls, mutual, ws, wss] = [await freePort(), await freePort(), await freePort(), await freePort()];
  const certificate = [`cafile ${files.ca}`, `certfile ${files.serverCert}`, `keyfile ${files.serverKey}`];
  const listener = (port: number, ...lines: string[]) => [`listener ${port} 127.0.0.1`, 'socket_domain ipv4', ...lines];
  const { port } = await mosquitto({
    users: { edge: 'the-edge-password' },
    config: [
      ...listener(tls, ...certificate),
      ...listener(mutual, ...certificate, 'require_certificate true'),
      ...listener(ws, 'protocol websockets'),
      ...listener(wss, 'protocol websockets', ...certificate),
    ],
  });
  const login = { username: 'edge', password: 'the-edge-password' };
  const config = (session: object, credentials_uri?: string) => {
    const source = fromMqtt(0, session);
    source.sessions[0].options.credentials_uri = credentials_uri;
    return pipeline([source, toStream()]);
  };
  const gateway = prepareGateway(config({ ...login, broker_url: `mqtts://localhost:${tls}` }));
  const pem = (path: string) => readFileSync(path, 'utf8');
  const credentials = {
    Password: { Username: login.username, Password: login.password },
    TLS: { CertPEM: pem(files.clientCert), KeyPEM: pem(files.clientKey), CAPEMs: [pem(files.ca)] },
  };
  mkdirSync(join(gateway.directory, 'credentials'));
  writeFileSync(join(gateway.directory, 'credentials/broker.json'), JSON.stringify({ credentials }));
  await gateway.start();
  await waitForPart(gateway, 'upstream', ({ cause }) => /certificate/.test(cause));
  await expect(gateway.reload(config({ broker_url: `mqtts://localhost:${tls}` }, 'file://absent'))).rejects.toThrow(
    'absent.json',
  );

  const stream = await openStream(`${gateway.url}/events/live`);
  const publisher = await connectMqtt(port, login);
  const ways = [
    config({ ...login, broker_url: `mqtts://localhost:${tls}`, tls: { ca_cert_file: files.ca } }),
    config({ ...login, broker_url: `ssl://127.0.0.1:${tls}`, tls: { insecure_skip_verify: true } }),
    config({ broker_url: `tls://127.0.0.1:${mutual}` }, 'file://broker'),
    config({ ...login, broker_url: `ws://127.0.0.1:${ws}/mqtt`, protocol_version: 'v3.1.1' }),
    config({ ...login, broker_url: `wss://localhost:${wss}/mqtt`, tls: { ca_cert_pem: pem(files.ca) } }),
  ];
  for (const [index, way] of ways.entries()) {
    await gateway.reload(way);
    await gateway.waitUntilSubscribed();
    await publishAll(publisher, [`way ${index}`.padEnd(100_000)]);
    await stream.waitForMessages(index + 1);
  }
  expect(stream.messages().map(({ payload }) => payload.trim())).toEqual(ways.map((_, index) => `way ${index}`));
});

test.each(VERSIONS)(
  '%s: after a restart, retained messages refill the snapshot, and are not routed again',
  async (protocol_version) => {
    const { port } = await mosquitto();
    const publisher = await connectMqtt(port);
    for (const topic of ['sensors/steady', 'sensors/moving'])
      await publisher.publishAsync(topic, '5', { qos: 1, retain: true });
    const sink = await scriptedBroker();
    const gateway = await startGateway(pipeline([fromMqtt(port, { protocol_version }), toStream(), toMqtt(sink.port)]));
    await waitFor(() => sink.payloads.length === 2);
    await gateway.stop();
    await publishAll(publisher, ['6'], 'sensors/moving');
    await gateway.restart();
    await gateway.waitUntilSubscribed();
    await publisher.publishAsync('sensors/last', '7', { qos: 1, retain: true });
    await waitFor(() => sink.payloads.map(String).includes('7'));
    expect(sink.payloads.map(String)).toEqual(['5', '5', '6', '7']);
    const stream = await openStream(`${gateway.url}/events/live?snapshot=1`);
    await waitFor(() => stream.named('snapshot').length === 3);
    const snapshot = Object.fromEntries(stream.named('snapshot').map(({ data }) => [data.subject, data.payload]));
    expect(snapshot).toEqual({ 'sensors/steady': 5, 'sensors/moving': 6, 'sensors/last': 7 });
  },
);

test.each(VERSIONS)(
  '%s: clearing a retained value at the broker removes it from the snapshot',
  async (protocol_version) => {
    const { port } = await mosquitto();
    const publisher = await connectMqtt(port);
    const gateway = await startGateway(pipeline([fromMqtt(port, { protocol_version }), toStream()]));
    const live = await openStream(`${gateway.url}/events/live`);
    await gateway.waitUntilSubscribed();
    for (const [topic, payload] of [
      ['sensors/kept', '1'],
      ['sensors/gone', '2'],
      ['sensors/gone', ''],
    ]) {
      await publisher.publishAsync(topic, payload, { qos: 1, retain: true });
    }
    await live.waitForMessages(3);
    const stream = await openStream(`${gateway.url}/events/live?snapshot=1&ready=1`);
    await stream.waitForEvent('heartbeat');
    expect(stream.named('snapshot').map(({ data }) => data.subject)).toEqual(['sensors/kept']);
  },
);

describe('managed subscriptions', () => {
  const reading = (port: number, filters: string[], session = {}) =>
    pipeline([fromMqtt(port, session, filters), toStream()]);

  test.each(VERSIONS)(
    '%s: a filter removed while the gateway was off is unsubscribed, and its leftovers are dead letters',
    async (protocol_version) => {
      const { port } = await mosquitto();
      const publisher = await connectMqtt(port);
      const gateway = await startGateway(
        reading(port, ['kept/#', 'old/#', '$share/group/shared/#'], { protocol_version }),
      );
      await gateway.waitUntilSubscribed();
      await gateway.kill();
      for (const topic of ['old/a', 'old/covered', 'kept/a']) await publishAll(publisher, ['while off'], topic);
      await gateway.restart(reading(port, ['kept/#', 'old/covered'], { protocol_version }));
      await gateway.waitUntilSubscribed();
      for (const topic of ['old/b', 'shared/b', 'kept/b']) await publishAll(publisher, ['later'], topic);

      const stream = await openStream(`${gateway.url}/events/live?snapshot=1`);
      const subjects = () => distinct(stream.events.flatMap(({ data }) => data.subject ?? []));
      await waitFor(() => subjects().includes('kept/b'));
      expect(subjects().toSorted()).toEqual(['kept/a', 'kept/b', 'old/covered']);
      const [leftover] = await waitForDeadLetters(gateway, 1);
      expect(leftover).toMatchObject({ subject: 'old/a', error_code: 'SUBSCRIPTION_REMOVED' });
      expect((await part(gateway, 'in')).counters.receiver_messages_total).toBe(4);
      expect(await gateway.cli(['dlq', 'redrive', leftover.id])).toMatchObject({ code: 0 });
      await waitFor(() => subjects().includes('old/a'));
    },
  );

  test('a reload changes filters on the same connection, and removing the receiver unsubscribes them all', async () => {
    const { port } = await mosquitto();
    const link = await proxyTo(port);
    const publisher = await connectMqtt(port);
    const gateway = await startGateway(reading(link.port, ['a/#', 'b/#']));
    const stream = await openStream(`${gateway.url}/events/live`);
    await gateway.waitUntilSubscribed();
    await gateway.reload(reading(link.port, ['b/#', 'c/#']));
    await gateway.waitUntilSubscribed();
    for (const topic of ['a/1', 'b/1', 'c/1']) await publishAll(publisher, ['x'], topic);
    expect((await stream.waitForMessages(2)).map(({ subject }) => subject)).toEqual(['b/1', 'c/1']);
    expect([link.connections, await deadLetters(gateway)]).toEqual([1, []]);

    const sessions = [{ ...fromMqtt(link.port).sessions[0], session_mode: 'persistent' }];
    await gateway.reload(pipeline([fromBroker(), { sessions, senders: [{ id: 'out', session_id: 'upstream' }] }]));
    await waitFor(() => ['b/#', 'c/#'].every((filter) => gateway.logs.some((line) => line.filter === filter)));
  });

  test('seeding lets the gateway remove a filter that another program left under its client id', async () => {
    const { port } = await mosquitto();
    const resume = { clientId: 'upstream', clean: false, properties: { sessionExpiryInterval: 600 } };
    const predecessor = await connectMqtt(port, resume);
    await predecessor.subscribeAsync('inherited/#', { qos: 1 });
    await predecessor.endAsync();
    const gateway = prepareGateway(reading(port, ['sensors/#']));
    expect(await gateway.cli(['-seed-managed-subscriptions', 'upstream=inherited/#'])).toMatchObject({ code: 0 });
    await gateway.start();
    const stream = await openStream(`${gateway.url}/events/live`);
    await gateway.waitUntilSubscribed();
    const publisher = await connectMqtt(port);
    for (const topic of ['inherited/a', 'sensors/a']) await publishAll(publisher, ['x'], topic);
    expect(await stream.waitForMessages(1)).toMatchObject([{ subject: 'sensors/a' }]);
    expect((await part(gateway, 'in')).counters.receiver_messages_total).toBe(1);
  });
});

describe('publishing', () => {
  test.each(VERSIONS)(
    '%s: a route that publishes into its own subscription forwards each message once',
    async (protocol_version) => {
      const { port } = await mosquitto();
      const watcher = await subscribe(port);
      const gateway = await startGateway(
        pipeline([fromMqtt(port, { protocol_version }), toMqtt(port, { protocol_version })], {
          address: 'sensors/copy/{subject}',
        }),
      );
      await gateway.waitUntilSubscribed();
      await publishAll(watcher, ['same', 'same']);
      await waitForPart(gateway, 'out', ({ counters, backlog }) => counters.mqtt_loops_total === 2 && backlog === 0);
      await watcher.waitForMessages(4);
      expect(watcher.received.map(({ topic }) => topic)).toEqual([
        'sensors/a',
        'sensors/a',
        'sensors/copy/sensors/a',
        'sensors/copy/sensors/a',
      ]);
    },
  );

  test('two gateways that forward to each other do not pass a message round for ever', async () => {
    const [east, west] = [await mosquitto(), await mosquitto()];
    const watcher = await subscribe(west.port);
    const outward = await startGateway(pipeline([fromMqtt(east.port), toMqtt(west.port)]));
    const back = await startGateway(pipeline([fromMqtt(west.port), toMqtt(east.port)]));
    await Promise.all([outward.waitUntilSubscribed(), back.waitUntilSubscribed()]);
    await publishAll(await connectMqtt(east.port), ['once']);
    await waitForPart(outward, 'out', ({ counters }) => counters.mqtt_loops_total === 1);
    expect(watcher.payloads()).toEqual(['once']);
  });

  test('QoS 2 publishes that kill -9 left half done are completed, and block nothing', async () => {
    const { port } = await mosquitto();
    const watcher = await subscribe(port, '#', 2);
    const link = await proxyTo(port);
    const target = toMqtt(link.port, {}, { qos: 2 });
    target.sessions[0].session_mode = 'persistent';
    const gateway = await startGateway(pipeline([fromBroker(), target]));
    await waitUntilDrained(gateway);
    link.freeze('server');
    await publishAll(await connectMqtt(gateway.mqttPort), numbers(50));
    await waitFor(() => link.bytesFrom.client > 1000);
    await gateway.kill();
    link.restore();
    await gateway.restart();
    await waitUntilDrained(gateway);
    await waitFor(() => distinct(watcher.payloads()).length === 50);
    expect(distinct(watcher.received.map(({ qos }) => qos))).toEqual(['2']);
  });

  test.each([
    ['v5', 'BROKER_LIMIT'],
    ['v3.1.1', 'BROKER_DISCONNECTS'],
  ])('%s: a message too large for the broker does not block those behind it', async (protocol_version, error_code) => {
    const { port } = await mosquitto({ config: ['max_packet_size 1000'] });
    const watcher = await subscribe(port);
    const gateway = await startGateway(pipeline([fromBroker(), toMqtt(port, { protocol_version })]));
    await publishAll(await connectMqtt(gateway.mqttPort), [...numbers(10), 'x'.repeat(2000), ...numbers(10, 11)]);
    expect(await waitForDeadLetters(gateway, 1)).toMatchObject([{ error_code, payload_bytes: 2000 }]);
    await waitFor(() => distinct(watcher.payloads()).length === 20);
  });
});
