import { expect, test } from 'vitest';
import { startGateway } from '../../support/gateway.ts';
import { startInflux } from '../../support/influx.ts';
import { connectMqtt } from '../../support/mqtt.ts';
import { cleanUp, scratchDir } from '../../support/scratch.ts';
import { freePort, spawnServer } from '../../support/server-process.ts';
import { openStream } from '../../support/sse.ts';
import { waitFor } from '../../support/wait.ts';

const ODD = 'a b,c=d"e\\';
const FORGERY = 'x"\nforged value=1 1\\';

/** Publishes readings while nothing listens on the port, and restarts the gateway. Gives the events of a stream. */
async function collectInOutage(webhook: string) {
  const to = [{ webhook, format: 'influx', gzip: true }, { stream: '/events/all' }];
  const config = { broker: {}, flows: [{ from: 'in/#', to }] };
  const gateway = await startGateway(config);
  const stream = await openStream(`${gateway.url}/events/all`);
  const client = await connectMqtt(gateway.mqttPort);
  const publish = (topic: string, payload: string) => client.publishAsync(topic, payload, { qos: 1 });
  await Promise.all(Array.from({ length: 300 }, (_, index) => publish('in/t', String(index / 2))));
  await publish(`in/${ODD}`, JSON.stringify({ [ODD]: 1, note: FORGERY, nested: { on: true } }));
  // The second is another type, which InfluxDB refuses.
  for (const payload of ['{"v":1}', '{"v":"high"}', '{"v":3}']) await publish('in/mixed', payload);
  const events = await stream.waitForMessages(304);
  await gateway.stop();
  return { gateway, expected: events.slice(0, 300).map(({ ts, payload }) => [ts, payload]) };
}

test('InfluxDB gets every reading with its own time after an outage, and text stays text', async () => {
  const port = await freePort();
  const { gateway, expected } = await collectInOutage(`http://127.0.0.1:${port}/write?db=site`);
  const query = await startInflux(port);
  await query('CREATE DATABASE site');
  await gateway.restart();
  const letters = await waitFor(async () => {
    const { messages } = await gateway.adminJson('/dlq/messages');
    return messages.length > 0 && messages;
  });
  await waitFor(async () => (await query('SELECT v FROM "in/mixed"'))[0].values.length === 2);
  expect(letters).toMatchObject([{ error_code: 'HTTP_400', reason: expect.stringContaining('field type conflict') }]);
  expect((await query('SELECT value FROM "in/t"'))[0].values).toEqual(expected);
  expect((await query('SHOW MEASUREMENTS'))[0].values.flat()).toEqual(['in/a b,c=d_e_', 'in/mixed', 'in/t']);
  const [{ columns, values }] = await query('SELECT * FROM /^in.a/');
  expect(columns).toEqual(['time', 'a b,c=d_e_', 'nested_on', 'note']);
  expect(values[0].slice(1)).toEqual([1, true, FORGERY.replace('\n', '\\n')]);
});

test('VictoriaMetrics does too', async () => {
  const address = `127.0.0.1:${await freePort()}`;
  const { gateway, expected } = await collectInOutage(`http://${address}/write`);
  const command = ['victoria-metrics', `-httpListenAddr=${address}`, `-storageDataPath=${scratchDir()}`];
  cleanUp((await spawnServer(command, /starting (http )?server at/)).kill);
  await gateway.restart();
  const series = await waitFor(async () => {
    await fetch(`http://${address}/internal/force_flush`);
    const text = await (await fetch(`http://${address}/api/v1/export?match[]={__name__!=""}`)).text();
    const all = text
      .trim()
      .split('\n')
      .map((line) => JSON.parse(line));
    const points = all.reduce((sum, { values }) => sum + values.length, 0);
    return points >= 306 && Object.fromEntries(all.map((one) => [one.metric.__name__, one]));
  });
  const odd = ['a b,c=d_e_', 'nested_on', 'note'].map((field) => `in/a b,c=d_e__${field}`);
  expect(Object.keys(series).sort()).toEqual([...odd, 'in/mixed_v', 'in/t_value']);
  const { timestamps, values } = series['in/t_value'];
  expect(timestamps.map((time, index) => [time, values[index]]).sort((a, b) => a[1] - b[1])).toEqual(expected);
  expect((await gateway.adminJson('/dlq/messages')).messages).toEqual([]);
});
