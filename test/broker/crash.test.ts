import { setImmediate as nextTurn } from 'node:timers/promises';
import { expect, onTestFinished, test, vi } from 'vitest';
import { FlushPacer } from '../../src/core/flush-pacer.ts';
import { Message } from '../../src/core/message.ts';
import { NO_PROPERTIES } from '../../src/protocol/mqtt/properties.ts';
import { persistent, startBroker, until } from './support.ts';

const RETAIN = { retain: true };
const offline = (topic, more = {}) => ({ will: { topic, payload: 'offline', qos: 1, retain: true, ...more } });

function stopClocks() {
  vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout', 'performance'] });
  onTestFinished(() => void vi.useRealTimers());
}

test('changes to retained topics wait a second for one flush, or go with any other write, and are acknowledged after it', async () => {
  stopClocks();
  const { broker, store } = await startBroker();
  const retain = (subject, text) =>
    broker.publish(new Message({ subject, payload: Buffer.from(text), qos: 1, retained: true }), NO_PROPERTIES);
  const first = [retain('a', 'first'), retain('b', 'first')];
  await Promise.all([...first, store.settle()]);
  const flushesAfter = async (milliseconds, writes) => {
    const before = store.status().flushes;
    vi.advanceTimersByTime(milliseconds);
    await Promise.all(writes);
    return store.status().flushes - before;
  };
  const early = retain('a', '1');
  vi.advanceTimersByTime(900);
  await nextTurn();
  expect(await flushesAfter(100, [early, retain('b', '1')])).toBe(1);
  expect(await flushesAfter(110, [retain('a', '2'), retain('new', 'x')])).toBe(1);
});

test('a device that publishes every 10 s hurries the store only the first time', () => {
  stopClocks();
  const hurry = vi.fn();
  const pacer = new FlushPacer(hurry);
  for (let n = 0; n < 30; n++) {
    const wait = 30 + ((n * 377) % 970);
    pacer.arrived();
    vi.advanceTimersByTime(wait);
    pacer.acknowledged();
    vi.advanceTimersByTime(10_000 - wait);
  }
  expect(hurry.mock.calls.length).toBeLessThanOrEqual(1);
});

test('a crash sends the wills of the clients that were connected, once', async () => {
  const running = await startBroker();
  const { password } = await running.broker.users.add({ name: 'gone' });
  const properties = { userProperties: { why: 'lost' } };
  const quiet = await running.connect(offline('quiet', { properties }));
  await quiet.publish('quiet', 'online', { qos: 0, retain: true });
  const polite = await running.connect(offline('polite'));
  await running.connect({ ...offline('revoked'), username: 'gone', password });
  await running.broker.exchange.writeBehind.now();
  await polite.disconnect();
  await running.broker.users.remove('gone');
  await (await running.connect(offline('fresh'))).publish('fresh', 'online', RETAIN);

  const next = await running.afterCrash();
  expect(next.retained()).toEqual({ quiet: 'offline', fresh: 'offline' });
  expect([...next.broker.retained()].find(({ subject }) => subject === 'quiet').headers).toEqual({ why: 'lost' });
  await (await next.connect()).publish('quiet', 'online', RETAIN);
  expect((await next.restart()).retained()).toEqual({ quiet: 'online', fresh: 'offline' });
});

test('a delayed will waits again after a restart, and a return cancels it', async () => {
  const running = await startBroker();
  const delayed = (id, willDelayInterval) => persistent(id, offline(id, { properties: { willDelayInterval } }));
  await running.connect(delayed('stays-away', 2));
  await running.connect(delayed('returns', 600));
  const next = await running.restart();
  await next.connect(persistent('returns'));
  await until(() => expect(next.retained()).toEqual({ 'stays-away': 'offline' }));
  expect(next.broker.exchange.wills.values()).toEqual([]);
});

test('a device that comes back with the same will writes nothing', async () => {
  const running = await startBroker();
  const options = { clientId: 'pump', will: { topic: 'gone', payload: 'x' } };
  const writeAll = () => running.broker.exchange.writeBehind.now().then(() => running.store.status().flushes);
  await running.connect(options);
  const flushes = await writeAll();
  await running.connect(options);
  expect(await writeAll()).toBe(flushes);
});
