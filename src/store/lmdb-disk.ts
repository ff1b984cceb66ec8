import type { Logger } from 'pino';
import { resumeSteadyClock, steadyNow } from '../core/clock.ts';
import { describeError, OperatorError } from '../core/errors.ts';
import type { Counter } from '../core/metrics.ts';
import { ignore } from '../core/waiting.ts';
import type { Disk, Writes } from './committer.ts';
import type { Database } from './lmdb.ts';
import type { Records } from './records.ts';
import type { StoreFiles } from './store-files.ts';

export const FORMAT_VERSION = 1;
const FORMAT_KEY = Buffer.from('format');
const CLOCK_KEY = Buffer.from('clock');
const CLOCK_INTERVAL_MS = 1000;
const RECOVERY_INTERVAL_MS = 1000;
/** The rest of what is freed stays free, for the next removal's own pages. */
const REUSABLE_SHARE = 0.9;
/** With this much to reuse, the store counts as taking writes. */
const AMPLE_CREDIT = 1 << 20;
const SMALL_GROWTH = 4096;
const FULL = 'the disk is full or failing';

export type DiskState = 'ok' | 'full' | 'read-only' | 'unavailable';

/** Writes commits to LMDB, and comes back by itself from a full or read-only disk. */
export class LmdbDisk implements Disk {
  state: DiskState = 'unavailable';
  cause: string | undefined;
  readonly flushes: Counter;
  readonly #files: StoreFiles;
  readonly #records: Records;
  readonly #log: Logger;
  /** Set while the disk is full: what removals have freed inside the file, which new records may use. */
  #credit: number | undefined;
  #stamped = false;
  #clockSavedAt = Number.NEGATIVE_INFINITY;
  #closed = false;
  #recovery: NodeJS.Timeout | undefined;

  constructor(files: StoreFiles, records: Records, log: Logger, flushes: Counter) {
    this.flushes = flushes;
    this.#files = files;
    this.#records = records;
    this.#log = log;
  }

  /** Throws only for a store of a newer format. */
  async open(): Promise<void> {
    let opened: { database: Database; readOnly: boolean };
    try {
      opened = await this.#files.open();
    } catch (error) {
      this.#degrade('unavailable', describeError(error));
      return;
    }
    this.#records.database = opened.database;
    await this.#checkFormat();
    resumeSteadyClock(this.#records.get(CLOCK_KEY)?.readDoubleBE() ?? 0);
    if (opened.readOnly) {
      this.#degrade('read-only', 'the disk is read-only');
      return;
    }
    this.#recovered();
  }

  refusal(bytes: number): string | undefined {
    if (this.#credit === undefined) return this.state === 'ok' ? undefined : this.#explanation();
    if (bytes <= this.#credit) {
      this.#credit -= bytes;
      return undefined;
    }
    if (this.state === 'ok') this.#degrade('full', FULL);
    return this.#explanation();
  }

  async write(writes: Writes, addedBytes: number): Promise<void> {
    const database = this.#records.database;
    if (!database || this.refusal(0)) throw new Error(this.#explanation());
    this.#stageClock(writes);
    if (!this.#stamped) writes.put(FORMAT_KEY, Buffer.from(String(FORMAT_VERSION)));
    try {
      await this.#commit(database, writes);
    } catch (error) {
      // Only a commit that makes room may have the ballast, and only for a moment, or whatever fills the disk takes it.
      if (addedBytes > (writes.freedBytes > 0 ? Math.max(writes.freedBytes, SMALL_GROWTH) : 0)) throw error;
      this.#files.dropBallast();
      await this.#commit(database, writes).finally(() => this.#files.holdBallast());
    }
    this.flushes.value++;
    this.#stamped = true;
    if (this.#credit === undefined) return;
    this.#credit += writes.freedBytes * REUSABLE_SHARE;
    if (this.#credit >= AMPLE_CREDIT) this.#takeWrites();
  }

  async close(): Promise<void> {
    const database = this.#records.database;
    this.#closed = true;
    this.#credit = undefined;
    clearTimeout(this.#recovery);
    this.state = 'unavailable';
    this.cause = 'the gateway is stopping';
    this.#records.database = undefined;
    await database?.close();
  }

  /** Once a second is enough, and spares most commits a page: after a crash things expire that much later. */
  #stageClock(writes: Writes): void {
    const now = steadyNow();
    if (now - this.#clockSavedAt < CLOCK_INTERVAL_MS) return;
    this.#clockSavedAt = now;
    const clock = Buffer.allocUnsafe(8);
    clock.writeDoubleBE(now);
    writes.put(CLOCK_KEY, clock);
  }

  async #commit(database: Database, { keys, values }: Writes): Promise<void> {
    try {
      await database.batch(() => {
        keys.forEach((key, index) => {
          const value = values[index];
          if (value) database.put(key, value);
          else database.remove(key);
        });
      });
    } catch (error) {
      // LMDB reports a full disk as an I/O error, in a second promise.
      (error as { commitError?: Promise<never> }).commitError?.catch(ignore);
      this.#credit = 0;
      this.#degrade('full', this.#files.writable ? FULL : 'the disk has become read-only');
      throw new Error(this.#explanation());
    }
  }

  async #checkFormat(): Promise<void> {
    const format = this.#records.get(FORMAT_KEY);
    this.#stamped = format !== undefined;
    if (Number(format?.toString() ?? 0) <= FORMAT_VERSION) return;
    await this.close();
    throw new OperatorError(
      `${this.#files.path} has format ${format}, and this edgebridge reads up to ${FORMAT_VERSION}: upgrade edgebridge, or restore an older backup`,
    );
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
    this.#credit = undefined;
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
    this.#recovery = setTimeout(() => this.#tryToRecover().catch(ignore), RECOVERY_INTERVAL_MS).unref();
  }

  async #tryToRecover(): Promise<void> {
    if (this.#credit !== undefined && this.#files.roomy) this.#recovered();
    else if (this.state === 'read-only' && this.#files.writable) await this.#reopen();
    // Data that could not be read at start stays shut: the parts that began empty would write over it.
    else if (this.state === 'unavailable' && !this.#files.exists) await this.open();
    else this.#watch();
  }

  /** One process cannot have the file open twice, and reads must not see a moment without it. */
  async #reopen(): Promise<void> {
    const closing = this.#records.database?.close();
    this.#records.database = this.#files.reopen();
    await closing;
    this.#recovered();
  }
}
