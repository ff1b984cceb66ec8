import { crc32 } from 'node:zlib';
import type { RangeOptions, Transaction } from 'lmdb';
import { countGarbage } from '../platform/buffer-garbage.ts';
import type { Database } from './lmdb.ts';
import { type Key, Overlay } from './overlay.ts';

const CHECKSUM_BYTES = 4;

/** From this size on, a record is allocated with room for its checksum, to save a copy. */
const LARGE_RECORD_BYTES = 16 << 10;
const withChecksumRoom = new WeakMap<Buffer, Buffer>();

/** Memory for a record that is to be stored, which `withChecksum` then need not copy. */
export function allocateRecord(bytes: number): Buffer {
  countGarbage(bytes);
  if (bytes < LARGE_RECORD_BYTES) return Buffer.allocUnsafe(bytes);
  const stored = Buffer.allocUnsafe(CHECKSUM_BYTES + bytes);
  const record = stored.subarray(CHECKSUM_BYTES);
  withChecksumRoom.set(record, stored);
  return record;
}

const checksumOf = (value: Buffer, key: Key | undefined): number => crc32(value, key === undefined ? 0 : crc32(key));

/** LMDB itself would not notice a flipped byte. With a `key`, the checksum covers that too. */
export function withChecksum(value: Buffer, key?: Key): Buffer {
  let stored = value.length >= LARGE_RECORD_BYTES ? withChecksumRoom.get(value) : undefined;
  // A WeakMap entry keeps its value alive until a full garbage collection.
  if (stored) withChecksumRoom.delete(value);
  else {
    stored = Buffer.allocUnsafe(CHECKSUM_BYTES + value.length);
    stored.set(value, CHECKSUM_BYTES);
  }
  stored.writeUInt32BE(checksumOf(value, key));
  return stored;
}

export function withoutChecksum(stored: Buffer, key?: Key): Buffer | undefined {
  const value = stored.subarray(CHECKSUM_BYTES);
  return stored.length >= CHECKSUM_BYTES && stored.readUInt32BE() === checksumOf(value, key) ? value : undefined;
}

/** From `start` until just before `end`. */
export interface KeyRange {
  start: Key;
  end: Key;
}

export function keyOf(text: string): Key {
  return Buffer.from(text).toString('latin1');
}

/** No UTF-8 byte is 0xff. */
export function startingWith(text: string): KeyRange {
  const start = keyOf(text);
  return { start, end: `${start}\xff` };
}

const justAfter = (key: Key): Key => `${key}\0`;

export interface ReadFaults {
  badChecksum(key: Key): void;
  /** LMDB met a damaged page. The read then throws. */
  badPage(error: Error): void;
}

/** MDB_PAGE_NOTFOUND and MDB_CORRUPTED. */
const BAD_PAGE_CODES: unknown[] = [-30797, -30796];

/** Reads what has been flushed: a snapshot of LMDB plus the journal's changes. With no database, it is empty. */
export class Records {
  readonly #faults: ReadFaults;
  overlay = new Overlay();
  #database: Database | undefined;
  /** Held between commits, so that a commit shows only after its flush, and reads keep working if writes fail. */
  #snapshot: { transaction?: Transaction } = {};

  constructor(faults: ReadFaults) {
    this.#faults = faults;
  }

  get database(): Database | undefined {
    return this.#database;
  }

  /** Reads the database as it is now. If that throws, reads stay as they were. */
  view(database: Database | undefined): void {
    database?.resetReadTxn();
    const transaction = database?.useReadTransaction();
    this.#snapshot.transaction?.done();
    this.#snapshot = { transaction };
    this.#database = database;
  }

  get(key: Key): Buffer | undefined {
    const change = this.overlay.find(key);
    if (change) return change.value?.subarray(CHECKSUM_BYTES);
    const stored = this.#read((database) => database.get(key, this.#snapshot));
    if (!stored) return undefined;
    countGarbage(stored.length);
    const value = withoutChecksum(stored);
    if (!value) this.#faults.badChecksum(key);
    return value;
  }

  /** The size of what `put` was given, whether or not it is still sound. */
  size(key: Key): number | undefined {
    const change = this.overlay.find(key);
    const stored = change ? change.value : this.#peek(key);
    return stored && stored.length - CHECKSUM_BYTES;
  }

  /** Skips a record whose checksum fails. */
  *values(range: KeyRange): Generator<Buffer> {
    for (const key of this.keys(range)) {
      const value = this.get(key);
      if (value) yield value;
    }
  }

  *keys(range: KeyRange): Generator<Key> {
    const changes = this.overlay.between(range.start, range.end).reverse();
    for (const stored of this.#storedKeys(range)) {
      for (let change = changes.at(-1); change && change.key < stored; change = changes.at(-1)) {
        changes.pop();
        if (change.value) yield change.key;
      }
      if (changes.at(-1)?.key !== stored) yield stored;
    }
    for (const { key, value } of changes.reverse()) if (value) yield key;
  }

  count(range: KeyRange): number {
    let count = this.#storedCount(range);
    for (const { key, value } of this.overlay.between(range.start, range.end)) {
      count += Number(value !== undefined) - Number(this.#peek(key) !== undefined);
    }
    return count;
  }

  /** An index of -1 is the last. LMDB walks each stretch between two changes natively. */
  keyAt({ start, end }: KeyRange, index: number): Key | undefined {
    const reverse = index < 0;
    const changes = this.overlay.between(start, end);
    let offset = reverse ? -index - 1 : index;
    for (const { key, value } of reverse ? changes.reverse() : changes) {
      const stretch = reverse ? { start: justAfter(key), end } : { start, end: key };
      const found = this.#storedKeyAt(stretch, offset, reverse);
      if (found !== undefined) return found;
      offset -= this.#storedCount(stretch);
      if (value && offset-- === 0) return key;
      if (reverse) end = key;
      else start = justAfter(key);
    }
    return this.#storedKeyAt({ start, end }, offset, reverse);
  }

  #read<T>(read: (database: Database) => T): T | undefined {
    try {
      return this.#database && read(this.#database);
    } catch (error) {
      throw this.#reported(error);
    }
  }

  *#storedKeys(range: RangeOptions): Generator<Key> {
    try {
      yield* this.#database?.getKeys({ ...range, ...this.#snapshot }) ?? [];
    } catch (error) {
      throw this.#reported(error);
    }
  }

  #reported(error: unknown): unknown {
    if (BAD_PAGE_CODES.includes((error as { code?: unknown }).code)) this.#faults.badPage(error as Error);
    return error;
  }

  /** The result is good until the next read. */
  #peek(key: Key): Buffer | undefined {
    return this.#read((database) => database.getBinaryFast(key, this.#snapshot));
  }

  #storedCount(range: KeyRange): number {
    return this.#read((database) => database.getKeysCount({ ...range, ...this.#snapshot })) ?? 0;
  }

  #storedKeyAt({ start, end }: KeyRange, offset: number, reverse: boolean): Key | undefined {
    const range = reverse
      ? { start: end, end: start, reverse, exclusiveStart: true, inclusiveEnd: true }
      : { start, end };
    const [key] = this.#storedKeys({ ...range, offset, limit: 1 });
    return key;
  }
}
