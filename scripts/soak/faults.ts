import { execFileSync } from 'node:child_process';
import { rmSync, statfsSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { waitFor } from '../../test/support/wait.ts';
import type { Destinations } from './destinations.ts';
import type { Site } from './site.ts';

/** `length` is how long it should last, in milliseconds. */
export type Faults = Record<string, (length: number) => Promise<unknown>>;

export function restarts({ gateway }: Site): Faults {
  return {
    'kill -9': () => gateway.kill().then(() => gateway.start()),
    'stop and start': async () => {
      const code = await gateway.stop();
      if (code !== 0) throw new Error(`a stop ended with exit code ${code}: ${gateway.stderr}`);
      await gateway.start();
    },
  };
}

export function reloads({ gateway, config }: Site): Faults {
  let edition = 0;
  return {
    reload: async () => {
      const from = gateway.logs.length;
      gateway.writeConfig(config(++edition));
      await gateway.waitForLog('config applied', from);
    },
  };
}

export function surroundings({ gateway, links, central }: Site, { streams, collector }: Destinations): Faults {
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
      await waitFor(() => collector.connected);
      await collector.unsubscribeAsync('readings');
      await collector.subscribeAsync('readings', { qos: 1 });
      links.central.restore();
    },
    // With the uplink down the outbox grows, so the store needs pages that it cannot have.
    'fill the disk': async (length) => {
      const filler = join(gateway.stateDir, 'filler');
      const { bavail, bsize } = statfsSync(gateway.stateDir);
      links.central.cut();
      execFileSync('sh', ['-c', 'head -c "$1" /dev/zero > "$0" || true', filler, String(bavail * bsize)], {
        stdio: 'ignore',
      });
      await sleep(2 * length);
      rmSync(filler);
      links.central.restore();
    },
    'freeze a reader': async (length) => {
      const response = streams.at(-1)?.response?.pause();
      await sleep(length);
      response?.resume();
    },
  };
}
