import amqplib from 'amqplib';
import type { Loose } from '../../test/support/gateway-process.ts';
import { DUMMY_LOGIN, startMoto } from '../../test/support/moto.ts';
import { startPulsar } from '../../test/support/pulsar.ts';
import { startRabbitMq } from '../../test/support/rabbitmq.ts';
import { TcpProxy } from '../../test/support/tcp-proxy.ts';

export const QUICK_RECONNECT = { reconnect_delay: '200ms', reconnect_max_delay: '1s' };

/** A system that readings leave for by a sender and return from by a receiver, so a loss either way shows. */
export interface Relay {
  id: string;
  link?: TcpProxy;
  session?: Loose;
  /** `seconds` is a timeout, which reloads change. */
  sender(seconds: number): Loose;
  receiver(seconds: number): Loose;
  address?: string;
  stop?(): Promise<void>;
}

const queueRelay: Relay = {
  id: 'queue',
  sender: () => ({ transport: 'queue', options: { queue: 'relay' } }),
  receiver: () => ({ transport: 'queue', options: { queue: 'relay' } }),
};

async function amqpRelays(): Promise<Relay[]> {
  const rabbit = await startRabbitMq();
  const client = await amqplib.connect(`amqp://127.0.0.1:${rabbit.port}`);
  const channel = await client.createChannel();
  for (const queue of ['amqp091', 'amqp10']) await channel.assertQueue(queue);
  await client.close();
  const [old, current] = [await TcpProxy.start(rabbit.port), await TcpProxy.start(rabbit.port)];
  const login = { username: 'guest', password: 'guest', ...QUICK_RECONNECT };
  const address = '/amq/queue/amqp10';
  return [
    {
      id: 'amqp091',
      link: old,
      session: { broker_url: `amqp://127.0.0.1:${old.port}`, heartbeat: '2s', ...login },
      sender: (seconds) => ({ session_id: 'amqp091', options: { sender: { timeout: `${seconds}s` } } }),
      receiver: (seconds) => ({
        session_id: 'amqp091',
        options: { receiver: { queue_name: 'amqp091', prefetch_count: 10 * seconds } },
      }),
      address: 'amqp091',
      stop: rabbit.stop,
    },
    {
      id: 'amqp10',
      link: current,
      session: { address: `amqp://127.0.0.1:${current.port}`, idle_timeout: '4s', ...login },
      sender: (seconds) => ({ session_id: 'amqp10', options: { sender: { address, timeout: `${seconds}s` } } }),
      receiver: (seconds) => ({ session_id: 'amqp10', options: { receiver: { address, link_credit: 10 * seconds } } }),
    },
  ];
}

async function sqsRelay(): Promise<Relay> {
  const moto = await startMoto();
  const link = await TcpProxy.start(moto.port);
  const { QueueUrl } = await moto.sqs.createQueue({ QueueName: 'relay' });
  const queue = { ...DUMMY_LOGIN, queue_url: QueueUrl, endpoint: `http://127.0.0.1:${link.port}` };
  const polling = { wait_time_seconds: 1, visibility_timeout: 10, poll_backoff_max: '1s' };
  return {
    id: 'sqs',
    link,
    sender: (seconds) => ({ transport: 'sqs', options: { ...queue, ...QUICK_RECONNECT, timeout: `${seconds}s` } }),
    receiver: (seconds) => ({ transport: 'sqs', options: { ...queue, ...polling, timeout: `${seconds}s` } }),
    stop: moto.stop,
  };
}

async function pulsarRelay(): Promise<Relay> {
  const pulsar = await startPulsar();
  const link = await TcpProxy.start(pulsar.port);
  const address = 'persistent://public/default/relay';
  const server = { server: `ws://127.0.0.1:${link.port}`, auth_token: pulsar.token('admin'), ...QUICK_RECONNECT };
  const options = (seconds: number): Loose => ({ ...server, keep_alive: '2s', connect_timeout: `${seconds}s` });
  return {
    id: 'pulsar',
    link,
    sender: (seconds) => ({ transport: 'pulsar', options: options(seconds) }),
    receiver: (seconds) => ({ transport: 'pulsar', options: options(seconds), topics: [{ topic: address }] }),
    address,
    stop: pulsar.stop,
  };
}

export async function startRelays(withPulsar: boolean): Promise<Relay[]> {
  return (await Promise.all([queueRelay, amqpRelays(), sqsRelay(), withPulsar ? pulsarRelay() : []])).flat();
}
