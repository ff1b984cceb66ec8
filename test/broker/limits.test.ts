import fc from 'fast-check';
import { generate } from 'mqtt-packet';
import { expect, onTestFinished, test, vi } from 'vitest';
import { Delivery } from '../../src/broker/state/delivery.ts';
import { InFlight } from '../../src/broker/state/in-flight.ts';
import { TopicIndex } from '../../src/broker/state/topic-index.ts';
import { deferred } from '../../src/core/waiting.ts';
import { matchesTopic } from '../../src/match/topic.ts';
import { persistent, RawClient, startBroker, until } from './support.ts';

test.each([
  ['clean', 0, {}],
  ['clean', 1, {}],
  ['persistent', 1, persistent('frozen')],
])('a frozen %s subscriber at QoS %i delays nobody, and is dropped at the byte limit', async (_kind, qos, options) => {
  const { connect, logs, causes } = await startBroker({ max_packet_size: '128KiB', max_client_buffer: '2MiB' });
  const [frozen, healthy, publisher] = [
    await connect({ clientId: 'frozen', ...options }),
    await connect(),
    await connect(),
  ];
  await frozen.subscribe('t', { qos });
  await healthy.subscribe('t');
  frozen.socket.pause();
  let sent = 0;
  while (causes().length === 0) {
    await publisher.publish('t', Buffer.alloc(60_000), { qos: 1 });
    await healthy.next('publish');
    sent++;
  }
  expect(sent).toBeGreaterThan(30);
  expect(logs).toContainEqual(expect.objectContaining({ client_id: 'frozen', cause: 'slow_client' }));
  expect(await healthy.publish('other', 'x')).toBe(0);
});

test('a flood waits for a subscriber that keeps taking messages', async () => {
  const { connect, causes } = await startBroker({ max_packet_size: '64KiB', max_client_buffer: '2MiB' });
  const [subscriber, publisher] = [await connect({ properties: { receiveMaximum: 100 } }), await connect()];
  await subscriber.subscribe('t');
  const flood = Array.from({ length: 15_000 }, (_, n) => publisher.publishPacket('t', `${n}`));
  // With the timers stopped, no hold runs out however loaded this machine is.
  vi.useFakeTimers({ toFake: ['setTimeout'] });
  onTestFinished(() => void vi.useRealTimers());
  publisher.send(...flood);
  for (const _ of flood) await subscriber.next('publish');
  expect(causes()).toEqual([]);
  expect(subscriber.payloads.join()).toBe(flood.map(({ payload }) => payload).join());
});

test('subscribers that freeze together pause a flood once, not once each', async () => {
  const { connect, tap } = await startBroker({ max_packet_size: '64KiB', max_client_buffer: '1MiB' });
  const routed = tap('t');
  for (let n = 0; n < 10; n++)
    await (await connect({ acknowledges: false, properties: { receiveMaximum: 1 } })).subscribe('t');
  const publisher = await connect();
  vi.useFakeTimers({ toFake: ['setTimeout'] });
  onTestFinished(() => void vi.useRealTimers());
  publisher.send(...Array.from({ length: 70 }, () => publisher.publishPacket('t', Buffer.alloc(10_000))));
  const ping = () => {
    publisher.send({ cmd: 'pingreq' });
    return publisher.next('pingresp');
  };
  for (let n = 0; n < 3; n++) await ping();
  expect(routed.length).toBeLessThan(70);
  vi.advanceTimersByTime(100);
  await ping();
  expect(routed).toHaveLength(70);
});

test('a new subscriber gets more retained messages than its buffer would hold', async () => {
  const client = await (await startBroker({ max_packet_size: '128KiB', max_client_buffer: '256KiB' })).connect();
  for (let n = 0; n < 100; n++) await client.publish(`r/${n}`, Buffer.alloc(100_000), { qos: 0, retain: true });
  await client.subscribe('r/#');
  await client.received(100);
});

test('an oversized packet is refused from its header, before and after login', async () => {
  const { connect, port, logs } = await startBroker();
  const stranger = await RawClient.open(port);
  stranger.socket.write(Buffer.from([0x10, 0x80, 0x80, 0x10]));
  await stranger.closed;
  const client = await connect({ clientId: 'big' });
  expect(await client.publish('t', Buffer.alloc(1 << 20))).toBe(0);
  client.socket.write(Buffer.from([0x30, 0x80, 0x80, 0x80, 0x02]));
  expect((await client.next('disconnect')).reasonCode).toBe(0x95);
  expect(logs.filter(({ cause }) => cause === 'packet_too_large')).toMatchObject([
    { address: '127.0.0.1' },
    { client_id: 'big', detail: expect.stringContaining('4194309 bytes') },
  ]);
});

test('a connection that does not ask to log in is closed', async () => {
  const { port, causes } = await startBroker({ connect_timeout: '50ms' });
  const dripping = await RawClient.open(port);
  dripping.socket.write(Buffer.from([0x10, 0x20]));
  await dripping.closed;
  expect(causes()).toEqual(['connect_timeout']);
});

test('at the connection limit a silent socket gives way, and a device does not', async () => {
  const { connect, port, metric } = await startBroker({ max_connections: 2 });
  const silent = await RawClient.open(port);
  const devices = [await connect(), await connect()];
  await silent.closed;
  await expect(connect()).rejects.toThrow('closed');
  expect(metric('broker_refusals_total', 'too_many_connections')).toBe(2);
  await devices[0].disconnect();
  expect((await connect()).code).toBe(0);
});

test('subscriptions, sessions and retained bytes have limits', async () => {
  const { connect, tap, logs } = await startBroker({ max_subscriptions: 2, max_sessions: 1, max_retained_size: 2000 });
  const routed = tap('#');
  const client = await connect(persistent('one'));
  expect(await client.subscribe(['a', 'b', 'c', 'a'])).toEqual([1, 1, 0x97, 1]);
  expect((await connect(persistent('two'))).code).toBe(0x97);
  expect((await connect({ clientId: 'two' })).code).toBe(0);
  const retain = (topic, bytes) => client.publish(topic, Buffer.alloc(bytes), { retain: true });
  expect([await retain('x', 1000), await retain('y', 1000), await retain('x', 0), await retain('y', 1000)]).toEqual([
    0, 0x97, 0, 0,
  ]);
  expect(routed).toHaveLength(4);
  expect(logs).toContainEqual(expect.objectContaining({ client_id: 'two', cause: 'quota' }));
});

const properties = (count) => ({ userProperties: { k: Array(count).fill('v') } });
/** The PUBACK's code, or that of the DISCONNECT that came in its place. */
const published = async ({ connect }, payload, options = {}) => {
  const client = await connect();
  return client.publish('t', payload, options).catch(() => client.packets.at(-1).reasonCode);
};
const admitted = ({ connect }, options) =>
  connect(options).then(
    ({ code }) => code,
    () => 'closed',
  );
const added = ({ broker }, user) =>
  broker.users.add({ name: 'u', replace: true, ...user }).then(
    () => 0,
    ({ message }) => message,
  );
const lines = (count) => Array.from({ length: count }, (_, n) => `u${n}:$6$AAAA$${'A'.repeat(86)}==`).join('\n');

test.each([
  ['packet bytes', 4 << 20, 0x95, (running, n) => published(running, Buffer.alloc(n - 11))],
  ['user properties', 1000, 0x97, (running, n) => published(running, 'x', { properties: properties(n) })],
  ['topic aliases', 1024, 0x94, (running, n) => published(running, 'x', { properties: { topicAlias: n } })],
  [
    'CONNECT bytes',
    128 * 1024,
    'closed',
    (running, n) =>
      admitted(running, { clientId: 'c'.repeat(n - 65_558), will: { topic: 'w', payload: Buffer.alloc(65_535) } }),
  ],
  [
    'filter levels',
    100,
    0x8f,
    async ({ connect }, n) => (await (await connect()).subscribe(`${'/'.repeat(n - 1)}x`, { qos: 0 }))[0],
  ],
  [
    'subscriptions',
    10_000,
    0x97,
    async ({ connect }, n) => (await (await connect()).subscribe([...Array(n).keys()].map(String), { qos: 0 })).at(-1),
  ],
  ['name bytes', 256, 'the name is longer than 256 bytes', (running, n) => added(running, { name: 'n'.repeat(n) })],
  [
    'password bytes',
    256,
    'the password is longer than 256 bytes',
    (running, n) => added(running, { password: 'p'.repeat(n) }),
  ],
  [
    'filters of a right',
    1000,
    'publish must be a list of at most 1000 topic filters',
    (running, n) => added(running, { publish: Array(n).fill('a') }),
  ],
  [
    'users',
    20_000,
    'there can be at most 20000 users',
    ({ broker }, n) =>
      broker.users.import({ text: lines(n) }).then(
        () => 0,
        ({ message }) => message,
      ),
  ],
])('%s: %i are taken, and one more is refused', async (_what, limit, refusal, attempt) => {
  const running = await startBroker();
  expect([await attempt(running, limit), await attempt(running, limit + 1)]).toEqual([0, refusal]);
  expect(await published(running, 'still well')).toBe(0);
});

test('sessions, subscriptions and wills share one total, and give their room back', async () => {
  const { connect, logs } = await startBroker({ max_session_memory: '16KiB' });
  const client = await connect();
  expect(await client.subscribe(['a'.repeat(8000), 'b'.repeat(8000), 'c'])).toEqual([1, 0x97, 1]);
  const heavy = { will: { topic: 'w', payload: Buffer.alloc(6000) } };
  expect((await connect(heavy)).code).toBe(0x97);
  expect(logs[0].detail).toContain('broker.max_session_memory');
  await client.disconnect();
  expect((await connect(heavy)).code).toBe(0);
});

test('at 8,192 unacknowledged messages a publisher waits', async () => {
  const { connect, tap } = await startBroker();
  const hold = deferred();
  const routed = tap('#', () => hold.promise);
  const client = await connect();
  client.send(...Array.from({ length: 8200 }, () => client.publishPacket('t', '')), { cmd: 'pingreq' });
  await client.next('pingresp');
  expect(routed).toHaveLength(8192);
  hold.resolve();
  await until(() => expect(routed).toHaveLength(8200));
});

test('a client with 8,192 QoS 2 messages unreleased is disconnected at the next, unless it could not be told', async () => {
  const { connect } = await startBroker();
  const [modern, old] = [await connect({ acknowledges: false }), await connect({ version: 4, acknowledges: false })];
  for (const client of [modern, old])
    client.send(...Array.from({ length: 8193 }, () => client.publishPacket('t', '', { qos: 2 })));
  expect((await modern.next('disconnect')).reasonCode).toBe(0x93);
  await old.sync();
  expect([modern, old].map(({ packets }) => packets.filter(({ cmd }) => cmd === 'pubrec').length)).toEqual([
    8192, 8193,
  ]);
});

test('retained topics are found by any filter, however they were added and cleared', () => {
  const topic = fc
    .array(fc.constantFrom('a', 'ab', ''), { minLength: 1, maxLength: 3 })
    .map((levels) => levels.join('/'));
  const property = fc.property(
    fc.array(fc.tuple(topic, fc.boolean()), { maxLength: 60 }),
    fc.nat(60),
    (steps, sortAt) => {
      const [index, model] = [new TopicIndex(), new Set()];
      for (const [at, [name, present]] of steps.entries()) {
        if (at === sortAt % steps.length) for (let n = 0; n <= 1000; n++) index.add({ topic: `$${n}` });
        if (!present && model.delete(name)) index.delete(name);
        if (present && model.size < model.add(name).size) index.add({ topic: name });
        for (const filter of ['#', 'a/#', '+/ab', 'ab/+/#', 'a/a']) {
          const found = [...index.matching(filter)].map((entry) => entry.topic);
          expect(found.sort()).toEqual([...model].filter((one) => matchesTopic(filter, one)).sort());
        }
      }
    },
  );
  fc.assert(property, { seed: 4, numRuns: 30 });
});

test('a reload changes the limits and keeps the connections', async () => {
  const { connect, apply } = await startBroker({ max_packet_size: 1000 });
  const client = await connect({ version: 4 });
  await apply({ max_packet_size: 5000 });
  expect(await client.publish('t', Buffer.alloc(4000))).toBe(0);
  expect(await client.subscribe('x'.repeat(4000))).toEqual([1]);
  expect((await connect()).connack.properties.maximumPacketSize).toBe(5000);
  await apply({ max_client_buffer: '3MiB' });
  expect((await connect()).connack.properties.maximumPacketSize).toBe(1.5 * 2 ** 20);
});

test('packet ids in flight are tracked exactly, in any order of acknowledgement and as they wrap', () => {
  const action = fc.oneof(fc.constantFrom('forgotten', 'forgotten', 'kept'), fc.nat(12));
  const property = fc.property(fc.array(action, { maxLength: 60, size: 'max' }), (actions) => {
    const inFlight = Object.assign(new InFlight(), { lastId: 65_530 });
    const model = [];
    for (const step of actions) {
      if (typeof step === 'string') {
        const delivery = Object.assign(new Delivery(undefined, 1, false), { packetId: inFlight.takeId() });
        inFlight.add(delivery, step === 'kept');
        model.push(delivery.packetId);
      } else {
        const [packetId = 0] = model.splice(step % 4, 1);
        expect([inFlight.take(packetId) !== undefined, inFlight.take(packetId)]).toEqual([packetId > 0, undefined]);
      }
      expect([inFlight.size, model.every((packetId) => inFlight.has(packetId))]).toEqual([model.length, true]);
    }
  });
  fc.assert(property, { seed: 4, numRuns: 200 });
});

test('damaged packets end only their own connection, and leave nothing behind', async () => {
  const { connect, port, broker } = await startBroker();
  const bystander = await connect();
  await bystander.subscribe('#', { qos: 2 });
  const properties = { userProperties: { a: 'b' }, contentType: 'c', responseTopic: 'r', messageExpiryInterval: 9 };
  const will = { topic: 'w', payload: 'x', qos: 1, properties };
  const conversation = Buffer.concat(
    [
      {
        cmd: 'connect',
        protocolVersion: 5,
        clientId: 'fuzzed',
        will,
        properties: { receiveMaximum: 5, sessionExpiryInterval: 0 },
      },
      {
        cmd: 'subscribe',
        messageId: 1,
        subscriptions: [{ topic: 'a/#', qos: 2 }],
        properties: { subscriptionIdentifier: 1 },
      },
      { cmd: 'publish', topic: 'a/b', payload: 'x', qos: 2, messageId: 2, properties },
      ...['pubrel', 'pubrec', 'pubcomp', 'puback'].map((cmd) => ({ cmd, messageId: 1 })),
      { cmd: 'unsubscribe', messageId: 3, unsubscriptions: ['a/#'] },
      { cmd: 'pingreq' },
      { cmd: 'disconnect', reasonCode: 4, properties: { reasonString: 'x' } },
    ].map((packet) => generate(packet, { protocolVersion: 5 })),
  );
  const damage = fc.array(fc.tuple(fc.nat(conversation.length - 1), fc.oneof(fc.nat(40), fc.nat(255))), {
    minLength: 1,
    maxLength: 3,
  });
  const property = fc.asyncProperty(damage, async (changes) => {
    const bytes = Buffer.from(conversation);
    for (const [at, value] of changes) bytes[at] = value;
    const client = await RawClient.open(port);
    client.socket.removeAllListeners('data').resume().end(bytes);
    await client.closed;
  });
  await fc.assert(property, { seed: 4, numRuns: 400 });
  expect(await bystander.publish('t', 'x')).toBe(0);
  await until(() => expect(broker.gate.connections).toBe(1));
  expect([...broker.exchange.sessions.values()].filter(({ client, stored }) => client || !stored)).toHaveLength(1);
});
