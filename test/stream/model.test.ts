import fc from 'fast-check';
import { expect, test } from 'vitest';
import { type Peer, rig, settle, useFakeTime } from './rig.ts';

useFakeTime();

interface Sent {
  n: number;
  to: 'a' | 'b';
  subject: string;
  room: number;
  kind: string;
}

/** Each filter, with what it means said the naive way. */
const TOPICS: [string[], (sent: Sent) => boolean][] = [
  [[], () => true],
  [['x/#'], ({ subject }) => subject.startsWith('x')],
  [['+/1', 'x/+'], ({ subject }) => subject.endsWith('/1') || subject.startsWith('x/')],
];
const PATTERNS: [object, (sent: Sent) => boolean][] = [
  [{}, () => true],
  [{ room: 1 }, ({ room }) => room === 1],
  [{ room: 2, kind: 'p' }, ({ room, kind }) => room === 2 && kind === 'p'],
  [{ kind: 'q', room: { __match__: 'greater-than', value: 0 } }, ({ room, kind }) => room > 0 && kind === 'q'],
];

const subscription = fc.record({
  streams: fc.constantFrom<string[]>([], ['a', 'b'], ['b']),
  topic: fc.constantFrom(...TOPICS),
  pattern: fc.constantFrom(...PATTERNS),
  snapshot: fc.boolean(),
  wire: fc.constantFrom('sse' as const, 'gzip' as const, 'websocket' as const),
  throttle: fc.constantFrom('0', '0', '50ms'),
});
type Subscription = typeof subscription extends fc.Arbitrary<infer T> ? T : never;

const publish = fc.record({
  to: fc.constantFrom('a' as const, 'b' as const),
  subject: fc.constantFrom('x', 'x/1', 'x/2', 'y/1', 'y/2'),
  room: fc.nat(2),
  kind: fc.constantFrom('p', 'q'),
  pad: fc.oneof(
    { weight: 30, arbitrary: fc.nat(600) },
    { weight: 1, arbitrary: fc.integer({ min: 60_000, max: 70_000 }) },
  ),
});
const who = fc.nat(3);
const step = fc.oneof(
  { weight: 10, arbitrary: fc.record({ publish }) },
  { weight: 3, arbitrary: fc.record({ wait: fc.constantFrom(0, 1, 16, 60) }) },
  { weight: 3, arbitrary: fc.record({ reconnect: who }) },
  { weight: 2, arbitrary: fc.record({ leave: who }) },
  { weight: 3, arbitrary: fc.record({ allow: who, bytes: fc.constantFrom(0, 100, 2000, Number.POSITIVE_INFINITY) }) },
);

/** A browser: it keeps its URL and the last id, across any number of connections. */
class Client {
  readonly wants: Subscription;
  peers: Peer[] = [];
  /** How many messages had been sent when it last connected with no id to resume from. */
  since = 0;

  constructor(wants: Subscription) {
    this.wants = wants;
  }

  connect(world: ReturnType<typeof rig>, sent: number, room?: number) {
    const { streams, topic, pattern, snapshot, throttle, wire } = this.wants;
    this.peers.at(-1)?.leave();
    const lastId = this.peers.findLast((peer) => peer.lastId)?.lastId;
    if (!lastId) [this.peers, this.since] = [[], sent];
    const query = [
      ...streams.map((id) => ['stream', id]),
      ...topic[0].map((filter) => ['topic', filter]),
      ...Object.entries({
        q: JSON.stringify(pattern[0]),
        snapshot: String(snapshot),
        throttle,
        ready: String(wire === 'websocket'),
      }),
    ];
    this.peers.push(world.connect(query, lastId, room, wire));
  }

  check(log: Sent[], lossless: boolean) {
    const { streams, topic, pattern, snapshot, throttle } = this.wants;
    const events = this.peers.flatMap((peer) => peer.events);
    const numbers = events.filter(({ event }) => event === 'message').map(({ data }) => data.payload.n);
    expect(numbers, 'in order, once each').toEqual([...new Set(numbers)].sort((a, b) => a - b));
    if (lossless) expect(events.filter(({ event }) => event === 'gap')).toEqual([]);

    for (const stream of streams.length > 0 ? streams : ['a']) {
      const inStream = log.filter(({ to }) => to === stream);
      const wanted = inStream.filter((sent) => topic[1](sent) && pattern[1](sent));
      const mine = events.filter(({ data }) => (data.stream ?? 'a') === stream);
      const shown = new Map<string, number>();
      let next = this.since;
      let excused = false;
      const skipTo = (n: number) => {
        const skipped = wanted.filter((sent) => sent.n >= next && sent.n < n);
        // With a throttle, a message may give way to a later one of its subject.
        const superseded = (old: Sent) =>
          throttle !== '0' && wanted.some((s) => s.subject === old.subject && s.n > old.n);
        if (!excused)
          expect(
            skipped.filter((sent) => !superseded(sent)),
            'missed with no gap',
          ).toEqual([]);
      };
      // A snapshot is taken a moment after the request, and stands for everything before that.
      excused = snapshot;
      for (const { event, data } of mine) {
        if (event === 'gap') {
          excused = true;
          continue;
        }
        expect(wanted.map(({ n }) => n)).toContain(data.payload.n);
        shown.set(data.subject, data.payload.n);
        if (event === 'snapshot') continue;
        skipTo(data.payload.n);
        next = data.payload.n + 1;
        excused = throttle !== '0' && excused;
      }
      skipTo(log.length);
      const latest = [...new Map(inStream.map((sent) => [sent.subject, sent])).values()];
      for (const sent of snapshot ? latest.filter((one) => wanted.includes(one)) : []) {
        expect(shown.get(sent.subject), `the value shown for ${sent.subject}`).toBe(sent.n);
      }
    }
  }
}

test.each([
  ['large enough for everything, nobody misses anything', 8 << 20, true],
  ['that keeps wrapping, whatever is missed is announced', 4096, false],
])('with a ring %s', (_, replay_buffer_size, lossless) => {
  const subscriptions = fc.array(subscription, { minLength: 2, maxLength: 2 });
  fc.assert(
    fc.property(subscriptions, fc.array(step, { maxLength: 120, size: 'max' }), (wanted, steps) => {
      const world = rig({ replay_buffer_size, heartbeat_interval: 70 });
      const clients = [...wanted, ...wanted].map((wants) => new Client(wants));
      const log: Sent[] = [];
      for (const action of steps) {
        if ('publish' in action) {
          const { pad, ...facts } = action.publish;
          const sent = { n: log.length, ...facts };
          log.push(sent);
          world.publish(sent.subject, { ...sent, pad: 'x'.repeat(pad) }, { to: sent.to });
        } else if ('wait' in action) settle(action.wait);
        else if ('reconnect' in action)
          clients[action.reconnect]?.connect(world, log.length, log.length % 3 ? undefined : 300);
        else if ('leave' in action) clients[action.leave]?.peers.at(-1)?.leave();
        else clients[action.allow]?.peers.at(-1)?.allow(action.bytes);
      }
      for (const client of clients) {
        if (client.peers.at(-1)?.over ?? true) client.connect(world, log.length);
        client.peers.at(-1)?.allow();
      }
      settle(200);
      for (const client of clients) client.peers.at(-1)?.leave();
      for (const client of clients) client.check(log, lossless);
      expect(world.a.readerCount + world.b.readerCount).toBe(0);
    }),
    { seed: Number(process.env.SEED ?? 5), numRuns: Number(process.env.RUNS ?? 150) },
  );
});
