import { existsSync } from 'node:fs';
import { copyFile, mkdir, mkdtemp, rename, rm } from 'node:fs/promises';
import { basename, dirname, join, resolve } from 'node:path';
import type { Readable } from 'node:stream';
import { ReaderProcess } from '../../config/reader-process.ts';
import { OperatorError } from '../../core/errors.ts';
import { giveToFolderOwner, type StagedFile, stageFile } from '../../platform/files.ts';
import { STORE_FILE, STORE_FILES } from '../../store/store-files.ts';
import { ConfigHistory } from '../config-history.ts';
import { askHolder, InstanceLock } from '../instance-lock.ts';
import { ADMIN_KEY_FILE } from '../keys.ts';
import { type Location, lastStateDir, rememberStateDir } from '../locations.ts';
import { isInside } from './create.ts';
import { type BackupHeader, unpackBackup } from './format.ts';

export interface Restored {
  config: string;
  state_dir: string;
  created_at: string;
  /** The folder that holds whatever the restore replaced. */
  replaced: string | undefined;
  /** Files that the config names, which were not in the backup and are not on this box. */
  missing: string[];
}

async function makeFolder(path: string): Promise<void> {
  if (existsSync(path)) return;
  await makeFolder(dirname(path));
  await mkdir(path, { mode: 0o700 });
  await giveToFolderOwner(path);
}

function smallFiles(header: BackupHeader, configFile: string, stateDir: string): Map<string, Buffer> {
  const files = new Map<string, Buffer>();
  for (const [name, content] of Object.entries(header.files)) {
    const path = resolve(dirname(configFile), name);
    if (!isInside(dirname(configFile), path)) throw new OperatorError(`the backup names a file elsewhere: ${name}`);
    files.set(path, Buffer.from(content, 'base64'));
  }
  if (header.admin_key) files.set(join(stateDir, ADMIN_KEY_FILE), Buffer.from(`${header.admin_key}\n`));
  return files.set(configFile, Buffer.from(header.config, 'base64'));
}

async function setAside(stateDir: string, files: readonly string[]): Promise<string | undefined> {
  const store = join(stateDir, STORE_FILE);
  const existing = files.filter((file) => existsSync(file));
  if (existing.length === 0 && !STORE_FILES.some((name) => existsSync(join(stateDir, name)))) return undefined;
  const folder = await mkdtemp(join(stateDir, 'before-restore-'));
  for (const file of existing) {
    const copy = join(folder, basename(file));
    await copyFile(file, existsSync(copy) ? `${copy}.${existing.indexOf(file)}` : copy);
  }
  for (const name of STORE_FILES) {
    if (existsSync(join(stateDir, name))) await rename(join(stateDir, name), join(folder, name));
  }
  await rm(`${store}-lock`, { force: true });
  return folder;
}

/** Changes nothing until the whole backup has been read, found sound and written beside its place, and deletes nothing. */
export async function restoreBackup(backup: Readable, location: Location): Promise<Restored> {
  const { configFile: file, fixedStateDir } = location;
  if (await askHolder(lastStateDir(location))) {
    throw new OperatorError('the gateway is running; stop it first (on a box: sudo systemctl stop edgebridge)');
  }
  const { header, store } = await unpackBackup(backup);
  const config = Buffer.from(header.config, 'base64');
  const stateDir =
    fixedStateDir ?? (await new ReaderProcess().run('loadConfig', config, { file, secrets: 'skip' })).bridge.state_dir;
  const files = smallFiles(header, file, stateDir);

  await makeFolder(stateDir);
  const lock = new InstanceLock();
  await lock.acquire(stateDir);
  const staged: StagedFile[] = [];
  try {
    const stagedStore = await stageFile(join(stateDir, STORE_FILE), store);
    if (header.store_bytes > 0) staged.push(stagedStore);
    else await stagedStore.abort();
    for (const [path, content] of files) {
      await makeFolder(dirname(path));
      staged.push(await stageFile(path, content));
    }
    const replaced = await setAside(stateDir, [...files.keys()]);
    for (const stagedFile of staged) await stagedFile.commit();
    // Or the config from before the restore would be the one to fall back on.
    const history = await ConfigHistory.open(stateDir, file);
    history.record(config);
    await history.save();
    await rememberStateDir(location, stateDir);
    const missing = header.left_out.filter((path) => !existsSync(path));
    return { config: file, state_dir: stateDir, created_at: header.created_at, replaced, missing };
  } finally {
    await Promise.all(staged.map((stagedFile) => stagedFile.abort()));
    lock.release();
  }
}
