import type { Logger } from 'pino';
import { backoffDelay } from '../core/backoff.ts';
import { resumeSteadyClock, steadyNow } from '../core/clock.ts';
import { describeError, OperatorError } from '../core/errors.ts';
import type { Counter } from '../core/metrics.ts';
import { ignore } from '../core/waiting.ts';
import type { Disk, Writes } from './committer.ts';
import { journalPathOf } from './journal.ts';
import { JournaledDatabase } from './journaled-database.ts';
import { openDatabase } from './lmdb.ts';
import type { Change } from './overlay.ts';
import type { Records } from './records.ts';
import type { StoreFiles } from './store-files.ts';

export const FORMAT_VERSION = 2;
const FORMAT_KEY = 'format';
const CLOCK_KEY = 'clock';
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

/** Writes commits, and comes back by itself from a disk that is full, read-only or failing. */
export class LmdbDisk implements Disk {
  state: DiskState = 'unavailable';
  cause: string | undefined;
  readonly flushes: Counter;
  readonly #files: StoreFiles;
  readonly #records: Records;
  readonly #database: JournaledDatabase;
  readonly #log: Logger;
  /** Set while the disk is full: what removals have freed inside the file, which new records may use. */
  #reusableBytes: number | undefined;
  /** Failed commits in a row. They set the backoff, since a card may pass the test write and still fail commits. */
  #faults = 0;
  #formatSaved = false;
  #clockSavedAt = Number.NEGATIVE_INFINITY;
  #closed = false;
  #recovery: NodeJS.Timeout | undefined;

  constructor(files: StoreFiles, records: Records, log: Logger, flushes: Counter) {
    this.flushes = flushes;
    this.#files = files;
    this.#records = records;
    this.#database = new JournaledDatabase(files.path, records);
    this.#log = log;
  }

  /** Throws only for a store of a newer format. */
  async open(): Promise<void> {
    let readOnly: boolean;
    try {
      const opened = await this.#files.open();
      readOnly = opened.readOnly;
      this.#records.view(opened.database);
      this.#checkFormat();
      await this.#replay();
    } catch (error) {
      await this.#database.close();
      if (error instanceof OperatorError) throw error;
      this.#degrade('unavailable', describeError(error));
      return;
    }
    resumeSteadyClock(this.#records.get(CLOCK_KEY)?.readDoubleBE() ?? 0);
    if (readOnly) this.#degrade('read-only', 'the disk is read-only');
    else this.#recovered();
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
    if (!this.#formatSaved) writes.put(FORMAT_KEY, Buffer.from(String(FORMAT_VERSION)));
    const { changes, freedBytes } = writes;
    try {
      await (this.#reusableBytes === undefined ? this.#database.write(changes) : this.#database.writeDirectly(changes));
    } catch {
      const refusal = this.#failed();
      const makesRoom = addedBytes <= (freedBytes > 0 ? Math.max(freedBytes, SMALL_GROWTH) : 0);
      if (this.state !== 'full' || !makesRoom) throw refusal;
      await this.#writeWithBallast(changes);
    }
    this.flushes.value++;
    this.#faults = 0;
    this.#formatSaved = true;
    if (this.#reusableBytes === undefined) return;
    this.#reusableBytes += freedBytes * REUSABLE_SHARE;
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
    await this.#database.close();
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
  async #writeWithBallast(changes: readonly Change[]): Promise<void> {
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

  #checkFormat(): void {
    const format = Number(this.#records.get(FORMAT_KEY)?.toString() ?? 0);
    this.#formatSaved = format === FORMAT_VERSION;
    if (format <= FORMAT_VERSION) return;
    throw new OperatorError(
      `${this.#files.path} has format ${format}, and this edgebridge reads up to ${FORMAT_VERSION}: upgrade edgebridge, or restore an older backup`,
    );
  }

  async #replay(): Promise<void> {
    const cause = await this.#database.replay();
    if (cause === undefined) return;
    this.#records.onCorrupt();
    const file = journalPathOf(this.#files.path);
    this.#log.error({ cause, file }, 'the journal is damaged: some of the last writes before the crash may be lost');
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
    const worthTrying =
      this.state === 'read-only' || (this.#reusableBytes !== undefined && this.#files.freeBytes >= ROOMY_BYTES);
    if (!worthTrying || !(await this.#files.flushes()) || this.#closed) return this.#watch();
    if (this.state === 'read-only') await this.#database.close(() => openDatabase(this.#files.path, false));
    if (!this.#closed) this.#recovered();
  }
}
