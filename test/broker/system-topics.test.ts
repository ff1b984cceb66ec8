import { expect, onTestFinished, test, vi } from 'vitest';
import { SystemTopics } from '../../src/broker/system-topics.ts';
import { startBroker, until, withUser } from './support.ts';

const valuesOf = (messages) =>
  Object.fromEntries(messages.map(({ topic, payload }) => [topic.replace('$SYS/broker/', ''), `${payload}`]));

test('$SYS gives its values at once and then those that change, to those who may read it', async () => {
  const running = await startBroker({ sys_interval: '1s' });
  const routed = running.tap('$SYS/broker/uptime');
  const limited = await running.connect(await withUser(running, 'limited', { subscribe: ['+/#'] }));
  const client = await running.connect(await withUser(running, 'monitor'));
  await client.publish('t', 'x', { retain: true });
  for (const one of [limited, client]) await one.subscribe('$SYS/#');
  await client.sync();
  expect(client.messages.every(({ retain }) => retain)).toBe(true);
  expect(valuesOf(client.messages.splice(0))).toMatchObject({
    uptime: expect.stringMatching(/^\d+ seconds$/),
    'clients/connected': '2',
    'publish/messages/received': '1',
    'retained messages/count': '1',
    'load/messages/received/1min': expect.stringMatching(/^\d+\.\d\d$/),
  });
  await running.connect();
  await until(() => expect(valuesOf(client.messages)['clients/connected']).toBe('3'));
  expect([valuesOf(client.messages).version, limited.messages]).toEqual([undefined, []]);
  await until(() => expect(routed).not.toEqual([]));
  expect(running.retained()).toEqual({ t: 'x' });
});

test('nothing is worked out once nobody listens', () => {
  vi.useFakeTimers();
  onTestFinished(() => void vi.useRealTimers());
  const statistics = () => ({ received: {}, sent: {} });
  new SystemTopics({ statistics, intervalMs: () => 1000, hasAudience: () => false }).start();
  vi.advanceTimersByTime(1000);
  expect(vi.getTimerCount()).toBe(0);
});
