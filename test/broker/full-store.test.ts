import { expect, onTestFinished, test, vi } from 'vitest';
import { StoreFullError } from '../../src/core/errors.ts';
import { StoreBackpressure } from '../../src/pipeline/store-backpressure.ts';
import { startGateway } from '../support/gateway.ts';
import { TcpProxy } from '../support/tcp-proxy.ts';
import { fromBroker, pipeline, toMqtt } from '../support/uplink-configs.ts';
import { RawClient, startBroker, until } from './support.ts';

const OLD = { version: 4 };
const KEEPS = { version: 4, clientId: 'meter', clean: false };
const idsOf = (client, cmd = 'puback') =>
  client.packets.filter((one) => one.cmd === cmd).map(({ messageId }) => messageId);
const texts = (messages) => messages.map(({ payload }) => `${payload}`.trim());

test('the site outlives a full outbox: devices stay, commands flow, and local readers get each reading once', async () => {
  const central = await startBroker();
  const arrived = central.tap('sensors/#');
  const uplink = await TcpProxy.start(central.port);
  onTestFinished(() => uplink.close());
  uplink.cut();
  const stores = { outbox: { options: { max_bytes: '64KiB' } } };
  const gateway = await startGateway(
    pipeline([fromBroker(), toMqtt(uplink.port), { stores }], { delivery_mode: 'shared_outbox' }),
  );
  const connect = (options = {}) => RawClient.connect(gateway.mqttPort, options);
  const will = { topic: 'sensors/will', payload: 'gone' };
  const [modern, reader, plug, meter] = await Promise.all([{}, {}, { ...OLD, will }, { ...KEEPS, will }].map(connect));
  const reading = (text) => text.padEnd(4000);
  let stored = 0;
  while ((await modern.publish('sensors/n', reading(`stored ${stored}`))) !== 0x97) stored++;
  await reader.subscribe('sensors/#');
  for (const device of [plug, meter]) await device.subscribe('cmnd');

  for (let n = 0; n < 5; n++) {
    await plug.publish('sensors/plug', reading(`plug ${n}`));
    meter.send(meter.publishPacket('sensors/meter', reading(`meter ${n}`)));
    await modern.publish('cmnd', `${n}`);
  }
  await Promise.all([plug.received(5), meter.received(5), reader.received(10), meter.sync()]);
  expect(idsOf(meter)).toEqual([]);

  const overflows = ({ causes }) =>
    causes.filter(({ code }) => code === 'outbox_overflow').map(({ message }) => message);
  const seen = overflows((await gateway.adminJson('/status')).health);
  expect(seen).toEqual([expect.stringMatching(/^5 messages/)]);
  const stale = await gateway.admin('/delivery/dismiss', { json: { seen: [seen[0].replace('5', '4')] } });
  expect(stale.status).toBe(409);
  expect(overflows(await gateway.adminJson('/delivery/dismiss', { json: { seen } }))).toEqual([]);

  uplink.restore();
  await until(() => expect(idsOf(meter)).toEqual([1, 2, 3, 4, 5]));
  const numbered = (name, count) => Array.from({ length: count }, (_, n) => `${name} ${n}`);
  await until(() => expect(texts(arrived)).toEqual([...numbered('stored', stored), ...numbered('meter', 5)]));
  await reader.sync();
  expect(texts(reader.messages).sort()).toEqual([...numbered('meter', 5), ...numbered('plug', 5)]);
});

/** A route to a store that is full until it is told otherwise. */
async function withFullStore(config = {}) {
  const running = await startBroker(config);
  const backpressure = new StoreBackpressure();
  const store = { full: true, messages: [], lost: 0, overflow: { add: () => store.lost++ } };
  const write = async (message) => {
    if (store.full) throw new StoreFullError('the outbox is full');
    store.messages.push(message);
  };
  const local = running.tap('up', (message) => backpressure.run(store, () => write(message)));
  onTestFinished(() => backpressure.close());
  return { ...running, outbox: store, local };
}

test('what a clean MQTT 3 session or QoS 0 cannot keep is counted as lost, and what MQTT 5 was refused is not', async () => {
  const { connect, outbox, local } = await withFullStore();
  const device = await connect({ ...OLD, acknowledges: false });
  for (const qos of [0, 1, 2]) await device.publish('up', 'x', { qos, messageId: 7 });
  await device.publish('up', 'x', { qos: 2, messageId: 7, dup: true });
  expect(await (await connect()).publish('up', 'x')).toBe(0x97);
  expect([outbox.lost, local.length]).toEqual([3, 4]);
});

test.each([1, 2])(
  'a withheld QoS %i message holds up no other, and its resends are not delivered again',
  async (qos) => {
    const { connect, outbox, local } = await withFullStore();
    const answer = qos === 1 ? 'puback' : 'pubrec';
    const send = (client, payload, messageId, dup) =>
      client.send(client.publishPacket('up', payload, { qos, messageId, dup }));
    const first = await connect(KEEPS);
    send(first, 'a', 1, false);
    send(first, 'b', 2, false);
    await first.publish('elsewhere', 'x', { qos, messageId: 3 });
    expect(idsOf(first, answer)).toEqual([3]);
    const second = await connect(KEEPS);
    send(second, 'a', 1, true);
    await second.sync();
    outbox.full = false;
    await until(() => expect([texts(outbox.messages), idsOf(second, answer)]).toEqual([['a', 'b'], [1]]));
    send(second, 'b', 2, true);
    send(second, 'after a restart', 1, true);
    await until(() => expect(idsOf(second, answer).sort()).toEqual([1, 1, 2]));
    expect([texts(local), outbox.lost]).toEqual([['a', 'b', 'after a restart'], 0]);
  },
);

test('withheld messages are counted as lost when their session ends', async () => {
  const { connect, outbox } = await withFullStore();
  const device = await connect(KEEPS);
  device.send(device.publishPacket('up', 'x'));
  await device.publish('elsewhere', 'x');
  await connect({ ...KEEPS, clean: true });
  await until(() => expect(outbox.lost).toBe(1));
});

test('past the memory for withheld messages, the device is asked to send them again once there is room', async () => {
  const { connect, outbox, causes } = await withFullStore({ max_receive_buffer: '64KiB' });
  vi.useFakeTimers({ toFake: ['setInterval'] });
  onTestFinished(() => void vi.useRealTimers());
  const device = await connect(KEEPS);
  const packets = Array.from({ length: 60 }, (_, n) => device.publishPacket('up', `${n}`));
  device.send(...packets);
  await device.publish('elsewhere', 'x');
  vi.advanceTimersByTime(60_000);
  await device.sync();
  outbox.full = false;
  await until(() => expect(causes()).toContain('resend_needed'));
  await device.closed;
  const unacknowledged = packets.filter(({ messageId }) => !idsOf(device).includes(messageId));
  expect(unacknowledged.length).toBeGreaterThan(20);
  const back = await connect(KEEPS);
  for (const packet of unacknowledged) await back.publish('up', packet.payload, { ...packet, dup: true });
  expect([texts(outbox.messages), outbox.lost]).toEqual([texts(packets), 0]);
});

test('an MQTT 3 device stays connected at the limit of retained messages', async () => {
  const { connect, causes } = await startBroker({ max_retained_size: 0 });
  await (await connect(KEEPS)).publish('t', 'x', { retain: true });
  expect(causes()).toEqual(['quota']);
});
