import { setTimeout as sleep } from 'node:timers/promises';
import fc from 'fast-check';
import { describe, expect, test, vi } from 'vitest';
import { steadyNow } from '../../src/core/clock.ts';
import { OutageError, RejectedError, StoreFullError } from '../../src/core/errors.ts';
import { Message } from '../../src/core/message.ts';
import { deferred } from '../../src/core/waiting.ts';
import { cleanUp } from '../support/scratch.ts';
import { waitFor } from '../support/wait.ts';
import { numbered, startEngine } from './engine.ts';

const DIRECT = { delivery_mode: 'direct_hold' };
const fail = (error) => () => Promise.reject(error);

test('a message for a stream makes no promise and no write, whatever the mode', async () => {
  const engine = await startEngine(['stream'], { delivery_mode: 'shared_outbox' });
  expect(engine.deliver('a')).toBeUndefined();
  await engine.store.settle();
  expect([engine.stream.subjects, engine.store.status().flushes]).toEqual([['a'], 0]);
});

describe('direct_hold', () => {
  test('holds the acknowledgement through an outage, and sends in order after it', async () => {
    const engine = await startEngine(['uplink'], { ...DIRECT, policy: { max_in_flight: 5 } });
    engine.uplink.link.down('cut');
    let acknowledged = 0;
    const all = Promise.all(numbered(5).map((n) => engine.deliver(n).then(() => acknowledged++)));
    const room = engine.inlet.room();
    await waitFor(() => engine.uplink.calls > 7);
    expect([acknowledged, room]).toEqual([0, expect.any(Promise)]);
    engine.uplink.link.up();
    await Promise.all([all, room]);
    expect([engine.uplink.subjects, await engine.letters()]).toEqual([numbered(5), []]);
  });

  test('bounds its window in bytes too', async () => {
    const engine = await startEngine(['uplink'], DIRECT);
    engine.uplink.link.down('cut');
    for (const n of numbered(16)) {
      expect(engine.inlet.room()).toBeUndefined();
      engine.deliver(n, { payload: Buffer.alloc(1 << 20) });
    }
    expect(engine.inlet.room()).toBeInstanceOf(Promise);
  });

  test('a dead sender freezes no stream, and its dead letters redrive themselves with their id and time', async () => {
    const engine = await startEngine(['stream', 'uplink'], { ...DIRECT, policy: { max_in_flight: 10 } });
    engine.uplink.link.down('cut');
    const pending = [];
    for (const n of numbered(100)) {
      await engine.inlet.room();
      pending.push(engine.deliver(n));
    }
    await Promise.all(pending);
    expect((await engine.letters()).map(({ category }) => category)).toEqual(Array(100).fill('outage'));
    engine.uplink.link.up();
    await waitFor(() => engine.deadLetters.count === 0);
    const facts = ({ id, subject, receivedAt }) => [id, subject, receivedAt];
    expect(engine.uplink.got.map(facts)).toEqual(engine.stream.got.map(facts));
  });

  test('a sender that hangs does not hold up a publisher that a stream depends on', async () => {
    const engine = await startEngine(['stream', 'uplink'], DIRECT);
    const answer = deferred();
    engine.uplink.script = () => answer.promise;
    for (const n of numbered(3)) await engine.deliver(n);
    expect(engine.stream.subjects).toEqual(numbered(3));
    answer.resolve();
    await waitFor(() => engine.deadLetters.count === 0);
    expect([...new Set(engine.uplink.subjects)]).toEqual(numbered(3));
  });

  test('a sender that is slow but working gets each message once, however long its line', async () => {
    const engine = await startEngine(['stream', 'uplink'], { ...DIRECT, policy: { send_timeout: '1s' } });
    let line = Promise.resolve();
    engine.uplink.script = () => {
      line = line.then(() => sleep(40));
      return line;
    };
    await Promise.all(numbered(40).map((n) => engine.deliver(n)));
    expect([engine.uplink.calls, engine.deadLetters.count]).toEqual([40, 0]);
  });

  test('a stop turns what waits for a dead sender into dead letters, which the next run sends', async () => {
    const engine = await startEngine(['uplink'], DIRECT);
    engine.uplink.link.down('cut');
    const pending = engine.deliver('a');
    await waitFor(() => engine.router.destination('uplink').retrying.outage);
    await Promise.all([engine.stop(), pending]);
    const next = await startEngine(['uplink'], DIRECT, {}, await engine.reopen());
    await waitFor(() => next.deadLetters.count === 0);
    expect(next.uplink.subjects).toEqual(['a']);
  });

  test('auto_redrive_window: 0s leaves outage entries to the operator', async () => {
    const engine = await startEngine(
      ['uplink'],
      { ...DIRECT, policy: { send_retry_budget: '0s' } },
      { stores: { dlq: { auto_redrive_window: '0s' } } },
    );
    engine.uplink.link.down('cut');
    await engine.deliver('a');
    engine.uplink.link.up();
    await engine.deliver('b');
    const [letter] = await engine.letters();
    expect([engine.uplink.subjects, letter.message.subject]).toEqual([['b'], 'a']);
    await engine.router.resender.resend(letter);
    expect(engine.uplink.subjects).toEqual(['b', 'a']);
  });
});

describe.each(['direct_hold', 'shared_outbox'])('giving up under %s', (delivery_mode) => {
  test.each([
    [
      'a rejection, at once',
      fail(new RejectedError('TOO_BIG', 'too big')),
      {},
      { error_code: 'TOO_BIG', reason: 'too big', attempts: 1 },
    ],
    [
      'a failure, after max_replay_attempts',
      fail(new Error('odd')),
      {},
      { error_code: 'RETRIES_EXHAUSTED', reason: 'odd', attempts: 3 },
    ],
    [
      'an expired message',
      () => undefined,
      { expiresAt: steadyNow() },
      { error_code: 'MESSAGE_EXPIRED', category: 'expired' },
    ],
  ])('%s becomes a dead letter and holds up nothing', async (_, script, init, expected) => {
    const engine = await startEngine(['uplink'], { delivery_mode, policy: { max_replay_attempts: 3 } });
    engine.uplink.script = (message) => (message.subject === 'bad' ? script() : undefined);
    await Promise.all([engine.deliver('bad', init), engine.deliver('good')]);
    await waitFor(async () => (await engine.letters()).length === 1 && engine.router.destination('uplink').idle);
    expect(await engine.letters()).toMatchObject([
      { route_id: 'route', sender_id: 'uplink', source_id: 'in', address: 'bad', ...expected },
    ]);
    expect(engine.uplink.subjects).toEqual(['good']);
  });
});

describe('shared_outbox', () => {
  test('is the default for a remote sender, and drains in order after a restart', async () => {
    const engine = await startEngine(['uplink', 'second']);
    engine.uplink.link.down('cut');
    await Promise.all(numbered(2000).map((n) => engine.deliver(n)));
    await waitFor(() => engine.second.got.length === 2000);
    await engine.stop();
    const next = await startEngine(['uplink', 'second'], {}, {}, await engine.reopen());
    await waitFor(() => next.router.destination('uplink').idle);
    expect([next.uplink.subjects, next.second.subjects, await next.letters()]).toEqual([numbered(2000), [], []]);
  });

  test('loses and reorders nothing, whenever the link drops', async () => {
    await fc.assert(
      fc.asyncProperty(fc.uniqueArray(fc.nat(700), { maxLength: 6 }), async (cuts) => {
        const engine = await startEngine(['uplink']);
        const { uplink } = engine;
        uplink.script = () => {
          if (!cuts.includes(uplink.calls)) return Promise.resolve();
          uplink.link.down('cut');
          setTimeout(() => uplink.link.up(), 1);
          return Promise.reject(new OutageError('cut'));
        };
        await Promise.all(numbered(700).map((n) => engine.deliver(n)));
        await waitFor(() => engine.router.destination('uplink').idle);
        expect(uplink.subjects).toEqual(numbered(700));
      }),
      { seed: 5, numRuns: 10 },
    );
  });

  test.each(['reload', 'restart'])(
    'a busy route that leaves it at a %s keeps its order, and stops writing',
    async (how) => {
      let engine = await startEngine(['uplink']);
      engine.uplink.link.down('cut');
      await Promise.all(numbered(3000).map((n) => engine.deliver(n)));
      if (how === 'restart') {
        await engine.stop();
        engine = await startEngine(['uplink'], DIRECT, {}, await engine.reopen());
      } else {
        await engine.configure(['uplink'], DIRECT);
      }
      const pending = [engine.deliver(3000)];
      engine.uplink.link.up();
      while (!engine.router.destination('uplink').idle) {
        pending.push(engine.deliver(3000 + pending.length));
        await sleep(1);
      }
      await Promise.all(pending);
      expect(engine.uplink.subjects).toEqual(numbered(3000 + pending.length));
      expect(engine.deliver('last')).toBeUndefined();
    },
  );

  test('a direct route passes the backlog of another route', async () => {
    const policy = { backoff: { initial_interval: '10ms' } };
    const route = (id, delivery_mode) => ({ id, receiver_id: 'in', bindings: ['uplink'], delivery_mode, policy });
    const engine = await startEngine(
      ['uplink'],
      {},
      { routes: [route('bulk', 'shared_outbox'), route('alarm', 'direct_hold')] },
    );
    const inject = (id, subject) => engine.router.inject(id, new Message({ subject, payload: Buffer.alloc(0) }));
    await Promise.all([inject('bulk', 'reading'), inject('alarm', 'fire')]);
    await waitFor(() => engine.router.destination('uplink').idle);
    expect(engine.uplink.subjects).toEqual(['fire', 'reading']);
  });

  test('a message larger than the whole outbox is dead-lettered, so that an upstream broker moves on', async () => {
    const stores = { outbox: { options: { max_bytes: '4KiB' } } };
    const engine = await startEngine(['uplink'], {}, { upstream: true, stores });
    await Promise.all([engine.deliver('big', { payload: Buffer.alloc(5000) }), engine.deliver('small')]);
    await waitFor(() => engine.uplink.got.length > 0);
    expect(engine.uplink.subjects).toEqual(['small']);
    expect(await engine.letters()).toMatchObject([{ error_code: 'PAYLOAD_TOO_LARGE', message: { subject: 'big' } }]);
  });

  test('replay_budget, when written, ends the retries of an outage', async () => {
    const engine = await startEngine(['uplink'], { policy: { replay_budget: '50ms', max_replay_attempts: 2 } });
    engine.uplink.link.down('cut');
    await engine.deliver('a');
    await waitFor(async () => (await engine.letters()).length === 1);
    expect(await engine.letters()).toMatchObject([{ error_code: 'RETRIES_EXHAUSTED' }]);
  });

  test('when full it refuses the publisher and keeps what it has, while the stream goes on', async () => {
    const engine = await startEngine(['stream', 'uplink'], { policy: { max_outbox_depth: 3 } });
    engine.uplink.link.down('cut');
    const outcomes = await Promise.allSettled(numbered(5).map((n) => engine.deliver(n)));
    expect(outcomes.map(({ reason }) => reason instanceof StoreFullError)).toEqual([false, false, false, true, true]);
    engine.uplink.link.up();
    await waitFor(() => engine.router.destination('uplink').idle);
    expect([engine.stream.subjects, engine.uplink.subjects]).toEqual([numbered(5), numbered(3)]);
  });

  test('when full it leaves an upstream broker waiting, and then takes everything once and in order', async () => {
    const engine = await startEngine(['stream', 'uplink'], { policy: { max_outbox_depth: 4 } }, { upstream: true });
    engine.uplink.link.down('cut');
    let acknowledged = 0;
    const all = Promise.all(numbered(12).map((n) => engine.deliver(n).then(() => acknowledged++)));
    await waitFor(() => engine.inlet.blocked && acknowledged === 4);
    engine.uplink.link.up();
    await all;
    await waitFor(() => engine.router.destination('uplink').idle);
    expect([engine.stream.subjects, engine.uplink.subjects]).toEqual([numbered(12), numbered(12)]);
  });

  test('drop_oldest keeps the newest', async () => {
    const engine = await startEngine(
      ['uplink'],
      { policy: { max_outbox_depth: 3 } },
      { stores: { outbox: { options: { on_full: 'drop_oldest' } } } },
    );
    engine.uplink.link.down('cut');
    for (const n of numbered(8)) await Promise.all([engine.deliver(n), engine.store.settle()]);
    engine.uplink.link.up();
    await waitFor(() => engine.router.destination('uplink').idle);
    expect(engine.uplink.subjects).toEqual(numbered(3, 5));
  });
});

test('a dead letter whose sender has gone is redriven to what its binding names now', async () => {
  const engine = await startEngine(['uplink']);
  await engine.deadLetters.add(new Message({ subject: 'a', payload: Buffer.of(1) }), {
    route_id: 'route',
    binding_id: 'uplink',
    sender_id: 'old',
    source_id: 'in',
    address: 'old',
    category: 'removed',
    error_code: 'SENDER_REMOVED',
    reason: '',
    attempts: 0,
  });
  await engine.router.resender.resend((await engine.letters())[0]);
  expect(engine.uplink.addresses).toEqual(['a']);
});

test('the watchdog hears of messages that nothing moves, and not of a quiet site or a dead uplink', async () => {
  const engine = await startEngine(['uplink'], DIRECT);
  const now = performance.now.bind(performance);
  let ahead = 0;
  const clock = vi.spyOn(performance, 'now').mockImplementation(() => now() + ahead);
  cleanUp(() => clock.mockRestore());
  const tenMinutesLater = () => {
    ahead += 600_000;
    return sleep(300).then(() => engine.router.proveMoving());
  };
  await tenMinutesLater();

  engine.uplink.link.down('cut');
  await Promise.all([engine.deliver('a'), sleep(1).then(() => (ahead += 61_000))]);
  await tenMinutesLater();

  vi.spyOn(engine.deadLetters, 'add').mockReturnValue(deferred().promise);
  engine.deliver('b');
  await expect(tenMinutesLater()).rejects.toThrow('the messages of receiver in are stuck');
});

describe('resolvers', () => {
  const rule = (binding_id, value) => ({ binding_id, match: [{ field: 'subject', operator: 'contains', value }] });
  const rules = {
    type: 'rules',
    rules: [rule('uplink', 'u'), rule('second', 's'), rule('uplink', 's')],
    default_binding: 'stream',
  };
  const byHeader = {
    type: 'header_map',
    header_key: 'site',
    header_map: { north: 'second' },
    default_binding: 'stream',
  };

  test.each([
    ['the first matching rule', rules, 'single', ['us'], ['uplink']],
    ['every matching rule, once each', rules, 'fan_out', ['us'], ['uplink', 'second']],
    ['the default', rules, 'single', ['x'], ['stream']],
    ['a header', byHeader, 'single', ['x', { headers: { site: 'north' } }], ['second']],
    [
      'the default for a header like a built-in name',
      byHeader,
      'single',
      ['x', { headers: { site: 'constructor' } }],
      ['stream'],
    ],
    ['the first binding', { type: 'static' }, 'single', ['x'], ['stream']],
    ['every binding', { type: 'all' }, 'single', ['x'], ['stream', 'uplink', 'second']],
  ])('choose %s', async (_, resolver, dispatch_mode, message, expected) => {
    const ids = ['stream', 'uplink', 'second'];
    const engine = await startEngine(ids, { ...DIRECT, resolver, dispatch_mode });
    await engine.deliver(...message);
    expect(ids.flatMap((id) => engine[id].got.map(() => id))).toEqual(expected);
  });

  test.each([
    ['dlq', ['NO_BINDING_MATCH']],
    ['drop', []],
  ])('no match follows on_permanent_failure: %s', async (on_permanent_failure, codes) => {
    const engine = await startEngine(['uplink'], {
      resolver: { type: 'rules', rules: [] },
      policy: { on_permanent_failure },
    });
    await engine.deliver('x');
    expect((await engine.letters()).map(({ error_code }) => error_code)).toEqual(codes);
  });

  test('an address is filled in one pass, and a missing header rejects the message', async () => {
    const engine = await startEngine(['uplink'], DIRECT, { address: 'site/{site}/{subject}' });
    await engine.deliver('t', { headers: { site: '{subject}' } });
    await engine.deliver('t');
    expect(engine.uplink.addresses).toEqual(['site/{subject}/t']);
    expect(await engine.letters()).toMatchObject([
      { error_code: 'INVALID_TOPIC', reason: expect.stringContaining('"site"') },
    ]);
  });

  test('a route does not take again what it has forwarded', async () => {
    const engine = await startEngine(['stream']);
    engine.deliver('again', { via: ['route'] });
    engine.deliver('new', { via: ['another'] });
    expect(engine.stream.subjects).toEqual(['new']);
  });
});
