import { execFileSync } from 'node:child_process';
import { mkdirSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { type Loose, prepareGateway } from '../../support/gateway.ts';
import { cleanUp, scratchDir } from '../../support/scratch.ts';
import { spawnServer } from '../../support/server-process.ts';

/** A gateway whose state folder is a real file system of a few megabytes, in a mount namespace that ends with the test. */
export async function gatewayOnSmallDisk(config: Loose, megabytes = 12) {
  const directory = scratchDir();
  const mountPoint = join(directory, 'state');
  mkdirSync(mountPoint);
  const script = `mount -t tmpfs -o size=${megabytes}m none "$0" && echo mounted && exec sleep infinity`;
  const holder = await spawnServer(
    ['unshare', '--map-root-user', '--mount', 'sh', '-c', script, mountPoint],
    /mounted/,
  );
  cleanUp(holder.kill);
  const enter = ['--target', String(holder.pid), '--user', '--mount', '--preserve-credentials'];
  const path = `/proc/${holder.pid}/root${mountPoint}`;
  const disk = {
    /** The state folder as seen from outside the namespace. */
    path,
    remount: (mode: 'ro' | 'rw') => execFileSync('nsenter', [...enter, 'mount', '-o', `remount,${mode}`, mountPoint]),
    fill() {
      try {
        writeFileSync(join(path, 'filler'), Buffer.alloc(megabytes << 20), { flag: 'a' });
      } catch (error) {
        if ((error as NodeJS.ErrnoException).code !== 'ENOSPC') throw error;
      }
    },
    free: () => rmSync(join(path, 'filler')),
  };
  return { disk, gateway: prepareGateway(config, { directory, prefix: ['nsenter', ...enter] }) };
}
