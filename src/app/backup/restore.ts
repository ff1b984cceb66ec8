import type { Readable } from 'node:stream';
import { ReaderProcess } from '../../config/reader-process.ts';
import { describeError } from '../../core/errors.ts';
import { InstanceLock } from '../instance-lock.ts';
import { type Location, rememberStateDir } from '../locations.ts';
import { type BackupHeader, unpackBackup } from './format.ts';
import { makeFolder, PendingRestore } from './pending-restore.ts';

export interface Restored {
  config: string;
  state_dir: string;
  created_at: string;
  /** The folder that holds whatever the restore replaced. */
  replaced: string | undefined;
  /** Files that the config names, which were not in the backup and are not on this box. */
  missing: string[];
}

/** Throws if the backup's config is not valid for this release. */
export async function stateDirOf(header: BackupHeader, { configFile, fixedStateDir }: Location): Promise<string> {
  const options = { file: configFile, secrets: 'skip', overrides: { stateDir: fixedStateDir } } as const;
  return (await new ReaderProcess().run('loadConfig', Buffer.from(header.config, 'base64'), options)).bridge.state_dir;
}

/** For a stopped gateway. It changes nothing until the whole backup has been read and found sound, and deletes nothing. */
export async function restoreBackup(source: Readable, location: Location): Promise<Restored> {
  const { configFile } = location;
  const backup = await unpackBackup(source);
  const stateDir = location.fixedStateDir ?? (await stateDirOf(backup.header, location));
  await makeFolder(stateDir);
  const lock = new InstanceLock();
  await lock.acquire(stateDir);
  try {
    const restore = await PendingRestore.stage(backup, { stateDir, configFile });
    try {
      await restore.putInPlace();
      await rememberStateDir(location, stateDir);
    } catch (error) {
      await restore.undo(describeError(error));
      await restore.finish();
      throw error;
    }
    await restore.finish();
    const { createdAt: created_at, replaced, missing } = restore;
    return { config: configFile, state_dir: stateDir, created_at, replaced, missing };
  } finally {
    lock.release();
  }
}
