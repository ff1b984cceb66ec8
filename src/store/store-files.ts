import {
  accessSync,
  appendFileSync,
  constants,
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  renameSync,
  rmSync,
  statfsSync,
  statSync,
  truncateSync,
  writeFileSync,
} from 'node:fs';
import { writeFile } from 'node:fs/promises';
import { basename, join } from 'node:path';
import { flushPath, OWNER_ONLY } from '../platform/files.ts';
import { currentBoot } from '../platform/system-clock.ts';
import { journalPathOf } from './journal.ts';
import { mirrorPathOf } from './mirror.ts';

export const STORE_FILE = 'store.mdb';
/** The files that belong to one store, and must be moved together. */
export const STORE_FILES = [STORE_FILE, journalPathOf(STORE_FILE), mirrorPathOf(STORE_FILE)];
/** While the state folder has this file, a store stays in the format it has, so that a system update can be rolled back. */
export const KEEP_FORMAT_FILE = 'store.keep-format';
const SET_ASIDE_PREFIX = `${STORE_FILE}.damaged-`;
/** LMDB needs fresh pages even to delete. Giving this file up lets a checkpoint and a purge work on a full disk. */
const BALLAST_BYTES = 3 << 20;
/** Creating a store or its lock file with no room is fatal to the process that tries. */
const ROOM_TO_CREATE = 256 << 10;
/** Up to this size, every start reads every message. */
const SMALL_STORE_BYTES = 32 << 20;
/** Counting the one being added. */
const MAX_SET_ASIDE = 3;

/** For questions to a disk that may be missing or failing, where the store's state already tells the cause. */
function orElse<T>(ask: () => T, fallback: T): T {
  try {
    return ask();
  } catch {
    return fallback;
  }
}

/** The store's files in the state folder, and what the disk beneath them allows. */
export class StoreFiles {
  readonly path: string;
  readonly #directory: string;
  readonly #ballast: string;
  /** Holds the boot's id while a large store is open. */
  readonly #inUse: string;
  readonly #rebuilt: string;

  constructor(directory: string) {
    this.#directory = directory;
    this.path = join(directory, STORE_FILE);
    this.#ballast = join(directory, 'store.ballast');
    this.#inUse = `${this.path}-in-use`;
    this.#rebuilt = `${this.path}-rebuilt`;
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

  get keepsFormat(): boolean {
    return existsSync(join(this.#directory, KEEP_FORMAT_FILE));
  }

  /** The newest damaged file that is still in the folder. */
  get setAside(): string | undefined {
    const last = this.#setAsideNumbers().at(-1);
    return last === undefined ? undefined : this.#setAsidePath(last);
  }

  /** Makes the folder ready for the store, and returns whether it is read-only. Throws if there can be no store. */
  prepare(): boolean {
    mkdirSync(this.#directory, { recursive: true, mode: 0o700 });
    // A power cut came between the two renames of `replaceWith`, or else before the new file was finished.
    if (!this.exists && existsSync(this.#rebuilt)) renameSync(this.#rebuilt, this.path);
    else orElse(() => rmSync(this.#rebuilt), undefined);
    const readOnly = this.exists && !this.writable;
    if (!readOnly && !(this.exists && existsSync(`${this.path}-lock`))) this.#needRoomToCreate();
    return readOnly;
  }

  /**
   * A message on a bad sector kills the process that reads it, and only a check of every message finds it. That takes
   * long in a large store, so it is done after a crash of the process, and not after a power cut.
   */
  needsThoroughCheck(): boolean {
    if (this.bytes <= SMALL_STORE_BYTES) return true;
    const boot = currentBoot().id;
    const crashed = orElse(() => readFileSync(this.#inUse, 'utf8'), undefined) === boot;
    orElse(() => writeFileSync(this.#inUse, boot), undefined);
    return crashed;
  }

  noteCleanStop(): void {
    orElse(() => rmSync(this.#inUse), undefined);
  }

  /** Gives up the ballast and older damaged files, as far as it must. Returns whether that much is then free. */
  makeRoom(bytes: number): boolean {
    const older = this.#setAsideNumbers().map((number) => this.#setAsidePath(number));
    const expendable = [this.#ballast, ...older].filter((path) => existsSync(path));
    if (expendable.reduce((free, path) => free + statSync(path).size, this.freeBytes) < bytes) return false;
    for (const path of expendable) if (this.freeBytes < bytes) rmSync(path);
    return this.freeBytes >= bytes;
  }

  /** Has `write` make a new store.mdb, and sets the present one aside under the name that `write` is told. */
  async replaceWith(write: (target: string, setAsideAs: string) => Promise<void>): Promise<void> {
    const aside = this.#nextSetAside();
    await write(this.#rebuilt, basename(aside));
    await flushPath(this.#directory);
    renameSync(this.path, aside);
    renameSync(this.#rebuilt, this.path);
    rmSync(`${this.path}-lock`, { force: true });
    await flushPath(this.#directory);
    // On a crowded disk, new messages need the room more. The empty file still keeps the damage in view.
    if (this.freeBytes < statSync(aside).size) truncateSync(aside);
  }

  /** Keeps a copy of a damaged journal, or an empty file in its place. Returns its name, if the disk took it. */
  setJournalAside(): string | undefined {
    const journal = orElse(() => readFileSync(journalPathOf(this.path)), Buffer.alloc(0));
    const aside = this.#nextSetAside();
    orElse(() => writeFileSync(aside, journal, { mode: OWNER_ONLY }), undefined);
    return existsSync(aside) ? basename(aside) : undefined;
  }

  /** Deletes every damaged file, which also dismisses the report of its repair. Returns how many there were. */
  removeSetAside(): number {
    const numbers = this.#setAsideNumbers();
    for (const number of numbers) rmSync(this.#setAsidePath(number));
    return numbers.length;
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

  #setAsidePath(number: number): string {
    return join(this.#directory, SET_ASIDE_PREFIX + number);
  }

  /** Also deletes the oldest, so that a failing card does not fill up with them. */
  #nextSetAside(): string {
    const numbers = this.#setAsideNumbers();
    for (const old of numbers.slice(0, 1 - MAX_SET_ASIDE)) orElse(() => rmSync(this.#setAsidePath(old)), undefined);
    return this.#setAsidePath((numbers.at(-1) ?? 0) + 1);
  }
}
