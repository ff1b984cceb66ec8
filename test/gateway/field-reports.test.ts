// Ways in which gateways and brokers are known to fail their users, tried on the whole program.

import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { type GatewayProcess, shippedConfig, startGateway } from '../support/gateway.ts';
import { connectMqtt } from '../support/mqtt.ts';
import { openStream } from '../support/sse.ts';
import { waitFor } from '../support/wait.ts';

const SMALL_HEAP = { nodeArgs: ['--max-old-space-size=64'] };
const numbers = (count: number) => [...Array(count).keys()];

async function publishAll(gateway: GatewayProcess, topic: string, payloads: string[]) {
  const device = await connectMqtt(gateway.mqttPort);
  for (let at = 0; at < payloads.length; at += 500) {
    await Promise.all(payloads.slice(at, at + 500).map((payload) => device.publishAsync(topic, payload, { qos: 1 })));
  }
}

test('an MQTT subscriber that stops reading is dropped, and the streams go on meanwhile', async () => {
  const gateway = await startGateway(shippedConfig());
  const stream = await openStream(`${gateway.url}/events/other`);
  const frozen = await connectMqtt(gateway.mqttPort, { clientId: 'frozen', keepalive: 0 });
  await frozen.subscribeAsync('#');
  frozen.stream.unpipe().pause();
  const device = await connectMqtt(gateway.mqttPort);
  const wasDropped = () => gateway.logs.some((line) => line.client_id === 'frozen' && line.cause === 'slow_client');
  for (let sent = 1; !wasDropped(); sent++) {
    await device.publishAsync('camera', Buffer.alloc(500_000), { qos: 1 });
    await device.publishAsync('sensors/door', String(sent), { qos: 1 });
    await stream.waitForMessages(sent);
  }
  expect([device.connected, stream.closed, stream.named('gap')]).toEqual([true, false, []]);
});

test('100,000 messages for an absent subscriber fit a small heap, and each is kept or counted as dropped', async () => {
  const gateway = await startGateway({ broker: { max_backlog_size: '2MiB' } }, SMALL_HEAP);
  const absent = await connectMqtt(gateway.mqttPort, { clientId: 'absent', clean: false, protocolVersion: 4 });
  await absent.subscribeAsync('t', { qos: 1 });
  await absent.endAsync();
  await publishAll(gateway, 't', numbers(100_000).map(String));
  await waitFor(async () => {
    const [{ backlog, backlog_bytes }] = (await gateway.adminJson('/broker/sessions')).sessions;
    const [, dropped] = /broker_dropped_total\{.*backlog_full.*\} (\d+)/.exec(
      await (await gateway.admin('/metrics')).text(),
    );
    return backlog_bytes <= 2 << 20 && backlog + Number(dropped) === 100_000;
  });
});

test.each(['auto', 'node'])(
  '10,000 events reach a slow reader whole, once, or as a gap (%s engine)',
  async (engine) => {
    const gateway = await startGateway({ ...shippedConfig(), http: { engine } }, SMALL_HEAP);
    const stream = await openStream(`${gateway.url}/events/other`);
    const pad = 'x'.repeat(2500);
    const events = numbers(10_000).map((n) => JSON.stringify({ n, pad }));
    let slow = true;
    stream.response.on('data', () => slow && sleep(20, stream.response.pause()).then((response) => response.resume()));
    await publishAll(gateway, 'sensors/n', events);
    slow = false;
    await waitFor(async () => {
      await publishAll(gateway, 'sensors/n', ['{"n":10000}']);
      return stream.messages().at(-1).payload.n === 10_000;
    });

    let [last, afterGap] = [-1, false];
    for (const { event, data } of stream.events) {
      if (event === 'gap') afterGap = true;
      if (event !== 'message' || last === 10_000) continue;
      const { n } = data.payload;
      if (!(afterGap ? n > last : n === last + 1) || (n < 10_000 && data.payload.pad !== pad))
        expect.fail(`${n} after ${last}`);
      [last, afterGap] = [n, false];
    }
    expect(last).toBe(10_000);
  },
);

test('what real devices send reaches a stream as it was sent, and a rule on a field passes over what is not JSON', async () => {
  const devices = numbers(3000).map((n) => ({ friendly_name: `lamp ${n}`, definition: 'd'.repeat(70) }));
  const json = (text: string) => [text, `"payload":${text}}`];
  const text = (text: string) => [text, `"encoding":"text","payload":${JSON.stringify(text)}}`];
  const bytes = (hex: string) => {
    const payload = Buffer.from(hex, 'hex');
    return [payload, `"encoding":"base64","payload":"${payload.toString('base64')}"}`];
  };
  const samples = Object.entries({
    'zigbee2mqtt/Küche/Fenster links': json('{"contact":false,"battery":null}'),
    'zigbee2mqtt/bridge/devices': json(JSON.stringify(devices)),
    'tele/boiler/SENSOR': json('{"Time":"1970-01-01T00:00:09","DS18B20-1":{"t":61.50}}'),
    'tele/unplugged/SENSOR': text('{"t":nan}'),
    'cmnd/boiler/POWER': text(''),
    'loft/sensor/damp/state': text('None'),
    'loft/debug': text('\x1b[0;36m[D][wifi]: ready\x1b[0m\r\n'),
    'shelly-9/events/rpc': json('{"params":{"switch:0":{"apower":4.2}}}'),
    'v3/farm@ttn/devices/gate/up': json('{"uplink_message":{"frm_payload":"AQID"}}'),
    'spBv1.0/Hall B/NDATA/press': bytes('08c0b2cd3b12'),
    'plc/counter': json('{"n":9007199254740993}'),
    'plc/padded': text('+007.50\0'),
    'plc/latin-1': bytes('3231b043'),
    'plc/raw': bytes('00fffe0a'),
    '/plc//bom': ['\uFEFF{\r\n"a":1}', '"payload":{"a":1}}'],
  });
  const config = shippedConfig();
  config.receivers[0].topics = [{ topic: '#', qos: 1 }];
  config.routes[0].resolver.rules = [
    { binding_id: 'to-temperature', match: [{ field: '$.t', operator: 'lt', value: 9 }] },
  ];
  const gateway = await startGateway(config);
  const stream = await openStream(`${gateway.url}/events/other`);
  const device = await connectMqtt(gateway.mqttPort, { protocolVersion: 4 });
  for (const [topic, [payload]] of samples)
    await device.publishAsync(topic, payload, { qos: 1, retain: payload.length > 300_000 });
  await stream.waitForMessages(samples.length);
  expect(
    stream.named('message').map(({ data, text }) => [data.subject, text.slice(text.search(/"(encoding|payload)"/))]),
  ).toEqual(samples.map(([topic, [, written]]) => [topic, written]));

  await device.subscribeAsync('zigbee2mqtt/#');
  expect((await device.waitForMessages(1))[0].payload.length).toBeGreaterThan(300_000);
  expect((await gateway.adminJson('/dlq')).count).toBe(0);
});
