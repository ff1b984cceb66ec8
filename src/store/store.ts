import { basename } from 'node:path';
import type { Logger } from 'pino';
import type { Counter, Metrics } from '../core/metrics.ts';
import { throttled } from '../platform/log.ts';
import { Committer } from './committer.ts';
import { DurableLog } from './durable-log.ts';
import { type DiskState, LmdbDisk } from './lmdb-disk.ts';
import { storedLogNames } from './log-records.ts';
import { Records } from './records.ts';
import { describeLoss } from './repair-report.ts';
import { StoreFiles } from './store-files.ts';
import { type Codec, jsonCodec, Table } from './table.ts';

export type { DurableLog } from './durable-log.ts';
export type { LogRecord } from './log-records.ts';
export type { Codec, Table } from './table.ts';

export interface StoreStatus {
  state: DiskState;
  cause: string | undefined;
  /** A damaged file that was set aside and is still in the state folder. */
  setAside: string | undefined;
  /** What was damaged and what that cost, while the file is there or if none could be set aside. */
  damage: string | undefined;
  /** Reads that met a record whose checksum fails. */
  corruptReads: number;
  fileBytes: number;
  freeBytes: number;
  flushes: number;
}

interface StoreContext {
  log: Logger;
  metrics: Metrics;
  /** Ends the process when damage turns up while the store is open. */
  exit?: () => void;
}

/**
 * All durable state: tables and logs in one LMDB file and its journal.
 * A write's promise resolves after the flush or rejects with StoreFullError. Callers need not await it.
 */
export class Store {
  readonly directory: string;
  readonly #files: StoreFiles;
  readonly #records: Records;
  readonly #disk: LmdbDisk;
  readonly #committer: Committer;
  readonly #corruptReads: Counter;
  readonly #tables = new Map<string, unknown>();
  /** Weak, since backlogs and queues come and go. A log with unflushed changes is held by its commit. */
  readonly #logs = new Map<string, WeakRef<DurableLog>>();
  readonly #forgotten = new FinalizationRegistry<string>((name) => {
    if (!this.#logs.get(name)?.deref()) this.#logs.delete(name);
  });

  /** A damaged, full or read-only disk is a state, not an error. */
  static async open(directory: string, context: StoreContext): Promise<Store> {
    const store = new Store(directory, context);
    await store.#disk.open();
    return store;
  }

  private constructor(directory: string, { log, metrics, exit = () => process.exit(1) }: StoreContext) {
    const warnings = throttled(log);
    this.directory = directory;
    this.#corruptReads = metrics.counter(
      'store_corrupt_reads_total',
      'Reads that skipped a record with a bad checksum.',
    );
    this.#files = new StoreFiles(directory);
    // Only a start can repair: every part holds state that it read from the store, and a damaged page may kill us anyway.
    const restartToRepair = (cause: string): void => {
      log.fatal({ cause, file: this.#files.path }, 'the store is damaged: exiting, so that the next start repairs it');
      exit();
    };
    this.#records = new Records({
      badChecksum: () => {
        this.#corruptReads.value++;
        warnings.warn('corrupt', { file: this.#files.path }, 'skipped a stored record whose checksum fails');
      },
      badPage: (error) => restartToRepair(error.message),
    });
    const flushes = metrics.counter('store_flushes_total', 'Commits flushed to disk.');
    this.#disk = new LmdbDisk(this.#files, this.#records, { log, flushes, restartToRepair });
    this.#committer = new Committer(this.#disk);
    metrics.gauge('store_file_bytes', 'Size of the store file.', () => this.#files.bytes);
    metrics.gauge('store_disk_free_bytes', 'Free space on the disk of the store.', () => this.#files.freeBytes);
    metrics.gauge('store_writable', '1 while the store takes writes.', () => Number(this.writable));
  }

  table<T>(name: string, codec: Codec<T> = jsonCodec()): Table<T> {
    if (!this.#tables.has(name)) this.#tables.set(name, new Table(name, codec, this.#records, this.#committer));
    return this.#tables.get(name) as Table<T>;
  }

  log(name: string): DurableLog {
    let log = this.#logs.get(name)?.deref();
    if (!log) {
      log = new DurableLog(name, this.#records, this.#committer);
      this.#logs.set(name, new WeakRef(log));
      this.#forgotten.register(log, name);
    }
    return log;
  }

  /** The logs that have been flushed at least once. */
  logNames(prefix: string): string[] {
    return storedLogNames(this.#records)
      .filter((name) => name.startsWith(prefix) && !this.#logs.get(name)?.deref()?.destroyed)
      .sort();
  }

  /** Flushes what has been written now, without waiting to batch it with later writes. */
  hurry(): void {
    this.#committer.hurry();
  }

  /** Resolves once everything written so far is flushed, or has failed. */
  settle(): Promise<void> {
    return this.#committer.settle();
  }

  /** For how many milliseconds the commit under way has been running. */
  get busyFor(): number {
    return this.#committer.busyFor;
  }

  get writable(): boolean {
    return this.#disk.state === 'ok';
  }

  status(): StoreStatus {
    const { state, cause } = this.#disk;
    const flushes = this.#disk.flushes.value;
    const { setAside, bytes: fileBytes, freeBytes } = this.#files;
    const damage = this.#describeDamage(setAside);
    return { state, cause, setAside, damage, corruptReads: this.#corruptReads.value, fileBytes, freeBytes, flushes };
  }

  /** Writes a compact, consistent copy to a new file. */
  async backup(path: string): Promise<void> {
    await this.settle();
    await this.#disk.copyTo(path);
  }

  async close(): Promise<void> {
    await this.settle();
    await this.#disk.close();
  }

  #describeDamage(setAside: string | undefined): string | undefined {
    const { report, mirrorWasDamaged } = this.#disk;
    if (report && (report.file === undefined || report.file === basename(setAside ?? ''))) {
      return `${report.cause}; ${describeLoss(report)}`;
    }
    return mirrorWasDamaged ? 'the second copy of the logins and boards was damaged; nothing was lost' : undefined;
  }
}
