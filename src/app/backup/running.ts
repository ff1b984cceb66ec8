import type { Readable } from 'node:stream';
import type { ConfigControl } from '../../features/config-control.ts';
import type { Store } from '../../store/store.ts';
import { createBackup, type SnapshotOptions, takeSnapshot } from './create.ts';
import { backupName } from './format.ts';

export async function backUpRunning(
  id: string,
  store: Store,
  config: ConfigControl,
  options: SnapshotOptions = {},
): Promise<{ fileName: string; body: Readable }> {
  const source = { configFile: config.state().file, config: config.running, stateDir: store.directory };
  return { fileName: backupName(id), body: await createBackup(source, await takeSnapshot(store, options)) };
}
