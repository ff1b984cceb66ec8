// The shipped bridge.yaml beside the fastest brokers. Each ratio is against the best of them on that work.
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { generate } from 'mqtt-packet';
import { parse } from 'yaml';
import type { Bench, Scenario } from '../harness/bench.ts';
import { LINK_PACKAGES } from '../harness/limited-link.ts';
import { Counter } from '../harness/mqtt-wire.ts';
import { SHAPES, variedReadings } from '../harness/payloads.ts';
import { BROKER_PACKAGES, type Peer, startFlashMq, startMosquitto, startNats } from '../harness/peers.ts';
import { megabytes } from '../harness/processes.ts';
import type { Sample } from '../harness/publisher.ts';
import {
  type GatewaySubject,
  mqttSubject,
  type Publishing,
  STREAM_LISTEN,
  startSubject,
  withGzip,
} from '../harness/subjects.ts';
import { fanOutLimit, largeFlood, type Subject, type Trial, trial, warm } from '../harness/trials.ts';

const packages = BROKER_PACKAGES;
const PEERS = { FlashMQ: startFlashMq, NATS: startNats, Mosquitto: startMosquitto };
type PeerName = keyof typeof PEERS;
/** Wide enough that no server waits for the load. */
const FLOODING: Publishing = { window: 4000 };
/** Each server is flooded this often, for a second, before it is timed. V8 compiles on the same core for about as long. */
const WARM_FLOODS = 3;

/** The peers store nothing, so history is on only where a row says so. */
function shipped(bench: Bench, history: boolean, samples?: Sample[], publishing?: Publishing): Promise<GatewaySubject> {
  const config = parse(readFileSync(new URL('../../../bridge.yaml', import.meta.url), 'utf8'));
  return startSubject(
    bench,
    { ...config, http: STREAM_LISTEN, broker: {}, history: history ? {} : undefined },
    samples,
    publishing,
  );
}

/** Starts each installed peer in turn, measures it and stops it. Call it before starting the gateway. */
async function eachPeer<T>(bench: Bench, measure: (name: PeerName, peer: Peer) => Promise<T>): Promise<T[]> {
  const results: T[] = [];
  for (const name of Object.keys(PEERS) as PeerName[]) {
    const peer = await PEERS[name](bench);
    if (peer) results.push(await measure(name, peer));
    await bench.cleanUp();
  }
  return results;
}

/** NATS is fed at QoS 0, since it would store each message of QoS 1. */
function subjectOf(name: PeerName, peer: Peer, samples: Sample[], publishing: Publishing = {}): Subject {
  return mqttSubject(name, peer, samples, name === 'NATS' ? { ...publishing, qos: 0 } : publishing);
}

async function bestFanOut(bench: Bench, readers: number, guesses: Record<PeerName, number>): Promise<number> {
  const samples = variedReadings();
  const measure = (name: PeerName, peer: Peer): Promise<number> =>
    fanOutLimit(bench, subjectOf(name, peer, samples), guesses[name], { readers });
  return Math.max(...(await eachPeer(bench, measure)));
}

async function usualSite(bench: Bench, subject: Subject, p99AtMost?: number): Promise<Trial> {
  const early = await trial(await warm(subject), 20, 200, bench.seconds);
  bench.report(`${subject.name} in its first seconds, p99`, early.p99, 'ms');
  bench.report('  share of a core', early.cpu, '');
  // V8 compiles code once it has run often enough. This is as many messages as the site sends in half a minute.
  await trial(subject, 20, 1000, 6);
  await trial(subject, 20, 200, 1);
  const result = await trial(subject, 20, 200, 2 * bench.seconds);
  const label = `${subject.name} once warm${result.complete ? '' : ' (some were lost)'}`;
  bench.report(`${label}, p99`, result.p99, 'ms', p99AtMost === undefined ? undefined : { atMost: p99AtMost });
  bench.report('  share of a core', result.cpu, '');
  return result;
}

async function oneReader(bench: Bench, subject: Subject): Promise<number> {
  for (let flood = 0; flood < WARM_FLOODS; flood++) await trial(subject, 1, 'flood', 1);
  const { perSecond, complete, cpu } = await trial(subject, 1, 'flood', (bench.seconds * 2) / 3);
  bench.report(
    `${subject.name}${complete ? '' : ' (some were lost)'}, on ${cpu.toFixed(2)} of a core`,
    perSecond,
    'msg/s',
  );
  return perSecond;
}

/** Connections a second, a hundred at a time. The first 5,000 warm the server up. */
async function comeAndGo(bench: Bench, name: string, port: number): Promise<number> {
  const visit = async (n: number): Promise<void> => {
    const { socket } = await Counter.subscribe({ port }, [`devices/${n}/set`], name === 'NATS' ? 0 : 1);
    await once(socket.end(generate({ cmd: 'disconnect' })), 'close');
  };
  let perSecond = 0;
  for (const from of [0, 5000]) {
    const start = performance.now();
    for (let n = from; n < from + 5000; n += 100)
      await Promise.all(Array.from({ length: 100 }, (_, i) => visit(n + i)));
    perSecond = 5_000_000 / (performance.now() - start);
  }
  bench.report(name, perSecond, '/s');
  return perSecond;
}

export const scenarios: Scenario[] = [
  {
    name: 'rivals/link',
    about: '100 dashboards on a link of 100 Mbit/s, with varied readings and history on',
    packages: [...packages, ...LINK_PACKAGES],
    link: '100mbit',
    async run(bench) {
      const best = await bestFanOut(bench, 100, { FlashMQ: 650, NATS: 650, Mosquitto: 550 });
      const subject = withGzip(await shipped(bench, true, variedReadings()));
      const ours = await fanOutLimit(bench, subject, 2800, { readers: 100 });
      bench.report('over the best peer', ours / best, 'x', { atLeast: 3 });
    },
  },
  {
    name: 'rivals/usual-site',
    about: '20 readers at 200 messages/s, with history on',
    packages,
    async run(bench) {
      const samples = variedReadings();
      const peers = await eachPeer(bench, (name, peer) => usualSite(bench, subjectOf(name, peer, samples)));
      const ours = await usualSite(bench, withGzip(await shipped(bench, true, samples)), 2);
      bench.report("CPU over the best peer's", ours.cpu / Math.min(...peers.map(({ cpu }) => cpu)), 'x', {
        atMost: 1.5,
      });
    },
  },
  {
    name: 'rivals/one-reader',
    about: 'the most messages a second from one publisher to one reader',
    packages,
    async run(bench) {
      const samples = variedReadings();
      const peers = await eachPeer(bench, (name, peer) => oneReader(bench, subjectOf(name, peer, samples, FLOODING)));
      const subject = await shipped(bench, false, samples, FLOODING);
      bench.report('a stream over the best peer', (await oneReader(bench, subject)) / Math.max(...peers), 'x', {
        atLeast: 1,
      });
      await bench.cleanUp();
      const { pid, mqttPort: port } = await bench.startGateway({ broker: {} });
      const relayed = await oneReader(
        bench,
        mqttSubject('edgebridge as a broker alone', { pid, port }, samples, FLOODING),
      );
      bench.report('MQTT over the best peer', relayed / Math.max(...peers), 'x', { atLeast: 1 });
    },
  },
  {
    name: 'rivals/fan-out',
    about: '500 readers on loopback: MQTT subscribers, plain streams and streams with gzip',
    packages,
    async run(bench) {
      const best = await bestFanOut(bench, 500, { FlashMQ: 6000, NATS: 2500, Mosquitto: 320 });
      const samples = variedReadings();
      const { pid, gateway } = await shipped(bench, false);
      const subscribers = mqttSubject('edgebridge, MQTT', { pid, port: gateway.mqttPort }, samples, FLOODING);
      const byMqtt = await fanOutLimit(bench, subscribers, 5 * best, { memory: { atMost: 100 } });
      bench.report('MQTT over the best peer', byMqtt / best, 'x', { atLeast: 4 });
      await bench.cleanUp();
      const subject = await shipped(bench, false, samples, FLOODING);
      bench.report('streams over the best peer', (await fanOutLimit(bench, subject, 45_000)) / best, 'x', {
        atLeast: 10,
      });
      const compressed = await fanOutLimit(bench, withGzip(subject), 110_000);
      bench.report('streams with gzip over the best peer', compressed / best, 'x', { atLeast: 20 });
    },
  },
  {
    name: 'rivals/large-json',
    about: 'structured JSON of 16 kB and 256 kB, from one publisher to one reader. The peers never look inside it',
    packages,
    async run(bench) {
      for (const bytes of [16 * 1024, 256 * 1024]) {
        const publishing = { window: Math.ceil(1e6 / bytes) };
        const samples = (shape: keyof typeof SHAPES): Sample[] => [
          { topic: 'sensors/temperature/a', payload: SHAPES[shape](bytes) },
        ];
        const measure = async (subject: Subject, label: string): Promise<number> => {
          for (let flood = 0; flood < WARM_FLOODS; flood++) await largeFlood(subject, bytes, 1);
          const rate = await largeFlood(subject, bytes, bench.seconds / 2);
          bench.report(`${bytes} bytes, ${label}`, rate, 'msg/s');
          return rate;
        };
        const peers = await eachPeer(bench, (name, peer) =>
          measure(subjectOf(name, peer, samples('records'), publishing), name),
        );
        for (const shape of ['records', 'numbers'] as const) {
          const ours = await measure(await shipped(bench, false, samples(shape), publishing), `edgebridge, ${shape}`);
          // Mosquitto is measured last.
          bench.report('  over Mosquitto', ours / (peers.at(-1) as number), 'x', { atLeast: 1 });
          bench.report('  over the best peer', ours / Math.max(...peers), 'x');
          await bench.cleanUp();
        }
      }
    },
  },
  {
    name: 'rivals/connections',
    about: '5,000 connections subscribe and leave',
    packages,
    async run(bench) {
      const peers = await eachPeer(bench, (name, { port }) => comeAndGo(bench, name, port));
      const ours = await comeAndGo(bench, 'edgebridge', (await shipped(bench, false)).gateway.mqttPort);
      bench.report('over Mosquitto', ours / (peers.at(-1) as number), 'x', { atLeast: 1 });
      bench.report('over the best peer', ours / Math.max(...peers), 'x');
    },
  },
  {
    name: 'rivals/idle',
    about: 'resident memory with the shipped config and history on, 10 s after the start',
    packages,
    async run(bench) {
      await eachPeer(bench, async (name, { pid }) => bench.report(name, megabytes(pid), 'MB'));
      const { pid } = await shipped(bench, true);
      await sleep(10_000);
      bench.report('edgebridge', megabytes(pid), 'MB', { atMost: 70 });
    },
  },
];
