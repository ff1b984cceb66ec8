import { execFile } from 'node:child_process';
import {
  accessSync,
  appendFileSync,
  constants,
  existsSync,
  mkdirSync,
  readdirSync,
  renameSync,
  rmSync,
  statfsSync,
  statSync,
} from 'node:fs';
import { writeFile } from 'node:fs/promises';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import type { Logger } from 'pino';
import { journalPathOf } from './journal.ts';
import { type Database, openDatabase, PROBE_EXIT_DAMAGED, PROBE_STARTED } from './lmdb.ts';

export const STORE_FILE = 'store.mdb';
/** There while the store is in use and after a crash. The store is not whole without it. */
export const JOURNAL_FILE = journalPathOf(STORE_FILE);
const SET_ASIDE_PREFIX = `${STORE_FILE}.damaged-`;
/** LMDB needs fresh pages even to delete. Giving this file up lets a checkpoint and a purge work on a full disk. */
const BALLAST_BYTES = 3 << 20;
/** Creating a store or its lock file with no room is fatal to the process that tries. */
const ROOM_TO_CREATE = 256 << 10;
const CRASH_SIGNALS = ['SIGBUS', 'SIGSEGV', 'SIGABRT', 'SIGFPE', 'SIGILL'];

/** For questions to a disk that may be missing or failing, where the store's state already tells the cause. */
function orElse<T>(ask: () => T, fallback: T): T {
  try {
    return ask();
  } catch {
    return fallback;
  }
}

/** Resolves to the damage, if there is any. Rejects if the store cannot be opened for another reason. */
function probe(path: string, readOnly: boolean, thorough: boolean): Promise<string | undefined> {
  const program = createRequire(import.meta.url).resolve('#store-probe');
  const args = [program, path, readOnly ? 'read-only' : 'read-write', thorough ? 'thorough' : 'quick'];
  return new Promise((resolve, reject) => {
    execFile(process.execPath, args, { env: {} }, (error, stdout, stderr) => {
      if (!error) resolve(undefined);
      else if (error.code === PROBE_EXIT_DAMAGED) resolve(stderr);
      else if (stdout === PROBE_STARTED && CRASH_SIGNALS.includes(error.signal ?? ''))
        resolve(`reading it ends in ${error.signal}`);
      else reject(new Error(stderr || error.message));
    });
  });
}

/** The store's files in the state folder, and what the disk beneath them allows. */
export class StoreFiles {
  readonly path: string;
  readonly #directory: string;
  readonly #ballast: string;
  /** The systemd unit creates this file after a crash. The next start then reads every value. */
  readonly #suspect: string;
  readonly #log: Logger;

  constructor(directory: string, log: Logger) {
    this.#directory = directory;
    this.path = join(directory, STORE_FILE);
    this.#ballast = join(directory, 'store.ballast');
    this.#suspect = join(directory, 'store.suspect');
    this.#log = log;
  }

  get exists(): boolean {
    return existsSync(this.path);
  }

  get bytes(): number {
    return orElse(() => statSync(this.path).size, 0);
  }

  get freeBytes(): number {
    const disk = orElse(() => statfsSync(this.#directory), undefined);
    return disk ? disk.bavail * disk.bsize : 0;
  }

  get writable(): boolean {
    return orElse(() => accessSync(this.exists ? this.path : this.#directory, constants.W_OK) === undefined, false);
  }

  /** The newest damaged store that is still in the folder. */
  get setAside(): string | undefined {
    const last = this.#setAsideNumbers().at(-1);
    return last === undefined ? undefined : join(this.#directory, SET_ASIDE_PREFIX + last);
  }

  /** A damaged store is set aside and a new one made. Rejects if there can be no store at all. */
  async open(): Promise<{ database: Database; readOnly: boolean }> {
    mkdirSync(this.#directory, { recursive: true, mode: 0o700 });
    const readOnly = this.exists && !this.writable;
    if (!readOnly && !(this.exists && existsSync(`${this.path}-lock`))) this.#needRoomToCreate();
    // LMDB would take an emptied file for a new store, and say nothing.
    const damage =
      this.exists && this.bytes === 0
        ? 'the file is empty'
        : this.exists
          ? await probe(this.path, readOnly, existsSync(this.#suspect))
          : undefined;
    if (damage !== undefined) {
      this.#putAside(damage);
      return this.open();
    }
    orElse(() => rmSync(this.#suspect), undefined);
    return { database: openDatabase(this.path, readOnly), readOnly };
  }

  /** Whether the disk takes a write now. It overwrites the ballast, so a full one does. */
  async flushes(): Promise<boolean> {
    if (!this.writable) return false;
    const flag = constants.O_WRONLY | constants.O_CREAT | constants.O_DSYNC;
    return writeFile(this.#ballast, Buffer.of(0), { flag }).then(
      () => true,
      () => false,
    );
  }

  /** Makes the ballast, or as much of it as fits. */
  holdBallast(): void {
    const held = orElse(() => statSync(this.#ballast).size, 0);
    const wanted = Math.min(BALLAST_BYTES - held, this.freeBytes);
    if (wanted > 0) orElse(() => appendFileSync(this.#ballast, Buffer.alloc(wanted)), undefined);
  }

  dropBallast(): void {
    orElse(() => rmSync(this.#ballast), undefined);
  }

  #needRoomToCreate(): void {
    if (this.freeBytes < ROOM_TO_CREATE) this.dropBallast();
    if (this.freeBytes < ROOM_TO_CREATE) throw new Error('no space left on the disk');
  }

  #setAsideNumbers(): number[] {
    const names = orElse(() => readdirSync(this.#directory), []);
    return names
      .filter((name) => name.startsWith(SET_ASIDE_PREFIX))
      .map((name) => Number(name.slice(SET_ASIDE_PREFIX.length)))
      .filter(Number.isInteger)
      .sort((a, b) => a - b);
  }

  #putAside(damage: string): void {
    const target = join(this.#directory, SET_ASIDE_PREFIX + ((this.#setAsideNumbers().at(-1) ?? 0) + 1));
    this.#log.error(
      { cause: damage, file: target },
      'the store is damaged: setting it aside and starting an empty one',
    );
    renameSync(this.path, target);
    orElse(() => renameSync(journalPathOf(this.path), journalPathOf(target)), undefined);
    rmSync(`${this.path}-lock`, { force: true });
  }
}
