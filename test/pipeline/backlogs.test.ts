import { describe, expect, test, vi } from 'vitest';
import { NoRoomError } from '../../src/core/errors.ts';
import { defaultOutboxBytes } from '../../src/pipeline/outbox.ts';
import { cleanUp } from '../support/scratch.ts';
import { waitFor } from '../support/wait.ts';
import { numbered, startEngine } from './engine.ts';

const codes = (engine) => engine.causes().map(({ code }) => code);

function skipAhead(milliseconds) {
  const now = performance.now.bind(performance);
  const spy = vi.spyOn(performance, 'now').mockImplementation(() => now() + milliseconds);
  cleanUp(() => spy.mockRestore());
}

describe('a sender that leaves the config', () => {
  test.each(['direct_hold', 'shared_outbox'])('gets its %s backlog, in order, when it returns', async (mode) => {
    const engine = await startEngine(['uplink'], { delivery_mode: mode });
    engine.uplink.link.down('cut');
    const pending = numbered(600).map((n) => engine.deliver(n));
    await waitFor(() => engine.router.destination('uplink').outage);
    await engine.configure(['stream']);
    await Promise.all(pending);
    expect(engine.causes()).toMatchObject([{ code: 'sender_removed', message: /sender uplink, and 600 messages/ }]);
    engine.uplink.link.up();
    await engine.configure(['uplink']);
    await waitFor(() => engine.router.destination('uplink').waiting === 0);
    expect([engine.uplink.subjects, await engine.letters(), engine.causes()]).toEqual([numbered(600), [], []]);
  });

  test('keeps its outbox over a restart without it', async () => {
    const engine = await startEngine(['uplink']);
    engine.uplink.link.down('cut');
    await engine.deliver('a');
    await engine.stop();
    const next = await startEngine(['stream'], {}, {}, await engine.reopen());
    expect(next.router.destinations.stranded()).toEqual([{ sender_id: 'uplink', in_outbox: 1, in_dead_letters: 0 }]);
    await next.configure(['uplink']);
    await waitFor(() => next.senders.uplink.subjects.join() === 'a');
  });

  test('leaves its outbox to its heir, which sends that first', async () => {
    const engine = await startEngine(['uplink~old'], {}, { heirs: { uplink: 'uplink' } });
    engine.senders['uplink~old'].link.down('cut');
    await Promise.all(numbered(700).map((n) => engine.deliver(n)));
    await engine.configure(['uplink']);
    const { uplink } = engine.senders;
    uplink.link.down('cut');
    await Promise.all(numbered(300, 700).map((n) => engine.deliver(n)));
    await waitFor(() => engine.router.destination('uplink').outage);
    expect([engine.router.destination('uplink').waiting, engine.causes()]).toEqual([1000, []]);
    uplink.link.up();
    await waitFor(() => uplink.got.length === 1000);
    expect(uplink.subjects).toEqual(numbered(1000));
  });
});

test('health names a receiver that left the config while its broker held a backlog', async () => {
  const extra: Record<string, unknown> = { upstream: true, stores: { outbox: { options: { max_bytes: 1024 } } } };
  const engine = await startEngine(['uplink'], {}, extra);
  engine.uplink.link.down('cut');
  for (const n of numbered(30)) engine.deliver(n)?.catch(() => {});
  await waitFor(() => engine.inlet.blocked);
  extra.receivers = [{ id: 'other', transport: 'broker', topics: [{ topic: '#' }] }];
  await engine.configure(['uplink'], { receiver_id: 'other' });
  expect(codes(engine)).toContain('receiver_removed');
  await engine.router.dismiss();
  expect(codes(engine)).not.toContain('receiver_removed');
});

test('the waiting count of direct_hold includes the dead letters of its outage', async () => {
  const engine = await startEngine(['uplink'], { delivery_mode: 'direct_hold', policy: { send_retry_budget: '0s' } });
  engine.uplink.link.down('cut');
  await Promise.all(numbered(1234).map((n) => engine.deliver(n)));
  expect(engine.router.destination('uplink').waiting).toBe(1234);
});

describe('an outbox that fills', () => {
  const capped = (max_bytes) => ({ stores: { outbox: { options: { max_bytes } } } });

  test('warns early, with the time left', async () => {
    const engine = await startEngine(['uplink'], {}, capped(1_000_000));
    engine.uplink.link.down('cut');
    await engine.deliver('a', { payload: Buffer.alloc(100_000) });
    expect(engine.causes()).toEqual([]);
    skipAhead(3_600_000);
    expect(engine.causes()).toEqual([{ code: 'outbox_filling', message: expect.stringMatching(/is full in 8h5\dm$/) }]);
    engine.uplink.link.up();
    await waitFor(() => engine.causes().length === 0);
  });

  test('counts what did not fit, over a restart, until that is dismissed', async () => {
    const engine = await startEngine(['uplink'], {}, capped(1024));
    engine.uplink.link.down('cut');
    let dropped = 0;
    const drop = (error: NoRoomError) => {
      expect(error).toBeInstanceOf(NoRoomError);
      error.drop();
      dropped++;
    };
    await Promise.all(numbered(30).map((n) => engine.deliver(n)?.catch(drop)));
    expect(dropped + engine.router.destination('uplink').waiting).toBe(30);
    await engine.stop();
    const next = await startEngine(['uplink'], {}, capped(1024), await engine.reopen());
    const overflow = next.causes().find(({ code }) => code === 'outbox_overflow');
    expect(overflow.message).toMatch(new RegExp(`^${dropped} messages for sender uplink did not fit between 20`));
    await next.router.dismiss();
    expect(codes(next)).not.toContain('outbox_overflow');
  });

  test('has a default cap that follows the disk', () => {
    const GiB = 2 ** 30;
    const cap = (free, file, outboxes) =>
      defaultOutboxBytes({ freeBytes: free * GiB, fileBytes: file * GiB }, outboxes);
    expect([cap(4, 0, 1), cap(3, 1, 1), cap(4, 0, 2), cap(100, 0, 1)]).toEqual([GiB, GiB, GiB / 2, 2 * GiB]);
  });
});

test('a sender that gathers gets nothing until enough has come', async () => {
  const engine = await startEngine(['uplink']);
  engine.uplink.gatherFor = 3_600_000;
  await Promise.all(numbered(999).map((n) => engine.deliver(n)));
  await engine.deliver('999', { payload: Buffer.alloc(0) });
  await waitFor(() => engine.uplink.got.length === 1000);
  await waitFor(() => engine.router.destination('uplink').idle);
  await engine.deliver('a');
  await engine.deliver('b');
  expect(engine.uplink.subjects).toEqual(numbered(1000));
});
