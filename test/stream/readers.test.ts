import fc from 'fast-check';
import { describe, expect, test, vi } from 'vitest';
import { steadyNow } from '../../src/core/clock.ts';
import { Message } from '../../src/core/message.ts';
import { FilterIndex } from '../../src/stream/filter-index.ts';
import type { EventFrame } from '../../src/stream/frame.ts';
import { parseSelection } from '../../src/stream/selection.ts';
import { type Peer, rig, settle, useFakeTime } from './rig.ts';

useFakeTime();

const count = (length: number, from = 0) => Array.from({ length }, (_, index) => from + index);
const padded = (n: number, bytes = 500) => ({ n, pad: 'x'.repeat(bytes) });

describe('fan-out', () => {
  test.each([
    ['at once while writes are cheap', 0.05, [100, 100]],
    ['in short batches once they take a fifth of the core', 1, [20, 45]],
    ['at least every 16 ms whatever they cost', 6, [6, 14]],
  ])('an event each millisecond leaves %s', (_, writeMs, [least, most]) => {
    const { connect, publish } = rig();
    const peer = connect();
    const before = peer.writes;
    const now = performance.now.bind(performance);
    const clock = vi.spyOn(performance, 'now').mockImplementation(() => now() + (peer.writes - before) * writeMs);
    for (const n of count(100)) {
      publish('s', n);
      settle(1);
    }
    settle(16);
    clock.mockRestore();
    expect(peer.story).toHaveLength(100);
    expect(peer.writes - before).toBeGreaterThanOrEqual(least as number);
    expect(peer.writes - before).toBeLessThanOrEqual(most as number);
  });

  test('a frozen reader holds one write at most, however large the events', () => {
    const { connect, publish } = rig();
    const [frozen, other] = [connect(), connect()];
    frozen.allow(0);
    for (const n of count(5)) publish('s', padded(n, 1_000_000));
    settle();
    expect(other.story).toEqual(['0', '1', '2', '3', '4']);
    expect(frozen.held.length).toBeLessThanOrEqual(512 * 1024);
    frozen.allow();
    settle();
    expect(frozen.story).toEqual(other.story);
  });

  test('a crowd that freezes at once holds little each, and then misses nothing', () => {
    const { connect, publish } = rig();
    const crowd = count(400).map(() => connect());
    for (const peer of crowd) peer.allow(0);
    for (const n of count(40)) publish('s', padded(n, 5000));
    settle();
    expect(crowd.reduce((bytes, { held }) => bytes + held.length, 0)).toBeLessThan(24 << 20);
    expect(crowd.at(-1)?.held.length).toBeLessThanOrEqual(16_384);
    for (const peer of crowd) peer.allow();
    settle();
    for (const peer of crowd) expect(peer.story).toEqual(count(40).map(String));
  });

  test('a reader that blocks within a large event gets the rest of it, though the ring has moved on', () => {
    const { connect, publish } = rig();
    const [frozen, other] = [connect('', undefined, 1000), connect()];
    const event = (n: number) => ({ n, pad: String(n % 10).repeat(600_000 + (n % 3) * 100_000) });
    for (const n of count(30)) publish('s', event(n));
    frozen.allow();
    settle();
    expect(frozen.story).toEqual(['0', 'gap slow_reader']);
    for (const peer of [frozen, other]) {
      const whole = ({ data }: Peer['events'][0]) => data.reason || data.payload.pad === event(data.payload.n).pad;
      expect(peer.events.every(whole)).toBe(true);
    }
  });

  test('a long sweep lets messages in, and each reader gets all that has come by its turn in one write', () => {
    const { connect, publish } = rig();
    const crowd = count(300).map(() => connect());
    const before = crowd[0]?.writes ?? 0;
    const writes = () => crowd.reduce((sum, peer) => sum + peer.writes, 0);
    const clock = vi.spyOn(performance, 'now').mockImplementation(() => writes() / 10);
    publish('s', 0);
    setImmediate(() => publish('s', 1));
    settle(0);
    clock.mockRestore();
    settle(100);
    for (const peer of crowd) expect(peer.story).toEqual(['0', '1']);
    expect([crowd[0], crowd[299]].map((peer) => (peer?.writes ?? 0) - before)).toEqual([2, 1]);
  });

  test('many streams share the memory for replay, and get it back when others close', async () => {
    const { streams, a } = rig();
    const more = count(1022).map((n) => streams.open(`s${n}`, a.settings));
    expect([a.ring.capacity, more[1021]?.ring.capacity]).toEqual([32 << 10, 32 << 10]);
    await Promise.all(more.map(({ id, settings }) => streams.close(id, settings, AbortSignal.abort())));
    expect(a.ring.capacity).toBe(8 << 20);
  });

  test('a slow reader gets one gap and then fresh events, and loses nothing of a quiet stream', () => {
    const { connect, publish, a } = rig({ replay_buffer_size: 4096 });
    const peer = connect('stream=a&stream=b');
    peer.allow(0);
    for (const n of count(50)) {
      publish('s', padded(n));
      if (n === 20) publish('alarm', 'frost', { to: 'b' });
      settle();
    }
    peer.allow();
    settle();
    publish('s', 50);
    settle();
    expect(peer.story).toEqual(['0', 'gap slow_reader', 'frost', '50']);
    expect([peer.events[1]?.data.stream, a.counters.gaps.value]).toEqual(['a', 1]);
  });

  test('a reader is dropped after write_timeout with no progress, and not while it makes some', () => {
    const { connect, publish, a } = rig({ write_timeout: 1000 });
    const [frozen, crawling] = [connect('', undefined, 200), connect('', undefined, 200)];
    publish('s', padded(0, 5000));
    for (const _ of count(10)) {
      settle(500);
      crawling.allow(100);
    }
    expect([frozen.over, crawling.over, a.counters.stalled.value]).toEqual([true, false, 1]);
  });

  test('a stream that has just closed is busy, and only later unknown', async () => {
    const { connect, streams } = rig();
    const peer = connect('stream=b');
    await streams.stop(AbortSignal.abort());
    expect(peer.over).toBe(true);
    expect(() => connect('stream=b')).toThrow('shutting down');
    settle(10_000);
    expect(() => connect('stream=b')).toThrow('there is none');
  });

  test('no timer runs once the readers have gone', () => {
    const { connect, publish } = rig();
    const peers = [connect('throttle=1h'), connect('group=g'), connect('', undefined, 0)];
    for (const n of count(3)) {
      publish('s', n);
      settle();
    }
    for (const peer of peers) peer.leave();
    expect(vi.getTimerCount()).toBe(0);
  });
});

describe('a burst', () => {
  const burst = async (bytesPerHold: number, quietMs = 0) => {
    const { connect, publish, bus } = rig({ path: '/a', replay_buffer_size: 1 << 20 });
    const peer = connect();
    peer.allow(0);
    let holds = 0;
    for (const n of count(300)) {
      publish('s', padded(n, 16_000));
      if (n === 24) settle(quietMs);
      const hold = bus.takeBrake();
      if (!hold) continue;
      holds++;
      peer.allow(bytesPerHold);
      settle(61);
      await hold;
    }
    peer.allow();
    settle();
    return { holds, story: peer.story };
  };

  test('waits for a prompt reader, which then misses nothing', async () => {
    expect((await burst(300_000)).story).toEqual(count(300).map(String));
  });

  test('waits once for a reader that has just frozen, and not at all for one that froze earlier', async () => {
    expect(await burst(0)).toMatchObject({ holds: 1, story: expect.arrayContaining(['gap slow_reader']) });
    expect(await burst(0, 1000)).toMatchObject({ holds: 0 });
  });
});

describe('resume', () => {
  test('a reader that saw no message yet still gets what it missed', () => {
    const { connect, publish } = rig();
    publish('s', 0);
    const first = connect();
    first.leave();
    publish('s', 1);
    const second = connect('', first.lastId);
    settle();
    expect(second.story).toEqual(['1']);
  });

  test("heartbeats keep a filtered reader's id fresh while the ring wraps", () => {
    const { connect, publish } = rig({ replay_buffer_size: 4096, heartbeat_interval: 100 });
    const first = connect('topic=rare');
    for (const n of count(50)) publish('common', padded(n));
    settle(100);
    first.leave();
    publish('rare', 1);
    const second = connect('topic=rare', first.lastId);
    settle();
    expect(second.story).toEqual(['1']);
  });

  test.each([
    ['nonsense', '', ['gap unknown_id']],
    ['otherRun.99', '', ['gap unknown_id', '0', '1']],
    ['otherRun.99', 'snapshot=1', ['gap unknown_id', 'snapshot 1']],
  ])('the id %s with "%s" gives %j', (id, query, story) => {
    const { connect, publish } = rig();
    for (const n of count(2)) publish('s', n);
    const peer = connect(query, id);
    settle();
    expect(peer.story).toEqual(story);
  });

  test('an id that is too old gives one gap and then what is still held', () => {
    const { connect, publish } = rig({ replay_buffer_size: 4096 });
    const { lastId } = connect();
    for (const n of count(50)) publish('s', padded(n));
    const peer = connect(`last_event_id=${lastId}`);
    settle();
    const [first, ...rest] = peer.story;
    expect([first, rest.length > 0]).toEqual(['gap expired', true]);
    expect(rest).toEqual(count(rest.length, 50 - rest.length).map(String));
  });
});

describe('snapshot', () => {
  const snapshotOf = (world: ReturnType<typeof rig>) => {
    const peer = world.connect('snapshot=1');
    settle();
    return Object.fromEntries(peer.events.map(({ data }) => [data.subject, data.payload.n ?? data.payload]));
  };

  test('has the latest value of each subject with its own time, and no id until it is complete', () => {
    const { connect, publish, a } = rig();
    publish('s', 1);
    publish('s', 2, { receivedAt: 1234 });
    a.remember(new Message({ subject: 'kept', payload: Buffer.from('3'), sequence: 0, retained: true }));
    const peer = connect('snapshot=1&ready=1');
    settle();
    expect(peer.blocks).toMatchObject([
      { id: undefined, event: 'snapshot', data: { subject: 's', payload: 2, ts: 1234 } },
      { id: undefined, event: 'snapshot', data: { subject: 'kept', payload: 3, retained: true } },
      { id: expect.any(String), event: 'heartbeat', data: { interval_ms: 30_000 } },
    ]);
  });

  test('an empty retained message deletes, and an older message changes nothing', () => {
    const world = rig();
    const empty = { payload: Buffer.alloc(0) };
    world.publish('newer', 2, { sequence: 20 });
    world.publish('newer', 1, { sequence: 10 });
    world.publish('deleted', 1, { sequence: 5 });
    world.publish('deleted', 0, { ...empty, sequence: 20, retained: true });
    world.publish('deleted', 1, { sequence: 10 });
    world.publish('query', 0, empty);
    expect(snapshotOf(world)).toEqual({ newer: 2, query: '' });
  });

  test('leaves out a value that has expired', () => {
    const world = rig();
    world.publish('s', 1, { expiresAt: steadyNow() + 1000 });
    expect(snapshotOf(world)).toEqual({ s: 1 });
    settle(1000);
    expect(snapshotOf(world)).toEqual({});
  });

  test('holds what a naive list would, and a reader half way through is not disturbed by updates', () => {
    const update = fc.record({ subject: fc.constantFrom(...'abcdef'), bytes: fc.nat(300) });
    const ringSize = fc.constantFrom(1024, 4096, 48 * 1024);
    fc.assert(
      fc.property(
        fc.array(update, { maxLength: 40, size: 'max' }),
        fc.nat(40),
        ringSize,
        (updates, readAt, ringBytes) => {
          // Values are copied out of the ring's open page, out of closed ones, and as the ring drops them.
          const world = rig({ snapshot_max_subjects: 4, replay_buffer_size: ringBytes });
          let model: [string, number][] = [];
          let early: { frames: readonly EventFrame[]; model: typeof model } | undefined;
          for (const [n, { subject, bytes }] of updates.entries()) {
            if (n === readAt) early = { frames: world.a.snapshot.list(), model };
            world.publish(subject, padded(n, bytes));
            model = [...model.filter(([other]) => other !== subject), [subject, n] as [string, number]].slice(-4);
          }
          expect(snapshotOf(world)).toEqual(Object.fromEntries(model));
          const held = early?.frames.map(({ message }) => [message.subject, (message.json() as { n: number }).n]);
          expect(held?.sort()).toEqual(early?.model.toSorted());
        },
      ),
      { seed: 9, numRuns: 100 },
    );
  });

  test('drops the subjects that have been silent longest, by count and by bytes', () => {
    const few = rig({ snapshot_max_subjects: 3 });
    for (const [n, subject] of [...'abcad'].entries()) few.publish(subject, n);
    expect(snapshotOf(few)).toEqual({ a: 3, c: 2, d: 4 });

    const small = rig({ snapshot_max_size: 2500 });
    for (const [n, subject] of [...'abc'].entries()) small.publish(subject, padded(n, 1000));
    expect(snapshotOf(small)).toEqual({ b: 1, c: 2 });
    small.publish('b', padded(3, 5000));
    expect(snapshotOf(small)).toEqual({ c: 2 });
  });
});

describe('throttle', () => {
  test('gives the first at once, and then the newest of each subject once an interval', () => {
    const { connect, publish } = rig();
    const peer = connect('throttle=500ms');
    publish('a', 0);
    settle(10);
    for (const n of count(6, 1)) publish(n % 2 ? 'a' : 'b', n);
    settle(480);
    expect(peer.story).toEqual(['0']);
    settle(20);
    expect(peer.story).toEqual(['0', '5', '6']);
  });

  test.each([
    ['20,000 subjects', 20_000, 0],
    ['8 MiB', 9, 1_000_000],
  ])('what it holds leaves early at %s', (_, subjects, bytes) => {
    const { connect, publish } = rig();
    const peer = connect('throttle=1h');
    for (const n of count(subjects + 1)) {
      if (n === 1 || n === subjects) settle();
      if (n === subjects) expect(peer.story).toEqual(['0']);
      publish(`s/${n}`, padded(n, bytes));
    }
    settle();
    expect(peer.story).toHaveLength(subjects + 1);
  });

  test('filters first, and thins a replay too', () => {
    const { connect, publish } = rig();
    const { lastId } = connect();
    for (const n of count(4)) publish('a', { n, alarm: n < 3 });
    const peer = connect('throttle=1s&q={"alarm":true}', lastId);
    settle();
    expect(peer.story).toEqual(['2']);
  });
});

describe('groups', () => {
  test('equal subscribers take turns, and other groups and readers get everything', () => {
    const { connect, publish } = rig();
    const members = ['{"a":1,"b":2}', '{"b":2,"a":1}', '{ "a": 1, "b": 2 }'].map((q) => connect(`group=g&q=${q}`));
    const others = [connect('group=g'), connect('group=h&q={"a":1,"b":2}'), connect()];
    for (const n of count(12)) {
      publish('s', { n, a: 1, b: 2 });
      if ([0, 1, 3, 7].includes(n)) settle();
    }
    settle();
    expect(members.map(({ story }) => story.join())).toEqual(['0,3,6,9', '1,4,7,10', '2,5,8,11']);
    expect(others.map(({ story }) => story.length)).toEqual([12, 12, 12]);
  });

  test('a blocked member is passed over, and nothing is lost while all are blocked', () => {
    const { connect, publish } = rig();
    const [first, second] = [connect('group=g'), connect('group=g')];
    for (const n of count(10)) {
      if (n === 0) first.allow(0);
      if (n === 5) second.allow(0);
      publish('s', n);
      settle();
    }
    first.allow();
    second.allow();
    settle();
    expect([...first.story, ...second.story].map(Number).sort()).toEqual(count(10));
    expect(second.story).toEqual(expect.arrayContaining(['1', '2', '3', '4']));
  });

  test('a member that resumes is told that it cannot', () => {
    const { connect } = rig();
    expect(connect('group=g', connect('group=g').lastId).story).toEqual(['gap group']);
  });
});

describe('filters', () => {
  test('of 2,000 different ones, only those that can match are tried', () => {
    const index = new FilterIndex<{ selection: ReturnType<typeof parseSelection>; query: string }>();
    const queries = count(1000).flatMap((n) => [
      `topic=site/%23&q={"kind":"t","room":${n}}`,
      `topic=site/${n}/+&q={"kind":"t"}`,
    ]);
    const members = queries.map((query) => ({ query, selection: parseSelection(new URLSearchParams(query)) }));
    for (const member of members) index.add(member);
    const message = new Message({ subject: 'site/7/t', payload: Buffer.from('{"kind":"t","room":9}') });
    expect(index.candidates(message).map(({ query }) => query)).toEqual([queries[18], queries[15]]);
    for (const member of members) index.remove(member);
    expect(index.candidates(message)).toEqual([]);
  });

  test('a pattern that gives up on a message says so, and goes on with the next', () => {
    const { connect, publish } = rig();
    const peer = connect(`q=${JSON.stringify({ list: count(100).map((n) => ({ n })) })}`);
    publish('s', { n: 0, list: [...Array(20_000).fill({}), ...count(100).map((n) => ({ n }))] });
    publish('s', { n: 1, list: count(100).map((n) => ({ n })) });
    settle();
    expect(peer.story).toEqual(['gap pattern_too_costly', '1']);
  });

  test('patterns that use up their time are matched later and miss nothing, while cheap ones stay live', () => {
    const { connect, publish, streams } = rig();
    const costly = count(40).map((n) => connect(`q={"list":[{"__match__":"greater-than","value":${n}}]}`));
    const cheap = [connect(), connect('q={"kind":"t"}')];
    let now = performance.now() + 1000;
    const clock = vi.spyOn(performance, 'now').mockImplementation(() => (now += 0.5));
    for (const n of count(3)) publish('s', { n, kind: 't', list: [...Array(5000).fill(0), 99] });
    expect(streams.list()[0]?.lagging).toBe(costly.length);
    clock.mockRestore();
    settle(2000);
    for (const peer of [...cheap, ...costly]) expect(peer.story).toEqual(['0', '1', '2']);
  });

  test('a pause, such as a garbage collection, is not held against cheap patterns', () => {
    const { connect, publish, streams } = rig();
    for (const n of count(10)) connect(`q={"n":{"__match__":"less-than","value":${n}}}`);
    let now = performance.now() + 1000;
    const clock = vi.spyOn(performance, 'now').mockImplementation(() => (now += 20));
    for (const n of count(10)) publish('s', { n: n + 10 });
    clock.mockRestore();
    expect(streams.list()[0]?.lagging).toBe(0);
  });

  test.each<[string, number, (size: number) => string]>([
    [
      'topic: at most 128',
      128,
      (size) =>
        count(size)
          .map((n) => `topic=${n}`)
          .join('&'),
    ],
    ['topic: .* more than 128 levels', 128, (size) => `topic=${'/'.repeat(size - 1)}`],
    ['group: .* 128 characters', 128, (size) => `group=${'g'.repeat(size)}`],
    ['throttle: .* 24h', 86_400, (size) => `throttle=${size}s`],
    [
      'stream: at most 64',
      64,
      (size) =>
        count(size)
          .map((n) => `stream=s${n}`)
          .join('&'),
    ],
    ['q: .* 16384 bytes', 16_384, (size) => `q="${'x'.repeat(size - 2)}"`],
    ['q: .* 32 deep', 32, (size) => `q=${'['.repeat(size)}1${']'.repeat(size)}`],
    ['q: .* 512 values', 512, (size) => `q=[${count(size - 1)}]`],
  ])('the limit "%s" is exact', (cause, limit, query) => {
    const { connect, streams, a } = rig();
    for (const n of count(65)) streams.open(`s${n}`, a.settings);
    expect(connect(query(limit)).lastId).toBeDefined();
    expect(() => connect(query(limit + 1))).toThrow(new RegExp(cause));
  });

  test.each([
    ['topic=a/%23/b', /^topic: .*last level/],
    ['topic=', /^topic: .*empty/],
    ['q={', /^q: .*not JSON/],
    ['q={"a":{"__match__":"near"}}', /^q: .*near/],
    [`q=${'['.repeat(2000)}${']'.repeat(2000)}`, /^q: /],
    ['q={}&q={}', /^q: .*once/],
    ['throttle=500', /^throttle: .*unit/],
    ['snapshot=maybe', /^snapshot: /],
    ['group=', /^group: /],
    ['group=g&snapshot=1', /^snapshot: .*group/],
  ])('%.40s is refused with its cause', (query, cause) => {
    expect(() => rig().connect(query)).toThrow(
      expect.objectContaining({ status: 400, message: expect.stringMatching(cause) }),
    );
  });
});
