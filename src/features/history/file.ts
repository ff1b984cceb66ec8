import { statfsSync, statSync } from 'node:fs';
import { dirname } from 'node:path';
import type { RangeOptions, Transaction } from 'lmdb';
import { SerialQueue } from '../../core/serial-queue.ts';
import { countGarbage } from '../../platform/buffer-garbage.ts';
import { commit, type Database, openDatabase } from '../../store/lmdb.ts';
import type { Key, KeyChange } from '../../store/overlay.ts';
import { withChecksum, withoutChecksum } from '../../store/records.ts';

/** Before a large value, LMDB puts a page header and we put a checksum. */
const PAGE_OVERHEAD = 24 + 4;

interface Stats {
  pageSize: number;
  treeBranchPageCount: number;
  treeLeafPageCount: number;
  overflowPages: number;
}

export function fileBytes(path: string): number {
  return statSync(path, { throwIfNoEntry: false })?.size ?? 0;
}

export function diskAround(path: string): { free: number; size: number } {
  const { bavail, blocks, bsize } = statfsSync(dirname(path));
  return { free: bavail * bsize, size: blocks * bsize };
}

/** The changes of one commit. Reads do not see them yet. */
export class Batch {
  readonly changes: KeyChange[] = [];
  /** Each runs in the tick in which reads begin to see the changes. */
  readonly onCommit: (() => void)[] = [];

  put(key: Key, value: Buffer): void {
    countGarbage(3 * value.length);
    this.changes.push({ key, value: withChecksum(value, key) });
  }

  putJson(key: Key, value: unknown): void {
    this.put(key, Buffer.from(JSON.stringify(value)));
  }

  remove(key: Key): void {
    this.changes.push({ key, value: undefined });
  }
}

/** history.mdb, once it has been found safe to open. */
export class HistoryFile {
  readonly path: string;
  /** A block of this size fills one page. */
  readonly blockBytes: number;
  /** The keys of records that failed their checksum. They are never freed, since LMDB would trust their page header. */
  readonly damaged = new Set<Key>();
  readonly #commits = new SerialQueue();
  #database: Database;
  /** Held between commits, so that the file and what waits in memory change over in one tick. */
  #transaction: Transaction | undefined;

  constructor(path: string) {
    this.path = path;
    this.#database = openDatabase(path, false);
    this.#view();
    this.blockBytes = (this.#database.getStats() as Stats).pageSize - PAGE_OVERHEAD;
  }

  /** The file may be larger. It never shrinks, and LMDB uses its free pages again. */
  get usedBytes(): number {
    const { pageSize, treeBranchPageCount, treeLeafPageCount, overflowPages } = this.#database.getStats() as Stats;
    return pageSize * (treeBranchPageCount + treeLeafPageCount + overflowPages);
  }

  get(key: Key): Buffer | undefined {
    const stored = this.#database.get(key, { transaction: this.#reading });
    return stored && this.#checked(key, stored);
  }

  getJson<T>(key: Key): T | undefined {
    const value = this.get(key);
    return value && JSON.parse(value.toString());
  }

  keys(range: RangeOptions): Iterable<Key> {
    return this.#database.getKeys({ ...range, transaction: this.#reading });
  }

  /** A damaged record has no value. Finish with them within the tick. */
  *entries(range: RangeOptions): Generator<{ key: Key; value: Buffer | undefined }> {
    for (const { key, value } of this.#database.getRange({ ...range, transaction: this.#reading })) {
      yield { key, value: this.#checked(key, value) };
    }
  }

  /** `fill` is called once all earlier commits have ended. Resolves to its result, after the flush. */
  write<T>(fill: (batch: Batch) => T): Promise<T> {
    return this.#commits.run(async () => {
      if (!this.#transaction) this.#reopen();
      const batch = new Batch();
      const result = fill(batch);
      try {
        if (batch.changes.length > 0) await commit(this.#database, batch.changes);
      } finally {
        await this.#viewOrClose();
      }
      for (const follow of batch.onCommit) follow();
      return result;
    });
  }

  copyTo(path: string): Promise<void> {
    return this.#database.backup(path, true);
  }

  close(): Promise<void> {
    return this.#commits.run(() => this.#close());
  }

  get #reading(): Transaction {
    if (this.#transaction) return this.#transaction;
    throw new Error(`${this.path} is closed`);
  }

  #checked(key: Key, stored: Buffer): Buffer | undefined {
    const value = withoutChecksum(stored, key);
    if (!value) this.damaged.add(key);
    return value;
  }

  #view(): void {
    this.#database.resetReadTxn();
    const transaction = this.#database.useReadTransaction();
    this.#transaction?.done();
    this.#transaction = transaction;
  }

  /** After a failed write of its meta page, LMDB refuses new reads, and a write would hang. */
  #viewOrClose(): Promise<void> | undefined {
    try {
      this.#view();
      return undefined;
    } catch {
      return this.#close();
    }
  }

  #reopen(): void {
    this.#database = openDatabase(this.path, false);
    this.#view();
  }

  async #close(): Promise<void> {
    if (!this.#transaction) return;
    this.#transaction.done();
    this.#transaction = undefined;
    await this.#database.close();
  }
}
