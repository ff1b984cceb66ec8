import { execFileSync } from 'node:child_process';
import type { GatewayProcess, Loose } from '../../../test/support/gateway-process.ts';
import { DUMMY_LOGIN, startMoto } from '../../../test/support/moto.ts';
import { startPulsar } from '../../../test/support/pulsar.ts';
import { startRabbitMq } from '../../../test/support/rabbitmq.ts';
import { TcpProxy } from '../../../test/support/tcp-proxy.ts';
import { fromBroker, pipeline, toStream } from '../../../test/support/uplink-configs.ts';
import { waitFor } from '../../../test/support/wait.ts';
import type { Bench, Scenario } from '../harness/bench.ts';
import { cpuSeconds, megabytes } from '../harness/processes.ts';
import { Publisher, roomSamples } from '../harness/publisher.ts';

/** The two ends of one queue or topic, on the defaults, for a server at this port. */
type Ends = (
  port: number,
  name: string,
) => Promise<{ sending: Loose; receiving: Loose; address?: string; exists?: boolean }>;

interface Workload {
  what: string;
  bytes: number;
  /** Of the scenario's count. */
  share: number;
  roundTrip: number;
}

const WORKLOADS: Workload[] = [
  { what: '120 B', bytes: 120, share: 1, roundTrip: 0 },
  { what: '64 KiB', bytes: 65_536, share: 1 / 40, roundTrip: 0 },
  { what: '120 B, 50 ms away', bytes: 120, share: 1 / 2, roundTrip: 50 },
];

interface Server {
  port: number;
  /** Absent if its CPU time cannot be told. */
  pid?: number;
}

/** Runs the work, waits until a counter of the gateway reaches `count`, and reports the rate and each side's CPU time. */
async function time(
  bench: Bench,
  what: string,
  [gateway, server]: [GatewayProcess, Server],
  counter: string,
  count: number,
  work: () => unknown,
): Promise<void> {
  const counted = async (): Promise<number> =>
    Math.max(...(await gateway.adminJson('/status')).parts.map(({ counters }: Loose) => counters[counter] ?? 0));
  const timed = count - (await counted());
  const [start, ours, theirs] = [performance.now(), cpuSeconds(gateway.pid), server.pid ? cpuSeconds(server.pid) : 0];
  await work();
  await waitFor(async () => (await counted()) >= count, `${counter} to reach ${count}`, 120_000);
  bench.report(what, (timed * 1000) / (performance.now() - start), 'msg/s');
  bench.report("    the gateway's CPU time for each", ((cpuSeconds(gateway.pid) - ours) * 1e6) / timed, 'µs');
  if (server.pid) bench.report("    the server's", ((cpuSeconds(server.pid) - theirs) * 1e6) / timed, 'µs');
}

/** The server shares the load's core, so it is the limit wherever the gateway's CPU time leaves room. */
async function bothWays(bench: Bench, server: Server, perSecond: number, ends: Ends): Promise<void> {
  for (const [index, { what, bytes, share, roundTrip }] of WORKLOADS.entries()) {
    const count = Math.ceil(perSecond * bench.seconds * share);
    const proxy = await TcpProxy.start(server.port);
    bench.defer(() => proxy.close());
    proxy.delay = roundTrip / 2;
    const {
      sending,
      receiving,
      address = '',
      exists,
    } = await ends(roundTrip > 0 ? proxy.port : server.port, `bench-${index}`);

    const startReader = (): Promise<GatewayProcess> => bench.startGateway(pipeline([receiving, toStream()]));
    if (!exists) {
      // A first run creates the queue or subscription.
      const creator = await startReader();
      await creator.waitUntilSubscribed();
      await creator.stop();
    }

    const writer = await bench.startGateway(pipeline([fromBroker(), sending], { address }));
    await waitFor(async () => (await writer.adminJson('/status')).parts.every(({ state }: Loose) => state === 'up'));
    if (index === 0) bench.report('idle memory with the connector loaded', megabytes(writer.pid), 'MB');
    const publisher = await Publisher.mqtt({ port: writer.mqttPort }, roomSamples(10, bytes));
    await time(bench, `out through the outbox, ${what}`, [writer, server], 'sender_messages_total', count, () =>
      publisher.flood(120, count),
    );
    publisher.close();
    await writer.stop();

    const reader = await startReader();
    await reader.waitUntilSubscribed();
    await time(bench, `in to a stream, ${what}`, [reader, server], 'receiver_messages_total', count, () => {});
    await reader.stop();
  }
}

/** `session` is present for the transports that have one. */
function parts(
  transport: string,
  sender: Loose,
  receiver: Loose,
  session?: Loose,
): { sending: Loose; receiving: Loose } {
  const sessions = session ? [{ id: 'remote', transport, options: { session } }] : [];
  const common = { transport, session_id: session && 'remote' };
  return {
    sending: { sessions, senders: [{ id: 'out', ...common, ...sender }] },
    receiving: { sessions, receivers: [{ id: 'in', ...common, ...receiver }] },
  };
}

async function withRabbitMq(bench: Bench, perSecond: number, ends: Ends): Promise<void> {
  const rabbit = await startRabbitMq();
  bench.defer(() => rabbit.stop());
  await bothWays(bench, rabbit, perSecond, ends);
}

export const scenarios: Scenario[] = [
  {
    name: 'cloud/amqp091',
    about: 'persistent messages to and from a durable RabbitMQ queue',
    packages: ['rabbitmq-server'],
    run: (bench) =>
      withRabbitMq(bench, 10_000, async (port, name) => {
        const topics = [{ topic: name, options: { subscription: {} } }];
        return { ...parts('amqp091', {}, { topics }, { broker_url: `amqp://127.0.0.1:${port}` }), address: name };
      }),
  },
  {
    name: 'cloud/amqp10',
    about: "the same over RabbitMQ's AMQP 1.0 plugin",
    packages: ['rabbitmq-server'],
    run: (bench) =>
      withRabbitMq(bench, 6000, async (port, name) => {
        const link = { address: `/queue/${name}`, durability_mode: 2 };
        const session = { address: `amqp://127.0.0.1:${port}`, container_id: 'bench' };
        return parts('amqp10', { options: { sender: link } }, { options: { receiver: link } }, session);
      }),
  },
  {
    name: 'cloud/sqs',
    about: 'to and from moto, a slow imitation of SQS: only the CPU times say anything about the real service',
    packages: ['python3-venv'],
    async run(bench) {
      execFileSync('test/system/sqs/install.sh', { stdio: 'inherit' });
      const moto = await startMoto();
      bench.defer(() => moto.stop());
      await bothWays(bench, moto, 200, async (port, QueueName) => {
        const { QueueUrl } = await moto.sqs.createQueue({ QueueName });
        const options = { ...DUMMY_LOGIN, queue_url: QueueUrl, endpoint: `http://127.0.0.1:${port}` };
        return { ...parts('sqs', { options }, { options }), exists: true };
      });
    },
  },
  {
    name: 'cloud/pulsar',
    about: 'to and from a standalone Pulsar broker; needs Java 17 and Maven',
    async run(bench) {
      const pulsar = await startPulsar();
      bench.defer(() => pulsar.stop());
      await bothWays(bench, pulsar, 5000, async (port, topic) => {
        const options = { server: `ws://127.0.0.1:${port}`, auth_token: pulsar.token('admin') };
        return { ...parts('pulsar', { options }, { options, topics: [{ topic }] }), address: topic };
      });
    },
  },
];
