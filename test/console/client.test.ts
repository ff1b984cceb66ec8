import { expect, test } from 'vitest';
import { type ConnectOptions, connect, type StreamMessage } from '../../src/web/client/index.ts';
import { shippedConfig, startGateway } from '../support/gateway.ts';
import { connectMqtt } from '../support/mqtt.ts';
import { cleanUp } from '../support/scratch.ts';
import { TcpProxy } from '../support/tcp-proxy.ts';
import { waitFor } from '../support/wait.ts';

const KEY = 'stream-key-for-the-tests';

async function setUp(streamOptions = {}) {
  const config = shippedConfig();
  for (const sender of config.senders) Object.assign(sender.options, streamOptions);
  const gateway = await startGateway(config);
  const proxy = await TcpProxy.start(gateway.port('http'));
  cleanUp(() => proxy.close());
  const device = await connectMqtt(gateway.mqttPort);
  const publish = (topic: string, value: unknown) =>
    device.publishAsync(`sensors/${topic}`, JSON.stringify(value), { qos: 1 });

  function open(options: ConnectOptions = {}) {
    const connection = connect({ url: `http://127.0.0.1:${proxy.port}`, ...options });
    cleanUp(() => connection.close());
    const panel = (subscription: Parameters<typeof connection.subscribe>[0]) => {
      const seen: unknown[] = [];
      const note = ({ snapshot, payload }: StreamMessage) => seen.push(snapshot ? `was ${payload}` : payload);
      return { seen, stop: connection.subscribe(subscription, note) };
    };
    return { connection, panel, reaches: (state: string) => waitFor(() => connection.state === state, state) };
  }
  return { gateway, proxy, publish, open };
}

test('panels share one connection, and each gets its own snapshot and then live messages', async () => {
  const { proxy, publish, open } = await setUp({ api_key: KEY });
  await publish('temperature/a', 1);
  await publish('humidity/a', 2);
  const { panel, reaches } = open({ token: KEY });
  const all = panel('sse-temperature');
  const onlyB = panel({ stream: 'sse-temperature', topic: 'sensors/+/b' });
  const humidity = panel({ stream: 'sse-humidity', snapshot: false });
  await reaches('live');
  await publish('temperature/b', 3);
  await publish('humidity/a', 4);
  await waitFor(() => humidity.seen.length > 0 && onlyB.seen.length > 0);
  expect([all.seen, onlyB.seen, humidity.seen]).toEqual([['was 1', 3], [3], [4]]);
  expect(proxy.connections).toBe(1);
});

test('panels that come and go cost the others no message, and a late one still gets its snapshot', async () => {
  const { publish, open } = await setUp();
  await publish('humidity/a', 'damp');
  const { connection, panel, reaches } = open();
  const gaps: unknown[] = [];
  connection.onGap((gap) => gaps.push(gap));
  const first = panel('sse-temperature');
  await reaches('live');
  const numbers = Array.from({ length: 60 }, (_, n) => n);
  let late = panel('sse-other');
  for (const n of numbers) {
    await publish('temperature/a', n);
    if (n % 20 !== 0) continue;
    late.stop();
    late = panel('sse-humidity');
  }
  await waitFor(() => first.seen.length >= numbers.length && late.seen.length > 0);
  expect([first.seen, late.seen, gaps]).toEqual([numbers, ['was damp'], []]);
});

test('a silent link turns stale, and what was missed arrives once when it returns', async () => {
  const { proxy, publish, open } = await setUp({ heartbeat_interval: '1s' });
  const { panel, reaches } = open();
  const { seen } = panel('sse-temperature');
  await reaches('live');
  await publish('temperature/a', 1);
  await waitFor(() => seen.length === 1);
  proxy.freeze();
  await publish('temperature/a', 2);
  await reaches('stale');
  proxy.restore();
  await reaches('live');
  expect(seen).toEqual([1, 2]);
});

test('after a restart it announces a gap and carries on', async () => {
  const { gateway, open } = await setUp();
  const { connection, panel, reaches } = open();
  const { seen } = panel('sse-temperature');
  const gap = new Promise((resolve) => connection.onGap(resolve));
  await reaches('live');
  await gateway.restart();
  expect(await gap).toMatchObject({ reason: 'unknown_id' });
  await reaches('live');
  await (await connectMqtt(gateway.mqttPort)).publishAsync('sensors/temperature/a', '5');
  await waitFor(() => seen.includes(5));
});

test('a wrong key is refused with its cause, and a pattern filters', async () => {
  const { publish, open } = await setUp({ api_key: KEY });
  const wrong = open({ token: 'not-the-key' });
  wrong.panel('sse-temperature');
  await wrong.reaches('refused');
  expect(await new Promise((resolve) => wrong.connection.onState((_, cause) => resolve(cause)))).toContain('API key');
  expect(() => wrong.panel({ stream: 'a', topic: 'a#' })).toThrow('not an MQTT topic filter');

  const { panel, reaches } = open({ token: KEY, q: { __match__: 'greater-than', value: 5 } });
  const { seen } = panel('sse-temperature');
  await reaches('live');
  for (const value of [1, 9]) await publish('temperature/a', value);
  await waitFor(() => seen.length > 0);
  expect(seen).toEqual([9]);
});

test('it waits for a full stream to have room', async () => {
  const { open } = await setUp({ max_clients: 1 });
  const [first, second] = [open(), open()];
  first.panel('sse-temperature');
  await first.reaches('live');
  second.panel('sse-temperature');
  await second.reaches('stale');
  first.connection.close();
  await second.reaches('live');
  expect(first.connection.state).toBe('closed');
});
