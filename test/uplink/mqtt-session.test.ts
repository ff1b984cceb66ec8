import { once } from 'node:events';
import { connect } from 'node:net';
import { createServer } from 'node:tls';
import { expect, test } from 'vitest';
import { issueCertificate } from '../support/certificates.ts';
import { startGateway } from '../support/gateway.ts';
import { connectMqtt } from '../support/mqtt.ts';
import { cleanUp } from '../support/scratch.ts';
import { openStream } from '../support/sse.ts';
import {
  distinct,
  fromBroker,
  fromMqtt,
  mqttSession,
  numbers,
  pipeline,
  publishAll,
  scriptedBroker,
  toMqtt,
  toStream,
  waitForPart,
  waitUntilDrained,
} from '../support/uplink.ts';
import { waitFor } from '../support/wait.ts';

test('a birth follows every connection, a clean stop sends the will, and the client id outlasts a restart', async () => {
  const broker = await scriptedBroker();
  const state = (payload) => ({ topic: 'site/state', payload, qos: 1, retain: true });
  const session = { birth: state('online'), will: state('offline'), client_id_suffix: 'gateway' };
  const gateway = await startGateway(pipeline([fromBroker(), toMqtt(broker.port, session)]));
  await waitFor(() => broker.payloads.length === 1);
  broker.peer.socket.destroy();
  await waitFor(() => broker.payloads.length === 2);
  await waitUntilDrained(gateway);
  await gateway.restart();
  await waitFor(() => broker.payloads.length === 4);
  expect(broker.payloads.map(String)).toEqual(['online', 'online', 'offline', 'online']);
  expect(broker.peer.got('publish')).toMatchObject([{ topic: 'site/state', retain: true }]);
  expect(distinct(broker.peers.map((peer) => peer.connect.clientId))).toEqual([
    expect.stringMatching(/^central-[0-9a-f]{10}$/),
  ]);
});

test('subscribes at QoS 1, reports a shortened session, and says which messages have an unknown age', async () => {
  const broker = await scriptedBroker({
    connect: (_, peer) => {
      peer.accept({ sessionPresent: true, properties: { sessionExpiryInterval: 3600 } });
      if (broker.peers.length > 1) peer.publish('sensors/queued', '1', 1);
    },
  });
  const config = pipeline([fromMqtt(broker.port), toStream()]);
  config.receivers[0].topics = [{ topic: 'sensors/#' }];
  const gateway = await startGateway(config);
  await waitForPart(gateway, 'in', ({ state, cause }) => state === 'up' && /for only 1h0m/.test(cause));
  expect(broker.peer.got('subscribe')[0].subscriptions).toMatchObject([{ qos: 1 }]);
  const stream = await openStream(`${gateway.url}/events/live`);
  broker.peer.publish('sensors/live', '2', 2);
  broker.peer.send({ cmd: 'publish', topic: 'sensors/kept', payload: '3', qos: 0, retain: true, dup: false });
  await stream.waitForMessages(2);
  broker.peer.socket.destroy();
  expect((await stream.waitForMessages(3)).map(({ age_unknown }) => age_unknown)).toEqual([undefined, true, true]);
});

test("with the user's own CA, an address may be the common name alone; and ALPN is offered", async () => {
  const broker = await scriptedBroker();
  const issuer = issueCertificate({ name: 'ca' });
  const protocols = [];
  const session = async (id, name, hosts = []) => {
    const { cert, key } = issueCertificate({ name, issuer, hosts });
    const server = createServer({ cert, key, ALPNProtocols: ['x-amzn-mqtt-ca'] }, (socket) => {
      if (id === 'right') protocols.push(socket.alpnProtocol);
      const inner = connect(broker.port, '127.0.0.1').on('error', () => {});
      socket
        .on('error', () => {})
        .pipe(inner)
        .pipe(socket);
    });
    await once(server.listen(0, '127.0.0.1'), 'listening');
    cleanUp(() => void server.close());
    const tls = { ca_cert_pem: issuer.cert, alpn: 'x-amzn-mqtt-ca' };
    return {
      sessions: [mqttSession(id, 0, { broker_url: `mqtts://127.0.0.1:${server.address().port}`, tls })],
      senders: [{ id: `to-${id}`, session_id: id }],
    };
  };
  const sessions = [
    session('right', '127.0.0.1'),
    session('other', '127.0.0.2'),
    session('listed', '127.0.0.1', ['a.lan']),
  ];
  const gateway = await startGateway(pipeline([fromBroker(), ...(await Promise.all(sessions))]));
  await waitForPart(gateway, 'right', ({ state }) => state === 'up');
  for (const id of ['other', 'listed']) await waitForPart(gateway, id, ({ cause }) => /does not match/.test(cause));
  expect(protocols).toEqual(['x-amzn-mqtt-ca']);
});

test('a reload to a client certificate with the wrong key is refused in plain words', async () => {
  const broker = await scriptedBroker();
  const gateway = await startGateway(pipeline([fromBroker(), toMqtt(broker.port)]));
  const issuer = issueCertificate({ name: 'ca' });
  const tls = { cert_pem: issueCertificate({ name: 'north', issuer }).cert, key_pem: issuer.key };
  const session = { broker_url: `mqtts://127.0.0.1:${broker.port}`, tls };
  await expect(gateway.reload(pipeline([fromBroker(), toMqtt(0, session)]))).rejects.toThrow(
    'tls.key_pem is not the key of the certificate in tls.cert_pem',
  );
});

test.each([
  ['refuses', {}],
  ['ignores', {}],
  ['ignores', { max_rate: 180 }],
])('against a broker that %s the excess over 200 a second, with %j, it keeps order', async (how, session) => {
  const taken = [];
  const times = [];
  const broker = await scriptedBroker({
    publish: (packet, peer) => {
      const now = performance.now();
      if (now - (times.at(-200) ?? -1000) < 1000) return how === 'refuses' && peer.acknowledge(packet, 0x97);
      times.push(now);
      taken.push(String(packet.payload));
      peer.acknowledge(packet);
    },
  });
  const gateway = await startGateway(pipeline([fromBroker(), toMqtt(broker.port, session)]));
  await waitUntilDrained(gateway);
  const count = session.max_rate ? 300 : 500;
  await publishAll(await connectMqtt(gateway.mqttPort), numbers(count));
  await waitUntilDrained(gateway);
  expect(distinct(taken.toReversed()).toReversed()).toEqual(numbers(count));
  expect(taken.length).toBeLessThan(count * 1.1);
  const slowedDown = gateway.logs.some(({ msg }) => /limits the rate/.test(msg));
  expect(slowedDown).toBe(session.max_rate === undefined);
});
