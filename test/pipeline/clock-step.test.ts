import pino from 'pino';
import { expect, test, vi } from 'vitest';
import { watchWallClock } from '../../src/app/wall-clock.ts';
import { arrivingTogether } from '../../src/core/burst.ts';
import { Message } from '../../src/core/message.ts';
import { clockMark, confirmWallClock, followWallClock, wallNow } from '../../src/core/wall-clock.ts';
import { digestOf, messageOf } from '../../src/features/alerts/messages.ts';
import { markSince } from '../../src/pipeline/payload-times.ts';
import { waitFor } from '../support/wait.ts';
import { startEngine } from './engine.ts';

const machine = vi.hoisted(() => ({ chip: undefined as number | undefined, timesyncd: false }));
vi.mock('../../src/platform/system-clock.ts', () => ({
  currentBoot: () => ({ id: 'boot', uptime: () => performance.now() }),
  lastTimeSync: () => undefined,
  hardwareTime: () => machine.chip,
  timesyncdRuns: () => machine.timesyncd,
}));

const YEAR = 365 * 86_400_000;

async function startOfflineWithWrongClock() {
  const now = Date.now.bind(Date);
  const wrongClock = vi.spyOn(Date, 'now').mockImplementation(() => now() - YEAR);
  followWallClock({ id: 'boot', uptime: () => performance.now() }, []);
  const engine = await startEngine(['uplink']);
  engine.uplink.link.down('cut');
  function comeOnline() {
    wrongClock.mockRestore();
    confirmWallClock();
    engine.uplink.link.up();
  }
  return { engine, now, comeOnline };
}

test('messages of one read have the right time on both sides of a step that comes during it', () => {
  const now = Date.now.bind(Date);
  const wrongClock = vi.spyOn(Date, 'now').mockImplementation(() => now() - YEAR);
  followWallClock({ id: 'boot', uptime: () => performance.now() }, []);
  const messages: Message[] = [];
  const arrive = () => messages.push(new Message({ subject: 't', payload: Buffer.alloc(0) }));
  arrivingTogether(() => {
    arrive();
    wrongClock.mockRestore();
    wallNow();
    arrive();
  });
  expect(messages.map(({ receivedAt }) => Math.abs(receivedAt - now()) < 60_000)).toEqual([true, true]);
});

test('what waits in an outbox when the clock is set leaves with the corrected time', async () => {
  const { engine, now, comeOnline } = await startOfflineWithWrongClock();
  const began = now();
  for (const subject of ['probe', 'stored']) await engine.deliver(subject);
  await engine.deliver('from elsewhere', { receivedAt: 1234 });
  const ended = now();
  comeOnline();
  await waitFor(() => engine.uplink.got.length === 3);
  const times = engine.uplink.got.map(({ receivedAt }) => receivedAt);
  expect(times.pop()).toBe(1234);
  expect(times.map((time) => time > began - 1000 && time < ended + 1000)).toEqual([true, true]);
});

test('so does the `since` of an alert that waits, alone or in a digest', async () => {
  const { engine, now, comeOnline } = await startOfflineWithWrongClock();
  const began = now();
  const change = { alert: 'a', subject: 's', state: 'firing', value: 1, message: '{"since":5}' } as const;
  const alert = markSince(messageOf({ ...change, since: began - YEAR }), clockMark());
  for (const { payload, headers, via } of [alert, digestOf([alert, alert])])
    await engine.deliver('alert', { payload, headers, via });
  comeOnline();
  await waitFor(() => engine.uplink.got.length === 2);
  const corrected = { ...change, since: expect.closeTo(began, -3.3) };
  const [single, digest] = engine.uplink.got;
  expect([single.json(), single.headers]).toEqual([corrected, { 'mqtt.content-type': 'application/json' }]);
  expect(digest.json()).toMatchObject({ since: corrected.since, changes: [corrected, corrected] });
});

test.each([
  ['a clock chip that agrees', Date.now, false, 0],
  ['a chip with no battery', () => 0, false, 1],
  ['no chip', () => undefined, false, 1],
  ['a time service that has yet to answer', Date.now, true, 1],
])('with %s, a step moves earlier readings only if nothing vouched for them', (_machine, chip, timesyncd, years) => {
  Object.assign(machine, { chip: chip(), timesyncd });
  const store = { table: () => ({ values: () => [], put: async () => {} }) };
  const stop = watchWallClock(store, pino({ level: 'silent' }));
  const reading = new Message({ subject: 'a', payload: Buffer.alloc(0) });
  const { receivedAt } = reading;
  const stepped = vi.spyOn(Date, 'now').mockReturnValue(receivedAt + YEAR);
  wallNow();
  const moved = reading.receivedAt - receivedAt;
  stepped.mockRestore();
  stop();
  expect(Math.round(moved / YEAR)).toBe(years);
});
