import { expect, test } from 'vitest';
import { importInto, sensor, valuesOf } from '../../history/support.ts';
import { connectMqtt } from '../../support/mqtt.ts';
import { gatewayOnSmallDisk } from '../operate/small-disk.ts';

test('on a full disk readings wait in memory, and are stored once there is room', async () => {
  const { gateway, disk } = await gatewayOnSmallDisk({ broker: {}, history: {} });
  await gateway.start();
  const causes = async () => (await gateway.adminJson('/status')).health.causes.map(({ code }) => code);
  await importInto(gateway, 'shed', [[Date.now() - 1000, 1]]);
  disk.fill();
  const large = sensor(40_000, Date.now() - 400_000_000);
  await expect(importInto(gateway, 'old', large)).rejects.toThrow('503');
  await (await connectMqtt(gateway.mqttPort)).publishAsync('shed', '2', { qos: 1 });
  expect(await causes()).toContain('history_not_stored');
  expect(await valuesOf(gateway, 'shed')).toEqual([1, 2]);

  disk.free();
  await gateway.restart();
  expect(await valuesOf(gateway, 'shed')).toEqual([1, 2]);
  expect((await gateway.adminJson('/api/v1/series?subject=old')).series[0].count).toBe(40_000);
  expect(await causes()).toEqual([]);
});
