import type { GatewayProcess } from '../../../test/support/gateway-process.ts';
import { startRabbitMq } from '../../../test/support/rabbitmq.ts';
import { waitFor } from '../../../test/support/wait.ts';
import { type AmqpServer, consume, endToEnd, type Load, publish, type Rate } from '../harness/amqp-load.ts';
import type { Bench, Scenario } from '../harness/bench.ts';
import { megabytes, ON_SERVER_CORE } from '../harness/processes.ts';

const CONFIG = { broker: { amqp091_listen: '127.0.0.1:0' } };
const ROUNDS = 3;
const MILLION = 1_000_000;

const LOADS: (Load & { name: string; atLeast: number })[] = [
  { name: 'one publisher, 1,000 confirms outstanding', publishers: 1, window: 1000, atLeast: 2 },
  { name: '64 publishers, one confirm each', publishers: 64, window: 1, atLeast: 2 },
  { name: 'one publisher, one confirm', publishers: 1, window: 1, atLeast: 1 },
];

const serverOf = (gateway: GatewayProcess): AmqpServer => ({
  name: 'edgebridge',
  port: gateway.port('amqp091'),
  pid: gateway.pid,
});

async function rabbitMq(bench: Bench): Promise<AmqpServer> {
  const env = { RABBITMQ_MNESIA_BASE: bench.scratchDir() };
  const { port, pid, stop } = await startRabbitMq({ prefix: ON_SERVER_CORE, plugins: false, env });
  bench.defer(stop);
  return { name: 'RabbitMQ', port, pid };
}

/** The servers take turns, and each one's middle round counts: flush times drift from second to second. */
async function compare(bench: Bench, servers: AmqpServer[], load: (typeof LOADS)[number]): Promise<void> {
  const rounds = servers.map((): Rate[] => []);
  for (let round = 0; round < ROUNDS; round++) {
    for (const [index, server] of servers.entries())
      rounds[index]?.push(await endToEnd(server, load, bench.seconds / 2));
  }
  const [ours = 0, peer = 0] = rounds.map((rates, index) => {
    const { perSecond, cpu } = rates.sort((a, b) => a.perSecond - b.perSecond)[ROUNDS >> 1] as Rate;
    bench.report(`${servers[index]?.name}, ${load.name}`, perSecond, 'msg/s');
    bench.report('  share of its core', cpu, '');
    return perSecond;
  });
  bench.report('edgebridge over RabbitMQ', ours / peer, 'x', { atLeast: load.atLeast });
}

async function timed(work: () => Promise<unknown>): Promise<number> {
  const start = performance.now();
  await work();
  return (performance.now() - start) / 1000;
}

export const scenarios: Scenario[] = [
  {
    name: 'queues/rabbitmq',
    about: 'AMQP 0.9.1 end to end: a durable queue, 256 persistent bytes, confirms, and a consumer that acks each',
    packages: ['rabbitmq-server'],
    async run(bench) {
      const servers = [serverOf(await bench.startGateway(CONFIG)), await rabbitMq(bench)];
      for (const load of LOADS) await compare(bench, servers, load);
    },
  },
  {
    name: 'queues/million',
    about: 'a million waiting messages of 256 bytes, a kill, and their delivery, in a heap of 64 MB',
    async run(bench) {
      // Some 50 bytes of heap for each waiting message would be enough to end this process.
      const gateway = await bench.startGateway(CONFIG, { nodeArgs: ['--max-old-space-size=64'] });
      let sent = 0;
      for (const total of [MILLION / 5, MILLION]) {
        await publish(serverOf(gateway), 'waiting', 5000, () => sent < total && ++sent > 0);
        bench.report(
          `anonymous memory with ${total.toLocaleString('en')} waiting`,
          megabytes(gateway.pid, 'RssAnon'),
          'MB',
        );
      }
      await gateway.kill();
      bench.report('start after kill -9', await timed(() => gateway.start()), 's', { atMost: 2 });
      bench.report('anonymous memory after the start', megabytes(gateway.pid, 'RssAnon'), 'MB');
      const seconds = await timed(async () => {
        const consumer = await consume(serverOf(gateway), 'waiting');
        await waitFor(() => consumer.count() === MILLION, 'every message', 120_000);
        await consumer.close();
      });
      bench.report('delivery of the backlog', MILLION / seconds, 'msg/s');
    },
  },
];
