import fc from 'fast-check';
import { expect, test, vi } from 'vitest';
import { StoreFullError } from '../../src/core/errors.ts';
import { deferred } from '../../src/core/waiting.ts';
import { LmdbDisk } from '../../src/store/lmdb-disk.ts';
import { openBroker, persistent, startBroker, until } from './support.ts';

const acknowledged = (client) => client.packets.filter(({ cmd }) => cmd === 'puback').map(({ messageId }) => messageId);

test('a PUBACK waits for the routes, and for the messages before it', async () => {
  const { connect, tap } = await startBroker();
  const holds = [deferred(), deferred(), undefined];
  tap('#', ({ payload }) => holds[Number(payload)]?.promise);
  const client = await connect();
  client.send(...[0, 1, 2].map((n) => client.publishPacket('t', `${n}`)));
  await client.sync();
  holds[1].resolve();
  await client.sync();
  expect(acknowledged(client)).toEqual([]);
  holds[0].resolve();
  await until(() => expect(acknowledged(client)).toEqual([1, 2, 3]));
});

test('`on_full: refuse` is 0x97 in MQTT 5 and a closed connection in 3.1.1, and subscribers still get it', async () => {
  const { connect, tap, metric } = await startBroker();
  tap('full', () => Promise.reject(new StoreFullError('no room', true)));
  const [subscriber, modern, old] = [await connect(), await connect(), await connect({ version: 4 })];
  await subscriber.subscribe('#');
  expect(await modern.publish('full', '1')).toBe(0x97);
  expect(await modern.publish('full', '2', { qos: 2, messageId: 9 })).toBe(0x97);
  expect(await modern.publish('other', '3', { qos: 2, messageId: 9 })).toBe(0);
  await old.publish('full', '4', { qos: 0 });
  await expect(old.publish('full', '5')).rejects.toThrow('closed');
  await subscriber.received(5);
  expect(metric('broker_refusals_total', 'store_full')).toBe(4);
});

test('a full window stops one publisher, still answers its pings, and loses nothing', async () => {
  const { connect, tap } = await startBroker();
  let window = deferred();
  const routed = tap(
    'slow',
    () => window?.promise,
    () => window?.promise,
  );
  const [client, other] = [await connect(), await connect()];
  client.send(...[0, 1, 2].map((n) => client.publishPacket('slow', `${n}`, { qos: 0 })), { cmd: 'pingreq' });
  await client.next('pingresp');
  expect(await other.publish('fast', 'x')).toBe(0);
  expect(routed).toHaveLength(1);
  client.send(...Array.from({ length: 1000 }, () => client.publishPacket('slow', 'x'.repeat(1000), { qos: 0 })));
  client.socket.end();
  window.resolve();
  window = undefined;
  await until(() => expect(routed).toHaveLength(1003));
});

test('stopping sends the acknowledgements that it holds, and takes nothing new', async () => {
  const { connect, tap, broker } = await startBroker();
  const hold = deferred();
  const routed = tap('#', () => hold.promise);
  const client = await connect();
  client.send(client.publishPacket('t', 'before'));
  await client.sync();
  const stopped = broker.stop(new AbortController().signal);
  client.send(client.publishPacket('t', 'after'), { cmd: 'pingreq' });
  await client.next('pingresp');
  hold.resolve();
  await stopped;
  await client.closed;
  expect(acknowledged(client)).toEqual([1]);
  expect(routed).toHaveLength(1);
});

const step = fc.record({
  publisher: fc.nat(3),
  qos: fc.constantFrom(0, 1, 2),
  retain: fc.boolean(),
  bytes: fc.oneof({ weight: 8, arbitrary: fc.nat(200) }, fc.constantFrom(20_000, 70_000)),
  /** The persistent subscriber's connection breaks here. */
  cut: fc.nat(40).map((n) => n === 0),
});

test('nothing is lost or reordered with mixed QoS, retained flags, many publishers and a slow disk', async () => {
  const write = LmdbDisk.prototype.write;
  const slowDisk = vi.spyOn(LmdbDisk.prototype, 'write').mockImplementation(async function (...values) {
    await new Promise((resolve) => setTimeout(resolve, 5));
    return write.apply(this, values);
  });
  const property = fc.asyncProperty(
    fc.array(step, { minLength: 60, maxLength: 150 }),
    fc.nat(4),
    async (steps, window) => {
      const { connect, tap, close, store } = await openBroker();
      const hurrying = setInterval(() => store.hurry(), 2);
      try {
        const routed = tap('#');
        const live = await connect({ properties: { receiveMaximum: window + 1 } });
        await live.subscribe('#', { qos: 2 });
        const absent = await connect(persistent('absent'));
        await absent.subscribe('#', { qos: 2 });
        await absent.disconnect();
        const flaky = [await connect(persistent('flaky', { properties: { receiveMaximum: window + 1 } }))];
        await flaky[0].subscribe('#');
        const publishers = await Promise.all([3, 4, 5, 5].map((version) => connect({ version })));

        for (const [n, { publisher, qos, retain, bytes, cut }] of steps.entries()) {
          const client = publishers[publisher];
          client.send(client.publishPacket(`p/${publisher}`, `${n} `.padEnd(bytes), { qos, retain }));
          if (!cut) continue;
          flaky.at(-1).socket.destroy();
          flaky.push(await connect(persistent('flaky')));
        }
        for (const { publisher, qos } of steps)
          if (qos > 0) await publishers[publisher].next(qos === 1 ? 'puback' : 'pubrec');

        const numbers = (messages) => messages.map(({ payload }) => Number.parseInt(payload.toString(), 10));
        const byPublisher = (list) =>
          [0, 1, 2, 3].map((publisher) => list.filter((n) => steps[n].publisher === publisher));
        const all = [...steps.keys()];
        const assured = all.filter((n) => steps[n].qos > 0);
        expect(byPublisher(numbers(await live.received(all.length)))).toEqual(byPublisher(all));
        expect(numbers(routed)).toEqual(numbers(live.messages));
        const returned = await connect(persistent('absent'));
        expect(byPublisher(numbers(await returned.received(assured.length)))).toEqual(byPublisher(assured));
        await until(() => {
          const firstSeen = [...new Set(numbers(flaky.flatMap(({ messages }) => messages)))];
          expect(byPublisher(firstSeen.filter((n) => steps[n].qos > 0))).toEqual(byPublisher(assured));
        });
      } finally {
        clearInterval(hurrying);
        await close();
      }
    },
  );
  await fc.assert(property, { seed: 4, numRuns: 12, endOnFailure: true }).finally(() => slowDisk.mockRestore());
});
