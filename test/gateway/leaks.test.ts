import { once } from 'node:events';
import amqplib from 'amqplib';
import rhea from 'rhea';
import { expect, test } from 'vitest';
import { soakConfig } from '../../scripts/soak/config.ts';
import type { Relay } from '../../scripts/soak/relays.ts';
import { type GatewayProcess, prepareGateway, startGateway } from '../support/gateway.ts';
import { heapCensus } from '../support/heap-census.ts';
import { DUMMY_LOGIN } from '../support/moto.ts';
import { connectMqtt } from '../support/mqtt.ts';
import { freePort } from '../support/server-process.ts';
import { openStream } from '../support/sse.ts';

const ROUNDS = 20;
/** Their counts also move as code is compiled, caches fill and timers run out. A leak shows in what they hold. */
const isBuiltIn = (name: string) => name in globalThis || name === 'Timeout' || name.startsWith('system /');

/** The other transports, each to a port on which nothing listens. */
function absentRelays(port: number): Relay[] {
  const at = `127.0.0.1:${port}`;
  const sqs = { ...DUMMY_LOGIN, queue_url: `http://${at}/1/relay`, endpoint: `http://${at}` };
  const toSqs = (seconds: number) => ({ transport: 'sqs', options: { ...sqs, timeout: `${seconds}s` } });
  return [
    { id: 'sqs', sender: toSqs, receiver: toSqs },
    {
      id: 'amqp091',
      session: { broker_url: `amqp://${at}` },
      sender: (seconds) => ({ session_id: 'amqp091', options: { sender: { timeout: `${seconds}s` } } }),
      receiver: (seconds) => ({ session_id: 'amqp091', options: { receiver: { queue_name: `q${seconds}` } } }),
      address: 'relay',
    },
  ];
}

/** Clients of each protocol come, do a little and go. */
async function visit(gateway: GatewayProcess) {
  const stream = await openStream(`${gateway.url}/live?topic=flood/%23`);
  const device = await connectMqtt(gateway.mqttPort);
  await device.subscribeAsync(['flood/#', '$share/mqtt/$queue/jobs'], { qos: 1 });
  for (const topic of ['flood/a', '$queue/jobs']) await device.publishAsync(topic, '{"n":1}', { qos: 1 });
  await stream.waitForMessages(1);
  const old = await amqplib.connect(`amqp://127.0.0.1:${gateway.port('amqp091')}`, { noDelay: true });
  const group = { noAck: true, arguments: { 'x-consumer-group': 'amqp091' } };
  await (await old.createChannel()).consume('$queue/jobs', () => {}, group);
  const current = rhea.create_container().connect({ host: '127.0.0.1', port: gateway.port('amqp10') });
  await once(current.open_receiver({ source: '$queue/jobs', properties: { 'consumer-group': 'amqp10' } }), 'message');
  stream.close();
  current.close();
  await Promise.all([device.endAsync(), old.close(), once(current, 'connection_close')]);
}

test('replaced configs and departed clients leave nothing in memory', { timeout: 120_000 }, async () => {
  const { mqttPort: broker } = await startGateway({ broker: {} });
  const [http, mqtt, amqp091, amqp10, absent] = await Promise.all([
    freePort(),
    freePort(),
    freePort(),
    freePort(),
    freePort(),
  ]);
  const others = { upstream: broker, central: broker, centre: broker, redis: absent, webhook: absent };
  const config = (edition: number) => ({
    ...soakConfig(edition, { http, mqtt, amqp091, amqp10, ...others }, absentRelays(absent)),
    bridge: { drain_timeout: '100ms' },
  });
  const census = heapCensus();
  const gateway = await prepareGateway(config(0), census).start();
  let edition = 0;
  const countAfter = async (rounds: number) => {
    for (let round = 0; round < rounds; round++) {
      await visit(gateway);
      await gateway.reload(config(++edition));
    }
    // The console keeps its last few messages until somebody asks.
    expect((await gateway.admin('/topics')).status).toBe(200);
    return census.count(gateway);
  };

  const before = await countAfter(3);
  const after = await countAfter(ROUNDS);
  expect(after.get('MqttSession')).toBeGreaterThanOrEqual(3);
  const growth = [...after].map(([name, count]) => [name, count - (before.get(name) ?? 0)] as const);
  expect(growth.filter(([name, more]) => more >= ROUNDS * 0.75 && !isBuiltIn(name))).toEqual([]);
});
