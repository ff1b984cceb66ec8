import { rm } from 'node:fs/promises';
import { commit, openDatabase } from '../lmdb.ts';
import type { Key, KeyChange } from '../overlay.ts';
import { findLiveLeaves, type LiveLeaves } from './live-leaves.ts';
import { PageFile } from './pages.ts';
import { pauseAfter, type RecordCheck } from './survey.ts';

const RECORDS_PER_COMMIT = 10_000;
const BYTES_PER_COMMIT = 4 << 20;
/** LMDB's limit. */
const MAX_KEY_BYTES = 1978;

export interface SalvagedRecord {
  key: Key;
  value: Buffer;
  /** It may have been changed or removed since. That takes damage to more than one page. */
  possiblyOld: boolean;
}

/** What is left of a damaged LMDB file. */
export class Salvage {
  readonly #file: PageFile;
  readonly #check: RecordCheck;
  readonly #leaves: LiveLeaves;

  /** `check` should read every value. The file is only read. */
  static use<T>(path: string, check: RecordCheck, use: (salvage: Salvage) => Promise<T>): Promise<T> {
    return PageFile.use(path, async (file) => use(new Salvage(file, check, await findLiveLeaves(file, check))));
  }

  private constructor(file: PageFile, check: RecordCheck, leaves: LiveLeaves) {
    this.#file = file;
    this.#check = check;
    this.#leaves = leaves;
  }

  /** The number of the commit that the records are from, if it is known. */
  get transaction(): number | undefined {
    return this.#leaves.transaction;
  }

  /** How many records the file held, if that is known. */
  get entries(): number | undefined {
    return this.#leaves.entries;
  }

  /** About how large a file of the records would be. It reads every leaf. */
  async measure(): Promise<number> {
    const { current, possiblyOld } = this.#leaves;
    let pages = 0;
    for (const [index, leaf] of [...current, ...possiblyOld].entries()) {
      await pauseAfter(index);
      for (const { overflow, valueBytes } of this.#file.treePage(leaf)?.nodes ?? []) {
        if (overflow && this.#file.fits(valueBytes, overflow)) pages += overflow.pages;
      }
      pages++;
    }
    return Math.min(pages, this.#file.pageCount) * this.#file.pageSize;
  }

  /** Every record that passes the check. They come in the file's order as far as its tree is whole. */
  async *records(): AsyncGenerator<SalvagedRecord> {
    const { current, possiblyOld } = this.#leaves;
    for (const [index, leaf] of [...current, ...possiblyOld].entries()) {
      await pauseAfter(index);
      for (const node of this.#file.treePage(leaf)?.nodes ?? []) {
        const { key } = node;
        const value = key.length > 0 && key.length <= MAX_KEY_BYTES ? this.#file.value(node) : undefined;
        if (!value || !this.#check(key, () => value)) continue;
        yield { key, value: Buffer.from(value), possiblyOld: index >= current.length };
      }
    }
  }
}

/** A key that damage changed may equal another's. Records that are out of order therefore come last. */
async function* orderedFirst(records: AsyncIterable<KeyChange>): AsyncGenerator<KeyChange & { misplaced: boolean }> {
  const misplaced: (KeyChange & { misplaced: boolean })[] = [];
  let previous: (typeof misplaced)[number] | undefined;
  for await (const record of records) {
    const disordered = previous !== undefined && previous.key >= record.key;
    if (previous && (disordered || previous.misplaced)) misplaced.push({ ...previous, misplaced: true });
    else if (previous) yield previous;
    previous = { ...record, misplaced: disordered };
  }
  yield* misplaced;
  if (previous) yield previous;
}

/** Writes the records to a new LMDB file, in place of any at that path. Resolves to how many it holds. */
export async function writeDatabase(path: string, records: AsyncIterable<KeyChange>): Promise<number> {
  const remove = (name: string): Promise<void> => rm(name, { force: true });
  await remove(path);
  const database = openDatabase(path, false);
  const batch = new Map<Key, KeyChange>();
  let bytes = 0;
  const flush = async (): Promise<void> => {
    await commit(database, [...batch.values()]);
    database.resetReadTxn();
    batch.clear();
    bytes = 0;
  };
  try {
    for await (const record of orderedFirst(records)) {
      if (record.misplaced && (batch.has(record.key) || database.doesExist(record.key))) continue;
      batch.set(record.key, record);
      bytes += record.value?.length ?? 0;
      if (batch.size >= RECORDS_PER_COMMIT || bytes >= BYTES_PER_COMMIT) await flush();
    }
    await flush();
    return (database.getStats() as { entryCount: number }).entryCount;
  } catch (error) {
    await remove(path);
    throw error;
  } finally {
    await database.close();
    await remove(`${path}-lock`);
  }
}
