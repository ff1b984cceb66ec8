import type { ConsumeMessage } from 'amqplib';
import { Redis } from 'ioredis';
import type { MqttClient } from 'mqtt';
import { ignore } from '../../src/core/waiting.ts';
import { connectMqtt, forever, withAmqp10, withAmqp091 } from './clients.ts';
import type { Ledger, Reading } from './ledger.ts';
import type { Site } from './site.ts';
import { StreamReader } from './stream-reader.ts';

const DEVICES = ['device', 'legacy'];
const ROUTED = [...DEVICES, 'post', 'feed'];
const STREAMED = [...ROUTED, 'flood'];
const QUEUED = [...ROUTED, 'job', 'job091', 'job10'];

const parse = (payload: unknown): Reading => JSON.parse(String(payload));

export interface Destinations {
  streams: StreamReader[];
  /** The subscriber at the central broker. */
  collector: MqttClient;
}

export async function startDestinations(
  { gateway, central, redis, relays, ports }: Site,
  ledger: Ledger,
): Promise<Destinations> {
  const subscriber = async (
    name: string,
    sources: string[],
    port: number,
    filter: string,
    persistent = false,
  ): Promise<MqttClient> => {
    const account = ledger.open(name, sources);
    const session = persistent ? { clientId: name, clean: false, properties: { sessionExpiryInterval: 3600 } } : {};
    const client = connectMqtt(port, session).on('message', (_topic, payload) => account.see(parse(payload)));
    await client.subscribeAsync(filter, { qos: 1 });
    return client;
  };
  await subscriber('persistent MQTT subscriber', DEVICES, ports.mqtt, 'device/#', true);
  await subscriber('queue group over MQTT', QUEUED, ports.mqtt, '$share/mqtt/$queue/jobs');
  for (const { id } of relays)
    await subscriber(`out and back through ${id}`, ['relay'], ports.mqtt, `back/${id}`, true);
  const collector = await subscriber(
    'central broker, by outbox',
    [...ROUTED, 'bulk', 'meter'],
    central.port,
    'readings',
  );

  const overAmqp091 = ledger.open('queue group over AMQP 0.9.1', QUEUED);
  withAmqp091(ports.amqp091, (channel) => {
    const take = (message: ConsumeMessage | null): void => {
      if (!message) return;
      overAmqp091.see(parse(message.content));
      channel.ack(message);
    };
    return channel.consume('$queue/jobs', take, { arguments: { 'x-consumer-group': 'amqp091' } });
  });

  const overAmqp10 = ledger.open('queue group over AMQP 1.0', QUEUED);
  withAmqp10(ports.amqp10, (connection) =>
    connection
      .open_receiver({ source: '$queue/jobs', properties: { 'consumer-group': 'amqp10' } })
      .on('message', ({ message }) => overAmqp10.see(parse(message.body.content ?? message.body))),
  );

  const inRedis = ledger.open('Redis, by direct_hold', ROUTED);
  const store = new Redis(redis.port, '127.0.0.1').on('error', ignore);
  forever(async () => {
    for (const key of await store.keys('mqtt:*')) {
      for (const member of await store.zpopmin(key, 100_000)) {
        const [, source, n] = /source\W+(\w+)\W+n\W+(\d+)/.exec(member) ?? [];
        if (source) inRedis.see({ source, n: Number(n) });
      }
    }
  });

  const reader = (name: string, sources: string[], query = ''): StreamReader =>
    new StreamReader(`${gateway.url}/live${query}`, ledger.open(name, sources, { stored: false }));
  const streams = [
    reader('stream reader', STREAMED),
    reader('stream reader with a pattern', ['feed'], `?q=${encodeURIComponent('{"source":"feed"}')}`),
    reader('stream reader that freezes', STREAMED),
  ];
  return { streams, collector };
}
