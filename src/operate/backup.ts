import { type FileHandle, mkdir, mkdtemp, open, readdir, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { dirname, isAbsolute, join, relative, resolve, sep } from 'node:path';
import type { Readable } from 'node:stream';
import type { Store } from '../store/store.ts';
import { STORE_FILE } from '../store/store-files.ts';
import { type BackupHeader, packBackup } from './backup-format.ts';
import { tryReadFile } from './files.ts';
import { readAdminKey } from './keys.ts';
import { VERSION } from './version.ts';

const NAMED_FILE = /\$\{file:([^}\n]+)\}|(?:_file"?: *|file:\/\/(?=\/))(?:"([^"\n]+)"|'([^'\n]+)'|([^\s,}"']+))/gi;

interface Source {
  configFile: string;
  config: Buffer;
  stateDir: string;
}

export function isInside(folder: string, path: string): boolean {
  const steps = relative(folder, path);
  return steps !== '' && steps.split(sep)[0] !== '..' && !isAbsolute(steps);
}

async function jsonFilesIn(folder: string): Promise<string[]> {
  const names = await readdir(folder, { recursive: true }).catch(() => []);
  return names.filter((name) => name.endsWith('.json')).map((name) => join(folder, name));
}

/** Certificates and secrets, without which the config would not start on another box. */
async function namedFiles({ configFile, config }: Source): Promise<Pick<BackupHeader, 'files' | 'left_out'>> {
  const folder = dirname(configFile);
  const settings = config.toString().replace(/^\s*#.*/gm, '');
  const paths = [...settings.matchAll(NAMED_FILE)].map((match) => resolve(folder, match.slice(1).join('').trim()));
  if (settings.includes('credentials_uri')) paths.push(...(await jsonFilesIn(join(folder, 'credentials'))));
  const files: Record<string, string> = {};
  const left_out: string[] = [];
  for (const path of new Set(paths)) {
    const content = isInside(folder, path) ? await tryReadFile(path) : undefined;
    if (content) files[relative(folder, path)] = content.toString('base64');
    else left_out.push(path);
  }
  return { files, left_out };
}

/** `store` must not change while the result is read. */
export async function createBackup(source: Source, store: FileHandle | undefined): Promise<Readable> {
  const header: BackupHeader = {
    version: VERSION,
    created_at: new Date().toISOString(),
    config: source.config.toString('base64'),
    admin_key: await readAdminKey(source.stateDir),
    ...(await namedFiles(source)),
    store_bytes: (await store?.stat())?.size ?? 0,
  };
  return packBackup(header, store?.createReadStream());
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

export function backupName(id: string): string {
  const stamp = new Date().toISOString().slice(0, 19).replace(/[-:]/g, '');
  return `${id.replace(/[^\w.-]/g, '_')}-${stamp}.backup`;
}
