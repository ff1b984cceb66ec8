import type { Logger } from 'pino';
import { backoffDelay } from '../core/backoff.ts';
import { resumeSteadyClock, steadyNow } from '../core/clock.ts';
import { describeError, OperatorError } from '../core/errors.ts';
import type { Counter } from '../core/metrics.ts';
import { ignore } from '../core/waiting.ts';
import { withoutStartTimeout } from '../platform/systemd.ts';
import { type Disk, Writes } from './committer.ts';
import { JournaledDatabase } from './journaled-database.ts';
import { storedParity } from './key-parity.ts';
import { CLOCK_KEY, FORMAT_KEY } from './keys.ts';
import { type Database, openDatabase } from './lmdb.ts';
import { Mirror } from './mirror.ts';
import type { KeyChange } from './overlay.ts';
import type { Records } from './records.ts';
import { checkFile } from './repair/check.ts';
import type { RepairReport } from './repair-report.ts';
import type { StoreFiles } from './store-files.ts';
import { CannotRepairError, FORMAT_VERSION, type Opened, openStoreFiles } from './store-opener.ts';

const FIRST_JOURNALED_FORMAT = 2;
const CLOCK_INTERVAL_MS = 1000;
const RECOVERY = { initial_interval: 1000, max_interval: 30_000, multiplier: 2, jitter: 0 };
/** The share of freed space that new records may use. The rest is kept for later removals, which need pages too. */
const REUSABLE_SHARE = 0.9;
/** With this much to reuse, the store counts as taking writes. */
const ENOUGH_REUSABLE_BYTES = 1 << 20;
const SMALL_GROWTH = 4096;
/** With this much free, a full disk counts as having room again. */
const ROOMY_BYTES = 4 << 20;
const FULL = 'the disk is full';

export type DiskState = 'ok' | 'full' | 'read-only' | 'unavailable';

interface DiskContext {
  log: Logger;
  flushes: Counter;
  restartToRepair(cause: string): void;
}

/** Writes commits, and comes back by itself from a disk that is full, read-only or failing. */
export class LmdbDisk implements Disk {
  state: DiskState = 'unavailable';
  cause: string | undefined;
  report: RepairReport | undefined;
  mirrorWasDamaged = false;
  readonly flushes: Counter;
  readonly #files: StoreFiles;
  readonly #records: Records;
  readonly #database: JournaledDatabase;
  readonly #mirror: Mirror;
  readonly #log: Logger;
  readonly #restartToRepair: (cause: string) => void;
  /** Set while the disk is full: what removals have freed inside the file, which new records may use. */
  #reusableBytes: number | undefined;
  /** Failed commits in a row. They set the backoff, since a card may pass the test write and still fail commits. */
  #faults = 0;
  /** 0 until a new store's first commit. */
  #format = 0;
  /** Set while a damaged store waits for the room to be rebuilt. */
  #bytesToRepair: number | undefined;
  #clockSavedAt = Number.NEGATIVE_INFINITY;
  #closed = false;
  #recovery: NodeJS.Timeout | undefined;

  constructor(files: StoreFiles, records: Records, { log, flushes, restartToRepair }: DiskContext) {
    this.flushes = flushes;
    this.#files = files;
    this.#records = records;
    this.#database = new JournaledDatabase(files.path, records);
    this.#mirror = new Mirror(files.path, records);
    this.#log = log;
    this.#restartToRepair = restartToRepair;
  }

  /** Throws only for a store of a newer format. */
  async open(): Promise<void> {
    const parts = {
      files: this.#files,
      records: this.#records,
      database: this.#database,
      mirror: this.#mirror,
      log: this.#log,
    };
    let opened: Opened;
    try {
      opened = await withoutStartTimeout('Checking the store', () => openStoreFiles(parts));
    } catch (error) {
      if (error instanceof CannotRepairError) this.#bytesToRepair = error.neededBytes;
      else await this.#database.close();
      if (error instanceof OperatorError) throw error;
      this.#degrade('unavailable', describeError(error));
      return;
    }
    this.report = opened.report;
    this.mirrorWasDamaged = opened.mirrorDamaged;
    if (opened.mirrorDamaged) this.#log.error('the second copy of the logins and boards is damaged: writing it again');
    this.#format = Number(this.#records.get(FORMAT_KEY)?.toString() ?? 0);
    resumeSteadyClock(this.#records.get(CLOCK_KEY)?.readDoubleBE() ?? 0);
    if (opened.readOnly) return this.#degrade('read-only', 'the disk is read-only');
    this.#recovered();
    const unprotected = this.#format > 0 && !storedParity(this.#records.database as Database);
    if (opened.repaired || unprotected) await this.write(new Writes(), 0).catch(ignore);
    void this.#mirror.rewrite();
  }

  refusal(bytes: number): string | undefined {
    if (this.#reusableBytes === undefined) return this.state === 'ok' ? undefined : this.#explanation();
    if (bytes <= this.#reusableBytes) {
      this.#reusableBytes -= bytes;
      return undefined;
    }
    if (this.state === 'ok') this.#degrade('full', FULL);
    return this.#explanation();
  }

  async write(writes: Writes, addedBytes: number): Promise<void> {
    if (this.refusal(0)) throw new Error(this.#explanation());
    this.#stageClock(writes);
    const format = this.#stageFormat(writes);
    const mirrored = this.#mirror.copy(writes.changes);
    if (mirrored) await mirrored;
    try {
      await this.#store(writes, addedBytes, format);
    } catch (error) {
      void this.#mirror.rewrite();
      throw error;
    }
    this.flushes.value++;
    this.#faults = 0;
    this.#format = format;
    if (this.#reusableBytes === undefined) return;
    this.#reusableBytes += writes.freedBytes * REUSABLE_SHARE;
    if (this.#reusableBytes >= ENOUGH_REUSABLE_BYTES) this.#takeWrites();
  }

  copyTo(path: string): Promise<void> {
    if (!this.#records.database) throw new OperatorError(`there is no store to copy: ${this.cause}`);
    return this.#database.copyTo(path);
  }

  async close(): Promise<void> {
    const writable = this.state === 'ok' || this.state === 'full';
    this.#closed = true;
    this.#reusableBytes = undefined;
    clearTimeout(this.#recovery);
    this.state = 'unavailable';
    this.cause = 'the gateway is stopping';
    // If this fails the journal stays, as after a crash.
    if (writable) await this.#database.checkpointAndRemoveJournal().catch(ignore);
    await this.#mirror.idle();
    this.#files.noteCleanStop();
    await this.#database.close();
  }

  async #store({ changes, freedBytes }: Writes, addedBytes: number, format: number): Promise<void> {
    const journaled = this.#reusableBytes === undefined && format >= FIRST_JOURNALED_FORMAT;
    try {
      await (journaled ? this.#database.write(changes) : this.#database.writeDirectly(changes));
    } catch {
      const refusal = this.#failed();
      const makesRoom = addedBytes <= (freedBytes > 0 ? Math.max(freedBytes, SMALL_GROWTH) : 0);
      if (this.state !== 'full' || !makesRoom) throw refusal;
      await this.#writeWithBallast(changes);
    }
  }

  /** Saved at most once a second, to keep commits small. After a crash, things expire up to a second late. */
  #stageClock(writes: Writes): void {
    const now = steadyNow();
    if (now - this.#clockSavedAt < CLOCK_INTERVAL_MS) return;
    this.#clockSavedAt = now;
    const clock = Buffer.allocUnsafe(8);
    clock.writeDoubleBE(now);
    writes.put(CLOCK_KEY, clock);
  }

  /** The ballast is put back at once, or whatever filled the disk would take its room. */
  async #writeWithBallast(changes: readonly KeyChange[]): Promise<void> {
    this.#files.dropBallast();
    try {
      await this.#database.checkpointInSmallSteps();
      await this.#database.writeDirectly(changes);
    } catch {
      throw this.#failed();
    } finally {
      this.#files.holdBallast();
    }
  }

  /** LMDB reports every failure alike, so the disk has to be asked. */
  #failed(): Error {
    const { writable, freeBytes } = this.#files;
    const full = writable && freeBytes < ROOMY_BYTES && this.#stillOpen();
    this.#reusableBytes = full ? 0 : undefined;
    this.#faults = full ? 0 : this.#faults + 1;
    if (full) this.#degrade('full', FULL);
    else this.#degrade('read-only', writable ? 'the disk fails to write' : 'the disk has become read-only');
    return new Error(this.#explanation());
  }

  /** After a failed write of its meta page, LMDB refuses new reads, and a write would hang. */
  #stillOpen(): boolean {
    try {
      this.#records.view(this.#records.database);
      return true;
    } catch {
      return false;
    }
  }

  #stageFormat(writes: Writes): number {
    const keep = this.#format === FORMAT_VERSION || (this.#format > 0 && this.#files.keepsFormat);
    if (keep) return this.#format;
    writes.put(FORMAT_KEY, Buffer.from(String(FORMAT_VERSION)));
    return FORMAT_VERSION;
  }

  #explanation(): string {
    return `nothing can be stored: ${this.cause}`;
  }

  #degrade(state: DiskState, cause: string): void {
    if (cause !== this.cause)
      this.#log.error({ cause, file: this.#files.path }, 'nothing can be stored; streams go on');
    this.state = state;
    this.cause = cause;
    this.#watch();
  }

  #recovered(): void {
    this.#reusableBytes = undefined;
    this.#files.holdBallast();
    this.#takeWrites();
  }

  #takeWrites(): void {
    if (this.cause !== undefined) this.#log.info('the store takes writes again');
    this.state = 'ok';
    this.cause = undefined;
  }

  #watch(): void {
    clearTimeout(this.#recovery);
    if (this.#closed) return;
    // If reopening throws, the process ends. Going on would treat the store as empty and overwrite it.
    this.#recovery = setTimeout(() => this.#tryToRecover(), backoffDelay(RECOVERY, this.#faults || 1)).unref();
  }

  async #tryToRecover(): Promise<void> {
    // An existing store that failed to open stays closed: its users started empty, and would overwrite it.
    if (this.state === 'unavailable' && !this.#files.exists) return this.open();
    if (this.#bytesToRepair !== undefined && this.#files.writable && this.#files.freeBytes >= this.#bytesToRepair) {
      return this.#restartToRepair('there is now room for the repair');
    }
    const worthTrying =
      this.state === 'read-only' || (this.#reusableBytes !== undefined && this.#files.freeBytes >= ROOMY_BYTES);
    if (!worthTrying || !(await this.#files.flushes()) || this.#closed) return this.#watch();
    if (this.state === 'read-only') {
      // The disk takes writes, so the commit may have failed on a damaged page, and would fail again.
      const { usable, damage } = await checkFile(this.#files.path, () => true);
      if (this.#closed) return;
      if (!usable) return this.#restartToRepair(damage as string);
      await this.#database.close(() => openDatabase(this.#files.path, false));
    }
    if (!this.#closed) this.#recovered();
  }
}
