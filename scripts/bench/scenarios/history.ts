import { once } from 'node:events';
import { statSync } from 'node:fs';
import { get, type IncomingMessage } from 'node:http';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import pino from 'pino';
import { stretchAt } from '../../../src/features/history/blocks.ts';
import { BLOCK, timedKey } from '../../../src/features/history/keys.ts';
import { openArchive } from '../../../src/features/history/opening.ts';
import { FINAL } from '../../../src/features/history/rows.ts';
import type { GatewayProcess } from '../../../test/support/gateway-process.ts';
import type { Bench, Scenario } from '../harness/bench.ts';
import { longestLiveDelay } from '../harness/live-delay.ts';
import { diskBytesWritten, megabytes } from '../harness/processes.ts';
import { Publisher } from '../harness/publisher.ts';
import { edgebridge, withStreamPort } from '../harness/subjects.ts';
import { median, type Subject, trial, untilIdle } from '../harness/trials.ts';
import { airportWeather, DAY, generated, type Series } from '../history/data.ts';
import { type Database, HISTORY, influxDb, ours, victoriaMetrics } from '../history/databases.ts';
import { memoryAtRealPace, peakMemory, SITE_SERIES, siteSamples } from '../history/site.ts';

const LOWEST_FAN_OUT = 24_000;
const packages = ['victoria-metrics', 'influxdb'];
const END = Math.floor(Date.now() / DAY) * DAY;
const SILENT = pino({ level: 'silent' });

/** Loads each database with the same readings, and reports their sizes. */
async function loaded(bench: Bench, all: () => Iterable<Series>, atMost?: number): Promise<Database[]> {
  const databases = [
    ours(await bench.startGateway({ history: HISTORY })),
    await victoriaMetrics(bench),
    await influxDb(bench),
  ];
  let readings = 0;
  for (const series of all()) {
    readings += series.times.length;
    await Promise.all(databases.map((database) => database.load(series)));
  }
  const sizes = await Promise.all(databases.map((database) => database.settle()));
  for (const [index, { name, pid }] of databases.entries()) {
    const target = index === 0 && atMost ? { atMost } : undefined;
    bench.report(`${name}, ${readings} readings`, (sizes[index] as number) / readings, 'B each', target);
    bench.report('  peak memory', megabytes(pid, 'VmHWM'), 'MB');
  }
  return databases;
}

/** Asks again and again for this long. */
async function medianTime(url: string, seconds: number): Promise<{ ms: number; answer: string }> {
  const times: number[] = [];
  let answer = '';
  for (const end = performance.now() + seconds * 1000; performance.now() < end; ) {
    const start = performance.now();
    const [response] = await once(get(url), 'response');
    answer = await text(response as IncomingMessage);
    times.push(performance.now() - start);
  }
  return { ms: median(times), answer };
}

/** Charts of 1,000 buckets, whose step is a whole number of seconds but not of hours. Each database is warmed up first. */
async function compareCharts(
  bench: Bench,
  databases: Database[],
  name: string,
  until: number,
  days: number,
): Promise<void> {
  const step = Math.ceil((days * DAY) / 1e6) * 1000;
  const medians: number[] = [];
  for (const database of databases) {
    const url = database.chartUrl(name, until - days * DAY, until, step);
    await medianTime(url, bench.seconds / 2);
    const { ms, answer } = await medianTime(url, bench.seconds / 6);
    medians.push(ms);
    bench.report(`${database.name}, ${days} days in ${database.bucketsIn(answer)} buckets`, ms, 'ms');
  }
  const [own = 0, ...peers] = medians;
  bench.report('  the faster peer over edgebridge', Math.min(...peers) / own, 'x', { atLeast: 2 });
}

async function storedCount(gateway: GatewayProcess): Promise<number> {
  const { series } = await gateway.adminJson('/api/v1/series');
  return series.reduce((sum: number, { count }: { count: number }) => sum + count, 0);
}

/** History's own code, given a day of readings as fast as it flushes them. */
async function writtenInADay(bench: Bench): Promise<number> {
  const archive = await openArchive(join(bench.scratchDir(), 'history.mdb'), SILENT);
  const walks = Array.from({ length: 50 }, (_, n) => generated('', n, 1, END));
  const all = Array.from({ length: SITE_SERIES }, (_, n) => archive.catalog.findOrAdd(`site/${n}`, '$'));
  // Devices report in no particular order.
  const order = [...all.keys()].map((n) => (n * 769) % SITE_SERIES);
  const before = diskBytesWritten(process.pid);
  for (let round = 0, added = 0; round < 8640; round++) {
    for (const [place, n] of order.entries()) {
      const { times, values } = walks[n % walks.length] as Series;
      const series = all[n];
      if (series)
        archive.add(
          series,
          (times[round] as number) + place * 5,
          Math.round((values[round] as number) * 10 + (n % 97)) / 10,
          FINAL,
        );
      // Every 8 s.
      if (++added % (SITE_SERIES * 0.8) === 0) await archive.flush();
    }
    await archive.idle();
  }
  const written = diskBytesWritten(process.pid) - before;
  await archive.close();
  return written;
}

/** Fills a stopped gateway's history with copies of one real block. */
async function fillHistory(stateDir: string, bytes: number): Promise<void> {
  const archive = await openArchive(join(stateDir, 'history.mdb'), SILENT);
  const all = Array.from({ length: SITE_SERIES }, (_, n) => archive.catalog.findOrAdd(`site/${n}`, '$'));
  const { times, values } = generated('', 1, 1, END);
  const [first] = all;
  if (!first) return;
  for (const [index, time] of times.entries()) archive.add(first, time, values[index] as number, FINAL);
  await archive.checkpoint(true);
  const { block = Buffer.alloc(0) } = stretchAt(archive.file, first.id, 0);
  for (let from = 0; from < SITE_SERIES; from += 50) {
    await archive.write((batch) => {
      for (const series of all.slice(from, from + 50)) {
        for (let n = bytes / 4096 / SITE_SERIES; n > 0; n--)
          batch.put(timedKey(BLOCK, series?.id ?? 0, Math.round(END - (n + 1) * DAY)), block);
      }
    });
  }
  await archive.close();
}

async function startTime(gateway: GatewayProcess): Promise<number> {
  const times: number[] = [];
  for (let round = 0; round < 3; round++) {
    await gateway.stop();
    const start = performance.now();
    await gateway.start();
    times.push(performance.now() - start);
  }
  return Math.min(...times) / 1000;
}

/**
 * A bisection ends far too low after one unlucky trial, which swamps a difference of 15%. So the subjects take turns at
 * rates that rise by 6%, each until three in a row have failed.
 */
async function fanOutLimitsInTurns(bench: Bench, subjects: Subject[]): Promise<number[]> {
  const climbs = subjects.map((subject) => ({ subject, best: 0, failures: 0 }));
  for (let rate = LOWEST_FAN_OUT; climbs.some(({ failures }) => failures < 3); rate = Math.round(rate * 1.06)) {
    for (const climb of climbs.filter(({ failures }) => failures < 3)) {
      const { complete, p99 } = await trial(climb.subject, 500, rate, (bench.seconds * 2) / 3, 100);
      if (complete && p99 <= 50) Object.assign(climb, { best: rate, failures: 0 });
      else climb.failures++;
    }
  }
  if (climbs.some(({ best }) => best === 0)) throw new Error('not even the lowest rate held: is the machine busy?');
  return climbs.map(({ best }) => best);
}

export const scenarios: Scenario[] = [
  {
    name: 'history/fortnight',
    about: '40 series for 14 days at 10 s: size, and charts',
    packages,
    async run(bench) {
      function* all(): Generator<Series> {
        for (let n = 0; n < 40; n++) yield generated(`sensor_${n}`, n, 14, END);
      }
      const databases = await loaded(bench, all, 1.3);
      for (const days of [14, 1]) await compareCharts(bench, databases, 'sensor_7', END, days);
    },
  },
  {
    name: 'history/year',
    about: 'one series for a year at 10 s: size, and charts',
    packages,
    async run(bench) {
      const databases = await loaded(bench, () => [generated('sensor', 1, 365, END)]);
      for (const days of [365, 30, 7, 1, 0.125]) await compareCharts(bench, databases, 'sensor', END, days);
    },
  },
  {
    name: 'history/weather',
    about: "real data: a year of hourly weather at New York's airports",
    packages: [...packages, 'python3-pip'],
    async run(bench) {
      await compareCharts(bench, await loaded(bench, airportWeather), 'JFK_temp', Date.UTC(2013, 11, 31), 364);
    },
  },
  {
    name: 'history/ingest',
    about: 'a flood of 2,000 series by MQTT at QoS 1, one reading a message: rate and memory',
    async run(bench) {
      const peaks: number[] = [];
      for (const history of [undefined, {}]) {
        const gateway = await bench.startGateway({ broker: {}, history });
        const publisher = await Publisher.mqtt({ port: gateway.mqttPort }, siteSamples());
        const start = performance.now();
        // Enough for one checkpoint on the way, and most of another.
        const flood = (): Promise<void> => publisher.flood(60, 5_000_000).then(() => untilIdle(gateway.pid));
        peaks.push(...(await peakMemory([gateway], flood)));
        if (history) await ours(gateway).settle();
        const seconds = (performance.now() - start) / 1000;
        if (history) {
          bench.report('stored, with the time to pack them', (await storedCount(gateway)) / seconds, 'reading/s', {
            atLeast: 200_000,
          });
        } else bench.report('with history off', publisher.sent / seconds, 'msg/s');
        publisher.close();
        await gateway.stop();
      }
      const [off = 0, on = 0] = peaks;
      bench.report(`the peak of memory, over ${off.toFixed(0)} MB with history off`, on - off, 'MB');
    },
  },
  {
    name: 'history/memory',
    about: '2,000 series at 10 s, at their real pace: memory just before a checkpoint, and during it',
    run: memoryAtRealPace,
  },
  {
    name: 'history/wear',
    about: '2,000 series at 10 s: what is written in a day',
    run: async (bench) => bench.report('written', (await writtenInADay(bench)) / 1e6, 'MB/day', { atMost: 200 }),
  },
  {
    name: 'history/live',
    about: 'the longest delay to a live reader while a year is imported, and exported',
    async run(bench) {
      const { gateway } = await edgebridge(bench, { history: HISTORY });
      const file = join(bench.scratchDir(), 'year.csv');
      await ours(gateway).load(generated('sensor', 1, 365, END));
      for (const command of [
        ['export', file, '--subject=sensor'],
        ['delete', '--subject=sensor'],
        ['import', file],
      ]) {
        let seconds = 0;
        const delay = await longestLiveDelay(bench, gateway, async () => {
          const start = performance.now();
          const { code, stderr } = await gateway.cli(['history', ...command]);
          if (code !== 0) throw new Error(stderr);
          seconds = (performance.now() - start) / 1000;
        });
        bench.report(`${command[0]}, which took ${seconds.toFixed(1)} s`, delay, 'ms', { atMost: 50 });
      }
    },
  },
  {
    name: 'history/fan-out',
    about: 'fan-out to 500 readers, and a flood to one, with history off and on',
    async run(bench) {
      const subjects: Subject[] = [];
      for (const history of [undefined, {}]) {
        const subject = { ...(await withStreamPort(bench, { history })), name: `history ${history ? 'on' : 'off'}` };
        // Long enough for a checkpoint, so that the code which packs readings has been compiled too.
        await trial(subject, 1, 100_000, 4);
        await trial(subject, 500, LOWEST_FAN_OUT, 1);
        subjects.push(subject);
      }
      const rates = await fanOutLimitsInTurns(bench, subjects);
      for (const [index, subject] of subjects.entries()) {
        bench.report(`${subject.name}, 500 readers, no loss and p99 ≤ 50 ms`, rates[index] as number, 'msg/s');
        bench.report('  to one reader', (await trial(subject, 1, 'flood', bench.seconds / 2)).perSecond, 'msg/s');
      }
      bench.report('on over off, with 500 readers', (rates[1] as number) / (rates[0] as number), 'x', {
        atLeast: 0.85,
      });
    },
  },
  {
    name: 'history/start',
    about: 'a start with 2 GB of history, against one with none',
    async run(bench) {
      const gateway = await bench.startGateway({ broker: {}, history: { ...HISTORY, max_size: '8GB' } });
      const empty = await startTime(gateway);
      await gateway.stop();
      await fillHistory(gateway.stateDir, 2e9);
      const full = await startTime(gateway);
      const start = performance.now();
      await gateway.adminJson('/history');
      const size = (statSync(join(gateway.stateDir, 'history.mdb')).size / 1e9).toFixed(1);
      bench.report(`later with ${size} GB`, full - empty, 's', { atMost: 0.1 });
      bench.report('from then until history answers', (performance.now() - start) / 1000, 's');
    },
  },
];
