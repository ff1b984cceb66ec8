import { setTimeout as sleep } from 'node:timers/promises';
import { deferred } from '../../../src/core/waiting.ts';
import { waitFor } from '../../../test/support/wait.ts';
import { cpuSeconds } from './processes.ts';
import { CLIENTS, type Connected, type Protocol } from './queue-clients.ts';

export const WARM_UP_MS = 500;
const USUAL = {
  protocol: 'amqp091' as Protocol,
  bytes: 256,
  queues: 1,
  /** For each queue. */
  publishers: 1,
  /** Unconfirmed messages that each publisher keeps outstanding. */
  window: 1000,
  headers: undefined as Record<string, string> | undefined,
  groups: 1,
  /** In each group. */
  consumers: 1,
  prefetch: 1000,
  /** Every second delivery is nacked. */
  nacks: false,
};

export type Load = Partial<typeof USUAL>;

export interface QueueServer {
  readonly name: string;
  readonly pid: number;
  port(protocol: Protocol): number;
}

export interface Rate {
  readonly perSecond: number;
  /** The share of its core that the server used. */
  readonly cpu: number;
}

const times = <T>(count: number, make: (index: number) => T): T[] => Array.from({ length: count }, (_, n) => make(n));

/** One connection that sends persistent messages while `more` says so. Resolves to their number, once all are confirmed. */
export async function publish(server: QueueServer, queue: string, load: Load, more: () => boolean): Promise<number> {
  const { protocol, bytes, headers, window } = { ...USUAL, ...load };
  const done = deferred();
  let sent = 0;
  let answered = 0;
  const fill = (): void => {
    for (; sent - answered < window && more(); sent++) publisher.send();
    if (answered === sent) done.resolve();
  };
  const confirmed = (): void => {
    answered++;
    fill();
  };
  const options = { body: Buffer.alloc(bytes, 'x'), headers, confirmed };
  const publisher = await CLIENTS[protocol].publisher(server.port(protocol), queue, options);
  fill();
  await done.promise;
  await publisher.close();
  return sent;
}

/** Consumers that settle each message by itself. `count` is of the acknowledged. */
export async function consume(
  server: QueueServer,
  queues: string[],
  load: Load,
): Promise<Connected & { count(): number }> {
  const { protocol, groups, consumers, prefetch, nacks } = { ...USUAL, ...load };
  let deliveries = 0;
  const received = (): boolean => ++deliveries % 2 === 0 || !nacks;
  const clients: Connected[] = [];
  for (const queue of queues) {
    for (const group of times(groups * consumers, (n) => `group-${n % groups}`)) {
      clients.push(await CLIENTS[protocol].consumer(server.port(protocol), queue, { group, prefetch, received }));
    }
  }
  return {
    count: () => (nacks ? deliveries >> 1 : deliveries),
    close: () => Promise.all(clients.map((client) => client.close())),
  };
}

let runs = 0;

/** Messages a second that are published, confirmed and consumed, counted once for each group. */
export async function endToEnd(server: QueueServer, load: Load, seconds: number): Promise<Rate> {
  const { queues, publishers, groups } = { ...USUAL, ...load };
  const names = times(queues, () => `bench-${runs++}`);
  const consumers = await consume(server, names, load);
  let running = true;
  const publishing = Promise.all(
    names.flatMap((name) => times(publishers, () => publish(server, name, load, () => running))),
  );
  const sample = (): [number, number, number] => [performance.now() / 1000, consumers.count(), cpuSeconds(server.pid)];
  await sleep(WARM_UP_MS);
  const before = sample();
  await sleep(seconds * 1000);
  const after = sample();
  running = false;
  const due = groups * (await publishing).reduce((total, count) => total + count, 0);
  await waitFor(() => consumers.count() === due, `${server.name} to deliver each confirmed message once`);
  await consumers.close();
  const elapsed = after[0] - before[0];
  return { perSecond: (after[1] - before[1]) / elapsed, cpu: (after[2] - before[2]) / elapsed };
}
