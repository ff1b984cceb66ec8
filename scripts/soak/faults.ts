import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import type { GatewayProcess, Loose } from '../../test/support/gateway-process.ts';
import type { Destinations } from './destinations.ts';
import type { Ledger } from './ledger.ts';
import { eventually } from './patience.ts';
import type { Site } from './site.ts';
import type { Sources } from './sources.ts';
import type { Webhooks } from './webhooks.ts';

/** More than the stream's replay buffer and the kernel's buffers hold. */
const FLOOD_MB = 48;

/** `length` is how long it should last, in milliseconds. A fault that has no length may use it as a seeded draw. */
export type Faults = Record<string, (length: number) => Promise<unknown>>;

export async function restart(
  gateway: GatewayProcess,
  signal: NodeJS.Signals,
  whileDown?: () => Promise<void>,
): Promise<void> {
  if (!gateway.running) throw new Error(`the gateway died by itself: ${gateway.child.signalCode} ${gateway.stderr}`);
  const code = await gateway.stop(signal);
  if (signal === 'SIGTERM' && code !== 0) throw new Error(`a stop ended with exit code ${code}: ${gateway.stderr}`);
  await whileDown?.();
  await gateway.start();
}

/**
 * Reports a gateway that ends unasked, as when the kernel kills it, and starts it again. The faults under way can then
 * end, and the ledger shows what the death has cost. Rejects if it does not start.
 */
export async function restartAfterDeath(gateway: GatewayProcess, report: (death: string) => void): Promise<never> {
  for (;;) {
    await sleep(100);
    const { killed, signalCode, exitCode } = gateway.child;
    if (gateway.running || killed) continue;
    report(`the gateway died by itself: ${signalCode ?? exitCode} ${gateway.stderr.slice(-2000)}`);
    await gateway.start();
  }
}

export function restarts({ gateway }: Site): Faults {
  return { 'kill -9': () => restart(gateway, 'SIGKILL'), 'stop and start': () => restart(gateway, 'SIGTERM') };
}

export function reloads({ gateway, nextConfig }: Site): Faults {
  return {
    reload: async () => {
      const from = gateway.logs.length;
      gateway.writeConfig(nextConfig());
      await eventually(() => gateway.logs.slice(from).some(({ msg }) => msg === 'config applied'), 'the reload');
    },
  };
}

export function surroundings(
  { gateway, links, upstream, central, diskFaults }: Site,
  { streams, collector }: Destinations,
  { feed, bulk, flood }: Sources,
  webhooks: Webhooks,
  ledger: Ledger,
): Faults {
  const storeIsFull = async (): Promise<boolean> => (await gateway.adminJson('/status')).store.state === 'full';
  const feedIsUp = async (): Promise<boolean> =>
    (await gateway.adminJson('/status')).parts.some(({ id, state }: Loose) => id === 'feed' && state === 'up');
  const linkFaults = Object.entries(links).flatMap(([name, link]) =>
    (['cut', 'freeze'] as const).map((harm) => [
      `${harm} the ${name} link`,
      async (length: number): Promise<void> => {
        link[harm]();
        await sleep(length);
        link.restore();
      },
    ]),
  );
  return {
    ...Object.fromEntries(linkFaults),
    // What the central broker has confirmed and not passed on would be its loss, so the collector catches up first.
    'restart the central broker': async () => {
      links.central.cut();
      await sleep(1000);
      await central.restart();
      await eventually(() => collector.connected, 'the collector to connect');
      await collector.unsubscribeAsync('readings');
      await collector.subscribeAsync('readings', { qos: 1 });
      links.central.restore();
    },
    // It forgets the gateway's session, and so would drop readings until the gateway has subscribed again.
    'restart the upstream broker': async () => {
      feed.paused = true;
      await sleep(500);
      await eventually(() => ledger.backlog('feed') === 0, 'the feed to drain');
      links.upstream.cut();
      await upstream.restart();
      const { connections } = links.upstream;
      links.upstream.restore();
      await eventually(() => links.upstream.connections > connections, 'the gateway to connect upstream');
      await eventually(feedIsUp, 'the feed to subscribe');
      feed.paused = false;
    },
    // With the uplink down the outbox takes the store's free pages, and then needs more.
    'fill the disk': (length) =>
      diskFaults.run(async () => {
        const filler = join(gateway.stateDir, 'filler');
        links.central.cut();
        await once(spawn('dd', ['if=/dev/zero', `of=${filler}`, 'bs=64k'], { stdio: 'ignore' }), 'exit');
        await eventually(
          async () => !(await bulk.burst()) && gateway.running && (await storeIsFull()),
          'the store to run out of disk',
        );
        await sleep(length);
        rmSync(filler);
        links.central.restore();
      }),
    'answer webhooks with 503': (length) => webhooks.refuseDuring(() => sleep(length)),
    'freeze a reader': async (length) => {
      const response = streams.at(-1)?.response?.pause();
      for (let megabytes = 0; megabytes < FLOOD_MB; megabytes++)
        await Promise.all([flood.burst(), sleep(length / FLOOD_MB)]);
      response?.resume();
    },
  };
}
