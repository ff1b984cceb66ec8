import { setTimeout as sleep } from 'node:timers/promises';
import type { Bench, Scenario } from '../harness/bench.ts';
import { NCHAN_PACKAGES } from '../harness/peers.ts';
import { megabytes } from '../harness/processes.ts';
import { edgebridgeBehindMosquitto, mosquitto, nchan, withStreamPort } from '../harness/subjects.ts';
import { fanOutLimit, type Subject, type Trial, trial, warm } from '../harness/trials.ts';

const packages = ['mosquitto', ...NCHAN_PACKAGES];
const FAN_OUT_READERS = 500;

async function mostPerSecond(bench: Bench, subject: Subject): Promise<number> {
  const { perSecond, complete, cpu } = await trial(subject, 1, 'flood', bench.seconds / 2);
  bench.report(`${subject.name}, 1 reader${complete ? '' : ' (some were lost)'}`, perSecond, 'msg/s');
  bench.report('  share of a core', cpu, '');
  return perSecond;
}

async function steady(
  bench: Bench,
  subject: Subject,
  readers: number,
  rate: number,
  p99AtMost?: number,
): Promise<Trial> {
  // With under 100 events, the 99th percentile would be the very worst.
  const result = await trial(subject, readers, rate, Math.max((readers > 20 ? 1 : 1.5) * bench.seconds, 120 / rate));
  const label = `${subject.name}${result.complete ? '' : ' (some were lost)'}`;
  bench.report(`${label}, share of a core`, result.cpu, '');
  bench.report(`${label}, p99`, result.p99, 'ms', p99AtMost === undefined ? undefined : { atMost: p99AtMost });
  return result;
}

export const scenarios: Scenario[] = [
  {
    name: 'core/fan-out',
    about: 'the highest rate at which 500 readers each get every message',
    packages,
    async run(bench) {
      const ours = await fanOutLimit(bench, await withStreamPort(bench), 50_000);
      const peers = [
        await fanOutLimit(bench, await nchan(bench), 500),
        await fanOutLimit(bench, await mosquitto(bench), 350),
      ];
      bench.report('edgebridge over the better peer', ours / Math.max(...peers), 'x', { atLeast: 100 });
    },
  },
  {
    name: 'core/fan-out-cpu',
    about: '500 readers at 200 messages/s, which Nchan still holds',
    packages,
    async run(bench) {
      const ours = await steady(bench, await warm(withStreamPort(bench)), FAN_OUT_READERS, 200, 25);
      const peer = await steady(bench, await warm(nchan(bench)), FAN_OUT_READERS, 200);
      bench.report("edgebridge's CPU over Nchan's", ours.cpu / peer.cpu, 'x', { atMost: 0.5 });
    },
  },
  {
    name: 'core/one-reader',
    about: 'the most messages a second from one publisher to one reader',
    packages,
    async run(bench) {
      const ours = await mostPerSecond(bench, await warm(withStreamPort(bench)));
      await mostPerSecond(bench, await warm(nchan(bench)));
      bench.report(
        'edgebridge over Mosquitto',
        ours / (await mostPerSecond(bench, await warm(mosquitto(bench)))),
        'x',
        { atLeast: 2 },
      );
    },
  },
  {
    name: 'core/lone-event',
    about: '20 readers at 20 messages/s, so each event finds the stream idle',
    packages,
    async run(bench) {
      await steady(bench, await warm(withStreamPort(bench)), 20, 20, 2);
      await steady(bench, await warm(nchan(bench)), 20, 20);
    },
  },
  {
    name: 'core/home',
    about: '20 readers at 200 messages/s, the usual home or greenhouse',
    packages,
    async run(bench) {
      const ours = await steady(bench, await warm(withStreamPort(bench)), 20, 200);
      const peer = await steady(bench, await warm(nchan(bench)), 20, 200);
      await steady(bench, await warm(mosquitto(bench)), 20, 200);
      bench.report("edgebridge's CPU over Nchan's", ours.cpu / peer.cpu, 'x', { atMost: 1 });
    },
  },
  {
    name: 'core/memory',
    about: 'resident memory, 2 s after the start and with 5,000 readers at 20 messages/s',
    packages,
    async run(bench) {
      for (const start of [withStreamPort, nchan, mosquitto]) {
        const subject = await start(bench);
        const ours = start === withStreamPort;
        if (ours) await sleep(2000);
        bench.report(`${subject.name}, idle`, megabytes(subject.pid), 'MB', ours ? { atMost: 90 } : undefined);
        const readers = await subject.readers(5000);
        const publisher = await subject.publisher();
        await publisher.paced(20, bench.seconds / 2);
        bench.report(
          `${subject.name}, 5,000 readers`,
          megabytes(subject.pid),
          'MB',
          ours ? { atMost: 130 } : undefined,
        );
        publisher.close();
        readers.close();
      }
    },
  },
  {
    name: 'core/start',
    about: 'from starting the process to ready, on an existing store; the median of 5',
    async run(bench) {
      const { gateway } = await withStreamPort(bench);
      const times: number[] = [];
      while (times.length < 5) {
        await gateway.stop();
        const start = performance.now();
        await gateway.start();
        times.push((performance.now() - start) / 1000);
      }
      bench.report('edgebridge', times.sort((a, b) => a - b)[2] as number, 's', { atMost: 0.5 });
    },
  },
  {
    name: 'core/node-engine',
    about: "the same work on Node's HTTP engine, which Node 22 and 24 use",
    async run(bench) {
      const subject = await withStreamPort(bench, { http: { engine: 'node' } });
      await fanOutLimit(bench, subject, 50_000);
      await mostPerSecond(bench, subject);
    },
  },
  {
    name: 'core/external-broker',
    about: "the same work fed by an external Mosquitto, which runs on the load's core",
    packages,
    async run(bench) {
      const subject = await edgebridgeBehindMosquitto(bench);
      await fanOutLimit(bench, subject, 25_000);
      await mostPerSecond(bench, subject);
    },
  },
];
