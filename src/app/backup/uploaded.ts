import { join } from 'node:path';
import type { Readable } from 'node:stream';
import type { Logger } from 'pino';
import { describeError, OperatorError } from '../../core/errors.ts';
import { replaceFile } from '../../platform/files.ts';
import { maskSecrets } from '../../platform/log.ts';
import { restartProcess } from '../../platform/restart.ts';
import { InstanceLock } from '../instance-lock.ts';
import { type Location, lastStateDir } from '../locations.ts';
import type { RestoreAccepted, RestoreOutcome } from '../maintenance-schemas.ts';
import { unpackBackup } from './format.ts';
import { LAST_RESTORE } from './names.ts';
import { PendingRestore } from './pending-restore.ts';
import { stateDirOf } from './restore.ts';

/** One name for every upload, since an owner with no shell could not delete the older folders. */
const ASIDE = 'before-restore-upload';

/** Unpacks and checks a backup while the gateway runs. It takes effect at the next start. */
export async function stageUpload(upload: Readable, location: Location, stateDir: string): Promise<RestoreAccepted> {
  const backup = await unpackBackup(upload);
  const { version, created_at, history_files } = backup.header;
  const wanted = await stateDirOf(backup.header, location);
  if (wanted !== stateDir) {
    throw new OperatorError(
      `the backup's config keeps its state in ${wanted}, and this gateway in ${stateDir}; ` +
        'stop the gateway and run `edgebridge restore`',
    );
  }
  const { id, missing } = await PendingRestore.stage(backup, {
    stateDir,
    configFile: location.configFile,
    aside: ASIDE,
  });
  return { id, version, created_at, history: Boolean(history_files), missing };
}

async function conclude(restore: PendingRestore, stateDir: string, log: Logger): Promise<void> {
  const { id, createdAt: created_at, error, replaced, missing } = restore;
  const state = error === undefined ? 'restored' : 'failed';
  const finished_at = new Date().toISOString();
  const outcome: RestoreOutcome = { id, state, created_at, finished_at, error, replaced, missing };
  await replaceFile(join(stateDir, LAST_RESTORE), JSON.stringify(outcome));
  await restore.finish();
  if (error === undefined) log.info({ created_at, replaced }, 'restored a backup');
  else log.error({ cause: error }, 'the gateway cannot start from the backup, so the restore was undone');
}

/** Puts a pending restore in place and starts the gateway. If that fails, it undoes the restore and restarts. */
export async function startWithRestore<Started>(
  location: Location,
  log: Logger,
  start: () => Promise<Started>,
): Promise<Started> {
  const stateDir = lastStateDir(location);
  const lock = new InstanceLock();
  const unwritable = await lock.acquireIfWritable(stateDir);
  const restore = unwritable ? undefined : await PendingRestore.find(stateDir, location.configFile);
  if (!restore) {
    lock.release();
    return start();
  }
  let started: Started;
  try {
    if (restore.error !== undefined) throw new OperatorError(restore.error);
    await restore.putInPlace();
    lock.release();
    started = await start();
  } catch (error) {
    await restore.undo(maskSecrets(describeError(error)));
    await conclude(restore, stateDir, log);
    lock.release();
    return restartProcess();
  }
  await conclude(restore, stateDir, log);
  return started;
}
