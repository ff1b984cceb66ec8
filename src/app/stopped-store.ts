import { readdirSync } from 'node:fs';
import { basename, join } from 'node:path';
import pino from 'pino';
import { OperatorError } from '../core/errors.ts';
import { Metrics } from '../core/metrics.ts';
import { giveToFolderOwner } from '../platform/files.ts';
import { Store } from '../store/store.ts';
import { InstanceLock } from './instance-lock.ts';

/** Works on the store of a gateway that is not running, and keeps one from starting meanwhile. */
export async function withStoppedStore<T>(stateDir: string, use: (store: Store) => Promise<T>): Promise<T> {
  const lock = new InstanceLock();
  const unusable = await lock.acquireIfWritable(stateDir);
  const earlier = unusable ? [] : readdirSync(stateDir);
  const store = await Store.open(stateDir, { log: pino({ level: 'warn' }, process.stderr), metrics: new Metrics() });
  try {
    const { state, cause, setAside, damage } = store.status();
    if (state === 'unavailable') throw new OperatorError(`cannot open the store in ${stateDir}: ${unusable ?? cause}`);
    // Or a nightly backup would replace a good one with what is left, and nobody would know.
    if (setAside && !unusable && !earlier.includes(basename(setAside))) {
      throw new OperatorError(
        `the store was damaged and has been repaired (${damage}). The damaged file is set aside as ${setAside}. ` +
          'Run the command again to go on, or restore a backup',
      );
    }
    return await use(store);
  } finally {
    await store.close();
    lock.release();
    for (const name of unusable ? [] : readdirSync(stateDir)) await giveToFolderOwner(join(stateDir, name));
  }
}
