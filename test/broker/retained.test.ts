import { expect, test } from 'vitest';
import { persistent, startBroker, until } from './support.ts';

async function withRetained(count, qos = 1, config = {}) {
  const running = await startBroker(config);
  const publisher = await running.connect();
  const topics = Array.from({ length: count }, (_, n) => `r/${`${n}`.padStart(4, '0')}`);
  publisher.send(...topics.map((topic) => publisher.publishPacket(topic, 'old', { qos, retain: true })));
  for (const _ of topics) await publisher.next(qos === 1 ? 'puback' : 'pubrec');
  return { ...running, publisher, topics };
}

const topicsOf = (client) => client.messages.map(({ topic }) => topic);
const stuck = (clientId) => persistent(clientId, { acknowledges: false, properties: { receiveMaximum: 2 } });

test('many persistent clients get all retained messages at once, through little memory and none of the flash', async () => {
  const small = { max_packet_size: '64KiB', max_client_buffer: '2MiB', max_send_buffer: '2MiB' };
  const { connect, store, causes, topics } = await withRetained(2000, 1, small);
  const clients = await Promise.all(Array.from({ length: 10 }, (_, n) => connect(persistent(`c${n}`))));
  await Promise.all(clients.map((client) => client.subscribe('r/#').then(() => client.received(topics.length))));
  for (const client of clients) expect(topicsOf(client)).toEqual(topics);
  await store.settle();
  expect([causes(), store.logNames('broker-backlog')]).toEqual([[], []]);
});

test('a topic that changes while a subscriber is catching up never goes back to its older value', async () => {
  const { connect, publisher } = await withRetained(5);
  const client = await connect(stuck('s'));
  await client.subscribe('r/#');
  await client.received(2);
  await publisher.publish('r/0000', 'new', { retain: true });
  await publisher.publish('r/0003', 'new', { retain: true });
  client.acknowledges = true;
  for (const { messageId } of client.messages) client.send({ cmd: 'puback', messageId });
  await client.received(6);
  const seen = client.messages.map(({ topic, payload }) => `${topic.at(-1)} ${payload}`);
  expect(seen).toEqual(['0 old', '1 old', '2 old', '4 old', '0 new', '3 new']);
});

test.each([1, 2])(
  'retained QoS %i messages stay owed over a reconnection and a crash, until they are all taken',
  async (qos) => {
    const running = await withRetained(5, qos);
    const first = await running.connect(stuck('s'));
    await first.subscribe('r/#', { qos });
    const ids = (await first.received(2)).map(({ messageId }) => messageId);
    const crashed = await running.afterCrash();

    const second = await running.connect(persistent('s'));
    await until(() => expect([...new Set(topicsOf(second))]).toEqual(running.topics));
    expect(second.messages.slice(0, 2)).toMatchObject(ids.map((messageId) => ({ messageId, dup: true, retain: true })));

    const third = await crashed.connect(persistent('s'));
    await until(() => expect(topicsOf(third)).toEqual(running.topics));
    await until(() => expect(crashed.broker.exchange.sessions.list()).toMatchObject([{ backlog: 0 }]));
    const fourth = await (await crashed.restart()).connect(persistent('s'));
    await fourth.sync();
    expect(fourth.messages).toEqual([]);
  },
);
