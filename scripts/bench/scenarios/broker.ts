import { chmodSync, readFileSync } from 'node:fs';
import type { Duplex } from 'node:stream';
import { setImmediate as nextTurn, setTimeout as sleep } from 'node:timers/promises';
import { makeCertificates } from '../../../test/support/certificates.ts';
import type { GatewayProcess } from '../../../test/support/gateway-process.ts';
import { freePort } from '../../../test/support/server-process.ts';
import type { Bench, Scenario } from '../harness/bench.ts';
import { Counter, type MqttLogin, openMqtt } from '../harness/mqtt-wire.ts';
import { startMosquitto } from '../harness/peers.ts';
import { cpuSeconds, megabytes } from '../harness/processes.ts';
import { Publisher, roomSamples, type Sample } from '../harness/publisher.ts';
import { Readers } from '../harness/readers.ts';
import { edgebridge } from '../harness/subjects.ts';
import { highestRate, type Subject, trial, untilIdle } from '../harness/trials.ts';

const packages = ['mosquitto'];
const FILTER = 'sensors/temperature/+';
/** The in-flight limit of Mosquitto's and Paho's clients. */
const DEVICE_WINDOW = 20;
const DEVICES = 1000;

type Way = 'tcp' | 'tls' | 'ws';

interface Broker {
  name: string;
  pid: number;
  port: number;
  login?: Partial<MqttLogin>;
}

interface Load {
  publishers?: number;
  window?: number;
  qos?: 0 | 1 | 2;
  samples?: Sample[];
  protocolVersion?: 4 | 5;
  way?: Way;
  /** Members of a shared subscription, if more than one. */
  subscribers?: number;
  session?: Partial<MqttLogin>;
}

const sized = (bytes: number): Load => ({ samples: roomSamples(10, bytes), window: Math.ceil(1e6 / bytes) });
const PROPERTIES = { contentType: 'application/json', userProperties: { site: 'shed', unit: 'C', firmware: '1.4.2' } };
/** The first ten name their topics, and the next 990 use only the aliases. */
const ALIASED = Array.from({ length: 100 }, () => roomSamples()).flatMap((samples, round) =>
  samples.map(({ topic, payload }, n) => ({ topic: round ? '' : topic, payload, properties: { topicAlias: n + 1 } })),
);

const LOADS: Record<string, Load> = {
  '100 publishers, 20 in flight each': { publishers: 100, window: DEVICE_WINDOW },
  '100 publishers, one in flight each': { publishers: 100, window: 1 },
  'one publisher, one in flight': { window: 1 },
  'MQTT 3.1.1, QoS 0': { qos: 0 },
  'MQTT 3.1.1, QoS 2': { qos: 2 },
  'MQTT 5, QoS 0': { qos: 0, protocolVersion: 5 },
  'MQTT 5, QoS 2': { qos: 2, protocolVersion: 5 },
  'four properties': {
    protocolVersion: 5,
    samples: roomSamples().map((sample) => ({ ...sample, properties: PROPERTIES })),
  },
  'topic aliases': { protocolVersion: 5, samples: ALIASED },
  'a shared subscription of 10': { subscribers: 10 },
  TLS: { way: 'tls' },
  WebSocket: { way: 'ws' },
  '16 kB': sized(16_000),
  '256 kB': sized(256_000),
};

function times<T>(count: number, make: (index: number) => Promise<T>): Promise<T[]> {
  return Promise.all(Array.from({ length: count }, (_, index) => make(index)));
}

const sum = (values: number[]): number => values.reduce((total, value) => total + value, 0);

/** The shipped bridge.yaml, so each message also passes the rules and enters a stream. */
async function ours(bench: Bench, broker = {}): Promise<Broker & { gateway: GatewayProcess }> {
  const { gateway } = await edgebridge(bench, { broker });
  return { name: 'edgebridge', pid: gateway.pid, port: gateway.mqttPort, gateway };
}

/** By default it keeps 20 in flight to a subscriber and drops all but 1,000 of the rest. */
async function theirs(bench: Bench, more: string[] = []): Promise<Broker> {
  const lines = ['max_inflight_messages 8192', 'max_queued_messages 1000000', 'set_tcp_nodelay true', ...more];
  return { name: 'Mosquitto', ...(await startMosquitto(bench, lines)) };
}

/** Both brokers for each way in. Ours has no route for these topics, so it does only what Mosquitto does. */
async function pairs(bench: Bench): Promise<Record<Way, Broker[]>> {
  const directory = bench.scratchDir();
  // Mosquitto drops root before it reads its key.
  chmodSync(directory, 0o755);
  const { ca, serverCert, serverKey } = makeCertificates(directory);
  const broker = {
    tls_listen: '127.0.0.1:0',
    ws_listen: '127.0.0.1:0',
    tls: { cert_file: serverCert, key_file: serverKey },
  };
  const receivers = [{ id: 'sensor-in', transport: 'broker', topics: [{ topic: 'routed/#' }] }];
  const { gateway, pid, name } = await edgebridge(bench, { broker, receivers });
  // A Mosquitto for each, since a WebSocket listener adds work to every turn of its loop.
  const pair = async (listener: string, login: Partial<MqttLogin>, lines: string[]): Promise<Broker[]> => {
    const port = await freePort();
    const peer = await theirs(bench, [`listener ${port} 127.0.0.1`, ...lines]);
    return [
      { name, pid, port: gateway.port(listener), login },
      { ...peer, port, login },
    ];
  };
  return {
    tcp: await pair('mqtt', {}, []),
    tls: await pair('mqtts', { ca: readFileSync(ca) }, [`certfile ${serverCert}`, `keyfile ${serverKey}`]),
    ws: await pair('ws', { websocket: true }, ['protocol websockets', 'socket_domain ipv4']),
  };
}

/** Messages a second that the subscribers receive, or with none, that are acknowledged. */
async function flood(broker: Broker, load: Load, seconds: number): Promise<{ perSecond: number; cpu: number }> {
  const { publishers = 1, window = 500, qos = 1, subscribers = 1, protocolVersion = 4 } = load;
  const { port, pid } = broker;
  const login = { port, ...broker.login, protocolVersion };
  const filter = subscribers > 1 ? `$share/group/${FILTER}` : FILTER;
  const readers = await times(subscribers, () => Counter.subscribe({ ...login, ...load.session }, [filter], qos));
  const echo = qos === 0 ? readers[0] : undefined;
  const senders = await times(publishers, () => Publisher.mqtt(login, load.samples, { qos, window, echo }));
  const [start, cpuBefore] = [performance.now(), cpuSeconds(pid)];
  const sent = sum(await Promise.all(senders.map((sender) => sender.flood(seconds))));
  const done = (): number => sum(subscribers ? readers.map((r) => r.messages) : senders.map((s) => s.acknowledged));
  const patience = performance.now() + 10_000;
  while (done() < sent && performance.now() < patience) await sleep(2);
  if (done() < sent) throw new Error(`${sent - done()} of ${sent} messages never came`);
  const result = { perSecond: sent / ((performance.now() - start) / 1000), cpu: (cpuSeconds(pid) - cpuBefore) / sent };
  for (const connection of [...senders, ...readers]) connection.close();
  await sleep(20);
  return result;
}

async function fanOut(bench: Bench, { name, pid, port }: Broker, qos: 0 | 1, from: number): Promise<number> {
  const subject: Subject = {
    name,
    pid,
    publisher: () => Publisher.mqtt({ port }),
    readers: (count) => Readers.mqtt({ port }, count, FILTER, { qos }),
  };
  await trial(subject, 500, from / 4, 0.5);
  const rate = await highestRate(from, async (tried) => {
    const { complete, p99 } = await trial(subject, 500, tried, bench.seconds / 4);
    return complete && p99 <= 50;
  });
  bench.report(`${name}, no loss and p99 ≤ 50 ms`, rate, 'msg/s');
  return rate;
}

function fanOutScenario(qos: 0 | 1): Scenario {
  return {
    name: `broker/fan-out-qos${qos}`,
    about: `the highest rate at which 500 MQTT subscribers each get every message at QoS ${qos}`,
    packages,
    async run(bench) {
      const rate = await fanOut(bench, await ours(bench), qos, 8000);
      const peer = await fanOut(bench, await theirs(bench), qos, 250);
      bench.report('edgebridge over Mosquitto', rate / peer, 'x', { atLeast: 5 });
    },
  };
}

/** Waits for no answer, but yields between sockets: this process also times the stream, and must not stall itself. */
async function connectAll(port: number, logins: Partial<MqttLogin>[]): Promise<(Duplex | undefined)[]> {
  const attempts: Promise<Duplex | undefined>[] = [];
  for (const login of logins) {
    if (attempts.push(openMqtt({ port, ...login }).catch(() => undefined)) % 20 === 0) await nextTurn();
  }
  return Promise.all(attempts);
}

export const scenarios: Scenario[] = [
  {
    name: 'broker/relay',
    about: 'from MQTT to MQTT; unless it says otherwise, one publisher of 120 bytes at QoS 1 with 500 in flight',
    packages,
    async run(bench) {
      const brokers = await pairs(bench);
      for (const [work, load] of Object.entries(LOADS)) {
        const [us, peer] = brokers[load.way ?? 'tcp'] as [Broker, Broker];
        await flood(us, load, 0.3);
        const [a, b] = [await flood(us, load, bench.seconds / 4), await flood(peer, load, bench.seconds / 4)];
        bench.report(work, a.perSecond, 'msg/s');
        bench.report('  over Mosquitto', a.perSecond / b.perSecond, 'x', { atLeast: 2 });
        bench.report("  Mosquitto's CPU for a message over ours", b.cpu / a.cpu, 'x');
      }
    },
  },
  fanOutScenario(0),
  fanOutScenario(1),
  {
    name: 'broker/reconnect',
    about: '1,000 devices, each with its own password, connect at once after a restart while a stream runs at 200/s',
    async run(bench) {
      const { gateway, publisher: openPublisher, readers: openReaders } = await edgebridge(bench);
      const logins: { username: string; password: Buffer }[] = [];
      while (logins.length < DEVICES) {
        const { name, password } = await gateway.adminJson('/broker/users', { json: { name: `d${logins.length}` } });
        logins.push({ username: name, password: Buffer.from(password) });
      }
      await gateway.restart();
      const [readers, publisher] = [await openReaders(20), await openPublisher()];
      for (const occasion of ['after a restart', 'again, as after a Wi-Fi outage']) {
        readers.reset();
        let connecting = true;
        const publishing = (async (): Promise<void> => {
          while (connecting) await publisher.paced(200, 0.1);
        })();
        const start = performance.now();
        const attempts = await connectAll(gateway.mqttPort, logins);
        const seconds = (performance.now() - start) / 1000;
        connecting = false;
        await publishing;
        bench.report(`${occasion}: admitted`, attempts.filter(Boolean).length, '', { atLeast: DEVICES });
        bench.report(`${occasion}: until the last is in`, seconds, 's');
        bench.report(`${occasion}: stream p99`, readers.latencies.percentile(99), 'ms', { atMost: 100 });
        bench.report(`${occasion}: resident memory`, megabytes(gateway.pid), 'MB');
        for (const socket of attempts) socket?.destroy();
        await untilIdle(gateway.pid);
      }
      for (const connection of [readers, publisher]) connection.close();
    },
  },
  {
    name: 'broker/frozen',
    about: 'a subscriber stops reading during 500 messages/s of 16 kB, while a stream carries the same messages',
    async run(bench) {
      const subject = await edgebridge(bench, {}, roomSamples(10, 16_000));
      const { gateway } = subject;
      await trial(subject, 1, 500, 0.5);
      const frozen = await Readers.mqtt({ port: gateway.mqttPort }, 1, FILTER, { qos: 1 });
      frozen.all[0]?.socket.pause();
      const [readers, publisher] = [await subject.readers(1), await subject.publisher()];
      await publisher.paced(500, 3);
      const { refusals } = await gateway.adminJson('/broker/refusals');
      bench.report('subscribers dropped', refusals.length, '', { atLeast: 1 });
      bench.report("the stream's longest delay", readers.latencies.percentile(100), 'ms', { atMost: 100 });
      for (const connection of [frozen, readers, publisher]) connection.close();
    },
  },
  {
    name: 'broker/durable',
    about: 'QoS 1 to a persistent subscriber; while it is away, each PUBACK follows a flush',
    async run(bench) {
      const broker = await ours(bench, { max_backlog_size: '1GiB' });
      const session = { clientId: 'absent', clean: false };
      const crowd = { publishers: 100, window: DEVICE_WINDOW };
      for (const [work, load] of Object.entries<Load>({
        'connected, 100 publishers': { ...crowd, session },
        'away, 100 publishers': { ...crowd, subscribers: 0 },
        'away, one publisher with 500 in flight': { subscribers: 0 },
        'away, one publisher with one in flight': { subscribers: 0, window: 1 },
      })) {
        bench.report(work, (await flood(broker, load, bench.seconds / 3)).perSecond, 'msg/s');
      }
      bench.report('memory of its own afterwards', megabytes(broker.pid, 'RssAnon'), 'MB');
    },
  },
];
