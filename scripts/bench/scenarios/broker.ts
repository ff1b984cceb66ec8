import { once } from 'node:events';
import type { Socket } from 'node:net';
import { setImmediate as nextTurn, setTimeout as sleep } from 'node:timers/promises';
import { generate } from 'mqtt-packet';
import type { GatewayProcess } from '../../../test/support/gateway-process.ts';
import type { Bench, Scenario } from '../harness/bench.ts';
import { type MqttLogin, openMqtt } from '../harness/mqtt-wire.ts';
import { startMosquitto } from '../harness/peers.ts';
import { diskBytesWritten, megabytes } from '../harness/processes.ts';
import { Publisher, roomSamples } from '../harness/publisher.ts';
import { Readers } from '../harness/readers.ts';
import { stampedPayload } from '../harness/stamp.ts';
import { edgebridge } from '../harness/subjects.ts';
import { highestRate, type Subject, trial, untilIdle } from '../harness/trials.ts';

const packages = ['mosquitto'];
const FILTER = 'sensors/temperature/+';
/** The in-flight limit of Mosquitto's and Paho's clients. */
const DEVICE_WINDOW = 20;
const DEVICES = 1000;
const RETAINED_TOPICS = 200;
const DAY_SECONDS = 86_400;

interface Broker {
  name: string;
  pid: number;
  port: number;
}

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
async function theirs(bench: Bench): Promise<Broker> {
  const lines = ['max_inflight_messages 8192', 'max_queued_messages 1000000', 'set_tcp_nodelay true'];
  return { name: 'Mosquitto', ...(await startMosquitto(bench, lines)) };
}

/** Messages acknowledged a second; with a subscriber, those that it has also received. */
async function flood(
  { port, pid }: Broker,
  { publishers, window, seconds }: { publishers: number; window: number; seconds: number },
  subscriber?: Partial<MqttLogin>,
): Promise<{ perSecond: number; note: string }> {
  const readers = subscriber && (await Readers.mqtt({ port, ...subscriber }, 1, FILTER, { qos: 1 }));
  const senders = await times(publishers, () => Publisher.mqtt({ port }, roomSamples(), { window }));
  const start = performance.now();
  const sent = sum(await Promise.all(senders.map((sender) => sender.flood(seconds))));
  const done = (): number => readers?.all[0]?.messages ?? sum(senders.map(({ acknowledged }) => acknowledged));
  const patience = performance.now() + 3000;
  while (done() < sent && performance.now() < patience) await sleep(2);
  const perSecond = done() / ((performance.now() - start) / 1000);
  const note = done() < sent ? ' (some never came)' : '';
  for (const connection of [...senders, readers]) connection?.close();
  await untilIdle(pid);
  return { perSecond, note };
}

async function fanIn(bench: Bench, broker: Broker, window: number): Promise<number> {
  await flood(broker, { publishers: 100, window, seconds: 0.5 }, {});
  const { perSecond, note } = await flood(broker, { publishers: 100, window, seconds: bench.seconds }, {});
  bench.report(`${broker.name}, ${window} in flight from each${note}`, perSecond, 'msg/s');
  return perSecond;
}

async function fanOut(bench: Bench, { name, pid, port }: Broker, qos: 0 | 1, from: number): Promise<number> {
  const subject: Subject = {
    name,
    pid,
    publisher: () => Publisher.mqtt({ port }),
    readers: (count) => Readers.mqtt({ port }, count, FILTER, { qos }),
  };
  await trial(subject, 20, 2000, 0.5);
  const rate = await highestRate(from, async (tried) => {
    const { complete, p99 } = await trial(subject, 500, tried, bench.seconds);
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
      const rate = await fanOut(bench, await ours(bench), qos, 4000);
      const peer = await fanOut(bench, await theirs(bench), qos, 200);
      bench.report('edgebridge over Mosquitto', rate / peer, 'x', { atLeast: 5 });
    },
  };
}

/** Waits for no answer, but yields between sockets: this process also times the stream, and must not stall itself. */
async function connectAll(port: number, logins: Partial<MqttLogin>[]): Promise<(Socket | undefined)[]> {
  const attempts: Promise<Socket | undefined>[] = [];
  for (const login of logins) {
    if (attempts.push(openMqtt({ port, ...login }).catch(() => undefined)) % 20 === 0) await nextTurn();
  }
  return Promise.all(attempts);
}

async function subscribeAndLeave(port: number): Promise<void> {
  const socket = await openMqtt({ port, clientId: 'absent', clean: false });
  socket.write(generate({ cmd: 'subscribe', messageId: 1, subscriptions: [{ topic: FILTER, qos: 1 }] }));
  await once(socket, 'data');
  await once(socket.end(), 'close');
}

/** Counts whole write-behind periods, from the middle of one to the middle of another. */
async function flashPerDay(bench: Bench, qos: 0 | 1): Promise<void> {
  const { pid, port } = await ours(bench);
  const samples = Array.from({ length: RETAINED_TOPICS }, (_, n) => ({
    topic: `sensors/temperature/device-${n}`,
    payload: stampedPayload(),
    retain: true,
  }));
  const publisher = await Publisher.mqtt({ port }, samples, { qos });
  const [warmUp, measured] = [15, 60];
  const publishing = publisher.paced(RETAINED_TOPICS / 10, warmUp + measured);
  await sleep(warmUp * 1000);
  const before = diskBytesWritten(pid);
  await publishing;
  bench.report(`retained at QoS ${qos}`, ((diskBytesWritten(pid) - before) * DAY_SECONDS) / measured / 1e6, 'MB/day');
  publisher.close();
}

export const scenarios: Scenario[] = [
  {
    name: 'broker/fan-in',
    about: 'QoS 1 from 100 publishers to one MQTT subscriber',
    packages,
    async run(bench) {
      const brokers = [await ours(bench), await theirs(bench)] as const;
      for (const window of [DEVICE_WINDOW, 1]) {
        const ratio = (await fanIn(bench, brokers[0], window)) / (await fanIn(bench, brokers[1], window));
        bench.report('edgebridge over Mosquitto', ratio, 'x', window === DEVICE_WINDOW ? { atLeast: 2 } : undefined);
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
      await publisher.paced(500, 4);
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
      const { seconds } = bench;
      const load = { publishers: 100, window: DEVICE_WINDOW, seconds };
      const online = await flood(broker, load, { clientId: 'absent', clean: false });
      bench.report(`connected, 100 publishers${online.note}`, online.perSecond, 'msg/s');
      await subscribeAndLeave(broker.port);
      for (const [publishers, window] of [
        [100, DEVICE_WINDOW],
        [1, 500],
        [1, 1],
      ] as const) {
        const { perSecond, note } = await flood(broker, { publishers, window, seconds });
        bench.report(`away, ${publishers} publishing with ${window} in flight${note}`, perSecond, 'msg/s');
      }
      bench.report('memory of its own afterwards', megabytes(broker.pid, 'RssAnon'), 'MB');
    },
  },
  {
    name: 'broker/flash',
    about: 'bytes written for 200 retained topics, each changed every 10 s (takes 75 s)',
    async run(bench) {
      await Promise.all([flashPerDay(bench, 0), flashPerDay(bench, 1)]);
    },
  },
];
