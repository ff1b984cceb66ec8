import { execFileSync } from 'node:child_process';
import { freemem } from 'node:os';
import { setTimeout as sleep } from 'node:timers/promises';
import type { GatewayProcess } from '../../../test/support/gateway-process.ts';
import { waitFor } from '../../../test/support/wait.ts';
import type { Bench, Scenario } from '../harness/bench.ts';
import { longestLiveDelay } from '../harness/live-delay.ts';
import { SHAPES, variedReadings } from '../harness/payloads.ts';
import { cpuSeconds, megabytes } from '../harness/processes.ts';
import { Publisher, roomSamples, type Sample } from '../harness/publisher.ts';
import { Readers } from '../harness/readers.ts';
import { stampedPayload } from '../harness/stamp.ts';
import { mosquitto, STREAM_PATH, withStreamPort } from '../harness/subjects.ts';
import { largeFlood, type Subject, trial, warm } from '../harness/trials.ts';

const FILTERS = 1000;
const ROOMS = 100;
const FILTERED_RATE = 10_000;
const SUBJECTS = 5000;
const CROWD = 500;
const TEN = [...Array(10).keys()];

const withQuery = (parameters: [string, string][]): string => `${STREAM_PATH}?${new URLSearchParams(parameters)}`;

/** Each message is in one of 100 rooms, and has ten fields that say so, so that 10 different filters match it. */
function roomMessages(): Sample[] {
  return Array.from({ length: ROOMS }, (_, room) => ({
    topic: `sensors/temperature/room-${room}`,
    payload: stampedPayload(120, {
      name: `room-${room}`,
      ...Object.fromEntries(TEN.map((field) => [`k${field}`, room])),
    }),
  }));
}

type Filter = (room: number, variant: number) => [string, string][];

const equalityFilter: Filter = (room, variant) => [['q', JSON.stringify({ [`k${variant}`]: room })]];
const topicFilter: Filter = (room, variant) => [
  ['topic', `sensors/+/room-${room}`],
  ['topic', `alarms/${variant}/#`],
];

function filteredReaders(gateway: GatewayProcess, filter: Filter, headers = ''): Promise<Readers> {
  const pathOf = (index: number): string => withQuery(filter(index % ROOMS, Math.floor(index / ROOMS)));
  return Readers.sse(gateway.port('streams'), FILTERS, pathOf, { inspected: FILTERS, headers });
}

async function reportExactness(bench: Bench, work: string, readers: Readers, due: number): Promise<void> {
  await sleep(300);
  const wrong = readers.all.filter(({ messages }) => messages !== due).length;
  bench.report(`${work}, readers without exactly their messages`, wrong, '', { atMost: 0 });
}

async function currentEventId(gateway: GatewayProcess): Promise<string> {
  const { body } = await fetch(`${gateway.url}${STREAM_PATH}?ready=1`);
  let opening = '';
  for await (const text of body?.pipeThrough(new TextDecoderStream()) ?? []) {
    opening += text;
    const id = /^id: (.+)\n/m.exec(opening)?.[1];
    if (id) return id;
  }
  throw new Error('the stream ended with no id');
}

async function filtered(bench: Bench, work: string, filter: Filter): Promise<void> {
  const subject = await withStreamPort(bench, {}, roomMessages());
  const readers = await filteredReaders(subject.gateway, filter);
  const publisher = await subject.publisher();
  await publisher.paced(FILTERED_RATE, 0.5);
  await sleep(300);
  readers.reset();
  const cpuBefore = cpuSeconds(subject.pid);
  const seconds = bench.seconds / 2;
  const sent = await publisher.paced(FILTERED_RATE, seconds);
  const cpu = (cpuSeconds(subject.pid) - cpuBefore) / seconds;
  await reportExactness(bench, work, readers, sent / ROOMS);
  bench.report(`${work}, p99`, readers.latencies.percentile(99), 'ms', { atMost: 50 });
  bench.report(`${work}, share of a core`, cpu, '');
  publisher.close();
  readers.close();
}

/**
 * A virtual machine may give its free pages back to the host, and then waits for each one that it uses again. The frozen
 * readers' sockets take some hundred megabytes of those, so a child uses and frees that much first.
 */
function touchFreeMemory(): void {
  execFileSync(process.execPath, ['-e', `Buffer.alloc(${Math.min(600 << 20, Math.floor(freemem() / 2))}, 1)`]);
}

async function freeze(bench: Bench, state: string, subject: Subject): Promise<void> {
  const frozen = await subject.readers(CROWD);
  for (const { socket } of frozen.all) socket.pause();
  touchFreeMemory();
  const { complete, p99 } = await trial(subject, 20, 10_000, bench.seconds);
  bench.report(`${state}: peak memory`, megabytes(subject.pid, 'VmHWM'), 'MB', { atMost: 150 });
  bench.report(`${state}: the other readers' p99${complete ? '' : ' (some were lost)'}`, p99, 'ms', { atMost: 50 });
  frozen.close();
}

const matcher = (name: string, value: unknown): object => ({ __match__: name, value });
const withPattern = (pattern: object): string => withQuery([['q', JSON.stringify(pattern)]]);

/** Readers whose filters no index can narrow, or who are not written to as the rest are. */
const READER_KINDS: Record<string, [readers: number, path: (index: number) => string]> = {
  '500 throttled to 100 ms': [500, () => withQuery([['throttle', '100ms']])],
  '500 throttled, each differently': [500, (index) => withQuery([['throttle', `${100 + index}ms`]])],
  '500 of three streams each': [500, () => '/events?stream=sse-temperature&stream=sse-humidity&stream=sse-other'],
  '1,000 different thresholds': [1000, (index) => withPattern({ k0: matcher('greater-than', 98 + index / 1000) })],
  '200 different regexes': [
    200,
    (index) => withPattern({ name: matcher('regex', `m-${index % ROOMS}(x{${index}})?$`) }),
  ],
};

export const scenarios: Scenario[] = [
  {
    name: 'streams/payloads',
    about: 'large payloads of each shape, from one publisher to one reader',
    packages: ['mosquitto'],
    async run(bench) {
      const ours = await withStreamPort(bench, {}, roomSamples(1, 16 * 1024), { window: 60 });
      // Or the first shape's figure would be mostly the compiler's.
      await trial(ours, 1, 'flood', bench.seconds / 3);
      for (const bytes of [16 * 1024, 256 * 1024]) {
        const options = { window: Math.ceil(1e6 / bytes) };
        const samples = (payload: Buffer): Sample[] => [{ topic: 'sensors/temperature/a', payload }];
        // Mosquitto never looks inside a payload.
        const peer = await mosquitto(bench, samples(SHAPES.binary(bytes)), options);
        const theirs = await largeFlood(peer, bytes, bench.seconds / 3);
        bench.report(`${bytes} bytes: Mosquitto`, theirs, 'msg/s');
        for (const [shape, make] of Object.entries(SHAPES)) {
          const login = { port: ours.gateway.mqttPort };
          const publisher = (): Promise<Publisher> => Publisher.mqtt(login, samples(make(bytes)), options);
          const rate = await largeFlood({ ...ours, publisher }, bytes, bench.seconds / 5);
          bench.report(`  ${shape}, ${(rate / theirs).toFixed(2)}x`, rate, 'msg/s');
        }
      }
    },
  },
  {
    name: 'streams/transports',
    about: 'plain Server-Sent Events, gzip and WebSockets, on each port',
    async run(bench) {
      const subject = await warm(withStreamPort(bench, {}, variedReadings()));
      for (const listener of ['streams', 'http']) {
        for (const transport of ['sse', 'gzip', 'webSocket'] as const) {
          const readers = (count: number): Promise<Readers> =>
            Readers[transport](subject.gateway.port(listener), count, STREAM_PATH);
          const one = await trial({ ...subject, readers }, 1, 'flood', bench.seconds / 3);
          const crowd = await trial({ ...subject, readers }, CROWD, 5000, bench.seconds / 3);
          const label = `${transport} on the ${listener} port`;
          bench.report(`${label}, 1 reader${one.complete ? '' : ' (some were lost)'}`, one.perSecond, 'msg/s');
          bench.report(`  500 at 5,000/s, share of a core; p99 ${crowd.p99} ms`, crowd.cpu, '');
        }
      }
    },
  },
  {
    name: 'streams/readers',
    about: 'throttled, multiplexed and unindexed readers, at 2,000 messages/s on 100 subjects',
    async run(bench) {
      const subject = await withStreamPort(bench, {}, roomMessages());
      for (const [kind, [count, path]] of Object.entries(READER_KINDS)) {
        const readers = (): Promise<Readers> => Readers.sse(subject.gateway.port('streams'), count, path);
        const { cpu, p99 } = await trial({ ...subject, readers }, count, 2000, bench.seconds / 3, 100);
        bench.report(`${kind}, share of a core`, cpu, '');
        bench.report(`${kind}, p99`, p99, 'ms');
      }
    },
  },
  {
    name: 'streams/filters',
    about: '1,000 readers with 1,000 different filters, 1% matching, at 10,000 messages/s',
    async run(bench) {
      await filtered(bench, 'equality filters', equalityFilter);
      await filtered(bench, 'topic filters', topicFilter);
    },
  },
  {
    name: 'streams/resume',
    about: '1,000 readers with different patterns resume at once from 10,000 messages back, at 2,000 messages/s',
    async run(bench) {
      const [missed, rate] = [10_000, 2000];
      const subject = await withStreamPort(bench, {}, roomMessages());
      const id = await currentEventId(subject.gateway);
      const publisher = await subject.publisher();
      await publisher.paced(missed, 1);
      const start = performance.now();
      const publishing = publisher.paced(rate, bench.seconds / 2);
      const readers = await filteredReaders(subject.gateway, equalityFilter, `Last-Event-ID: ${id}\r\n`);
      await waitFor(() => readers.all.every(({ messages }) => messages >= missed / ROOMS));
      const caughtUp = (performance.now() - start) / 1000;
      await reportExactness(bench, 'resumed', readers, (missed + (await publishing)) / ROOMS);
      bench.report('until the last has its replay', caughtUp, 's');
      readers.close();
    },
  },
  {
    name: 'streams/snapshots',
    about: '500 readers connect at once for snapshots of 5,000 subjects, beside 20 live readers',
    async run(bench) {
      const subject = await withStreamPort(bench, {}, roomSamples(SUBJECTS));
      const port = subject.gateway.port('streams');
      const publisher = await subject.publisher();
      await publisher.flood(10, SUBJECTS);
      await waitFor(() => publisher.acknowledged === SUBJECTS);
      const path = withQuery([['snapshot', '1']]);
      const sample = await Readers.sse(port, 1, path);
      await waitFor(() => sample.have(SUBJECTS));
      const snapshotBytes = sample.all[0]?.bytes ?? 0;
      sample.close();

      let seconds = 0;
      const delay = await longestLiveDelay(bench, subject.gateway, async () => {
        const start = performance.now();
        const crowd = await Promise.all(TEN.map(() => Readers.sse(port, CROWD / TEN.length, path, { inspected: 1 })));
        await waitFor(() => crowd.every(({ all }) => all.every(({ bytes }) => bytes >= snapshotBytes)));
        seconds = (performance.now() - start) / 1000;
        for (const readers of crowd) readers.close();
      });
      bench.report('until all have their snapshots', seconds, 's', { atMost: 10 });
      bench.report('the longest delay to a live reader', delay, 'ms', { atMost: 100 });
      bench.report('peak memory', megabytes(subject.pid, 'VmHWM'), 'MB');
    },
  },
  {
    name: 'streams/frozen',
    about: '500 readers stop reading while 20 others take 10,000 messages/s',
    async run(bench) {
      // Just after a start, the compiler's threads share the one core.
      await freeze(bench, 'just started', await withStreamPort(bench));
      await freeze(bench, 'warm', await warm(withStreamPort(bench)));
    },
  },
  {
    name: 'streams/costly-patterns',
    about: '200 readers run regexes over 20 kB payloads, more than a core can do, beside 20 plain readers',
    async run(bench) {
      const payload = stampedPayload(120, { text: 'ab'.repeat(2000), more: 'x'.repeat(16_000) });
      const subject = await withStreamPort(bench, {}, [{ topic: 'sensors/humidity/log', payload }]);
      const pathOf = (index: number): string => {
        const q = JSON.stringify({ text: { __match__: 'regex', value: `(a|b)*a(a|b){4}[c-d]${index}$` } });
        return `/events/humidity?${new URLSearchParams({ q })}`;
      };
      const costly = await Readers.sse(subject.gateway.port('streams'), 200, pathOf);
      const publisher = await subject.publisher();
      const delay = await longestLiveDelay(
        bench,
        subject.gateway,
        async () => void (await publisher.paced(200, bench.seconds / 2)),
      );
      bench.report('the longest delay to a plain reader', delay, 'ms', { atMost: 100 });
      costly.close();
    },
  },
];
