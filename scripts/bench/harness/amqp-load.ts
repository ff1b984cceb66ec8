import { setTimeout as sleep } from 'node:timers/promises';
import amqplib, { type ChannelModel } from 'amqplib';
import { waitFor } from '../../../test/support/wait.ts';
import { cpuSeconds } from './processes.ts';

const BODY = Buffer.alloc(256, 'x');
const PREFETCH = 1000;
const WARM_UP_MS = 500;

export interface AmqpServer {
  readonly name: string;
  readonly port: number;
  readonly pid: number;
}

export interface Load {
  readonly publishers: number;
  /** Unconfirmed messages that each publisher keeps outstanding. */
  readonly window: number;
}

export interface Rate {
  readonly perSecond: number;
  /** The share of its core that the server used. */
  readonly cpu: number;
}

function connect({ port }: AmqpServer): Promise<ChannelModel> {
  return amqplib.connect({ hostname: '127.0.0.1', port }, { noDelay: true });
}

/** One connection that sends persistent messages while `more` says so. Resolves once all are confirmed. */
export async function publish(server: AmqpServer, queue: string, window: number, more: () => boolean): Promise<number> {
  const connection = await connect(server);
  const channel = await connection.createConfirmChannel();
  let confirmed = 0;
  let outstanding = 0;
  await new Promise<void>((resolve, reject) => {
    const fill = (): void => {
      for (; outstanding < window && more(); outstanding++)
        channel.sendToQueue(queue, BODY, { persistent: true }, answered);
      if (outstanding === 0) resolve();
    };
    const answered = (error: unknown): void => {
      if (error) reject(error);
      confirmed++;
      outstanding--;
      fill();
    };
    fill();
  });
  await connection.close();
  return confirmed;
}

/** A consumer that acknowledges each message. */
export async function consume(server: AmqpServer, queue: string): Promise<{ count(): number; close(): Promise<void> }> {
  const connection = await connect(server);
  const channel = await connection.createChannel();
  let count = 0;
  await channel.assertQueue(queue, { durable: true });
  await channel.prefetch(PREFETCH);
  await channel.consume(queue, (message) => {
    if (message) channel.ack(message);
    count++;
  });
  return { count: () => count, close: () => channel.close().then(() => connection.close()) };
}

/** Messages a second that are published, confirmed and consumed. */
export async function endToEnd(server: AmqpServer, { publishers, window }: Load, seconds: number): Promise<Rate> {
  const queue = `bench-${publishers}-${window}`;
  const consumer = await consume(server, queue);
  let running = true;
  const publishing = Promise.all(
    Array.from({ length: publishers }, () => publish(server, queue, window, () => running)),
  );
  const sample = (): [number, number, number] => [performance.now() / 1000, consumer.count(), cpuSeconds(server.pid)];
  await sleep(WARM_UP_MS);
  const before = sample();
  await sleep(seconds * 1000);
  const after = sample();
  running = false;
  const confirmed = (await publishing).reduce((total, count) => total + count, 0);
  await waitFor(() => consumer.count() === confirmed, `${server.name} to deliver each confirmed message once`);
  await consumer.close();
  const elapsed = after[0] - before[0];
  return { perSecond: (after[1] - before[1]) / elapsed, cpu: (after[2] - before[2]) / elapsed };
}
