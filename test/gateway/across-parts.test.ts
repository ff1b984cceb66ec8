import amqplib from 'amqplib';
import { expect, test } from 'vitest';
import { shippedConfig, startGateway } from '../support/gateway.ts';
import { connectMqtt } from '../support/mqtt.ts';
import { cleanUp } from '../support/scratch.ts';
import { freePort } from '../support/server-process.ts';
import { openStream } from '../support/sse.ts';
import { TcpProxy } from '../support/tcp-proxy.ts';
import { waitFor } from '../support/wait.ts';

const RETAIN = { qos: 1, retain: true };

async function snapshot(gateway, name) {
  const stream = await openStream(`${gateway.url}/events/${name}?snapshot=1&ready=1`);
  await stream.waitForEvent('heartbeat');
  return stream.named('snapshot').map(({ data }) => data.payload);
}

test('clearing a retained value removes it from the stream that a payload rule had chosen', async () => {
  const config = shippedConfig();
  config.routes[0].resolver.rules[0].match = [{ field: '$', operator: 'gt', value: 0 }];
  const gateway = await startGateway(config);
  const sensor = await connectMqtt(gateway.mqttPort);
  await sensor.publishAsync('sensors/level', '1', RETAIN);
  expect(await snapshot(gateway, 'temperature')).toEqual([1]);
  await sensor.publishAsync('sensors/level', '', RETAIN);
  expect(await snapshot(gateway, 'temperature')).toEqual([]);
});

test('a stream that a reload adds starts with the retained values that it would have got', async () => {
  const config = shippedConfig();
  const gateway = await startGateway(config);
  await (await connectMqtt(gateway.mqttPort)).publishAsync('sensors/level', '7', RETAIN);
  config.senders.push({ id: 'all', transport: 'http', options: { path: '/events/all' } });
  config.bindings.push({ id: 'to-all', sender_id: 'all' });
  config.routes.push({ id: 'all', receiver_id: 'sensor-in', bindings: ['to-all'] });
  await gateway.reload(config);
  expect([await snapshot(gateway, 'all'), await snapshot(gateway, 'other')]).toEqual([[7], [7]]);
});

test.each(['max_bytes', 'max_total_bytes'])('health shows a queue at its %s until it has room again', async (cap) => {
  const gateway = await startGateway({ broker: {}, queues: { [cap]: '64KiB' } });
  const causes = async () => (await gateway.adminJson('/api/v1/monitor/health')).causes;
  const client = await connectMqtt(gateway.mqttPort);
  const publish = () => client.publishAsync('$queue/jobs', Buffer.alloc(40_000), { qos: 1 });
  await publish();
  expect(await causes()).toEqual([]);
  await expect(publish()).rejects.toMatchObject({ code: 0x97 });
  expect(await causes()).toEqual(['store_full']);
  await gateway.adminJson('/queues/jobs/messages', { method: 'DELETE' });
  await waitFor(async () => (await causes()).length === 0);
});

test('a reload can move ports between listeners, and one that fails half way puts them back', async () => {
  const [http, first, second] = [await freePort(), await freePort(), await freePort()];
  const config = (mqtt, amqp) => ({
    http: { listen: `127.0.0.1:${http}` },
    broker: { listen: `127.0.0.1:${mqtt}`, amqp091_listen: `127.0.0.1:${amqp}` },
  });
  const gateway = await startGateway(config(first, second));
  await gateway.reload(config(second, first));
  const stranger = await TcpProxy.start(1);
  cleanUp(() => stranger.close());
  await expect(gateway.reload(config(first, stranger.port))).rejects.toThrow('already in use');
  expect((await connectMqtt(second)).connected).toBe(true);
  await (await amqplib.connect(`amqp://127.0.0.1:${first}`)).close();
});

test('large payloads arrive whole by every path, although their memory is used again', async () => {
  const gateway = await startGateway(shippedConfig());
  const read = (query) => openStream(`${gateway.url}/events/temperature?ready=1&${query}`);
  const readers = await Promise.all(['', 'throttle=200ms', 'q={"n":{"__match__":"regex","value":"^[0-9]"}}'].map(read));
  const subscriber = await connectMqtt(gateway.mqttPort);
  const heard = [];
  await subscriber.on('message', (_, payload) => heard.push(JSON.parse(payload))).subscribeAsync('#', { qos: 1 });
  const sent = Array.from({ length: 60 }, (_, n) => ({ n: String(n), pad: `${n % 10}`.repeat(20_000) }));
  const sensor = await connectMqtt(gateway.mqttPort);
  for (const [n, reading] of sent.entries())
    await sensor.publishAsync(`sensors/temperature/${n}`, JSON.stringify(reading), { qos: n % 2, retain: n % 3 === 0 });

  await waitFor(() => heard.length === 60 && readers.every((reader) => reader.named('message').length === 60));
  const late = await connectMqtt(gateway.mqttPort);
  const retained = [];
  await late.on('message', (_, payload) => retained.push(JSON.parse(payload))).subscribeAsync('#');
  await waitFor(() => retained.length === 20);
  const inOrder = (readings) => readings.sort((a, b) => a.n - b.n);
  for (const reader of readers) expect(inOrder(reader.named('message').map(({ data }) => data.payload))).toEqual(sent);
  expect([heard, inOrder(await snapshot(gateway, 'temperature'))]).toEqual([sent, sent]);
  expect(inOrder(retained)).toEqual(sent.filter((_, n) => n % 3 === 0));
});
