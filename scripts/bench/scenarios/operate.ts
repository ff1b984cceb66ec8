import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { type GatewayProcess, type Loose, shippedConfig } from '../../../test/support/gateway-process.ts';
import { waitFor } from '../../../test/support/wait.ts';
import type { Bench, Scenario } from '../harness/bench.ts';
import { diskBytesWritten, megabytes } from '../harness/processes.ts';
import { Publisher } from '../harness/publisher.ts';
import { stampedPayload } from '../harness/stamp.ts';
import { edgebridge } from '../harness/subjects.ts';
import { trial } from '../harness/trials.ts';

const RELOADS = 100;
const RELOAD_EVERY_MS = 100;
const RATE = 5000;
const DEAD_LETTERS = 500_000;

const median = (values: number[]): number => values.toSorted((a, b) => a - b)[values.length >> 1] as number;

async function timed(work: () => Promise<unknown>): Promise<number> {
  const start = performance.now();
  await work();
  return performance.now() - start;
}

/** The shipped config with `count` more rules, all of which differ from one `edition` to the next. */
function withRules(count: number, edition: number): Loose {
  const config = shippedConfig();
  for (let index = 0; index < count; index++) {
    const match = [
      { field: 'subject', operator: 'prefix', value: `sensors/zone-${index}/` },
      { field: '$.value', operator: 'gt', value: edition },
    ];
    config.routes[0].resolver.rules.push({ binding_id: 'to-other', match });
  }
  return config;
}

/** Each edition also swaps one stream for another. */
function edited(edition: number): Loose {
  const config = withRules(5, edition);
  const id = `extra-${edition}`;
  config.senders.push({ id, transport: 'http', options: { mode: 'sse', path: `/events/${id}` } });
  config.bindings.push({ id, sender_id: id });
  config.routes[0].bindings.push(id);
  config.routes[0].resolver.rules[2].binding_id = id;
  return config;
}

async function reloadsUnderLoad(bench: Bench): Promise<void> {
  const subject = await edgebridge(bench);
  const { gateway } = subject;
  const readers = await subject.readers(20);
  const publisher = await subject.publisher();
  bench.defer(() => [readers.close(), publisher.close()]);
  let due = 0;

  /** Resolves to the median resident memory over the second half. */
  async function round(firstEdition: number): Promise<number> {
    const start = performance.now();
    const traffic = publisher.paced(RATE, (RELOADS * RELOAD_EVERY_MS) / 1000);
    const resident: number[] = [];
    for (let index = 0; index < RELOADS; index++) {
      await sleep(start + index * RELOAD_EVERY_MS - performance.now());
      await gateway.reload(edited(firstEdition + index));
      resident.push(megabytes(gateway.pid));
    }
    due += await traffic;
    return median(resident.slice(RELOADS / 2));
  }

  const warm = await round(0);
  const after = await round(RELOADS);
  await sleep(500);
  const fewest = Math.min(...readers.all.filter(({ inspected }) => inspected).map(({ messages }) => messages));
  bench.report('messages lost', due - Math.min(fewest, publisher.acknowledged), '', { atMost: 0 });
  bench.report('readers disconnected', readers.all.filter(({ closed }) => closed).length, '', { atMost: 0 });
  bench.report('p99 latency', readers.latencies.percentile(99), 'ms');
  bench.report('resident memory after warm-up', warm, 'MB');
  bench.report('growth over the next 100 reloads', (after / warm - 1) * 100, '%', { atMost: 10 });
}

async function reloadOfManyRules(bench: Bench): Promise<void> {
  const gateway = await bench.startGateway(withRules(1000, 0));
  const text = readFileSync(gateway.configFile, 'utf8');
  const times: number[] = [];
  for (let edition = 1; edition <= 9; edition++) {
    const body = text.replaceAll('value: 0', `value: ${edition}`);
    times.push(await timed(() => gateway.reload(body)));
    await sleep(200);
  }
  bench.report('the first reload', times[0] as number, 'ms', { atMost: 250 });
  bench.report('the median of 9', median(times), 'ms', { atMost: 250 });
}

async function fillWithDeadLetters(gateway: GatewayProcess): Promise<void> {
  const samples = [{ topic: 'sensors/unrouted', payload: stampedPayload() }];
  const publisher = await Publisher.mqtt({ port: gateway.mqttPort }, samples, { window: 5000 });
  await publisher.flood(120, DEAD_LETTERS);
  await waitFor(() => publisher.acknowledged === DEAD_LETTERS, 'the dead letters to be stored');
  publisher.close();
}

async function deadLetterPages(bench: Bench): Promise<void> {
  const config = shippedConfig();
  Object.assign(config.routes[0], { policy: { max_in_flight: 5000 } }).resolver.default_binding = undefined;
  const gateway = await bench.startGateway({ ...config, stores: { dlq: { options: { max_bytes: '1GiB' } } } });
  await fillWithDeadLetters(gateway);
  const [middle] = (await gateway.adminJson(`/dlq/messages?limit=1&offset=${DEAD_LETTERS / 2}`)).messages;
  const pages = {
    'the first page of 100': '',
    'the last page': `offset=${DEAD_LETTERS - 100}`,
    'a page of 1,000': 'limit=1000&offset=100000',
    'a filter that matches nothing': 'category=outage',
    'since a time in the middle': `since=${middle.failed_at}`,
    'since that time, 200,000 entries on': `since=${middle.failed_at}&offset=200000`,
    'before a time that matches nothing': 'before=1d',
  };
  for (const [what, query] of Object.entries(pages)) {
    const times: number[] = [];
    while (times.length < 3) times.push(await timed(() => gateway.adminJson(`/dlq/messages?${query}`)));
    bench.report(what, median(times), 'ms', { atMost: 50 });
  }

  const commands = {
    'dlq export': ['dlq', 'export', join(gateway.directory, 'letters.jsonl')],
    backup: ['backup', join(gateway.directory, 'all.backup')],
    'dlq purge --all': ['dlq', 'purge', '--all'],
  };
  for (const [what, args] of Object.entries(commands)) {
    const milliseconds = await timed(async () => {
      const { code, stderr } = await gateway.cli(args);
      if (code !== 0) throw new Error(stderr);
    });
    bench.report(`edgebridge ${what}`, milliseconds / 1000, 's');
    bench.report("  the gateway's own memory after it", megabytes(gateway.pid, 'RssAnon'), 'MB');
  }
}

async function flashWrites(bench: Bench): Promise<void> {
  const subject = await edgebridge(bench);
  const writtenDuring = async (work: () => Promise<unknown>): Promise<number> => {
    const before = diskBytesWritten(subject.pid);
    await work();
    return diskBytesWritten(subject.pid) - before;
  };
  await sleep(500);
  bench.report('idle', await writtenDuring(() => sleep(bench.seconds * 1000)), 'bytes', { atMost: 0 });
  const streaming = await writtenDuring(() => trial(subject, 20, RATE, bench.seconds));
  bench.report('streaming 5,000 messages/s at QoS 1', streaming, 'bytes', { atMost: 0 });
  const reloading = await writtenDuring(() => subject.gateway.reload(edited(0)));
  bench.report('one reload, to show that writes are seen', reloading, 'bytes', { atLeast: 1 });
}

export const scenarios: Scenario[] = [
  {
    name: 'operate/reloads',
    about: '100 reloads to warm up and 100 more, ten a second, under 5,000 messages/s to 20 readers',
    run: reloadsUnderLoad,
  },
  {
    name: 'operate/reload-rules',
    about: 'a PUT that changes each of 1,000 two-condition rules, until it is applied and flushed',
    run: reloadOfManyRules,
  },
  {
    name: 'operate/dlq-pages',
    about: '500,000 dead letters: pages over HTTP (the median of 3), then whole-store commands',
    run: deadLetterPages,
  },
  { name: 'operate/flash-writes', about: 'what the process writes to disk', run: flashWrites },
];
