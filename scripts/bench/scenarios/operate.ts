import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { stringify } from 'yaml';
import { type GatewayProcess, type Loose, runCli, shippedConfig } from '../../../test/support/gateway-process.ts';
import { waitFor } from '../../../test/support/wait.ts';
import type { Bench, Scenario, Target } from '../harness/bench.ts';
import { longestLiveDelay } from '../harness/live-delay.ts';
import { diskBytesWritten, megabytes } from '../harness/processes.ts';
import { Publisher } from '../harness/publisher.ts';
import { stampedPayload } from '../harness/stamp.ts';
import { edgebridge } from '../harness/subjects.ts';
import { median, trial } from '../harness/trials.ts';

const RELOADS = 100;
const RELOAD_EVERY_MS = 100;
const RATE = 5000;
const DEAD_LETTERS = 500_000;
/** The process that reads configs leaves after 5 s. */
const SETTLE_MS = 6000;

async function timed(work: () => Promise<unknown>): Promise<number> {
  const start = performance.now();
  await work();
  return performance.now() - start;
}

async function medianTime(runs: number, work: () => Promise<unknown>): Promise<number> {
  const times: number[] = [];
  while (times.length < runs) times.push(await timed(work));
  return median(times);
}

async function succeeds(command: ReturnType<typeof runCli>): Promise<void> {
  const { code, stdout, stderr } = await command;
  if (code !== 0) throw new Error(stderr || stdout.slice(-200));
}

async function reportPause(bench: Bench, gateway: GatewayProcess, work: () => Promise<void>): Promise<void> {
  bench.report('  the longest delay to a stream meanwhile', await longestLiveDelay(bench, gateway, work), 'ms');
}

function megabytesWithChildren(pid: number): number {
  const children = readFileSync(`/proc/${pid}/task/${pid}/children`, 'utf8').match(/\d+/g) ?? [];
  return children.reduce((total, child) => total + megabytesWithChildren(Number(child)), megabytes(pid));
}

async function idleMemory(bench: Bench): Promise<void> {
  const gateway = await bench.startGateway(shippedConfig());
  const restart = async (): Promise<number> => gateway.stop().then(() => timed(() => gateway.start()));
  const starts = [await restart(), await restart(), await restart()];
  bench.report('start to ready, with a store to check', median(starts), 'ms', { atMost: 500 });
  const resident = async (what: string, wait: number, target?: Target): Promise<void> => {
    await sleep(wait);
    bench.report(what, megabytesWithChildren(gateway.pid), 'MB', target);
  };
  await resident('idle, 2 s later', 2000, { atMost: 60 });
  bench.report("  of which the process's own, not mapped files", megabytes(gateway.pid, 'RssAnon'), 'MB');
  gateway.child.kill('SIGHUP');
  await gateway.waitForLog('config applied');
  await resident('idle after a reload', SETTLE_MS);
  await succeeds(gateway.cli(['simulate', '--rate', '100', '--count', '300']));
  await resident('idle after light traffic too', 1000);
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

  // V8's young generation takes about 150 reloads to reach its full size, in a last step of 16 MB.
  await round(0);
  const warm = await round(RELOADS);
  const after = await round(2 * RELOADS);
  const reader = megabytesWithChildren(gateway.pid) - megabytes(gateway.pid);
  await sleep(500);
  const fewest = Math.min(...readers.all.filter(({ inspected }) => inspected).map(({ messages }) => messages));
  bench.report('messages lost', due - Math.min(fewest, publisher.acknowledged), '', { atMost: 0 });
  bench.report('readers disconnected', readers.all.filter(({ closed }) => closed).length, '', { atMost: 0 });
  bench.report('p99 latency', readers.latencies.percentile(99), 'ms');
  bench.report('resident memory after warm-up', warm, 'MB');
  bench.report('  and of the process that reads configs, while it stays', reader, 'MB');
  bench.report('growth over the next 100 reloads', (after / warm - 1) * 100, '%', { atMost: 10 });
}

/** A line for each rule, since 10,000 in YAML's block style would pass the limit on the file. */
function manyRulesText(base: string, count: number, edition: number): string {
  const { rules } = withRules(count - 2, edition).routes[0].resolver;
  const lines = rules.map((rule: Loose) => `        - ${stringify(rule, { collectionStyle: 'flow', lineWidth: 0 })}`);
  return base.replace(/(?<= {6}rules:\n)[\s\S]*/, () => lines.join(''));
}

async function reloadOfManyRules(bench: Bench): Promise<void> {
  for (const [count, repeats, target] of [
    [1000, 7, { atMost: 250 }],
    [10_000, 1],
  ] as [number, number, Target?][]) {
    const gateway = await bench.startGateway(shippedConfig());
    const text = manyRulesText(readFileSync(gateway.configFile, 'utf8'), count, 0);
    await gateway.restart(text);
    let edition = 0;
    const reload = (): Promise<void> => gateway.reload(text.replaceAll('value: 0', `value: ${++edition}`));
    await reportPause(bench, gateway, async () => {
      bench.report(`${count} rules, the first reload`, await timed(reload), 'ms', target);
      bench.report(`${count} rules, those that follow at once`, await medianTime(repeats, reload), 'ms', target);
    });
    await gateway.stop();
  }
}

function withStreams(config: Loose, count: number): Loose {
  for (let index = 0; index < count; index++) {
    const id = `stream-${index}`;
    config.senders.push({ id, transport: 'http' });
    config.bindings.push({ id, sender_id: id });
    config.routes[0].bindings.push(id);
  }
  return config;
}

async function pathsAndCommands(bench: Bench, config: Loose): Promise<void> {
  const gateway = await bench.startGateway(config);
  const message = { json: { subject: 'sensors/other/1', payload: '{"value":1}' } };
  const paths = {
    '/api/v1/monitor/health': {},
    '/api/v1/monitor/topology': {},
    '/api/v1/openapi.json': {},
    '/metrics': {},
    '/status': {},
    '/config': {},
    '/explain': message,
    '/routes/sse-dispatch/inject': message,
  };
  await reportPause(bench, gateway, async () => {
    for (const [path, init] of Object.entries(paths)) {
      const ask = async (): Promise<void> => {
        const response = await gateway.admin(path, init);
        await response.arrayBuffer();
        if (!response.ok) throw new Error(`${path} answered ${response.status}`);
      };
      bench.report(path, await medianTime(9, ask), 'ms');
    }
  });
  const file = gateway.configFile;
  const commands = {
    '--help': () => runCli(['--help']),
    check: () => runCli(['check', file]),
    explain: () => runCli(['explain', '--config', file, '--topic', 'sensors/other/1']),
    status: () => gateway.cli(['status']),
    apply: () => gateway.cli(['apply', file]),
    'dlq list': () => gateway.cli(['dlq', 'list']),
  };
  for (const [what, run] of Object.entries(commands)) {
    bench.report(`edgebridge ${what}`, await medianTime(3, () => succeeds(run())), 'ms');
  }
}

async function simulateAndTail(bench: Bench): Promise<void> {
  const config = shippedConfig();
  config.senders[0].options.replay_buffer_size = '128MiB';
  const gateway = await bench.startGateway(config);
  const count = 200_000;
  const simulating = await timed(() => succeeds(gateway.cli(['simulate', '--rate', '1e9', '--count', String(count)])));
  bench.report('edgebridge simulate', (count / simulating) * 1000, 'msg/s');
  const publisher = await Publisher.mqtt({ port: gateway.mqttPort });
  bench.defer(() => publisher.close());
  for (const flags of [[], ['--json']]) {
    const tail = succeeds(gateway.cli(['tail', 'sse-temperature', '--count', String(count), ...flags]));
    const readers = async (): Promise<number> => (await gateway.adminJson('/status')).streams[0].clients;
    await waitFor(async () => (await readers()) === 1, 'tail to connect');
    const tailing = await timed(() => Promise.all([publisher.flood(60, count), tail]));
    bench.report(`edgebridge tail ${flags}`, (count / tailing) * 1000, 'msg/s');
    await waitFor(async () => (await readers()) === 0, 'tail to leave');
  }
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
  const stores = { dlq: { options: { max_bytes: '1GiB' } } };
  const gateway = await bench.startGateway({ ...config, stores });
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
    bench.report(what, await medianTime(3, () => gateway.adminJson(`/dlq/messages?${query}`)), 'ms', { atMost: 50 });
  }

  const command = async (what: string, ...args: string[]): Promise<void> => {
    const run = async (): Promise<void> =>
      bench.report(`edgebridge ${what}`, (await timed(() => succeeds(gateway.cli(args)))) / 1000, 's');
    await (gateway.running ? reportPause(bench, gateway, run) : run());
  };
  const backup = join(gateway.directory, 'all.backup');
  await command('dlq export', 'dlq', 'export', join(gateway.directory, 'letters.jsonl'));
  await command('backup', 'backup', backup);
  await command('dlq purge --before, half of them', 'dlq', 'purge', '--before', middle.failed_at);
  await command('dlq purge --all, the other half', 'dlq', 'purge', '--all');
  await gateway.stop();
  await command('restore', 'restore', backup);
  await gateway.restart({ ...shippedConfig(), stores });
  await command('dlq redrive --all', 'dlq', 'redrive', '--all');
  bench.report("the gateway's own memory after it", megabytes(gateway.pid, 'RssAnon'), 'MB');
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
  { name: 'operate/memory', about: 'the shipped config: its start, and the RSS of all its processes', run: idleMemory },
  {
    name: 'operate/commands-small',
    about: 'paths (the median of 9) and commands (of 3) with the shipped config',
    run: (bench) => pathsAndCommands(bench, shippedConfig()),
  },
  {
    name: 'operate/commands-large',
    about: 'the same with 1,000 rules and 1,000 streams',
    run: (bench) => pathsAndCommands(bench, withStreams(withRules(1000, 0), 1000)),
  },
  { name: 'operate/tail', about: '200,000 messages from simulate, and as many to tail', run: simulateAndTail },
  {
    name: 'operate/reloads',
    about: '200 reloads to warm up and 100 more, ten a second, under 5,000 messages/s to 20 readers',
    run: reloadsUnderLoad,
  },
  {
    name: 'operate/reload-rules',
    about: 'a PUT that changes every two-condition rule, until it is applied and flushed',
    run: reloadOfManyRules,
  },
  {
    name: 'operate/dlq-pages',
    about: '500,000 dead letters: pages over HTTP (the median of 3), then whole-store commands',
    run: deadLetterPages,
  },
  { name: 'operate/flash-writes', about: 'what the process writes to disk', run: flashWrites },
];
