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
import { cpuSeconds, megabytes } from '../harness/processes.ts';
import type { Sample } from '../harness/publisher.ts';
import {
  type GatewaySubject,
  mqttSubject,
  type Publishing,
  STREAM_LISTEN,
  startSubject,
  withGzip,
} from '../harness/subjects.ts';
import { fanOutLimit, inTurns, largeFlood, median, type Subject, type Trial, trial, warm } from '../harness/trials.ts';

const packages = BROKER_PACKAGES;
const PEERS = { FlashMQ: startFlashMq, NATS: startNats, Mosquitto: startMosquitto };
type PeerName = keyof typeof PEERS;
type NamedPeer = Peer & { name: PeerName };
/** Wide enough that no server waits for the load. */
const FLOODING: Publishing = { window: 4000 };
/** Each server is flooded this often, for a second, before it is timed. V8 compiles on the same core for about as long. */
const WARM_FLOODS = 3;
/** The servers take turns, and each one's middle round counts. */
const ROUNDS = 5;
const VISITS = 5000;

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

/** NATS is fed at QoS 0, since it would store each message of QoS 1. */
function subjectOf(peer: NamedPeer, samples: Sample[], publishing: Publishing = {}): Subject {
  return mqttSubject(peer.name, peer, samples, peer.name === 'NATS' ? { ...publishing, qos: 0 } : publishing);
}

async function bestFanOut(bench: Bench, readers: number, guesses: Record<PeerName, number>): Promise<number> {
  const samples = variedReadings();
  let best = 0;
  for (const peer of await allPeers(bench))
    best = Math.max(best, await fanOutLimit(bench, subjectOf(peer, samples), guesses[peer.name], { readers }));
  await bench.cleanUp();
  return best;
}

/** Starts every installed peer. An idle one takes nothing from the others. Mosquitto is the last. */
async function allPeers(bench: Bench): Promise<NamedPeer[]> {
  const peers: NamedPeer[] = [];
  for (const name of Object.keys(PEERS) as PeerName[]) {
    const peer = await PEERS[name](bench);
    if (peer) peers.push({ ...peer, name });
  }
  return peers;
}

async function peerSubjects(bench: Bench, samples: Sample[], publishing?: Publishing): Promise<Subject[]> {
  return (await allPeers(bench)).map((peer) => subjectOf(peer, samples, publishing));
}

const lossNote = (trials: Trial[]): string => (trials.every(({ complete }) => complete) ? '' : ' (some were lost)');

async function usualSite(bench: Bench): Promise<void> {
  const samples = variedReadings();
  const ours = withGzip(await shipped(bench, true, samples));
  const subjects = [ours, ...(await peerSubjects(bench, samples))];
  for (const subject of subjects) {
    const early = await trial(await warm(subject), 20, 200, bench.seconds);
    bench.report(`${subject.name} in its first seconds, p99`, early.p99, 'ms');
    bench.report('  share of a core', early.cpu, '');
    // V8 compiles code once it has run often enough. This is as many messages as the site sends in half a minute.
    await trial(subject, 20, 1000, 6);
    await trial(subject, 20, 200, 1);
  }
  const results = await inTurns(subjects, ROUNDS, (subject) => trial(subject, 20, 200, bench.seconds));
  const [ourShare = 0, ...shares] = results.map((trials, index) => {
    const label = `${subjects[index]?.name} once warm${lossNote(trials)}, p99`;
    const share = median(trials.map(({ cpu }) => cpu));
    bench.report(label, median(trials.map(({ p99 }) => p99)), 'ms', index === 0 ? { atMost: 2 } : undefined);
    bench.report('  share of a core', share, '');
    return share;
  });
  bench.report("CPU over the best peer's", ourShare / Math.min(...shares), 'x', { atMost: 1.5 });
}

async function oneReader(bench: Bench): Promise<void> {
  const samples = variedReadings();
  const { pid, mqttPort: port } = await bench.startGateway({ broker: {} });
  const subjects = [
    await shipped(bench, false, samples, FLOODING),
    mqttSubject('edgebridge as a broker alone', { pid, port }, samples, FLOODING),
    ...(await peerSubjects(bench, samples, FLOODING)),
  ];
  await inTurns(subjects, WARM_FLOODS, (subject) => trial(subject, 1, 'flood', 1));
  const results = await inTurns(subjects, ROUNDS, (subject) => trial(subject, 1, 'flood', bench.seconds / 3));
  const [streamed = 0, relayed = 0, ...peers] = results.map((trials, index) => {
    const rate = median(trials.map(({ perSecond }) => perSecond));
    const share = median(trials.map(({ cpu }) => cpu)).toFixed(2);
    bench.report(`${subjects[index]?.name}${lossNote(trials)}, on ${share} of a core`, rate, 'msg/s');
    return rate;
  });
  bench.report('a stream over the best peer', streamed / Math.max(...peers), 'x', { atLeast: 1 });
  bench.report('MQTT over the best peer', relayed / Math.max(...peers), 'x', { atLeast: 1 });
}

/** `peers` are in the order of `allPeers`. */
function reportRatios(bench: Bench, ours: number, peers: number[]): void {
  bench.report('  over Mosquitto', ours / (peers.at(-1) as number), 'x', { atLeast: 1 });
  bench.report('  over the best peer', ours / Math.max(...peers), 'x');
}

async function largeJson(bench: Bench, bytes: number): Promise<void> {
  const publishing = { window: Math.ceil(1e6 / bytes) };
  const samples = (shape: keyof typeof SHAPES): Sample[] => [
    { topic: 'sensors/temperature/a', payload: SHAPES[shape](bytes) },
  ];
  const peers = await peerSubjects(bench, samples('records'), publishing);
  const subjects = [...peers];
  for (const shape of ['records', 'numbers'] as const)
    subjects.push({ ...(await shipped(bench, false, samples(shape), publishing)), name: `edgebridge, ${shape}` });
  await inTurns(subjects, WARM_FLOODS, (subject) => largeFlood(subject, bytes, 1));
  const rates = (await inTurns(subjects, ROUNDS, (subject) => largeFlood(subject, bytes, bench.seconds / 3))).map(
    median,
  );
  for (const [index, rate] of rates.entries()) {
    bench.report(`${bytes} bytes, ${subjects[index]?.name}`, rate, 'msg/s');
    if (index >= peers.length) reportRatios(bench, rate, rates.slice(0, peers.length));
  }
  await bench.cleanUp();
}

let visits = 0;

/** 5,000 connections, a hundred at a time. */
async function comeAndGo({ name, pid, port }: Peer & { name: string }): Promise<{ perSecond: number; micros: number }> {
  const visit = async (): Promise<void> => {
    const { socket } = await Counter.subscribe({ port }, [`devices/${visits++}/set`], name === 'NATS' ? 0 : 1);
    await once(socket.end(generate({ cmd: 'disconnect' })), 'close');
  };
  const [start, cpuBefore] = [performance.now(), cpuSeconds(pid)];
  for (let n = 0; n < VISITS; n += 100) await Promise.all(Array.from({ length: 100 }, visit));
  return {
    perSecond: (1000 * VISITS) / (performance.now() - start),
    micros: (1e6 * (cpuSeconds(pid) - cpuBefore)) / VISITS,
  };
}

async function connections(bench: Bench): Promise<void> {
  const peers = await allPeers(bench);
  const { pid, gateway } = await shipped(bench, false);
  const servers = [...peers, { name: 'edgebridge', pid, port: gateway.mqttPort }];
  await inTurns(servers, 1, comeAndGo);
  const rates = (await inTurns(servers, ROUNDS, comeAndGo)).map((rounds, index) => {
    const rate = median(rounds.map(({ perSecond }) => perSecond));
    bench.report(servers[index]?.name ?? '', rate, '/s');
    bench.report('  its CPU time for each', median(rounds.map(({ micros }) => micros)), 'µs');
    return rate;
  });
  reportRatios(bench, rates.pop() as number, rates);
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
    run: usualSite,
  },
  {
    name: 'rivals/one-reader',
    about: 'the most messages a second from one publisher to one reader',
    packages,
    run: oneReader,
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
      // Long enough for the stream's replay buffer to fill.
      const steady = await trial(subscribers, 500, Math.ceil(4 * best), 8);
      bench.report(`resident memory at four times the best peer's rate${lossNote([steady])}`, steady.megabytes, 'MB', {
        atMost: 100,
      });
      const byMqtt = await fanOutLimit(bench, subscribers, 8 * best);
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
      for (const bytes of [16 * 1024, 256 * 1024]) await largeJson(bench, bytes);
    },
  },
  {
    name: 'rivals/connections',
    about: '5,000 connections subscribe and leave',
    packages,
    run: connections,
  },
  {
    name: 'rivals/idle',
    about: 'resident memory with the shipped config and history on, 10 s after the start',
    packages,
    async run(bench) {
      for (const { name, pid } of await allPeers(bench)) bench.report(name, megabytes(pid), 'MB');
      const { pid } = await shipped(bench, true);
      await sleep(10_000);
      bench.report('edgebridge', megabytes(pid), 'MB', { atMost: 70 });
    },
  },
];
