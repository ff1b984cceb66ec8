import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { health, numbers, publish } from '../operate/support.ts';
import { startGateway } from '../support/gateway.ts';
import { connectMqtt } from '../support/mqtt.ts';
import { scratchDir } from '../support/scratch.ts';
import { DAY, importInto, readingsOf, sensor, valuesOf } from './support.ts';

test('a backup taken while readings arrive replaces the history of a running gateway, which records on', async () => {
  const [site, spare] = await Promise.all([1, 2].map(() => startGateway({ broker: {}, history: {} })));
  const imported = sensor(20_000, Date.now() - 3 * DAY);
  await importInto(site, 'old', imported);
  await publish(spare, 'its-own', '1');

  const device = await connectMqtt(site.mqttPort);
  let count = 0;
  const measure = () => device.publishAsync('live', String(count++), { qos: 1 });
  while (count < 100) await measure();
  const file = join(scratchDir(), 'site.backup');
  let saved: { code: number } | undefined;
  void site.cli(['backup', file]).then((result) => {
    saved = result;
  });
  while (!saved) await Promise.all([measure(), sleep(5)]);
  expect(saved).toMatchObject({ code: 0 });
  expect(await valuesOf(site, 'live')).toEqual(numbers(count).map(Number));

  expect(await spare.cli(['restore', file, '--restart'])).toMatchObject({ code: 0, stderr: '' });
  spare.ready = spare.logs.findLast(({ msg }) => msg === 'ready');
  const { series } = await spare.adminJson('/api/v1/series');
  expect(series.map(({ subject }) => subject).sort()).toEqual(['live', 'old']);
  expect((await readingsOf(spare, { subject: 'old', limit: 100_000 })).readings).toEqual(imported);
  const restored = await valuesOf(spare, 'live');
  expect(restored).toEqual(numbers(Math.max(100, restored.length)).map(Number));

  await publish(spare, 'live', '-1');
  expect(await valuesOf(spare, 'live')).toEqual([...restored, -1]);
  expect((await health(spare)).status).toBe('ok');
});
