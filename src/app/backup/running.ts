import type { ConfigControl } from '../../features/config-control.ts';
import type { Services } from '../../features/services.ts';
import type { Store } from '../../store/store.ts';
import { createBackup, snapshotStore } from './create.ts';
import { backupName } from './format.ts';

export async function backUpRunning(id: string, store: Store, config: ConfigControl): ReturnType<Services['backup']> {
  const source = { configFile: config.state().file, config: config.running, stateDir: store.directory };
  return { fileName: backupName(id), body: await createBackup(source, await snapshotStore(store)) };
}
