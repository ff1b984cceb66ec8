import { describe, expect, test } from 'vitest';
import { RawClient, startBroker, until } from './support.ts';

describe.each([3, 4, 5])('protocol level %i', (version) => {
  test('delivers each QoS at the lower of the two levels', async () => {
    const { connect } = await startBroker();
    const subscribers = [];
    for (const qos of [0, 1, 2]) {
      subscribers.push(await connect({ version }));
      expect(await subscribers[qos].subscribe('a/#', { qos })).toEqual([qos]);
    }
    const publisher = await connect({ version, clientId: 'a-thirty-character-client-id-x' });
    for (const qos of [0, 1, 2]) await publisher.publish('a/b', `at ${qos}`, { qos });
    for (const [granted, subscriber] of subscribers.entries()) {
      const messages = await subscriber.received(3);
      expect(subscriber.payloads).toEqual(['at 0', 'at 1', 'at 2']);
      expect(messages.map(({ qos }) => qos)).toEqual([0, 1, 2].map((qos) => Math.min(qos, granted)));
    }
    expect((await subscribers[2].next('pubrel')).messageId).toBe(subscribers[2].messages[2].messageId);
  });

  test('takes a whole conversation in one write, in order', async () => {
    const { port, tap } = await startBroker();
    const routed = tap('#');
    const client = await RawClient.open(port, version);
    const publishes = Array.from({ length: 100 }, (_, n) => client.publishPacket('t', `${n}`, { qos: 0 }));
    const subscribe = { cmd: 'subscribe', messageId: 1, subscriptions: [{ topic: 't', qos: 0 }] };
    client.send(client.connectPacket(), subscribe, ...publishes, { cmd: 'disconnect' });
    client.socket.end();
    await client.closed;
    expect(routed).toHaveLength(100);
    expect(client.packets.slice(0, 2).map(({ cmd }) => cmd)).toEqual(['connack', 'suback']);
    expect(client.payloads).toEqual(publishes.map(({ payload }) => payload));
  });

  test('publishes a will when the connection breaks, and not after DISCONNECT', async () => {
    const { connect, tap, broker } = await startBroker();
    const routed = tap('gone/#');
    const will = (name) => ({ version, will: { topic: `gone/${name}`, payload: 'Offline', qos: 1, retain: true } });
    await (await connect(will('polite'))).disconnect();
    (await connect(will('abrupt'))).socket.destroy();
    await until(() => expect(routed.map(({ subject }) => subject)).toEqual(['gone/abrupt']));
    expect([...broker.retained()].map(({ subject }) => subject)).toEqual(['gone/abrupt']);
  });

  test('a second connection takes over the client id', async () => {
    const { connect, broker } = await startBroker();
    const clients = await Promise.all([1, 2, 3, 4].map(() => connect({ version, clientId: 'same' }).catch(() => {})));
    const last = await connect({ version, clientId: 'same' });
    await Promise.all(clients.map((client) => client?.closed));
    await last.subscribe('t');
    await last.publish('t', 'mine');
    await last.received(1);
    expect(broker.gate.devices()).toHaveLength(1);
  });
});

test('CONNACK advertises what works', async () => {
  const { connect } = await startBroker({ max_session_expiry: '1h' });
  const { connack } = await connect({ clientId: '', properties: { sessionExpiryInterval: 0xffffffff } });
  expect(connack.properties).toEqual({
    sharedSubscriptionAvailable: true,
    topicAliasMaximum: 1024,
    maximumPacketSize: 4 << 20,
    receiveMaximum: 8192,
    sessionExpiryInterval: 3600,
    assignedClientIdentifier: expect.any(String),
  });
  expect((await connect({ properties: { maximumPacketSize: 0 } })).code).toBe(0x82);
  expect((await connect({ properties: { authenticationMethod: 'SCRAM-SHA-1' } })).code).toBe(0x8c);
});

test('an unknown protocol level is answered with return code 1', async () => {
  const client = await RawClient.open((await startBroker()).port, 4);
  client.socket.write(Buffer.from([0x10, 13, 0, 4, ...Buffer.from('MQTT'), 6, 2, 0, 0, 0, 1, 97]));
  expect((await client.next('connack')).returnCode).toBe(1);
  await client.closed;
});

test('names that mean something to JavaScript are only names', async () => {
  const { connect } = await startBroker();
  for (const name of ['constructor', '__proto__']) {
    const client = await connect({ clientId: name });
    expect(await client.subscribe([name, 'toString'])).toEqual([1, 1]);
    await client.publish(name, 'x');
    await client.received(1);
    await client.disconnect();
  }
});

test('SUBACK has one code for each filter, in order', async () => {
  const { connect } = await startBroker();
  const filters = ['b', 'a/#/b', '2', '1', 'b', '$share/g', `${'x/'.repeat(100)}x`];
  expect(await (await connect()).subscribe(filters)).toEqual([1, 0x8f, 1, 1, 1, 0x8f, 0x8f]);
  expect(await (await connect({ version: 4 })).subscribe(filters)).toEqual([1, 0x80, 1, 1, 1, 0x80, 0x80]);
});

test('unsubscribing stops delivery', async () => {
  const client = await (await startBroker()).connect();
  await client.subscribe(['a', '$share/g/b']);
  client.send({ cmd: 'unsubscribe', messageId: 2, unsubscriptions: ['a', '$share/g/b', 'c'] });
  expect((await client.next('unsuback')).granted).toEqual([0, 0, 0x11]);
  for (const topic of ['a', 'b']) await client.publish(topic, 'x');
  await client.sync();
  expect(client.messages).toEqual([]);
});

test('properties reach subscribers unchanged, and routes as headers', async () => {
  const { connect, tap } = await startBroker();
  const routed = tap('#');
  const [subscriber, old] = [await connect(), await connect({ version: 4 })];
  for (const client of [subscriber, old]) await client.subscribe('t');
  const properties = {
    payloadFormatIndicator: true,
    contentType: 'text/plain',
    responseTopic: 'reply',
    correlationData: Buffer.from([0, 255]),
    userProperties: { site: ['shed', 'barn'], unit: '°C', ['__proto__']: 'plain' },
    messageExpiryInterval: 60,
  };
  await (await connect()).publish('t', 'x', { properties: { ...properties, topicAlias: 1 } });
  expect((await subscriber.received(1))[0].properties).toEqual(properties);
  expect((await old.received(1))[0].payload.toString()).toBe('x');
  expect(Object.entries(routed[0].headers)).toContainEqual(['__proto__', 'plain']);
  expect(routed[0].headers).toMatchObject({ site: 'barn', unit: '°C', 'mqtt.content-type': 'text/plain' });
});

test("a will's properties reach subscribers, and a will that could never be sent is refused", async () => {
  const { connect } = await startBroker();
  const subscriber = await connect();
  await subscriber.subscribe('w');
  const properties = {
    payloadFormatIndicator: true,
    contentType: 'text/plain',
    responseTopic: 'reply',
    correlationData: Buffer.from([0, 255]),
    userProperties: { site: ['shed', 'barn'], unit: '°C' },
  };
  (await connect({ will: { topic: 'w', payload: 'x', properties } })).socket.destroy();
  expect((await subscriber.received(1))[0].properties).toEqual(properties);
  expect((await connect({ will: { topic: 'w/#', payload: 'x' } })).code).toBe(0x90);
  expect((await connect({ will: { topic: 'w', payload: 'x', properties: { contentType: '\0' } } })).code).toBe(0x81);
});

test('topic aliases resolve, and an unknown one ends the connection', async () => {
  const { connect, tap } = await startBroker();
  const routed = tap('#');
  const client = await connect();
  await client.publish('long/topic', '1', { properties: { topicAlias: 3 } });
  await client.publish('', '2', { properties: { topicAlias: 3 } });
  expect(routed.map(({ subject }) => subject)).toEqual(['long/topic', 'long/topic']);
  client.send(client.publishPacket('', '3', { properties: { topicAlias: 4 } }));
  expect((await client.next('disconnect')).reasonCode).toBe(0x94);
});

test('a client that accepts topic aliases gets them, for as many topics as it allows', async () => {
  const client = await (await startBroker()).connect({ properties: { topicAliasMaximum: 2 } });
  await client.publish('kept/0', 'x', { retain: true });
  await client.subscribe('#');
  for (const n of [1, 2, 3, 1, 2, 3]) await client.publish(`room/${n}`, 'x');
  const seen = (await client.received(7)).map(({ topic, properties }) => `${topic} ${properties?.topicAlias ?? '-'}`);
  expect(seen).toEqual(['kept/0 -', 'room/1 1', 'room/2 2', 'room/3 -', ' 1', ' 2', 'room/3 -']);
});

test('max_keepalive is told to MQTT 5 clients and held against them, and an older client keeps its own', async () => {
  const { connect } = await startBroker({ max_keepalive: '1s' });
  const old = await connect({ version: 4, keepalive: 60 });
  const clients = await Promise.all([0, 60, 1].map((keepalive) => connect({ keepalive })));
  expect(clients.map(({ connack }) => connack.properties.serverKeepAlive)).toEqual([1, 1, undefined]);
  for (const client of clients) expect((await client.next('disconnect')).reasonCode).toBe(0x8d);
  await old.sync();
});

test('each of many subscribers gets its own form of every message, in order', async () => {
  const { connect } = await startBroker();
  const kinds = [
    [{ version: 4 }, { qos: 0 }],
    [{ version: 4 }, { qos: 1 }],
    [{}, { qos: 0 }],
    [{}, { qos: 0, rap: true }],
    [{}, { qos: 0 }, { subscriptionIdentifier: 5 }],
    [{ properties: { maximumPacketSize: 200 } }, { qos: 0 }],
  ];
  const clients = await Promise.all(kinds.map(([options]) => connect(options)));
  for (const [n, [, ...subscription]] of kinds.entries()) await clients[n].subscribe('t', ...subscription);
  const sent = Array.from({ length: 300 }, (_, n) => ({
    qos: n % 2,
    retain: n % 7 === 0,
    payload: `${n}`.padEnd([1, 500, 3000][n % 3]),
  }));
  const publisher = await connect();
  publisher.send(...sent.map((message) => publisher.publishPacket('t', message.payload, message)));
  await publisher.sync();
  for (const [n, [options, { qos, rap = false }, properties]] of kinds.entries()) {
    const wanted = sent.filter(({ payload }) => payload.length < (options.properties?.maximumPacketSize ?? 1e6));
    const seen = (await clients[n].received(wanted.length)).map((one) => [
      `${one.payload}`,
      one.qos,
      one.retain,
      one.properties,
    ]);
    expect(seen).toEqual(wanted.map((one) => [one.payload, Math.min(qos, one.qos), rap && one.retain, properties]));
  }
});

test('overlapping subscriptions give one copy with every identifier', async () => {
  const client = await (await startBroker()).connect();
  await client.subscribe('a/+', { qos: 0 }, { subscriptionIdentifier: 7 });
  await client.subscribe('a/#', { qos: 1 }, { subscriptionIdentifier: 300 });
  await client.subscribe('a/b', { qos: 2, nl: true }, { subscriptionIdentifier: 9 });
  await client.publish('a/b', 'x', { qos: 2 });
  await client.sync();
  expect(client.messages).toHaveLength(1);
  expect(client.messages[0].qos).toBe(1);
  expect(client.messages[0].properties.subscriptionIdentifier.sort()).toEqual([300, 7]);
});

test('retained messages follow the subscription options', async () => {
  const { connect } = await startBroker();
  const client = await connect();
  for (const topic of ['r', 'r/1', 'r/2', 'rr', '$r']) await client.publish(topic, topic, { retain: true });
  await client.publish('r/2', '', { retain: true });
  const seen = async (filter, options) => {
    await client.subscribe(filter, options);
    await client.sync();
    return client.messages.splice(0).map(({ topic, retain }) => `${topic} ${retain}`);
  };
  expect(await seen('r/#', { rh: 1 })).toEqual(['r true', 'r/1 true']);
  expect(await seen('r/#', { rh: 1 })).toEqual([]);
  expect(await seen('+', { rh: 2 })).toEqual([]);
  expect(await seen('+', {})).toEqual(['r true', 'rr true']);
  expect(await seen('$share/g/$r', {})).toEqual([]);
  expect(await seen('k/eep', { rap: true })).toEqual([]);
  for (const topic of ['r/1', 'k/eep']) await client.publish(topic, 'live', { retain: true });
  expect(await seen('none', {})).toEqual(['r/1 false', 'k/eep true']);
});

test("the client's Receive Maximum is kept, and QoS 0 does not overtake", async () => {
  const { connect } = await startBroker();
  const subscriber = await connect({ acknowledges: false, properties: { receiveMaximum: 2 } });
  await subscriber.subscribe('t');
  const publisher = await connect();
  for (const [n, qos] of [1, 1, 1, 0].entries()) await publisher.publish('t', `${n}`, { qos });
  await subscriber.sync();
  expect(subscriber.payloads).toEqual(['0', '1']);
  subscriber.send({ cmd: 'puback', messageId: subscriber.messages[0].messageId });
  await subscriber.received(4);
  expect(subscriber.payloads).toEqual(['0', '1', '2', '3']);
});

test("a message over the client's Maximum Packet Size is skipped and counted", async () => {
  const { connect, metric } = await startBroker();
  const client = await connect({ properties: { maximumPacketSize: 100 } });
  await client.subscribe('t');
  for (const payload of ['x'.repeat(100), 'small']) await client.publish('t', payload);
  await client.received(1);
  expect(client.payloads).toEqual(['small']);
  expect(metric('broker_dropped_total', 'too_large')).toBe(1);
});

test('a shared subscription gives each message to one member, and moves on from one that leaves', async () => {
  const { connect } = await startBroker();
  const members = [await connect(), await connect({ version: 4 }), await connect({ acknowledges: false })];
  for (const member of members) expect(await member.subscribe('$share/work/jobs/+')).toEqual([1]);
  const publisher = await connect();
  for (let n = 0; n < 9; n++) await publisher.publish('jobs/a', `${n}`);
  for (const member of members) expect(await member.received(3)).toHaveLength(3);
  members[2].socket.destroy();
  await until(() => expect([...members[0].payloads, ...members[1].payloads].sort().join('')).toBe('012345678'));
});

test('a repeated QoS 2 PUBLISH is delivered once, until its id is released', async () => {
  const { connect, tap } = await startBroker();
  const routed = tap('#');
  const client = await connect({ acknowledges: false });
  await client.publish('t', 'first', { qos: 2, messageId: 5 });
  await client.publish('t', 'first', { qos: 2, messageId: 5, dup: true });
  client.send({ cmd: 'pubrel', messageId: 5 });
  await client.next('pubcomp');
  await client.publish('t', 'second', { qos: 2, messageId: 5 });
  expect(routed.map(({ payload }) => payload.toString())).toEqual(['first', 'second']);
});

test('publishes count for the keepalive, and silence ends it', async () => {
  const { connect, causes } = await startBroker();
  const [silent, talker] = [await connect({ keepalive: 1 }), await RawClient.open((await startBroker()).port)];
  await talker.logIn({ keepalive: 1 });
  const chatter = setInterval(() => talker.send(talker.publishPacket('t', 'x')), 50);
  await silent.closed;
  for (let n = 0; n < 35; n++) await talker.next('puback');
  clearInterval(chatter);
  expect(causes()).toEqual(['keepalive_timeout']);
});

test('a delayed will is cancelled by a return, and sent otherwise', async () => {
  const { connect, tap } = await startBroker();
  const routed = tap('#');
  const options = (clientId) => ({
    clientId,
    clean: false,
    properties: { sessionExpiryInterval: 60 },
    will: { topic: clientId, payload: 'x', properties: { willDelayInterval: 1, userProperties: { why: 'gone' } } },
  });
  for (const id of ['returns', 'stays-away']) (await connect(options(id))).socket.destroy();
  await connect(options('returns'));
  await until(() =>
    expect(routed.map(({ subject, headers }) => [subject, headers.why])).toEqual([['stays-away', 'gone']]),
  );
});

test('a delayed will is sent at once when a clean start ends its session', async () => {
  const { connect, tap } = await startBroker();
  const routed = tap('#');
  const session = { clientId: 'pump', properties: { sessionExpiryInterval: 600 } };
  const will = { topic: 'pump/gone', payload: 'x', properties: { willDelayInterval: 600 } };
  (await connect({ ...session, clean: false, will })).socket.destroy();
  await connect({ ...session, clean: true });
  await until(() => expect(routed.map(({ subject }) => subject)).toEqual(['pump/gone']));
});

test.each([
  ['a wildcard in the topic', [0x30, 6, 0, 3, 97, 47, 35, 0], 0x90],
  ['a topic that is not UTF-8', [0x30, 4, 0, 1, 0xff, 0], 0x81],
  ['a topic longer than its packet', [0x30, 3, 0, 9, 97], 0x81],
  ['a carriage return in the topic', [0x30, 5, 0, 2, 97, 13, 0], 0x90],
  ['a line feed in a user property', [0x30, 11, 0, 1, 97, 7, 0x26, 0, 1, 97, 0, 1, 10], 0x81],
  ['packet id 0', [0x32, 6, 0, 1, 97, 0, 0, 0], 0x81],
  ['DUP at QoS 0', [0x38, 4, 0, 1, 97, 0], 0x81],
  ['a SUBSCRIBE with packet id 0', [0x82, 7, 0, 0, 0, 0, 1, 97, 0], 0x81],
  ['a SUBSCRIBE with no filter', [0x82, 3, 0, 1, 0], 0x81],
  ['a filter that is not UTF-8', [0x82, 7, 0, 1, 0, 0, 1, 0xff, 0], 0x81],
  ['No Local on a shared subscription', [0x82, 16, 0, 1, 0, 0, 10, ...Buffer.from('$share/g/a'), 4], 0x82],
  ['a PUBREL with DUP', [0x6a, 2, 0, 1], 0x81],
  ['a second CONNECT', [0x10, 0], 0x82],
  ['QoS 3', [0x36, 6, 0, 1, 97, 0, 1, 0], 0x81],
  ['a length of five bytes', [0x30, 255, 255, 255, 255, 1], 0x81],
  ['a subscription identifier in a PUBLISH', [0x30, 6, 0, 1, 97, 2, 0x0b, 1], 0x81],
])('%s ends the connection with its reason', async (_name, bytes, reasonCode) => {
  const client = await (await startBroker()).connect();
  client.socket.write(Buffer.from(bytes));
  expect((await client.next('disconnect')).reasonCode).toBe(reasonCode);
  await client.closed;
});

test('stopping tells MQTT 5 clients why', async () => {
  const { connect, stop } = await startBroker();
  const client = await connect();
  await stop();
  expect((await client.next('disconnect')).reasonCode).toBe(0x8b);
});
