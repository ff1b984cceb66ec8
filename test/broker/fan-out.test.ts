import fc from 'fast-check';
import { expect, test } from 'vitest';
import { NO_PROPERTIES } from '../../src/protocol/mqtt/properties.ts';
import { startBroker } from './support.ts';

/** What a client connects with, its filter, and the options of its subscription. The first one publishes. */
const KINDS = [
  [{}, 't/+', { qos: 0, nl: true }],
  [{ version: 4 }, 't/+', { qos: 0 }],
  [{ version: 4 }, 't/+', { qos: 1 }],
  [{}, 't/+', { qos: 0, rap: true }],
  [{ properties: { maximumPacketSize: 200 } }, 't/+', { qos: 0 }],
  [{ properties: { receiveMaximum: 1 } }, '#', { qos: 1 }],
  [{}, 't/é', { qos: 0 }],
];

const seldom = (usual, ...others) =>
  fc.oneof({ arbitrary: fc.constant(usual), weight: 12 }, fc.constantFrom(...others));

test.each([0, 1])(
  'in a burst mostly at QoS %i, each subscriber gets its own form of each message, in order',
  async (qos) => {
    const { connect, broker, tap } = await startBroker();
    const clients = await Promise.all(KINDS.map(([options]) => connect(options)));
    for (const [n, [, filter, options]] of KINDS.entries()) await clients[n].subscribe(filter, options);
    const burst = fc.record({
      topic: fc.oneof(seldom('t/a', 't/é', 'other'), fc.constant('t/longer-name')),
      qos: seldom(qos, 1 - qos),
      retain: seldom(false, true),
      size: seldom(1, 500, 3000),
      echoed: seldom(false, true),
    });
    const sent = fc
      .sample(burst, { seed: 4, numRuns: 1500 })
      .map((one, n) => ({ ...one, payload: `${n}`.padEnd(one.size) }));
    // An echo comes between the publisher's messages, and is not its own.
    tap('#', (message) => {
      if (message.via.length === 0 && sent[Number(`${message.payload}`)].echoed)
        void broker.publish(message.with({ via: ['echo'] }), NO_PROPERTIES);
    });
    const [publisher] = clients;
    publisher.send(
      ...sent.map(({ topic, payload, qos, retain }) => publisher.publishPacket(topic, payload, { qos, retain })),
    );
    await publisher.sync();

    for (const [n, [{ properties }, filter, { qos: most, nl, rap = false }]] of KINDS.entries()) {
      const wanted = sent
        .flatMap((one) => Array(Number(!nl) + Number(one.echoed)).fill(one))
        .filter(({ topic }) => filter === '#' || topic === filter || (filter === 't/+' && topic !== 'other'))
        .filter(({ size }) => size < (properties?.maximumPacketSize ?? 1e6));
      const seen = await clients[n].received(wanted.length);
      expect(seen.map((one) => [one.topic, `${one.payload}`, one.qos, one.retain])).toEqual(
        wanted.map((one) => [one.topic, one.payload, Math.min(most, one.qos), rap && one.retain]),
      );
    }
  },
);
