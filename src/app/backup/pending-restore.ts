import { randomUUID } from 'node:crypto';
import { existsSync } from 'node:fs';
import { copyFile, mkdir, open, readdir, rename, rm, statfs } from 'node:fs/promises';
import { basename, dirname, join, resolve } from 'node:path';
import { formatBytes } from '../../core/display.ts';
import { OperatorError } from '../../core/errors.ts';
import { flushPath, giveToFolderOwner, OWNER_ONLY, replaceFile, tryReadFile } from '../../platform/files.ts';
import { STORE_FILE, STORE_FILES } from '../../store/store-files.ts';
import { ConfigHistory, historyPath } from '../config-history.ts';
import { ADMIN_KEY_FILE } from '../keys.ts';
import { isInside } from './create.ts';
import { type BackupHeader, dataBytes, type UnpackedBackup } from './format.ts';
import { HISTORY_FILE, isHistoryData, PENDING_RESTORE } from './names.ts';

const PLAN_FILE = 'plan.json';
/** Exists once all that the restore replaces has been set aside. */
const SET_ASIDE_MARK = 'set-aside';
/** A running gateway must still be able to store, and the next one needs a journal and its ballast. */
const SPARE_BYTES = 8 << 20;

interface Plan {
  id: string;
  header: BackupHeader;
  /** The name of the folder for what the restore replaces. */
  aside: string;
  /** Set once the restore is being undone. */
  error?: string;
}

export async function makeFolder(path: string): Promise<void> {
  if (existsSync(path)) return;
  await makeFolder(dirname(path));
  await mkdir(path, { mode: 0o700 });
  await giveToFolderOwner(path);
}

const remove = (path: string): Promise<void> => rm(path, { recursive: true, force: true });

/** Cuts the backup's data into its files. */
async function writeDataFiles(folder: string, { header, data }: UnpackedBackup): Promise<void> {
  const chunks = data[Symbol.asyncIterator]();
  let chunk: Buffer = Buffer.alloc(0);
  for (const [name, size] of Object.entries({ [STORE_FILE]: header.store_bytes, ...header.history_files })) {
    if (name !== STORE_FILE && !isHistoryData(name)) throw new OperatorError(`the backup has an unknown file: ${name}`);
    if (size === 0) continue;
    const file = await open(join(folder, name), 'wx', OWNER_ONLY);
    try {
      for (let left = size; left > 0; ) {
        if (chunk.length === 0) chunk = (await chunks.next()).value;
        const part = chunk.subarray(0, left);
        await file.appendFile(part);
        left -= part.length;
        chunk = chunk.subarray(part.length);
      }
      await file.sync();
    } finally {
      await file.close();
    }
    await giveToFolderOwner(join(folder, name));
  }
  // Gzip's checksum comes at the very end.
  while (!(await chunks.next()).done);
}

/**
 * A backup that is unpacked and checked in the state folder. Putting it in place and undoing that can both be repeated,
 * so the next start finishes what a power cut interrupted. Both need the state folder's lock.
 */
export class PendingRestore {
  readonly #stateDir: string;
  readonly #configFile: string;
  readonly #folder: string;
  readonly #plan: Plan;
  /** The config, the files that it names and the admin key, by path. */
  readonly #smallFiles = new Map<string, Buffer>();

  /** Changes nothing that the gateway uses. What it replaces later goes to the folder `aside`, or else to a new one. */
  static async stage(
    backup: UnpackedBackup,
    { stateDir, configFile, aside }: { stateDir: string; configFile: string; aside?: string },
  ): Promise<PendingRestore> {
    const { header } = backup;
    const id = randomUUID();
    const plan = { id, header, aside: aside ?? `before-restore-${id.slice(0, 8)}` };
    const restore = new PendingRestore(stateDir, configFile, plan);
    const staging = join(stateDir, 'restore.tmp');
    await remove(staging);
    const { bavail, bsize } = await statfs(stateDir);
    const needed = dataBytes(header) + SPARE_BYTES;
    if (needed > bavail * bsize) {
      throw new OperatorError(
        `the backup needs ${formatBytes(needed)} in ${stateDir}, and ${formatBytes(bavail * bsize)} are free`,
      );
    }
    try {
      await makeFolder(staging);
      await writeDataFiles(staging, backup);
      await replaceFile(join(staging, PLAN_FILE), JSON.stringify(plan));
      await remove(restore.#folder);
      await remove(restore.#aside);
      await rename(staging, restore.#folder);
      await flushPath(stateDir);
      return restore;
    } finally {
      await remove(staging);
    }
  }

  static async find(stateDir: string, configFile: string): Promise<PendingRestore | undefined> {
    const plan = await tryReadFile(join(stateDir, PENDING_RESTORE, PLAN_FILE));
    return plan && new PendingRestore(stateDir, configFile, JSON.parse(plan.toString()));
  }

  private constructor(stateDir: string, configFile: string, plan: Plan) {
    this.#stateDir = stateDir;
    this.#configFile = configFile;
    this.#folder = join(stateDir, PENDING_RESTORE);
    this.#plan = plan;
    const { files, admin_key, config } = plan.header;
    for (const [name, content] of Object.entries(files)) {
      const path = resolve(dirname(configFile), name);
      if (!isInside(dirname(configFile), path)) throw new OperatorError(`the backup names a file elsewhere: ${name}`);
      this.#smallFiles.set(path, Buffer.from(content, 'base64'));
    }
    if (admin_key) this.#smallFiles.set(join(stateDir, ADMIN_KEY_FILE), Buffer.from(`${admin_key}\n`));
    this.#smallFiles.set(configFile, Buffer.from(config, 'base64'));
  }

  get id(): string {
    return this.#plan.id;
  }

  get createdAt(): string {
    return this.#plan.header.created_at;
  }

  /** Why it was undone, or is being undone. */
  get error(): string | undefined {
    return this.#plan.error;
  }

  /** The folder that holds what the restore replaced, if it replaced anything. */
  get replaced(): string | undefined {
    return existsSync(this.#aside) ? this.#aside : undefined;
  }

  /** Files that the config names, which were not in the backup and are not on this box. */
  get missing(): string[] {
    return this.#plan.header.left_out.filter((path) => !existsSync(path));
  }

  async putInPlace(): Promise<void> {
    if (!existsSync(this.#mark)) await this.#setAside();
    await this.#moveDataFiles(this.#folder, this.#stateDir);
    for (const [path, content] of this.#smallFiles) {
      await makeFolder(dirname(path));
      await replaceFile(path, content);
    }
    // Or the config from before the restore would be the one to fall back on.
    const history = await ConfigHistory.open(this.#stateDir, this.#configFile);
    history.record(this.#smallFiles.get(this.#configFile) as Buffer);
    await history.save();
  }

  /** Brings back all that `putInPlace` replaced. */
  async undo(error: string): Promise<void> {
    this.#plan.error = error;
    await replaceFile(join(this.#folder, PLAN_FILE), JSON.stringify(this.#plan));
    if (existsSync(this.#mark)) {
      for (const name of await this.#dataFilesIn(this.#stateDir)) await remove(join(this.#stateDir, name));
      for (const [path, copy] of this.#copies()) {
        const [before, now] = [await tryReadFile(copy), await tryReadFile(path)];
        if (!before && now) await rm(path);
        else if (before && !now?.equals(before)) await replaceFile(path, before);
      }
      await flushPath(this.#stateDir);
      await rm(this.#mark);
      await flushPath(this.#folder);
    }
    if (this.replaced) await this.#moveDataFiles(this.#aside, this.#stateDir);
    await remove(this.#aside);
  }

  /** After this, no start looks at the restore again. */
  async finish(): Promise<void> {
    // The plan goes first: with the plan and no mark, a start would set the restored files aside.
    await remove(join(this.#folder, PLAN_FILE));
    await flushPath(this.#folder);
    await remove(this.#folder);
  }

  get #aside(): string {
    return join(this.#stateDir, this.#plan.aside);
  }

  get #mark(): string {
    return join(this.#folder, SET_ASIDE_MARK);
  }

  async #setAside(): Promise<void> {
    const existing = [...this.#copies()].filter(([path]) => existsSync(path));
    if (existing.length > 0 || (await this.#dataFilesIn(this.#stateDir)).length > 0) {
      await makeFolder(this.#aside);
      for (const [path, copy] of existing) {
        await copyFile(path, copy);
        await flushPath(copy);
      }
      await this.#moveDataFiles(this.#stateDir, this.#aside);
    }
    await remove(join(this.#stateDir, `${STORE_FILE}-lock`));
    await replaceFile(this.#mark, '');
  }

  /** Where the copy of each small file that may change is kept. */
  #copies(): Map<string, string> {
    const versions = (['good', 'previous'] as const).map((name) => historyPath(this.#stateDir, this.#configFile, name));
    const paths = [...this.#smallFiles.keys(), ...versions];
    const names = paths.map((path) => basename(path));
    const nameAt = (name: string, index: number): string => (names.indexOf(name) < index ? `${name}.${index}` : name);
    return new Map(paths.map((path, index) => [path, join(this.#aside, nameAt(basename(path), index))]));
  }

  /** A backup without history leaves this box's history alone. */
  async #dataFilesIn(folder: string): Promise<string[]> {
    const isHistory = (name: string): boolean => name === HISTORY_FILE || name.startsWith(`${HISTORY_FILE}-`);
    const replacesHistory = Boolean(this.#plan.header.history_files);
    return (await readdir(folder)).filter((name) => STORE_FILES.includes(name) || (replacesHistory && isHistory(name)));
  }

  async #moveDataFiles(from: string, to: string): Promise<void> {
    for (const name of await this.#dataFilesIn(from)) await rename(join(from, name), join(to, name));
    await flushPath(to);
    await flushPath(from);
  }
}
