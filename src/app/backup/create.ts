import { existsSync } from 'node:fs';
import { copyFile, type FileHandle, mkdir, mkdtemp, open, readdir, rm, stat, statfs } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { dirname, isAbsolute, join, relative, sep } from 'node:path';
import type { Readable } from 'node:stream';
import { ReaderProcess } from '../../config/reader-process.ts';
import { formatBytes } from '../../core/display.ts';
import { OperatorError } from '../../core/errors.ts';
import { VERSION } from '../../core/version.ts';
import { tryReadFile } from '../../platform/files.ts';
import type { Store } from '../../store/store.ts';
import { STORE_FILE } from '../../store/store-files.ts';
import { readAdminKey } from '../keys.ts';
import { type BackupHeader, CHUNK_BYTES, MAX_FILES_BYTES, packBackup } from './format.ts';
import { HISTORY_FILE, isHistoryData } from './names.ts';

/** History goes on growing while it is copied. */
const HISTORY_MARGIN = 1.1;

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

/** Copies that nothing writes to. They have no names, so closing them frees their space. */
export interface Snapshot {
  store?: FileHandle;
  /** By name. */
  history?: Map<string, FileHandle>;
}

export interface SnapshotOptions {
  /** False leaves history out. */
  history?: boolean | undefined;
  /** Has the running features write consistent copies of their files to the folder. */
  copyFeatureData?(folder: string): Promise<unknown>;
}

async function sizesOf(files: Map<string, FileHandle>): Promise<Record<string, number>> {
  const sizes: Record<string, number> = {};
  for (const [name, file] of files) sizes[name] = (await file.stat()).size;
  return sizes;
}

export async function createBackup(source: Source, { store, history }: Snapshot = {}): Promise<Readable> {
  const files = [store, ...(history?.values() ?? [])].filter((file) => file !== undefined);
  const close = (): Promise<unknown> => Promise.allSettled(files.map((file) => file.close()));
  async function* data(): AsyncGenerator<Buffer> {
    for (const file of files) yield* file.createReadStream({ highWaterMark: CHUNK_BYTES });
  }
  try {
    const header: BackupHeader = {
      version: VERSION,
      created_at: new Date().toISOString(),
      config: source.config.toString('base64'),
      admin_key: await readAdminKey(source.stateDir),
      ...(await namedFiles(source)),
      store_bytes: (await store?.stat())?.size ?? 0,
      history_files: history && (await sizesOf(history)),
    };
    return packBackup(header, data()).once('close', close);
  } catch (error) {
    await close();
    throw error;
  }
}

/** Beside the store if the copies leave room to spare there, since /tmp is often memory. */
async function scratchFolder(store: Store, historyBytes: number): Promise<string> {
  const { state, fileBytes, freeBytes } = store.status();
  if (state === 'ok' && freeBytes >= 2 * fileBytes + historyBytes * HISTORY_MARGIN) {
    // A fixed name, so that what a power cut leaves behind goes with the next backup.
    const folder = join(store.directory, 'backup.tmp');
    await rm(folder, { recursive: true, force: true });
    await mkdir(folder, { mode: 0o700 });
    return folder;
  }
  const { bavail, bsize } = await statfs(tmpdir());
  if (historyBytes > 0 && bavail * bsize < 2 * (fileBytes + historyBytes)) {
    throw new OperatorError(
      `there is no room for a copy of history (${formatBytes(historyBytes)}); ` +
        'leave it out with --no-history, or ?history=false',
    );
  }
  return mkdtemp(join(tmpdir(), 'edgebridge-backup-'));
}

const historyIn = async (folder: string): Promise<string[]> => (await readdir(folder)).filter(isHistoryData);

/** Takes one at a time, of files that may be in use. */
export async function takeSnapshot(store: Store, options: SnapshotOptions): Promise<Snapshot> {
  const original = join(store.directory, HISTORY_FILE);
  const historyBytes = options.history === false || !existsSync(original) ? 0 : (await stat(original)).size;
  const folder = await scratchFolder(store, historyBytes);
  const storeCopy = join(folder, STORE_FILE);
  try {
    await store.backup(storeCopy);
    if (historyBytes === 0) return { store: await open(storeCopy) };
    await options.copyFeatureData?.(folder);
    // With history not running, nothing writes to its files.
    if (!existsSync(join(folder, HISTORY_FILE))) {
      for (const name of await historyIn(store.directory))
        await copyFile(join(store.directory, name), join(folder, name));
    }
    const history = new Map<string, FileHandle>();
    for (const name of await historyIn(folder)) history.set(name, await open(join(folder, name)));
    return { store: await open(storeCopy), history };
  } finally {
    await rm(folder, { recursive: true, force: true });
  }
}
