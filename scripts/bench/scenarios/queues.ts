import { setTimeout as sleep } from 'node:timers/promises';
import type { GatewayProcess } from '../../../test/support/gateway-process.ts';
import { startRabbitMq } from '../../../test/support/rabbitmq.ts';
import { waitFor } from '../../../test/support/wait.ts';
import type { Bench, Scenario } from '../harness/bench.ts';
import { diskBytesWritten, megabytes, ON_SERVER_CORE } from '../harness/processes.ts';
import { consume, endToEnd, type Load, publish, type QueueServer, WARM_UP_MS } from '../harness/queue-load.ts';
import { inTurns, median } from '../harness/trials.ts';

const CONFIG = {
  broker: { amqp091_listen: '127.0.0.1:0', amqp10_listen: '127.0.0.1:0' },
  queues: { retry_delay: '0s', max_deliveries: 1000 },
};
const FOR_RABBITMQ_4 = 'For RabbitMQ 4, set RABBITMQ_BIN to the folder of its rabbitmq-server.';
const MILLION = 1_000_000;
const WARM_SECONDS = 3;
const KEPT_LARGE = 1000;
const LARGE = { bytes: 256_000, window: 20, prefetch: 20 };

const COMPARED: [name: string, Load, atLeast?: number][] = [
  ['1,000 confirms outstanding', {}, 2],
  ['64 publishers, one confirm each', { publishers: 64, window: 1 }, 2],
  ['one publisher, one confirm', { window: 1 }, 1],
  ['20 B', { bytes: 20 }],
  ['16 kB', { bytes: 16_000, window: 100, prefetch: 100 }],
  ['256 kB', LARGE],
  ['100 queues', { queues: 100, window: 10 }],
  ['200 consumers, prefetch 1', { consumers: 200, prefetch: 1, window: 200 }],
  ['every second delivery nacked', { nacks: true, window: 100 }],
  ['AMQP 1.0', { protocol: 'amqp10' }],
  ['AMQP 1.0, one confirm', { protocol: 'amqp10', window: 1 }],
  ['AMQP 1.0, 256 kB', { protocol: 'amqp10', ...LARGE }],
];

const OVER_MQTT: [name: string, Load][] = [
  ['1,000 outstanding', {}],
  ['one outstanding', { window: 1 }],
  ['256 kB', LARGE],
  ['50 groups, counting each delivery', { groups: 50, window: 100 }],
];

const serverOf = (gateway: GatewayProcess): QueueServer => ({
  name: 'edgebridge',
  port: (protocol) => gateway.port(protocol),
  pid: gateway.pid,
});

/** With no `default_queue_type`, which RabbitMQ 3.10 lacks, its queues are classic. */
async function rabbitMq(bench: Bench, kind: 'classic' | 'quorum'): Promise<QueueServer> {
  const env = { RABBITMQ_MNESIA_BASE: bench.scratchDir() };
  const config = kind === 'quorum' ? ['default_queue_type = quorum'] : [];
  const { port, pid, ctl, stop } = await startRabbitMq({ prefix: ON_SERVER_CORE, env, config });
  bench.defer(stop);
  return { name: `RabbitMQ ${(await ctl('version')).trim()} ${kind}`, port: () => port, pid };
}

/** The servers take turns, and each one's middle round counts: flush times drift from second to second. */
async function compare(
  bench: Bench,
  servers: QueueServer[],
  [name, load, atLeast]: (typeof COMPARED)[number],
): Promise<void> {
  const rounds = await inTurns(servers, 3, (server) => endToEnd(server, load, bench.seconds / 3));
  const [ours = 0, peer = 0] = rounds.map((rates, index) => {
    const perSecond = median(rates.map((rate) => rate.perSecond));
    bench.report(`${servers[index]?.name}, ${name}`, perSecond, 'msg/s');
    return perSecond;
  });
  bench.report('  edgebridge over RabbitMQ', ours / peer, 'x', atLeast ? { atLeast } : undefined);
}

async function timed(work: () => Promise<unknown>): Promise<number> {
  const start = performance.now();
  await work();
  return (performance.now() - start) / 1000;
}

function fill(gateway: GatewayProcess, queue: string, count: number, load: Load = {}): Promise<number> {
  let left = count;
  return publish(serverOf(gateway), queue, { protocol: 'mqtt', ...load }, () => left-- > 0);
}

async function drain(gateway: GatewayProcess, queue: string, count: number, load: Load): Promise<number> {
  const seconds = await timed(async () => {
    const consumer = await consume(serverOf(gateway), [queue], load);
    await waitFor(() => consumer.count() >= count, 'the messages', 120_000);
    await consumer.close();
  });
  return count / seconds;
}

/** These wait for round trips, and so for whatever else fills the event loop. */
async function slowConsumers(bench: Bench, gateway: GatewayProcess): Promise<void> {
  const loads: [string, Load, backlog: number][] = [
    ['the default prefetch of 32', { prefetch: 32 }, 100_000],
    ['one partition key', { headers: { 'partition-key': 'press-1' } }, 20_000],
  ];
  for (const [name, load, backlog] of loads) {
    await fill(gateway, name, backlog, load);
    const over = { protocol: 'mqtt', ...load } as const;
    bench.report(`a backlog, with ${name}`, await drain(gateway, name, backlog / 2, over), 'msg/s');
    let flooding = true;
    const flood = publish(serverOf(gateway), `flood of ${name}`, { protocol: 'mqtt' }, () => flooding);
    await sleep(WARM_UP_MS);
    bench.report('  while another queue is flooded', await drain(gateway, name, backlog / 20, over), 'msg/s');
    flooding = false;
    await flood;
  }
}

async function command(bench: Bench, gateway: GatewayProcess, ...args: string[]): Promise<void> {
  const seconds = await timed(async () => {
    const { code, stderr } = await gateway.cli(['queue', ...args]);
    if (code !== 0) throw new Error(stderr);
  });
  bench.report(`edgebridge queue ${args[0]}`, seconds, 's');
}

export const scenarios: Scenario[] = [
  {
    name: 'queues/rabbitmq',
    about: 'end to end on durable queues, with confirms and acks; AMQP 0.9.1 and 256 bytes unless it says otherwise',
    packages: process.env.RABBITMQ_BIN ? [] : ['rabbitmq-server'],
    async run(bench) {
      if (!process.env.RABBITMQ_BIN) console.log(`  This is Debian's RabbitMQ. ${FOR_RABBITMQ_4}`);
      const servers = [serverOf(await bench.startGateway(CONFIG)), await rabbitMq(bench, 'classic')];
      for (const server of servers) await endToEnd(server, {}, WARM_SECONDS);
      for (const row of COMPARED) await compare(bench, servers, row);
      // With no consumer, neither server can confirm a message without writing it.
      const rates: number[] = [];
      for (const server of servers) {
        await (await consume(server, ['kept'], {})).close();
        let left = KEPT_LARGE;
        rates.push(KEPT_LARGE / (await timed(() => publish(server, 'kept', LARGE, () => left-- > 0))));
        bench.report(`${server.name}, 256 kB with no consumer`, rates.at(-1) as number, 'msg/s');
      }
      bench.report('  edgebridge over RabbitMQ', (rates[0] as number) / (rates[1] as number), 'x');
    },
  },
  {
    name: 'queues/quorum',
    about: "the loads with a target, beside RabbitMQ 4's quorum queues, which like ours flush before they confirm",
    async run(bench) {
      if (!process.env.RABBITMQ_BIN) return console.log(`  Not run. ${FOR_RABBITMQ_4}`);
      const servers = [serverOf(await bench.startGateway(CONFIG)), await rabbitMq(bench, 'quorum')];
      for (const row of COMPARED.filter(([, , atLeast]) => atLeast)) await compare(bench, servers, row);
    },
  },
  {
    name: 'queues/mqtt',
    about: 'the same over MQTT 5, which has no durable peer here',
    async run(bench) {
      const gateway = await bench.startGateway(CONFIG);
      await fill(gateway, 'wear', 1);
      const before = diskBytesWritten(gateway.pid);
      const count = await fill(gateway, 'wear', 3000, { window: 1 });
      bench.report(
        'flash written for each lone commit',
        (diskBytesWritten(gateway.pid) - before) / count / 1024,
        'KiB',
      );
      for (const [name, load] of OVER_MQTT) {
        const { perSecond } = await endToEnd(serverOf(gateway), { protocol: 'mqtt', ...load }, bench.seconds / 3);
        bench.report(name, perSecond, 'msg/s');
      }
      await slowConsumers(bench, gateway);
    },
  },
  {
    name: 'queues/million',
    about:
      'a million waiting messages of 256 bytes among 1,000 queues, a kill, delivery and a purge, in a heap of 64 MB',
    async run(bench) {
      // Some 50 bytes of heap for each waiting message would be enough to end this process.
      const gateway = await bench.startGateway(CONFIG, { nodeArgs: ['--max-old-space-size=64'] });
      const memory = (when: string): void =>
        bench.report(`anonymous memory ${when}`, megabytes(gateway.pid, 'RssAnon'), 'MB');
      for (let first = 0; first < 999; first += 111) {
        await Promise.all(Array.from({ length: 111 }, (_, n) => fill(gateway, `other-${first + n}`, 1)));
      }
      await fill(gateway, 'waiting', MILLION / 5);
      memory('with 200,000 waiting');
      await fill(gateway, 'waiting', MILLION - MILLION / 5);
      memory('with a million waiting');
      await gateway.kill();
      bench.report('start after kill -9', await timed(() => gateway.start()), 's', { atMost: 2 });
      memory('after the start');
      await command(bench, gateway, 'list');
      await command(bench, gateway, 'show', 'waiting');
      for (const load of [
        { protocol: 'mqtt', prefetch: 32 },
        { protocol: 'amqp091' },
        { protocol: 'amqp10' },
      ] as const) {
        bench.report(`delivery over ${load.protocol}`, await drain(gateway, 'waiting', MILLION / 10, load), 'msg/s');
      }
      await command(bench, gateway, 'purge', 'waiting');
      const emptied = async (): Promise<boolean> => (await gateway.adminJson('/queues/waiting')).bytes === 0;
      bench.report('until the purged room is back', await timed(() => waitFor(emptied)), 's');
    },
  },
];
