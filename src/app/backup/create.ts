import { type FileHandle, mkdir, mkdtemp, open, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { dirname, isAbsolute, join, relative, sep } from 'node:path';
import type { Readable } from 'node:stream';
import { ReaderProcess } from '../../config/reader-process.ts';
import { OperatorError } from '../../core/errors.ts';
import { VERSION } from '../../core/version.ts';
import { tryReadFile } from '../../platform/files.ts';
import type { Store } from '../../store/store.ts';
import { STORE_FILE } from '../../store/store-files.ts';
import { readAdminKey } from '../keys.ts';
import { type BackupHeader, CHUNK_BYTES, MAX_FILES_BYTES, packBackup } from './format.ts';

interface Source {
  configFile: string;
  config: Buffer;
  stateDir: string;
}

export function isInside(folder: string, path: string): boolean {
  const steps = relative(folder, path);
  return steps !== '' && steps.split(sep)[0] !== '..' && !isAbsolute(steps);
}

/** Certificates and secrets, without which the config would not start on another box. */
async function namedFiles({ configFile, config }: Source): Promise<Pick<BackupHeader, 'files' | 'left_out'>> {
  const folder = dirname(configFile);
  const paths = await new ReaderProcess().run('namedFiles', config, configFile);
  let bytes = config.length;
  const files: Record<string, string> = {};
  const left_out: string[] = [];
  for (const path of paths) {
    const content = isInside(folder, path) ? await tryReadFile(path) : undefined;
    bytes += content?.length ?? 0;
    if (bytes > MAX_FILES_BYTES)
      throw new OperatorError(`the config and its files pass ${MAX_FILES_BYTES} bytes at ${path}`);
    if (content) files[relative(folder, path)] = content.toString('base64');
    else left_out.push(path);
  }
  return { files, left_out };
}

/** `store` must not change while the result is read. */
export async function createBackup(source: Source, store: FileHandle | undefined): Promise<Readable> {
  try {
    const header: BackupHeader = {
      version: VERSION,
      created_at: new Date().toISOString(),
      config: source.config.toString('base64'),
      admin_key: await readAdminKey(source.stateDir),
      ...(await namedFiles(source)),
      store_bytes: (await store?.stat())?.size ?? 0,
    };
    return packBackup(header, store?.createReadStream({ highWaterMark: CHUNK_BYTES }));
  } catch (error) {
    await store?.close();
    throw error;
  }
}

/** Beside the store if the copy leaves room to spare there, since /tmp is often memory. */
async function scratchFolder(store: Store): Promise<string> {
  const { state, fileBytes, freeBytes } = store.status();
  if (state !== 'ok' || freeBytes < 2 * fileBytes) return mkdtemp(join(tmpdir(), 'edgebridge-backup-'));
  // A fixed name, so that what a power cut leaves behind goes with the next backup.
  const folder = join(store.directory, 'backup.tmp');
  await rm(folder, { recursive: true, force: true });
  await mkdir(folder, { mode: 0o700 });
  return folder;
}

/** A consistent copy of a store that is in use, one at a time. It has no name, so closing it frees its space. */
export async function snapshotStore(store: Store): Promise<FileHandle> {
  const folder = await scratchFolder(store);
  try {
    await store.backup(join(folder, STORE_FILE));
    return await open(join(folder, STORE_FILE));
  } finally {
    await rm(folder, { recursive: true, force: true });
  }
}
