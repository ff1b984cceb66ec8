import { readdirSync, statSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Page } from 'playwright-core';
import { Message } from '../../../src/core/message.ts';
import { RecentTopics } from '../../../src/features/console/recent-topics.ts';
import { launchBrowser } from '../../../test/support/browser.ts';
import { type GatewayProcess, shippedConfig } from '../../../test/support/gateway-process.ts';
import type { Bench, Scenario } from '../harness/bench.ts';
import { cpuSeconds, megabytes } from '../harness/processes.ts';
import { Publisher, roomSamples, type Sample } from '../harness/publisher.ts';

const TOPICS = 10_000;
const RATE = 2000;
const CHARTED = 'sensors/temperature/charted';
const packages = ['chromium'];

/** 10,000 siblings, the worst shape for a tree, and a topic that reports ten times a second for the chart. */
function samples(): Sample[] {
  const all = roomSamples(TOPICS);
  return all.flatMap((sample, index) => (index % 200 === 0 ? [sample, { ...sample, topic: CHARTED }] : [sample]));
}

/** A gateway that knows every topic, and a console that shows the tree and a chart while messages keep coming. */
async function openUnderLoad(bench: Bench): Promise<{ gateway: GatewayProcess; page: Page; loadMs: number }> {
  const gateway = await bench.startGateway(shippedConfig());
  const publisher = await Publisher.mqtt({ port: gateway.mqttPort }, samples());
  await publisher.flood(10, 2 * TOPICS);
  let publishing = true;
  const load = (async (): Promise<void> => {
    while (publishing) await publisher.paced(RATE, 1);
  })();
  bench.defer(async () => {
    publishing = false;
    await load;
    publisher.close();
  });

  const browser = await launchBrowser();
  bench.defer(() => browser.close());
  const page = await browser.newPage();
  await page.goto(`${gateway.url}/#/live/${encodeURIComponent(CHARTED)}`);
  await page.getByLabel('Admin key').fill(gateway.adminKey);
  const start = performance.now();
  await page.keyboard.press('Enter');
  await page.getByText('10,001 topics, routed or not').waitFor();
  await page.locator('canvas').waitFor();
  return { gateway, page, loadMs: performance.now() - start };
}

/** The browser's own measure of each input, from the event to the paint that follows it. */
const WATCH_INPUT = `window.inputs = [16];
  new PerformanceObserver((list) => inputs.push(...list.getEntries().map((entry) => entry.duration)))
    .observe({ type: 'event', durationThreshold: 16 })`;

async function useConsole(page: Page): Promise<void> {
  const search = page.getByLabel('Search topics');
  await search.pressSequentially('room-12', { delay: 150 });
  for (const _ of 'room-12') await search.press('Backspace', { delay: 150 });
  for (const key of ['End', 'PageUp', 'Enter', 'Home', 'ArrowLeft', 'ArrowRight', 'PageDown', 'Enter']) {
    await page.getByRole('tree').press(key, { delay: 150 });
  }
}

async function metricsOf(page: Page): Promise<(collect?: boolean) => Promise<Record<string, number>>> {
  const devtools = await page.context().newCDPSession(page);
  await devtools.send('Performance.enable');
  return async (collect) => {
    if (collect) await devtools.send('HeapProfiler.collectGarbage');
    const { metrics } = await devtools.send('Performance.getMetrics');
    return Object.fromEntries(metrics.map(({ name, value }) => [name, value]));
  };
}

/** What an open console asks of the gateway at worst: the stream, and the list of topics as often as it ever may. */
function actAsConsole(gateway: GatewayProcess, signal: AbortSignal): Promise<unknown> {
  const read = async (path: string): Promise<void> => {
    const response = await fetch(gateway.url + path, { headers: { 'x-api-key': gateway.adminKey }, signal });
    await response.body?.pipeTo(new WritableStream());
  };
  const poll = async (): Promise<void> => {
    for (;;) await Promise.all([read('/api/v1/admin/topics'), sleep(2000, undefined, { signal })]);
  };
  return Promise.allSettled([read('/events?stream=$console&throttle=250ms'), poll()]);
}

const EXTREMES: [what: string, topics: number, bytes: number, rate: number][] = [
  ['100,000 topics', 100_000, 120, 40_000],
  ['16 KB payloads', 1000, 16_000, 1000],
  ['256 KB payloads', 100, 256_000, 100],
];

export const scenarios: Scenario[] = [
  {
    name: 'console/closed',
    about: "the console's size, and what keeping its history costs while no console is open",
    async run(bench) {
      const files = readdirSync('dist/web').filter((name) => name.endsWith('.gz') && !name.startsWith('client'));
      const bytes = files.reduce((sum, name) => sum + statSync(`dist/web/${name}`).size, 0);
      bench.report('page, script, styles and icon, gzipped', bytes / 1000, 'KB', { atMost: 120 });
      for (const count of [10, TOPICS]) {
        const topics = new RecentTopics();
        const wire = roomSamples(count).map(({ topic, payload }) => ({ topic: Buffer.from(topic), payload }));
        let spent = 0;
        const rounds = 200;
        for (let round = 0; round < rounds; round++) {
          // Each subject is a new string, as it is when it comes off a socket.
          const messages = Array.from({ length: TOPICS }, (_, index) => {
            const { topic, payload } = wire[index % count] as (typeof wire)[number];
            return new Message({ subject: topic.toString(), payload });
          });
          const start = performance.now();
          for (const message of messages) topics.record(message);
          spent += performance.now() - start;
        }
        bench.report(`recording one message, among ${count} topics`, (spent * 1e6) / (rounds * TOPICS), 'ns');
      }
    },
  },
  {
    name: 'console/responsive',
    about: 'the Live page with 10,000 topics and 2,000 messages/s, in Chromium on one core with the publisher',
    packages,
    async run(bench) {
      const { gateway, page, loadMs } = await openUnderLoad(bench);
      bench.report('login to tree and chart', loadMs, 'ms');
      const metrics = await metricsOf(page);
      const [before, cpuBefore] = [await metrics(), cpuSeconds(gateway.pid)];
      await sleep(bench.seconds * 1000);
      const after = await metrics();
      const change = (name: string): number => (after[name] ?? 0) - (before[name] ?? 0);
      bench.report("the page's main thread, share of the time busy", change('TaskDuration') / change('Timestamp'), '');
      bench.report('the gateway, share of a core', (cpuSeconds(gateway.pid) - cpuBefore) / change('Timestamp'), '');
      bench.report('the gateway, RSS', megabytes(gateway.pid), 'MB');
      await page.evaluate(WATCH_INPUT);
      await useConsole(page);
      bench.report('slowest key press to paint', await page.evaluate('Math.max(...inputs)'), 'ms', { atMost: 200 });
    },
  },
  {
    name: 'console/extremes',
    about: 'the gateway under many topics or large payloads, with no console and with 20',
    async run(bench) {
      for (const [what, topics, bytes, rate] of EXTREMES) {
        const gateway = await bench.startGateway({ broker: {} });
        const publisher = await Publisher.mqtt({ port: gateway.mqttPort }, roomSamples(topics, bytes), { qos: 0 });
        await publisher.flood(10, topics);
        for (const consoles of [0, 20]) {
          const closing = new AbortController();
          const open = Array.from({ length: consoles }, () => actAsConsole(gateway, closing.signal));
          const [start, cpuBefore] = [performance.now(), cpuSeconds(gateway.pid)];
          await publisher.paced(rate, bench.seconds);
          const share = ((cpuSeconds(gateway.pid) - cpuBefore) * 1000) / (performance.now() - start);
          const setting = `${what} at ${rate}/s, ${consoles} consoles`;
          bench.report(`${setting}: share of a core`, share, '');
          bench.report(`${setting}: peak RSS`, megabytes(gateway.pid, 'VmHWM'), 'MB', { atMost: 256 });
          closing.abort();
          await Promise.all(open);
        }
        publisher.close();
        await gateway.stop();
      }
    },
  },
  {
    name: 'console/memory',
    about: "the browser's memory under the same load, for ten times --seconds (60 gives ten minutes)",
    packages,
    async run(bench) {
      const { page } = await openUnderLoad(bench);
      const metrics = await metricsOf(page);
      // Until every topic has reported once and the compiler has settled.
      await sleep(8000);
      const first = await metrics(true);
      // In steps, so that time for which the machine is suspended does not count.
      for (let second = 0; second < bench.seconds * 10; second++) await sleep(1000);
      const last = await metrics(true);
      await page.locator('.session').getByText('Connected').waitFor();
      const [from = 0, to = 0] = [first, last].map(({ JSHeapUsedSize = 0 }) => JSHeapUsedSize / 1e6);
      bench.report('heap after collection, at the start', from, 'MB');
      bench.report(`growth in ${bench.seconds * 10} s`, to - from, 'MB', { atMost: 2 });
      bench.report('growth in DOM nodes', (last.Nodes ?? 0) - (first.Nodes ?? 0), '', { atMost: 50 });
    },
  },
];
