import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { json } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import type { GatewayProcess, Loose } from '../../../test/support/gateway-process.ts';
import { DUMMY_LOGIN } from '../../../test/support/moto.ts';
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
  { what: '64 KiB', bytes: 65_536, share: 1 / 25, roundTrip: 0 },
  { what: '120 B, 50 ms away', bytes: 120, share: 1 / 3, roundTrip: 50 },
];

interface Server {
  port: number;
  /** Absent if its CPU time cannot be told. */
  pid?: number;
}

/** Follows a counter of the gateway up to `count`, and reports on all but the first third, which warms both sides up. */
async function time(
  bench: Bench,
  what: string,
  gateway: GatewayProcess,
  server: Server,
  name: string,
  count: number,
): Promise<void> {
  const reach = (wanted: number): Promise<Record<'messages' | 'requests' | 'at' | 'ours' | 'theirs', number>> =>
    waitFor(
      async () => {
        const { counters } = (await gateway.adminJson('/status')).parts.find(
          (part: Loose) => part.counters[name] >= wanted,
        );
        const [ours, theirs] = [cpuSeconds(gateway.pid), server.pid ? cpuSeconds(server.pid) : 0];
        return { messages: counters[name], requests: counters.sqs_requests_total, at: performance.now(), ours, theirs };
      },
      `${name} to reach ${wanted}`,
      120_000,
    );
  const from = await reach(count / 3);
  const to = await reach(count);
  const each = (key: keyof typeof to): number => (to[key] - from[key]) / (to.messages - from.messages);
  bench.report(what, 1000 / each('at'), 'msg/s');
  bench.report("    the gateway's CPU time for each", each('ours') * 1e6, 'µs');
  if (server.pid) bench.report("    the server's", each('theirs') * 1e6, 'µs');
  if (to.requests) bench.report('    requests for each', to.requests / to.messages, '');
}

/** The server shares the load's core, so it is the limit wherever the gateway's CPU time leaves room. */
async function bothWays(bench: Bench, server: Server, perSecond: number, ends: Ends, label = ''): Promise<void> {
  for (const [index, { what, bytes, share, roundTrip }] of WORKLOADS.entries()) {
    const count = Math.max(100, Math.ceil(perSecond * bench.seconds * share));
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
    if (index === 0) bench.report(`${label}memory, just started`, megabytes(writer.pid), 'MB');
    const publisher = await Publisher.mqtt({ port: writer.mqttPort }, roomSamples(10, bytes));
    await Promise.all([
      publisher.flood(120, count),
      time(bench, `${label}out through the outbox, ${what}`, writer, server, 'sender_messages_total', count),
    ]);
    publisher.close();
    await writer.stop();

    const reader = await startReader();
    await time(bench, `${label}in to a stream, ${what}`, reader, server, 'receiver_messages_total', count);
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

const amqp091: Ends = async (port, name) => {
  const topics = [{ topic: name, options: { subscription: {} } }];
  return { ...parts('amqp091', {}, { topics }, { broker_url: `amqp://127.0.0.1:${port}` }), address: name };
};

const amqp10: Ends = async (port, name) => {
  const link = { address: `/queue/${name}-10`, durability_mode: 2 };
  const session = { address: `amqp://127.0.0.1:${port}`, container_id: 'bench' };
  return parts('amqp10', { options: { sender: link } }, { options: { receiver: link } }, session);
};

/** One queue in memory that checks nothing. moto manages about a hundred messages a second, which would hide our cost. */
async function startSqsStandIn(bench: Bench): Promise<Server> {
  const queue: Loose[] = [];
  const actions: Record<string, (request: Loose) => Loose | Promise<Loose>> = {
    SendMessageBatch: ({ Entries }) => ({
      Successful: Entries.map(({ Id, MessageBody: Body, MessageAttributes }: Loose) => {
        const MD5OfBody = createHash('md5').update(Body).digest('hex');
        queue.push({ ReceiptHandle: String(queue.length).padEnd(400), Body, MD5OfBody, MessageAttributes });
        return { Id, MD5OfMessageBody: MD5OfBody };
      }),
    }),
    async ReceiveMessage({ MaxNumberOfMessages, WaitTimeSeconds }) {
      const Messages = queue.splice(-MaxNumberOfMessages);
      if (Messages.length === 0) await sleep(WaitTimeSeconds * 1000);
      return { Messages };
    },
  };
  const server = createServer(async (request, response) => {
    const action = actions[String(request.headers['x-amz-target']).replace('AmazonSQS.', '')];
    const body = await json(request).catch(() => undefined);
    response.end(JSON.stringify((body && (await action?.(body as Loose))) ?? {}));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  bench.defer(() => server.close().closeAllConnections());
  return server.address() as AddressInfo;
}

export const scenarios: Scenario[] = [
  {
    name: 'cloud/amqp',
    about: 'persistent messages to and from a durable RabbitMQ queue, in both versions',
    packages: ['rabbitmq-server'],
    async run(bench) {
      const rabbit = await startRabbitMq();
      bench.defer(() => rabbit.stop());
      await bothWays(bench, rabbit, 15_000, amqp091, 'amqp091 ');
      await bothWays(bench, rabbit, 12_000, amqp10, 'amqp10 ');
    },
  },
  {
    name: 'cloud/sqs',
    about: 'to and from a stand-in for SQS: only the CPU times and requests say anything about the real service',
    async run(bench) {
      await bothWays(bench, await startSqsStandIn(bench), 3000, async (port) => {
        const options = { ...DUMMY_LOGIN, queue_url: `http://127.0.0.1:${port}/1/bench` };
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
