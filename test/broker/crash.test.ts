import { expect, test } from 'vitest';
import { persistent, startBroker, until } from './support.ts';

const RETAIN = { retain: true };
const offline = (topic, more = {}) => ({ will: { topic, payload: 'offline', qos: 1, retain: true, ...more } });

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
