import { once } from 'node:events';
import { get, type IncomingMessage } from 'node:http';
import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';
import amqplib from 'amqplib';
import { Redis } from 'ioredis';
import type { MqttClient } from 'mqtt';
import rhea from 'rhea';
import { ignore } from '../../src/core/waiting.ts';
import type { Ledger, Reading } from './ledger.ts';
import type { Site } from './site.ts';
import { connectMqtt } from './sources.ts';

const ROUTED = ['device', 'post', 'feed'];
const QUEUED = [...ROUTED, 'job'];

const parse = (payload: unknown): Reading => JSON.parse(String(payload));

async function forever(work: () => Promise<unknown>): Promise<never> {
  for (;;) {
    await work().catch(ignore);
    await sleep(100);
  }
}

/** A dashboard that resumes by Last-Event-ID. What it skips counts as seen only where a `gap` announced it. */
export class StreamReader {
  gaps = 0;
  response: IncomingMessage | undefined;
  readonly #see: (reading: Reading) => void;
  readonly #highest = new Map<string, { n: number; gaps: number }>();
  #lastId: string | undefined;

  constructor(url: string, see: (reading: Reading) => void) {
    this.#see = see;
    forever(() => this.#read(url));
  }

  async #read(url: string): Promise<void> {
    const request = get(url, { headers: this.#lastId ? { 'last-event-id': this.#lastId } : {} });
    [this.response] = (await once(request, 'response')) as [IncomingMessage];
    let fields: Record<string, string> = {};
    createInterface(this.response)
      .on('error', ignore)
      .on('line', (line) => {
        const [, name = '', value = ''] = /^(\w*): ?(.*)/.exec(line) ?? [];
        fields[name] = value;
        if (line !== '') return;
        this.#lastId = fields.id ?? this.#lastId;
        if (fields.event === 'gap') this.gaps++;
        if (fields.event === 'message') this.#take(JSON.parse(fields.data ?? '').payload);
        fields = {};
      });
    await once(this.response, 'close');
  }

  #take({ source, n }: Reading): void {
    const last = this.#highest.get(source) ?? { n: -1, gaps: 0 };
    if (last.gaps < this.gaps) for (let skipped = last.n + 1; skipped < n; skipped++) this.#see({ source, n: skipped });
    if (n > last.n) this.#highest.set(source, { n, gaps: this.gaps });
    this.#see({ source, n });
  }
}

export interface Destinations {
  streams: StreamReader[];
  /** The subscriber at the central broker. */
  collector: MqttClient;
}

export async function startDestinations(
  { gateway, central, redis, ports }: Site,
  ledger: Ledger,
): Promise<Destinations> {
  const subscriber = async (
    name: string,
    sources: string[],
    port: number,
    filter: string,
    persistent = false,
  ): Promise<MqttClient> => {
    const see = ledger.destination(name, sources);
    const session = persistent ? { clientId: 'logger', clean: false, properties: { sessionExpiryInterval: 3600 } } : {};
    const client = connectMqtt(port, session).on('message', (_topic, payload) => see(parse(payload)));
    await client.subscribeAsync(filter, { qos: 1 });
    return client;
  };
  await subscriber('persistent MQTT subscriber', ['device'], gateway.mqttPort, 'device/#', true);
  await subscriber('queue group over MQTT', QUEUED, gateway.mqttPort, '$share/mqtt/$queue/jobs');
  const collector = await subscriber('central broker, by outbox', ROUTED, central.port, 'readings');

  const seeAmqp091 = ledger.destination('queue group over AMQP 0.9.1', QUEUED);
  forever(async () => {
    const connection = await amqplib.connect(`amqp://127.0.0.1:${ports.amqp091}`);
    const closed = new Promise((resolve) => connection.on('error', ignore).on('close', resolve));
    const channel = (await connection.createChannel()).on('error', ignore);
    const take = (message: amqplib.ConsumeMessage | null): void => {
      if (!message) return;
      seeAmqp091(parse(message.content));
      channel.ack(message);
    };
    await channel.consume('$queue/jobs', take, { arguments: { 'x-consumer-group': 'amqp091' } });
    await closed;
  });

  const seeAmqp10 = ledger.destination('queue group over AMQP 1.0', QUEUED);
  forever(async () => {
    const connection = rhea
      .create_container()
      .on('error', ignore)
      .connect({ host: '127.0.0.1', port: ports.amqp10, reconnect: false });
    connection
      .open_receiver({ source: '$queue/jobs', properties: { 'consumer-group': 'amqp10' } })
      .on('message', ({ message }) => seeAmqp10(parse(message.body.content ?? message.body)));
    await new Promise((resolve) => connection.on('disconnected', resolve).on('connection_close', resolve));
  });

  const seeRedis = ledger.destination('Redis, by direct_hold', ROUTED);
  const store = new Redis(redis.port, '127.0.0.1');
  forever(async () => {
    for (const key of await store.keys('mqtt:*')) {
      for (const member of await store.zpopmin(key, 100_000)) {
        const [, source, n] = /source\W+(\w+)\W+n\W+(\d+)/.exec(member) ?? [];
        if (source) seeRedis({ source, n: Number(n) });
      }
    }
  });

  const streams = ['stream reader', 'stream reader that freezes'].map(
    (name) => new StreamReader(`${gateway.url}/live`, ledger.destination(name, ROUTED)),
  );
  return { streams, collector };
}
