import { generate } from 'mqtt-packet';
import { expect, test, vi } from 'vitest';
import { deferred } from '../../src/core/waiting.ts';
import { LmdbDisk } from '../../src/store/lmdb-disk.ts';
import { persistent, startBroker, until } from './support.ts';

const times = (count, make) => Promise.all(Array.from({ length: count }, (_, n) => make(n)));
const SMALL = { max_packet_size: '128KiB', max_client_buffer: '2MiB', max_send_buffer: '2MiB' };

test('subscribers that are each within their limit are put out when together they pass the total', async () => {
  const { connect, logs } = await startBroker(SMALL);
  const [healthy, publisher] = [await connect(), await connect()];
  await healthy.subscribe('#');
  await times(6, async (n) =>
    (await connect({ acknowledges: false, properties: { receiveMaximum: 1 } })).subscribe(`t/${n}`),
  );
  for (let n = 0; n < 60; n++) {
    await publisher.publish(`t/${n % 6}`, Buffer.alloc(100_000));
    await healthy.next('publish');
  }
  const putOut = logs.filter(({ detail }) => detail?.includes('broker.max_send_buffer'));
  expect(putOut.length).toBeGreaterThanOrEqual(3);
  expect(putOut.length).toBeLessThan(6);
});

test('a message that many wait for counts once', async () => {
  const { connect, causes } = await startBroker(SMALL);
  await times(20, async () =>
    (await connect({ acknowledges: false, properties: { receiveMaximum: 1 } })).subscribe('t'),
  );
  const publisher = await connect();
  for (let n = 0; n < 10; n++) await publisher.publish('t', Buffer.alloc(100_000));
  expect(causes()).toEqual([]);
});

test('large packets from many senders take turns, and all arrive', async () => {
  const { connect, tap, causes } = await startBroker({ max_receive_buffer: '256KiB' });
  const hold = deferred();
  const routed = tap('large', () => hold.promise);
  const senders = await times(12, () => connect());
  const sending = times(12, (n) => senders[n].publish('large', Buffer.alloc(200_000, n)));
  await until(() => expect(routed).toHaveLength(2));
  expect(await (await connect()).publish('small', 'x')).toBe(0);
  expect(routed).toHaveLength(2);
  hold.resolve();
  await sending;
  const whole = routed.filter(({ payload }) => payload.equals(Buffer.alloc(200_000, payload[0])));
  expect([new Set(whole.map(({ payload }) => payload[0])).size, causes()]).toEqual([12, []]);
});

test('a half-sent packet gives way when another needs its memory', async () => {
  const { connect, logs } = await startBroker({ max_receive_buffer: '64KiB' });
  const [stalled, sender] = [await connect({ clientId: 'stalled' }), await connect()];
  const packet = generate(stalled.publishPacket('t', Buffer.alloc(500_000)), { protocolVersion: 5 });
  stalled.socket.write(Buffer.concat([generate({ cmd: 'pingreq' }), packet.subarray(0, 1000)]));
  await stalled.next('pingresp');
  expect(await sender.publish('t', Buffer.alloc(500_000))).toBe(0);
  expect(logs).toMatchObject([{ client_id: 'stalled', detail: expect.stringContaining('broker.max_receive_buffer') }]);
});

test('a large message for many absent sessions is stored a few copies at a time, in order', async () => {
  const running = await startBroker();
  await times(30, async (n) => {
    const client = await running.connect(persistent(`s${n}`));
    await client.subscribe('t', { qos: 2 });
    await client.disconnect();
  });
  const write = vi.spyOn(LmdbDisk.prototype, 'write');
  const publisher = await running.connect();
  const payloads = ['x'.repeat(500_000), 'after'];
  publisher.send(...payloads.map((payload, n) => publisher.publishPacket('t', payload, { qos: 2 - n })));
  await publisher.next('puback');
  expect(Math.max(...write.mock.calls.map(([, bytes]) => bytes))).toBeLessThan(5e6);
  write.mockRestore();
  expect(running.broker.exchange.sessions.list().map(({ backlog }) => backlog)).toEqual(Array(30).fill(2));
  const back = await running.connect(persistent('s29'));
  await back.received(2);
  expect(back.payloads).toEqual(payloads);
});

test.each(['t', '$share/g/t'])('what an absent client left unacknowledged on %s leaves memory', async (filter) => {
  const running = await startBroker();
  const client = await running.connect(persistent('s', { acknowledges: false }));
  await client.subscribe(filter);
  for (const payload of ['a', 'b']) await (await running.connect()).publish('t', payload);
  await client.disconnect();
  const { backlog } = running.broker.exchange.sessions.get('s');
  await until(() => expect([backlog.heldAtMost, backlog.count]).toEqual([0, 2]));
});

test("an absent member's stored messages go to the others when its session ends, after a restart too", async () => {
  const first = await startBroker();
  const member = await first.connect(persistent('s', { acknowledges: false }));
  await member.subscribe(['$share/g/t', 'own']);
  for (const topic of ['t', 'own', 't']) await (await first.connect()).publish(topic, topic);
  const second = await first.restart();
  const heir = await second.connect();
  await heir.subscribe('$share/g/t');
  await second.connect({ clientId: 's' });
  await heir.sync();
  expect(heir.payloads).toEqual(['t', 't']);
});

test('large messages reach each subscriber intact, whoever is behind', async () => {
  const { connect } = await startBroker();
  const [quick, paused, narrow] = await times(3, (n) => connect(n === 2 ? { properties: { receiveMaximum: 1 } } : {}));
  const member = await connect({ acknowledges: false });
  for (const [n, client] of [quick, paused, narrow].entries()) await client.subscribe(['0', `${n + 1}`]);
  await member.subscribe('$share/g/4');
  paused.socket.pause();
  const publisher = await connect();
  const sent = Array.from({ length: 300 }, (_, n) => ({
    topic: `${n % 5}`,
    payload: `${n},`.padEnd(n % 2 ? 9000 : 70_000, `${n}`),
  }));
  for (let n = 0; n < sent.length; n += 3) {
    publisher.send(...sent.slice(n, n + 3).map(({ topic, payload }) => publisher.publishPacket(topic, payload)));
    await publisher.next('puback');
  }
  await publisher.sync();
  paused.socket.resume();
  const heir = await connect();
  await heir.subscribe('$share/g/4');
  member.socket.destroy();
  for (const [client, topics] of [
    [quick, '01'],
    [paused, '02'],
    [narrow, '03'],
    [heir, '4'],
  ]) {
    const wanted = sent.filter(({ topic }) => topics.includes(topic));
    await client.received(wanted.length);
    expect(client.payloads.findIndex((payload, n) => payload !== wanted[n].payload)).toBe(-1);
  }
});
