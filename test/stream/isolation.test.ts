import fc from 'fast-check';
import { expect, test } from 'vitest';
import { type Peer, rig, settle, useFakeTime, type Wire } from './rig.ts';

useFakeTime();

const WIRES: Wire[] = ['sse', 'gzip', 'websocket'];
const ALL = Number.POSITIVE_INFINITY;

/** Every part of a message tells which message it is from. */
const textOf = (n: number, area: string, bytes: number) => ''.padEnd(bytes, `${area}${n}.`);

function world(replay_buffer_size: number) {
  const streams = rig({ replay_buffer_size, write_timeout: 1e9 });
  const sent: { area: string; text: string }[] = [];
  const send = (area: string, bytes: number) => {
    const n = sent.length;
    sent.push({ area, text: textOf(n, area, bytes) });
    streams.publish(`${area}/${n % 3}`, { n, text: sent[n]?.text });
  };
  /** Each event is whole and its own, in order, and none is missing unless a gap says so. */
  const check = (peer: Peer, area: string | undefined, from: number, complete: boolean) => {
    const wanted = (n: number) => area === undefined || sent[n]?.area === area;
    let next = from;
    let excused = !complete;
    const skipTo = (n: number) => {
      for (; next < n; next++) if (wanted(next) && !excused) expect.fail(`${next} is missing with no gap`);
    };
    for (const { event, data } of peer.events) {
      if (event === 'gap') {
        excused = true;
        continue;
      }
      const { n, text } = data.payload;
      const own = wanted(n) && text === sent[n]?.text && data.subject === `${sent[n]?.area}/${n % 3}`;
      if (!own) expect.fail(`${data.subject} ${n} is not this reader's own message`);
      if (event === 'snapshot') continue;
      expect(n).toBeGreaterThanOrEqual(next);
      skipTo(n);
      [next, excused] = [n + 1, !complete];
    }
    skipTo(sent.length);
  };
  return { ...streams, sent, send, check };
}

test.each(WIRES)('a slow %s reader of public/# gets no private message from a burst that wraps the ring', (wire) => {
  const { connect, send, check } = world(1 << 20);
  const peer = connect('topic=public/%23', undefined, wire === 'gzip' ? 500 : 300_000, wire);
  for (const bytes of [...Array(10).fill(39_000), 70_000]) send('public', bytes);
  for (const bytes of [1_040_000, 69_000]) send('private', bytes);
  settle();
  peer.allow();
  settle();
  expect(peer.text).not.toContain('private');
  check(peer, 'public', 0, true);
});

test.each(WIRES)(
  'a %s reader that blocks within a replayed event gets the rest of it, though the ring wraps',
  (wire) => {
    const { connect, send, check } = world(1 << 20);
    const { lastId } = connect('topic=none');
    for (const _ of Array(3)) send('public', 70_000);
    // Its stream's name goes between the head and the rest of each event, so those are two writes.
    const peer = connect('stream=a&topic=public/%23', lastId, wire === 'gzip' ? 60 : 40, wire);
    settle();
    for (const _ of Array(40)) send('private', 70_000);
    peer.allow();
    settle();
    expect(peer.text).not.toContain('private');
    expect(peer.story).toEqual(['0', 'gap slow_reader']);
    check(peer, 'public', 0, true);
  },
);

test("whatever the sizes, filters and stalls, a reader's bytes are exactly its own messages", () => {
  const area = fc.constantFrom('public', 'private');
  const size = fc.oneof(
    { weight: 4, arbitrary: fc.nat(400) },
    { weight: 4, arbitrary: fc.integer({ min: 30_000, max: 72_000 }) },
    { weight: 1, arbitrary: fc.integer({ min: 250_000, max: 600_000 }) },
  );
  const room = fc.constantFrom(0, 1, 900, 40_000, 300_000, ALL);
  const reader = fc.record({
    area: fc.option(area, { nil: undefined, freq: 4 }),
    wire: fc.constantFrom(...WIRES),
    extra: fc.constantFrom('', '', '&stream=a', '&snapshot=1', '&throttle=10ms'),
    room,
  });
  const step = fc.oneof(
    { weight: 12, arbitrary: fc.record({ area, size }) },
    { weight: 2, arbitrary: fc.record({ wait: fc.constantFrom(0, 20) }) },
    { weight: 3, arbitrary: fc.record({ allow: fc.nat(), room }) },
    { weight: 1, arbitrary: fc.record({ join: reader }) },
  );
  const steps = fc.array(step, { maxLength: 45, size: 'max' });
  fc.assert(
    fc.property(fc.constantFrom(4096, 300_000, 1 << 20), reader, reader, steps, (ring, first, second, later) => {
      const { connect, send, check, sent } = world(ring);
      const readers: { peer: Peer; verify(): void }[] = [];
      for (const action of [{ join: first }, { join: second }, ...later]) {
        if ('size' in action) send(action.area, action.size);
        else if ('wait' in action) settle(action.wait);
        else if ('allow' in action) readers[action.allow % readers.length]?.peer.allow(action.room);
        else {
          const { area: own, wire, extra } = action.join;
          const [peer, from] = [
            connect(`topic=${own ?? '%2B'}/%23${extra}`, undefined, action.join.room, wire),
            sent.length,
          ];
          readers.push({ peer, verify: () => check(peer, own, from, !/snapshot|throttle/.test(extra)) });
        }
      }
      for (const { peer } of readers) peer.allow();
      settle(100);
      for (const { peer } of readers) peer.leave();
      for (const { verify } of readers) verify();
    }),
    { seed: Number(process.env.SEED ?? 14), numRuns: Number(process.env.RUNS ?? 60) },
  );
});
