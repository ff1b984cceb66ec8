import { readFileSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { parse } from 'yaml';
import { type GatewayProcess, type Loose, startGateway } from '../../support/gateway.ts';
import { connectMqtt } from '../../support/mqtt.ts';
import { startRedis } from '../../support/redis.ts';
import { cleanUp } from '../../support/scratch.ts';
import { openStream } from '../../support/sse.ts';
import {
  distinct,
  mosquitto,
  numbers,
  part,
  proxyTo,
  publishAll,
  subscribe,
  waitForPart,
} from '../../support/uplink.ts';
import { waitFor } from '../../support/wait.ts';

/** Starts a shipped example, with each server that it names replaced by a loopback port. */
async function runExample(
  name: string,
  ports: { mqtt?: number; redis?: number },
  env: NodeJS.ProcessEnv = {},
  edit = (text: string) => text,
) {
  const text = readFileSync(new URL(`../../../examples/${name}.yaml`, import.meta.url), 'utf8')
    .replace(/tcp:\/\/[\w.]+:1883/, `tcp://127.0.0.1:${ports.mqtt}`)
    .replace(/[\w.]+:6379/, `127.0.0.1:${ports.redis}`);
  const config = parse(edit(text));
  const gateway = await startGateway({ ...config, broker: config.broker && {} }, { env });
  await gateway.waitUntilSubscribed();
  return gateway;
}

async function redisPort() {
  const { port, stop } = await startRedis();
  cleanUp(stop);
  return port;
}

test('mqtt-in streams what is published to an external broker', async () => {
  const { port } = await mosquitto();
  const gateway = await runExample('mqtt-in', { mqtt: port });
  const stream = await openStream(`${gateway.url}/events/sensors`);
  await publishAll(await connectMqtt(port), ['{"value": 4.5}'], 'sensors/shed');
  expect(await stream.waitForMessages(1)).toMatchObject([{ subject: 'sensors/shed', payload: { value: 4.5 } }]);
});

test('redis-history answers for what was published', async () => {
  const env = { HISTORY_KEY: 'a-key-for-the-history' };
  const gateway = await runExample('redis-history', { redis: await redisPort() }, env);
  await publishAll(await connectMqtt(gateway.mqttPort), ['{"value": 4.5}'], 'sensors/shed');
  const ask = () =>
    fetch(`${gateway.url}/api/v1/history/readings?subject=sensors/shed&since=1h&token=${env.HISTORY_KEY}`);
  await expect
    .poll(async () => (await ask()).json(), { timeout: 30_000 })
    .toMatchObject({ messages: [{ payload: { value: 4.5 } }] });
});

test('mqtt-uplink, made to mirror the same topics both ways, delivers each message once on each side', async () => {
  const { port } = await mosquitto();
  const mirror = (text: string) =>
    text.replace(/commands\/.*\/#/, 'sensors/#').replace(/sites\/.*\/{subject}/, '{subject}');
  const edge = await runExample('mqtt-uplink', { mqtt: port }, { SITE: 'north' }, mirror);
  const [central, local] = [await subscribe(port), await subscribe(edge.mqttPort)];
  for (const [index, side] of [central, local, central, local].entries()) {
    await publishAll(side, [String(index + 1)]);
    await Promise.all([central.waitForMessages(index + 1), local.waitForMessages(index + 1)]);
  }
  expect([central.payloads(), local.payloads()]).toEqual([numbers(4), numbers(4)]);
});

describe('beyond one box', () => {
  test('edge gateways forward to a central broker, through an outage, and more gateways fan out from it', async () => {
    const { port } = await mosquitto();
    const link = await proxyTo(port);
    const [north, south, ...fronts] = await Promise.all([
      runExample('mqtt-uplink', { mqtt: link.port }, { SITE: 'north' }),
      runExample('mqtt-uplink', { mqtt: port }, { SITE: 'south' }),
      runExample('central-streams', { mqtt: port }, { NODE: 'a' }),
      runExample('central-streams', { mqtt: port }, { NODE: 'b' }),
    ]);
    const streams = await Promise.all(fronts.map(({ url }) => openStream(`${url}/events/sites`)));
    const operator = await subscribe(port, 'status/#');
    const device = await subscribe(north.mqttPort, 'commands/#');

    link.cut();
    expect(await operator.waitForMessages(1)).toMatchObject([{ topic: 'status/north' }]);
    await publishAll(operator, ['open'], 'commands/north/vent');
    await publishAll(device, numbers(200));
    await publishAll(await connectMqtt(south.mqttPort), numbers(200));
    await Promise.all(streams.map((stream) => stream.waitForMessages(200)));
    link.restore();

    const [first, second] = await Promise.all(streams.map((stream) => stream.waitForMessages(400)));
    for (const site of ['north', 'south']) {
      const readings = first.filter(({ subject }) => subject === `sites/${site}/sensors/a`);
      expect(readings.map(({ payload }) => String(payload))).toEqual(numbers(200));
    }
    expect(second.map(({ id }) => id)).toEqual(first.map(({ id }) => id));
    expect(await device.waitForMessages(1)).toMatchObject([{ topic: 'commands/north/vent' }]);
  });

  test('two gateways split one feed by a shared subscription, and one that is killed loses none of its share', async () => {
    const ports = { mqtt: (await mosquitto()).port, redis: await redisPort() };
    const [a, b] = await Promise.all(['a', 'b'].map((NODE) => runExample('central-archive', ports, { NODE })));
    const publisher = await connectMqtt(ports.mqtt);
    const taken = async (gateway: GatewayProcess) => (await part(gateway, 'sites-in')).counters.receiver_messages_total;
    const archived = async () =>
      (await a.adminJson('/api/v1/history/history?subject=sites/north')).messages.map(({ payload }: Loose) =>
        String(payload),
      );

    await publishAll(publisher, numbers(200), 'sites/north');
    await waitFor(async () => (await archived()).length >= 200);
    expect((await archived()).toSorted()).toEqual(numbers(200).toSorted());
    expect([await taken(a), await taken(b)]).toEqual([100, 100]);

    await b.kill();
    await publishAll(publisher, numbers(200, 201), 'sites/north');
    await waitForPart(a, 'sites-in', ({ counters }) => counters.receiver_messages_total >= 200);
    await b.restart();
    await waitFor(async () => distinct(await archived()).length === 400);
  });
});
