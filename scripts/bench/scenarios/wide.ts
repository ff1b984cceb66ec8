import { shippedConfig } from '../../../test/support/gateway-process.ts';
import type { Bench, Scenario } from '../harness/bench.ts';
import { megabytes } from '../harness/processes.ts';
import { type Publisher, roomSamples } from '../harness/publisher.ts';
import { stampedPayload } from '../harness/stamp.ts';
import { mosquitto, withStreamPort } from '../harness/subjects.ts';
import { type Subject, trial } from '../harness/trials.ts';

const packages = ['mosquitto'];

async function flood(bench: Bench, subject: Subject, readers = 1): Promise<{ perSecond: number; note: string }> {
  await trial(subject, readers, 'flood', 0.4);
  const { perSecond, complete } = await trial(subject, readers, 'flood', bench.seconds / 4);
  return { perSecond, note: complete ? '' : ' (the reader fell behind)' };
}

/** The same flood through both servers, each started afresh. */
async function compare(
  bench: Bench,
  work: string,
  start: (server: typeof mosquitto) => Promise<Subject>,
): Promise<void> {
  const ours = await flood(bench, await start((_, samples, options) => withStreamPort(bench, {}, samples, options)));
  const peer = await flood(bench, await start(mosquitto));
  bench.report(`${work}${ours.note}`, ours.perSecond, 'msg/s');
  bench.report(`  over Mosquitto${peer.note}`, ours.perSecond / peer.perSecond, 'x');
  await bench.cleanUp();
}

const RULE_KINDS = {
  prefix: (n: number) => ({ field: 'subject', operator: 'prefix', value: `sensors/device-${n}/` }),
  topic: (n: number) => ({ field: 'subject', operator: 'topic', value: `sensors/device-${n}/+` }),
  regex: (n: number) => ({ field: 'subject', operator: 'regex', value: `^sensors/device-${n}/\\w+$` }),
  'payload eq': (n: number) => ({ field: '$.device', operator: 'eq', value: n }),
  'payload lte': (n: number) => ({ field: '$.device', operator: 'lte', value: n }),
};

export const scenarios: Scenario[] = [
  {
    name: 'wide/payloads',
    about: 'one publisher to one reader, by payload size',
    packages,
    async run(bench) {
      for (const bytes of [20, 1000, 16_000, 256_000]) {
        const samples = [{ topic: 'sensors/temperature/a', payload: stampedPayload(bytes, {}) }];
        const window = Math.min(500, Math.ceil(1e6 / bytes));
        await compare(bench, `${bytes} bytes`, (server) => server(bench, samples, { window }));
      }
    },
  },
  {
    name: 'wide/topics',
    about: 'one publisher to one reader, over many topics',
    packages,
    async run(bench) {
      await compare(bench, '100,000 topics', (server) => server(bench, roomSamples(100_000)));
    },
  },
  {
    name: 'wide/lock-step',
    about: 'one publisher that waits for each acknowledgement, to one reader',
    packages,
    run: (bench) => compare(bench, 'one message in flight', (server) => server(bench, roomSamples(), { window: 1 })),
  },
  {
    name: 'wide/rules',
    about: 'one publisher to one reader, through 1,000 rules of which each takes an equal share',
    async run(bench) {
      const samples = Array.from({ length: 1000 }, (_, n) => ({
        topic: `sensors/device-${n}/state`,
        payload: stampedPayload(120, { device: n }),
      }));
      const cases = [
        ...Object.entries(RULE_KINDS).map(([kind, rule]) => [kind, rule, 'single'] as const),
        ['prefix', RULE_KINDS.prefix, 'fan_out'] as const,
      ];
      for (const [kind, condition, dispatch_mode] of cases) {
        const [route] = shippedConfig().routes;
        const rules = samples.map((_, n) => ({ binding_id: 'to-temperature', match: [condition(n)] }));
        const subject = await withStreamPort(
          bench,
          { routes: [{ ...route, dispatch_mode, resolver: { ...route.resolver, rules } }] },
          samples,
        );
        const { perSecond, note } = await flood(bench, subject);
        bench.report(`${kind}, ${dispatch_mode}${note}`, perSecond, 'msg/s');
        await bench.cleanUp();
      }
    },
  },
  {
    name: 'wide/readers',
    about: '10,000 readers at 100 messages/s',
    async run(bench) {
      const subject = await withStreamPort(bench);
      const { complete, p99, cpu } = await trial(subject, 10_000, 100, bench.seconds / 2);
      bench.report(`p99${complete ? '' : ' (some were lost)'}`, p99, 'ms');
      bench.report('share of a core', cpu, '');
      bench.report('peak memory', megabytes(subject.pid, 'VmHWM'), 'MB');
    },
  },
  {
    name: 'wide/publishers',
    about: '1,990 publishers, each waiting for every acknowledgement, to one reader',
    packages,
    async run(bench) {
      const rates: number[] = [];
      for (const subject of [
        await withStreamPort(bench, {}, roomSamples(), { window: 1 }),
        await mosquitto(bench, roomSamples(), { window: 1 }),
      ]) {
        const readers = await subject.readers(1);
        const publishers: Publisher[] = [];
        while (publishers.length < 1990) publishers.push(await subject.publisher());
        const floodAll = (seconds: number): Promise<unknown> =>
          Promise.all(publishers.map((one) => one.flood(seconds)));
        await floodAll(0.4);
        readers.reset();
        const start = performance.now();
        await floodAll(bench.seconds / 2);
        rates.push((readers.all[0]?.messages ?? 0) / ((performance.now() - start) / 1000));
        bench.report(subject.name, rates.at(-1) as number, 'msg/s');
        bench.report('  p99', readers.latencies.percentile(99), 'ms');
        for (const connection of [readers, ...publishers]) connection.close();
      }
      bench.report('edgebridge over Mosquitto', (rates[0] as number) / (rates[1] as number), 'x');
    },
  },
];
