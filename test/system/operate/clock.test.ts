import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { publish, streamsConfig, verdict } from '../../operate/support.ts';
import { type Loose, startGateway } from '../../support/gateway.ts';
import { connectMqtt } from '../../support/mqtt.ts';
import { openStream } from '../../support/sse.ts';
import { steppedClock } from './stepped-clock.ts';

const HOUR = 3600;
const DAY = 24 * HOUR;
/** Long enough for the broker's once-a-second checks to meet the new time. */
const SWEEP_MS = 1500;

test('steps of -1 hour and +30 days drop no client, reuse no id and expire nothing', async () => {
  const { step, env } = steppedClock();
  const gateway = await startGateway(streamsConfig(['a']), { env });
  const stream = await openStream(`${gateway.url}/events/a`);
  const device = await connectMqtt(gateway.mqttPort, { keepalive: 60 });
  const absentee = { clientId: 'absentee', clean: false, properties: { sessionExpiryInterval: 600 } };
  const leaving = await connectMqtt(gateway.mqttPort, absentee);
  await leaving.subscribeAsync('orders/#', { qos: 1 });
  await leaving.endAsync();
  const shortLived = { qos: 1, retain: true, properties: { messageExpiryInterval: 600 } } as const;
  await device.publishAsync('orders/1', 'waiting', shortLived);

  const offsets = [0, -HOUR, 30 * DAY, 0];
  for (const [index, offset] of offsets.entries()) {
    step(offset);
    const { clock } = await gateway.adminJson('/system');
    expect(Math.abs(Date.parse(clock.now) - Date.now() - offset * 1000)).toBeLessThan(60_000);
    if (offset !== 0) await sleep(SWEEP_MS);
    await device.publishAsync('sensors/a/x', String(index), { qos: 1 });
    await device.publishAsync('sensors/lost', String(index), { qos: 1 });
    const applied = await verdict(gateway, () => gateway.writeConfig(streamsConfig(['a', `s${index}`])));
    expect(applied.msg).toBe('config applied');
  }
  await stream.waitForMessages(offsets.length);
  expect([stream.closed, device.connected, stream.named('gap')]).toEqual([false, true, []]);

  // A Pi with no battery also boots at the wrong time.
  await gateway.stop();
  step(30 * DAY);
  await gateway.start();
  await gateway.stop();
  step(-HOUR);
  await gateway.start();
  const later = await openStream(`${gateway.url}/events/a`);
  await publish(gateway, 'sensors/a/x', '4');
  await publish(gateway, 'sensors/lost', '4');
  await later.waitForMessages(1);
  const events = [...stream.named('message'), ...later.named('message')];
  expect(new Set(events.flatMap(({ id, data }) => [`event ${id}`, data.id])).size).toBe(10);

  const letters = (await (await gateway.admin('/dlq/export')).text())
    .trim()
    .split('\n')
    .map((line): Loose => JSON.parse(line));
  expect(letters.map(({ payload }) => atob(payload))).toEqual(['0', '1', '2', '3', '4']);
  expect(new Set(letters.map(({ id }) => id)).size).toBe(5);

  const back = await connectMqtt(gateway.mqttPort, absentee);
  await back.waitForMessages(1);
  const newcomer = await connectMqtt(gateway.mqttPort);
  await newcomer.subscribeAsync('orders/#');
  await newcomer.waitForMessages(1);
  expect([back.payloads(), newcomer.payloads()]).toEqual([['waiting'], ['waiting']]);
});
