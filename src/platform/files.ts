import { randomBytes } from 'node:crypto';
import { lchown, open, readFile, realpath, rename, rm, stat, writeFile } from 'node:fs/promises';
import { basename, dirname, join } from 'node:path';
import type { Change } from '../core/contracts.ts';

export const OWNER_ONLY = 0o600;

export interface StagedFile extends Pick<Change, 'abort'> {
  readonly path: string;
  commit(): Promise<void>;
}

export function errorCode(error: unknown): string | undefined {
  return (error as NodeJS.ErrnoException | undefined)?.code;
}

/** What is made under sudo must still be the service's to use. */
export async function giveToFolderOwner(path: string): Promise<void> {
  const { uid, gid } = await stat(dirname(path));
  if (process.getuid?.() === 0 && uid !== 0) await lchown(path, uid, gid);
}

export async function flushPath(path: string): Promise<void> {
  const handle = await open(path, 'r');
  await handle.sync().finally(() => handle.close());
}

type Content = Buffer | string | AsyncIterable<Buffer>;

/**
 * Flushes the new content beside the file, so that after a power cut the file is either the old one or the new one.
 * A file that exists keeps its mode and owner, and a link stays a link. A new or `private` one is its folder's owner's alone.
 */
export async function stageFile(file: string, content: Content, options = { private: false }): Promise<StagedFile> {
  const path = await realpath(file).catch(() => file);
  const existing = await stat(path).catch(() => undefined);
  // Renaming onto /dev/stdout, say, would replace the device.
  if (existing && !existing.isFile()) throw new Error(`${file} is not a regular file`);
  const kept = options.private ? undefined : existing;
  const { uid, gid } = kept ?? (await stat(dirname(path)));
  const staged = join(dirname(path), `.${basename(path)}.${randomBytes(4).toString('hex')}.tmp`);
  const abort = (): Promise<void> => rm(staged, { force: true });
  const orAbort = (work: Promise<void>): Promise<void> =>
    work.catch(async (error: unknown) => {
      await abort();
      throw error;
    });

  const handle = await open(staged, 'wx', OWNER_ONLY);
  const write = async (): Promise<void> => {
    await writeFile(handle, content);
    if (kept) await handle.chmod(kept.mode & 0o777);
    if (process.getuid?.() === 0 && uid !== 0) await handle.chown(uid, gid);
    await handle.sync();
  };
  await orAbort(write().finally(() => handle.close()));
  return { path: staged, abort, commit: () => orAbort(rename(staged, path).then(() => flushPath(dirname(path)))) };
}

export async function replaceFile(path: string, content: Content): Promise<void> {
  await (await stageFile(path, content)).commit();
}

/** Undefined if the file is missing or unreadable. */
export function tryReadFile(path: string): Promise<Buffer | undefined> {
  return readFile(path).catch(() => undefined);
}
