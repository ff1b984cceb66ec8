import { expect, onTestFinished, test, vi } from 'vitest';
import { SessionRecords } from '../../src/broker/state/session-records.ts';
import { resumeSteadyClock, steadyNow } from '../../src/core/clock.ts';
import { Message } from '../../src/core/message.ts';
import { LmdbDisk } from '../../src/store/lmdb-disk.ts';
import { persistent, startBroker, until } from './support.ts';

async function leave(running, clientId, filter, options = {}) {
  const client = await running.connect(persistent(clientId));
  await client.subscribe(filter, options);
  await client.disconnect();
}

test('a session and its backlog outlive a restart, with properties and identifiers', async () => {
  const first = await startBroker();
  const clientId = 'x'.repeat(5000);
  const subscriber = await first.connect(persistent(clientId));
  expect(subscriber.connack.sessionPresent).toBe(false);
  await subscriber.subscribe('a/#', { qos: 2 }, { subscriptionIdentifier: 4 });
  await subscriber.disconnect();
  const publisher = await first.connect();
  await publisher.publish('a/0', 'not kept', { qos: 0 });
  await publisher.publish('a/1', 'one', { properties: { userProperties: { k: ['1', '2'] } } });
  await publisher.publish('a/2', 'two', { qos: 2 });

  const second = await first.restart();
  await (await second.connect()).publish('a/3', 'three');
  const back = await second.connect(persistent(clientId));
  expect(back.connack.sessionPresent).toBe(true);
  const [one] = await back.received(3);
  expect(back.payloads).toEqual(['one', 'two', 'three']);
  expect(one.properties).toEqual({ userProperties: { k: ['1', '2'] }, subscriptionIdentifier: 4 });
  await until(() => expect(second.broker.exchange.sessions.list()).toMatchObject([{ backlog: 0, backlog_bytes: 0 }]));
});

test('a session with no subscriptions is present, and a clean start discards one', async () => {
  const running = await startBroker();
  await (await running.connect({ version: 4, clientId: 'p', clean: false })).disconnect();
  expect((await running.connect({ version: 4, clientId: 'p', clean: false })).connack.sessionPresent).toBe(true);
  await leave(running, 's', 't');
  await (await running.connect()).publish('t', 'old');
  const fresh = await running.connect(persistent('s', { clean: true }));
  await fresh.publish('t', 'new');
  await fresh.sync();
  expect([fresh.connack.sessionPresent, fresh.messages]).toEqual([false, []]);
  const again = await (await running.restart()).connect(persistent('s'));
  await again.sync();
  expect(again.messages).toEqual([]);
});

test('resuming with no expiry delivers the backlog, and ends the session with the connection', async () => {
  const running = await startBroker();
  await leave(running, 's', 't');
  await (await running.connect()).publish('t', 'waiting');
  const client = await running.connect({ clientId: 's', clean: false });
  await client.received(1);
  await client.disconnect();
  const { broker, store } = await running.restart();
  expect(broker.hasSession('s')).toBe(false);
  expect(store.logNames('broker-')).toEqual([]);
});

test('what was in flight is sent again under the same packet ids, and a released message never is', async () => {
  const first = await startBroker();
  const client = await first.connect(persistent('s', { acknowledges: false }));
  await client.subscribe('t', { qos: 2 });
  const publisher = await first.connect();
  for (const [payload, qos] of [
    ['a', 2],
    ['b', 1],
    ['c', 2],
  ])
    await publisher.publish('t', payload, { qos });
  const [a, b, c] = (await client.received(3)).map(({ messageId }) => messageId);
  client.send({ cmd: 'pubrec', messageId: a });
  await client.next('pubrel');
  const expectResent = async (running) => {
    const back = await running.connect(persistent('s', { acknowledges: false }));
    await back.received(2);
    const resent = back.packets.slice(1).map(({ cmd, messageId }) => `${cmd} ${messageId}`);
    expect(resent).toEqual([`pubrel ${a}`, `publish ${b}`, `publish ${c}`]);
    return back.messages.map(({ dup }) => dup);
  };
  expect(await expectResent(first)).toEqual([true, true]);
  expect(await expectResent(await first.restart())).toEqual([true, true]);
});

test('a stored QoS 2 message that its publisher repeats after a restart is not stored twice', async () => {
  const first = await startBroker();
  await leave(first, 's', 't', { qos: 2 });
  const publish = async (running) =>
    (await running.connect(persistent('p', { acknowledges: false }))).publish('t', 'once', { qos: 2, messageId: 7 });
  await publish(first);
  const second = await first.restart();
  await publish(second);
  expect(second.broker.exchange.sessions.get('s').backlog.count).toBe(1);
});

test('a QoS 2 message that a route had not taken is delivered again when its publisher repeats it', async () => {
  const first = await startBroker();
  await leave(first, 's', 't', { qos: 2 });
  first.tap('t', () => new Promise(() => {}));
  const client = await first.connect(persistent('p'));
  client.send(client.publishPacket('t', 'x', { qos: 2, messageId: 7 }));
  await client.sync();
  const second = await first.restart();
  const routed = second.tap('t', () => Promise.resolve());
  const repeat = async (running) =>
    (await running.connect(persistent('p', { acknowledges: false }))).publish('t', 'x', {
      qos: 2,
      messageId: 7,
      dup: true,
    });
  await repeat(second);
  expect(routed).toHaveLength(1);
  const third = await second.restart();
  const again = third.tap('t');
  await repeat(third);
  expect(again).toEqual([]);
});

test('sessions and messages expire by running time, whatever the wall clock does', async () => {
  const running = await startBroker();
  await leave(running, 'stays', 't');
  await (await running.connect(persistent('goes', { properties: { sessionExpiryInterval: 1 } }))).disconnect();
  const publisher = await running.connect({ will: { topic: 't', payload: 'will', qos: 1 } });
  const expiring = (messageExpiryInterval) => ({ retain: true, properties: { messageExpiryInterval } });
  await publisher.publish('t', 'long', expiring(600));
  await publisher.publish('t', 'short', expiring(30));
  vi.useFakeTimers({ toFake: ['Date'], now: Date.now() + 30 * 8.64e7 });
  onTestFinished(() => void vi.useRealTimers());
  expect([...running.broker.retained()]).toHaveLength(1);
  await until(() => expect(running.broker.hasSession('goes')).toBe(false));
  resumeSteadyClock(steadyNow() + 100_000);
  const back = await running.connect(persistent('stays'));
  await back.sync();
  expect(back.payloads).toEqual(['long']);
  expect(back.messages[0].properties.messageExpiryInterval).toBeLessThanOrEqual(500);
  expect([...running.broker.retained()]).toEqual([]);
  expect(running.metric('broker_dropped_total', 'expired')).toBe(1);
});

test("an absent client's time keeps running across a restart", async () => {
  const first = await startBroker();
  await leave(first, 's', 't');
  await first.stop();
  resumeSteadyClock(steadyNow() + 3_600_000);
  const { broker } = await first.restart();
  await until(() => expect(broker.hasSession('s')).toBe(false));
});

test('a full backlog drops its own oldest, counted, and refuses no publisher', async () => {
  const running = await startBroker({ max_backlog_size: '100KB' });
  await leave(running, 's', 't');
  const publisher = await running.connect();
  publisher.send(...Array.from({ length: 5000 }, (_, n) => publisher.publishPacket('t', `${n}`)));
  for (let n = 0; n < 5000; n++) expect((await publisher.next('puback')).reasonCode).toBe(0);
  await running.store.settle();
  const [{ backlog, backlog_bytes }] = running.broker.exchange.sessions.list();
  expect(backlog_bytes).toBeLessThanOrEqual(100_000);
  expect(backlog_bytes).toBeGreaterThan(99_000);
  expect(running.metric('broker_dropped_total', 'backlog_full')).toBe(5000 - backlog);
  expect(running.logs).toContainEqual(expect.objectContaining({ client_id: 's', cause: 'backlog_full' }));
  const back = await running.connect(persistent('s'));
  await back.received(backlog);
  expect(back.payloads).toEqual(Array.from({ length: backlog }, (_, n) => `${5000 - backlog + n}`));
});

test('flash is spared: reconnects, prompt subscribers, QoS 0 retained readings and unchanged ones write nothing', async () => {
  const running = await startBroker();
  await leave(running, 's', 'live');
  const publisher = await running.connect(persistent('p'));
  await publisher.publish('same', 'ON', { retain: true });
  await running.store.settle();
  const { flushes } = running.store.status();
  // With its timers stopped, no grace runs out however loaded this machine is.
  vi.useFakeTimers({ toFake: ['setTimeout'] });
  onTestFinished(() => void vi.useRealTimers());
  const subscriber = await running.connect(persistent('s', { will: { topic: 'w', payload: 'x' } }));
  await subscriber.subscribe('live');
  for (let n = 0; n < 20; n++) {
    await publisher.publish('live', `${n}`);
    await publisher.publish('streams', `${n}`, { qos: 2 });
    await publisher.publish('reading', `${n}`, { qos: 0, retain: true });
    await publisher.publish('same', 'ON', { retain: true });
  }
  await running.store.settle();
  expect(running.store.status().flushes).toBe(flushes);
  await vi.advanceTimersByTimeAsync(30_000);
  vi.useRealTimers();
  await running.store.settle();
  expect(running.store.status().flushes).toBe(flushes + 1);
});

test('retained messages outlive a restart, and so does their removal', async () => {
  const first = await startBroker();
  const client = await first.connect();
  const large = 'x'.repeat(300_000);
  await client.publish('bridge/devices', large, { retain: true });
  await client.publish('l'.repeat(60_000), 'long topic', { retain: true, qos: 0 });
  await client.publish('gone', 'x', { retain: true });
  await client.publish('gone', '', { retain: true, qos: 0 });
  const reader = await (await first.restart()).connect();
  await reader.subscribe('#');
  await reader.sync();
  expect(reader.payloads).toEqual([large, 'long topic']);
});

test('while the disk refuses writes, nothing that needs it is acknowledged and the rest goes on', async () => {
  const running = await startBroker();
  await leave(running, 'absent', 'stored');
  const routed = running.tap('#');
  const full = vi.spyOn(LmdbDisk.prototype, 'refusal').mockReturnValue('the disk is full');
  const state = vi.spyOn(running.store, 'writable', 'get').mockReturnValue(false);
  onTestFinished(() => void vi.restoreAllMocks());
  const client = await running.connect(persistent('new'));
  expect(await client.subscribe('commands')).toEqual([0x97]);
  expect(await client.publish('stored', 'refused')).toBe(0x97);
  expect(await client.publish('kept', 'x', { retain: true })).toBe(0x97);
  expect(await client.publish('live', 'x')).toBe(0);
  expect(routed).toHaveLength(3);
  await expect(running.broker.users.add({ name: 'late' })).rejects.toThrow('full');
  expect(running.broker.users.list()).toEqual([]);

  full.mockRestore();
  state.mockRestore();
  expect(await client.subscribe('commands')).toEqual([1]);
  expect(await client.publish('stored', 'taken')).toBe(0);
  const second = await running.restart();
  expect((await second.connect(persistent('new'))).connack.sessionPresent).toBe(true);
  expect((await (await second.connect(persistent('absent'))).received(1))[0].payload.toString()).toBe('taken');
});

test('what an earlier release stored, and clients would hang up on, is removed at the start', async () => {
  const running = await startBroker();
  const absent = await running.connect(persistent('absent'));
  await absent.subscribe('k/#');
  await absent.disconnect();
  const { exchange } = running.broker;
  const audience = exchange.audiences.of('k/any');
  const store = (subject, properties = []) => {
    const message = new Message({ subject, payload: Buffer.from('x'), qos: 1, retained: true });
    return exchange.publish(message, Buffer.from(properties), audience, undefined);
  };
  await Promise.all([
    store('k/a\r'),
    store('k/header', [0x26, 0, 1, 97, 0, 1, 13]),
    store('k/good'),
    new SessionRecords(running.store).putSubscription('absent', { topic: 'k/\r', qos: 1 }),
  ]);

  const next = await running.restart();
  expect(Object.keys(next.retained()).sort()).toEqual(['k/good', 'k/header']);
  expect(next.logs).toMatchObject([{ topic: 'k/a\r' }]);
  const back = await next.connect(persistent('absent'));
  await back.sync();
  expect(back.messages.map(({ topic, properties }) => [topic, properties])).toEqual([
    ['k/header', undefined],
    ['k/good', undefined],
  ]);
  expect(next.broker.exchange.sessions.list()).toMatchObject([{ subscriptions: ['k/#'] }]);
  expect((await next.restart()).logs).toEqual([]);
});
