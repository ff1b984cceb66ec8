import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { steadyNow } from '../../src/core/clock.ts';
import { StoreFullError } from '../../src/core/errors.ts';
import { Message } from '../../src/core/message.ts';
import { MAX_OPEN } from '../../src/queue/group-progress.ts';
import { Core, consume } from './core-fixture.ts';

let core: Core;

beforeEach(() => {
  vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout', 'performance'] });
});

afterEach(async () => {
  await core.close();
  vi.useRealTimers();
});

async function start(texts: string[], config: object = {}) {
  core = await Core.open(config);
  const queue = core.catalog.queue('jobs');
  const group = queue.group('workers');
  for (const text of texts) core.publish('jobs', text);
  await core.rest();
  return { queue, group };
}

async function pass(milliseconds: number) {
  vi.advanceTimersByTime(milliseconds);
  await core.rest();
}

test('members with room take turns', async () => {
  const { group } = await start(['a', 'b', 'c', 'd', 'e']);
  const [small, large] = [consume(group, 1), consume(group, 3)];
  await core.rest();
  expect([small.texts, large.texts]).toEqual([['a'], ['b', 'c', 'd']]);
});

test('nothing is delivered before it is on disk', async () => {
  const { group } = await start([]);
  const { texts } = consume(group);
  core.publish('jobs', 'a');
  await new Promise(setImmediate);
  await new Promise(setImmediate);
  expect(texts).toEqual([]);
  await core.rest();
  expect(texts).toEqual(['a']);
});

test('the wait doubles with each failure, and the fifth makes a dead letter', async () => {
  const { group, queue } = await start(['a']);
  const { leases } = consume(group);
  await core.rest();
  for (const wait of [1000, 2000, 4000, 8000]) {
    const count = leases.length;
    leases.at(-1).nack('busy');
    await pass(wait - 1);
    expect(leases).toHaveLength(count);
    await pass(1);
    expect(leases.at(-1).count).toBe(count + 1);
  }
  leases.at(-1).nack('still busy');
  await core.rest();
  expect(await core.dead()).toMatchObject([
    {
      category: 'queue',
      error_code: 'max_deliveries',
      attempts: 5,
      reason: '5 deliveries failed; the last: still busy',
      extra_info: { queue: 'jobs', group: 'workers' },
    },
  ]);
  expect(queue.depth).toBe(0);
});

test('a delivery that times out goes to another member, and the first can no longer settle it', async () => {
  const { group } = await start(['a']);
  const stuck = consume(group);
  await core.rest();
  const healthy = consume(group);
  await pass(29_999);
  expect(group.inFlight).toBe(1);
  await pass(1);
  await pass(1000);
  expect([stuck.texts, healthy.texts]).toEqual([['a'], ['a']]);
  stuck.leases[0].reject('too late');
  await core.rest();
  expect([group.progress.size, await core.dead()]).toEqual([1, []]);
});

test('a lone worker that is slower than the timeout still gets its work acknowledged', async () => {
  const { group } = await start(['a']);
  const { leases } = consume(group, 1);
  await core.rest();
  await pass(40_000);
  expect(leases).toHaveLength(2);
  leases[0].ack();
  expect([group.progress.size, group.inFlight]).toEqual([0, 0]);
});

test('prefetched messages do not time out while the worker works through them', async () => {
  const { group } = await start(['a', 'b', 'c', 'd']);
  const { leases } = consume(group);
  await core.rest();
  for (const lease of [...leases]) {
    await pass(25_000);
    lease.ack();
  }
  await pass(60_000);
  expect(leases).toHaveLength(4);
});

test('a message that a busy worker skips times out alone', async () => {
  const { group } = await start(['skipped', 'done', 'waiting']);
  const { leases, texts } = consume(group);
  await core.rest();
  await pass(20_000);
  leases[1].ack();
  await pass(11_000);
  expect(texts).toEqual(['skipped', 'done', 'waiting', 'skipped']);
});

test('a message that crashes its worker does not take those prefetched with it to the dead letters', async () => {
  const { group } = await start(['poison', 'b', 'c']);
  for (let crash = 0; crash < 5; crash++) {
    const { member, texts } = consume(group);
    await pass(60_000);
    expect(texts).toEqual(['poison', 'b', 'c']);
    member.leave();
  }
  const { texts } = consume(group);
  await pass(1000);
  expect(texts).toEqual(['b', 'c']);
  expect((await core.dead()).map(({ message }) => message.payload.toString())).toEqual(['poison']);
});

test('what a client hands back as it cancels has not failed', async () => {
  const { group } = await start([...'abcdefgh']);
  for (const expected of 'abcdefgh') {
    const { member, leases, texts } = consume(group);
    await pass(60_000);
    expect(texts[0]).toBe(expected);
    leases[0].ack();
    for (const lease of leases.slice(1, -1)) lease.nack('prefetched');
    member.cancel();
    leases.at(-1).nack('arrived after the cancel');
  }
  expect([group.progress.size, await core.dead()]).toEqual([0, []]);
});

test('an empty queue survives a restart', async () => {
  await start([]);
  core.catalog.queue('empty');
  await core.restart();
  expect(core.catalog.find('empty')).toBeDefined();
});

test('a saved cursor past the end of its log skips nothing that is published later', async () => {
  await start([]);
  core.catalog.close();
  core.store.table('queue-groups').put('["jobs","workers"]', { queue: 'jobs', group: 'workers', cursor: 9, open: [] });
  await core.restart();
  core.publish('jobs', 'a');
  await core.restart();
  const { texts } = consume(core.catalog.queue('jobs').group('workers'));
  await core.rest();
  expect(texts).toEqual(['a']);
});

test('a rejected message stays in its queue while the dead letters are full', async () => {
  const { group } = await start(['a']);
  const { leases } = consume(group);
  await core.rest();
  core.deadLetters.cap = { max_bytes: 1, on_full: 'refuse' };
  leases[0].reject('bad');
  await pass(6000);
  expect([group.progress.size, leases.length]).toEqual([1, 1]);
  core.deadLetters.cap = { max_bytes: 1e6, on_full: 'refuse' };
  await pass(6000);
  expect([group.progress.size, (await core.dead()).length]).toEqual([0, 1]);
});

test('large messages that are rejected together pass through memory a few at a time', async () => {
  const { group, queue } = await start(Array(12).fill('x'.repeat(1 << 20)));
  const { leases } = consume(group);
  while (leases.length < 12) await core.rest();
  for (const lease of leases) lease.reject('bad');
  expect(core.deadLetters.count).toBe(2);
  while (queue.depth > 0) await core.rest();
  expect(core.deadLetters.count).toBe(12);
});

test('room comes back as fast as a flood takes it', async () => {
  const { group, queue } = await start([]);
  const { leases } = consume(group, 5000);
  for (let round = 0; round < 6; round++) {
    for (let n = 0; n < 3000; n++) core.publish('jobs', 'x');
    await core.store.settle();
    expect(queue.log.count).toBe(3000);
    while (leases.length < 3000) await new Promise(setImmediate);
    for (const lease of leases.splice(0)) lease.ack();
  }
});

test('space comes back when the slowest group has settled, or is removed', async () => {
  const { queue, group } = await start(['a', 'b']);
  const abandoned = queue.group('abandoned');
  const { leases } = consume(group);
  await core.rest();
  for (const lease of leases) lease.ack();
  await pass(1000);
  expect(queue.log.count).toBe(2);
  void queue.removeGroup(abandoned);
  await core.rest();
  expect([queue.log.count, queue.log.bytes]).toEqual([0, 0]);
});

test('a queue keeps what its last group left, for the next', async () => {
  const { queue, group } = await start(['a', 'b']);
  const first = consume(group, 1);
  await core.rest();
  first.leases[0].ack();
  first.member.leave();
  void queue.removeGroup(group);
  await core.restart();
  const { texts } = consume(core.catalog.queue('jobs').group('next'));
  await core.rest();
  expect(texts).toEqual(['b']);
});

test('a full queue refuses, and keeps what it has', async () => {
  const { queue } = await start(['x'.repeat(600)], { max_bytes: 1024 });
  await expect(core.publish('jobs', 'y'.repeat(600))).rejects.toThrow(StoreFullError);
  expect(queue.depth).toBe(1);
});

test('drop_oldest moves the groups on', async () => {
  const { group } = await start([], { declare: [{ name: '$queue/jobs', max_bytes: 2000, on_full: 'drop_oldest' }] });
  for (const letter of 'abcde') {
    core.publish('jobs', letter.repeat(700));
    await core.rest();
  }
  expect(group.progress.size).toBe(2);
  const { texts } = consume(group);
  await core.rest();
  expect(texts.map((text) => text[0])).toEqual(['d', 'e']);
});

test('drop_oldest under a cap that was lowered by far still keeps the newest', async () => {
  const { queue } = await start(Array(9000).fill('old'));
  await core.restart({ max_bytes: 100_000, on_full: 'drop_oldest' });
  for (let n = 0; n < 12; n++) await Promise.all([core.publish('jobs', 'new'), core.store.settle()]);
  await core.rest();
  expect(queue.log.bytes).toBeGreaterThan(90_000);
  expect(queue.log.bytes).toBeLessThan(101_000);
});

test('the queues have one cap together', async () => {
  await start(['x'.repeat(600)], { max_total_bytes: 1024 });
  expect(() => core.publish('other', 'y'.repeat(600))).toThrow(/queues.max_total_bytes/);
});

test('the numbers of queues and groups are capped, and an unused queue gives up its place', async () => {
  const { queue } = await start([], { max_queues: 2, max_groups: 1 });
  expect(() => queue.group('second')).toThrow(/queues.max_groups/);
  core.catalog.queue('unused');
  core.publish('used', 'a');
  expect(() => core.catalog.queue('third')).toThrow(/queues.max_queues/);
  expect(core.catalog.all().map(({ name }) => name)).toEqual(['jobs', 'used']);
});

test.each(['', 'a/#', 'a/+/b', 'a/$ack', '$SYS', 'a\nb', 'é'.repeat(101)])('%j is no queue name', async (name) => {
  await start([]);
  expect(() => core.catalog.queue(name)).toThrow(/queue name/);
});

test('an expired message is passed over', async () => {
  const { queue, group } = await start([]);
  queue.publish(new Message({ subject: 's', payload: Buffer.from('old'), expiresAt: steadyNow() + 100 }));
  core.publish('jobs', 'new');
  await pass(200);
  const { texts } = consume(group);
  await core.rest();
  expect([texts, group.progress.size]).toEqual([['new'], 1]);
});

test('a stuck key holds a bounded number of messages in memory', async () => {
  const { group } = await start([]);
  for (let n = 0; n < MAX_OPEN + 500; n++) core.publish('jobs', String(n), 'key');
  const { texts } = consume(group);
  for (let turn = 0; turn < 15; turn++) await core.rest();
  expect(texts).toEqual(['0']);
  expect(group.record()).toMatchObject({
    cursor: MAX_OPEN,
    open: [
      [0, 1, 1, 0],
      [1, MAX_OPEN - 1, 0, 0],
    ],
  });
});

test('a purge ends the deliveries that are in flight too', async () => {
  const { queue, group } = await start(['a', 'b', 'c']);
  const { leases, texts } = consume(group, 1);
  await core.rest();
  expect(await queue.purge()).toBe(3);
  leases[0].nack('no');
  core.publish('jobs', 'd');
  await pass(5000);
  expect(texts).toEqual(['a', 'd']);
});
