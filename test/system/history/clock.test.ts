import { expect, test } from 'vitest';
import { DAY, importInto, readingsOf, sensor, valuesOf } from '../../history/support.ts';
import { startGateway } from '../../support/gateway.ts';
import { connectMqtt } from '../../support/mqtt.ts';
import { waitFor } from '../../support/wait.ts';
import { steppedClock } from '../operate/stepped-clock.ts';

test('readings from before the clock was set get their true time, and no step deletes any', async () => {
  const { step, env } = steppedClock();
  const old = sensor(6000, Date.now() - 2 * DAY - 3_600_000);
  step((-2 * DAY) / 1000);
  const gateway = await startGateway({ broker: {}, history: { keep: '30d' } }, { env });
  await importInto(gateway, 'shed', old);
  const publish = async (value: number) =>
    (await connectMqtt(gateway.mqttPort, { reconnectPeriod: 0 })).publishAsync('shed', `${value}`, { qos: 1 });
  const before = Date.now();
  await publish(-1);
  await gateway.restart();
  await publish(-2);

  const moved = async (by: number) => {
    const { readings } = await readingsOf(gateway, {
      subject: 'shed',
      since: before + by - 5000,
      until: Date.now() + by + 5000,
    });
    return readings.map(([, value]) => value).join() === '-1,-2';
  };
  for (const by of [0, 3650 * DAY, 0]) {
    step(by / 1000);
    await waitFor(() => moved(by));
    await importInto(gateway, 'other', [[before, 1]]);
    expect((await readingsOf(gateway, { subject: 'shed', until: before - DAY })).readings).toEqual(old);
  }
  await gateway.restart();
  expect(await valuesOf(gateway, 'shed')).toHaveLength(6002);
});
