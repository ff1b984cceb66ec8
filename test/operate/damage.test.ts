import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { startGateway } from '../support/gateway.ts';
import { connectMqtt } from '../support/mqtt.ts';
import { openStream } from '../support/sse.ts';
import { health, numbers, publish, streamsConfig } from './support.ts';

const login = { username: 'probe', password: 'the-probe-password' };

test.each<[string, (store: Buffer) => Buffer]>([
  ['cut to a third', (store) => store.subarray(0, store.length / 3)],
  ['emptied', () => Buffer.alloc(0)],
  ['overwritten', (store) => Buffer.alloc(store.length, 0xa5)],
  ['overwritten past its header', (store) => Buffer.from(store).fill(0xa5, 8192)],
])('a store that is %s is set aside, streams go on, and logins survive', async (_, damage) => {
  const gateway = await startGateway(streamsConfig(['a'], { broker: { allow_anonymous: false } }));
  await gateway.adminJson('/broker/users', { json: { name: login.username, password: login.password } });
  const device = await connectMqtt(gateway.mqttPort, login);
  await Promise.all(numbers(200).map((n) => device.publishAsync('sensors/lost', n.repeat(300), { qos: 1 })));
  await gateway.stop();
  const file = join(gateway.stateDir, 'store.mdb');
  const damaged = damage(readFileSync(file));
  writeFileSync(file, damaged);

  await gateway.start();
  expect(await health(gateway)).toEqual({ status: 'degraded', causes: ['store_set_aside'] });
  const { set_aside } = (await gateway.adminJson('/status')).store;
  expect(readFileSync(set_aside).equals(damaged)).toBe(true);
  await expect(connectMqtt(gateway.mqttPort, { ...login, password: 'another' })).rejects.toThrow();
  await expect(connectMqtt(gateway.mqttPort)).rejects.toThrow();

  const stream = await openStream(`${gateway.url}/events/a`);
  await (await connectMqtt(gateway.mqttPort, login)).publishAsync('sensors/a/x', '1', { qos: 1 });
  await stream.waitForMessages(1);
  expect(await gateway.adminJson('/store/damaged', { method: 'DELETE' })).toEqual({ deleted: 1 });
  expect((await health(gateway)).status).toBe('ok');
});

test('a backup of a damaged store fails, rather than save an empty one', async () => {
  const gateway = await startGateway(streamsConfig(['a']));
  await publish(gateway, 'sensors/lost', 'kept');
  await gateway.stop();
  writeFileSync(join(gateway.stateDir, 'store.mdb'), Buffer.alloc(65_536, 0xa5));
  const file = join(gateway.directory, 'backup');
  expect(await gateway.cli(['backup', file])).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('set aside as'),
  });
  expect(existsSync(file)).toBe(false);
});

test('a flipped byte costs one record, which is never served, and health says so', async () => {
  const gateway = await startGateway(streamsConfig(['a']));
  await publish(gateway, 'sensors/lost', 'first', 'the-damaged-one', 'last');
  await gateway.stop();
  const file = join(gateway.stateDir, 'store.mdb');
  writeFileSync(file, readFileSync(file, 'latin1').replaceAll('the-damaged-one', 'the-dAmaged-one'), 'latin1');

  await gateway.start();
  const lines = (await (await gateway.admin('/dlq/export')).text()).trim().split('\n');
  expect(lines.map((line) => atob(JSON.parse(line).payload))).toEqual(['first', 'last']);
  expect((await health(gateway)).causes).toEqual(['store_set_aside']);
  await gateway.adminJson('/dlq/purge', { json: { confirm_purge_all: true } });
  expect((await gateway.adminJson('/dlq')).count).toBe(0);
});
