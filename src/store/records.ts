import { crc32 } from 'node:zlib';
import type { Transaction } from 'lmdb';
import type { Database } from './lmdb.ts';
import { type Change, type Key, Overlay } from './overlay.ts';

const CHECKSUM_BYTES = 4;

/** LMDB itself would not notice a flipped byte. */
export function seal(value: Buffer): Buffer {
  const sealed = Buffer.allocUnsafe(CHECKSUM_BYTES + value.length);
  sealed.writeUInt32BE(crc32(value));
  sealed.set(value, CHECKSUM_BYTES);
  return sealed;
}

export function unseal(sealed: Buffer): Buffer | undefined {
  const value = sealed.subarray(CHECKSUM_BYTES);
  return sealed.length >= CHECKSUM_BYTES && sealed.readUInt32BE() === crc32(value) ? value : undefined;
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

/** Reads what has been flushed: a snapshot of LMDB, under the journal's changes. With no database, all is empty. */
export class Records {
  readonly onCorrupt: () => void;
  overlay = new Overlay();
  #database: Database | undefined;
  /** Held between commits, so that a commit shows only once it is announced, and reads outlive a failing disk. */
  #snapshot: { transaction?: Transaction } = {};

  constructor(onCorrupt: () => void) {
    this.onCorrupt = onCorrupt;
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
    const sealed = this.#database?.get(key, this.#snapshot);
    return sealed && this.#unseal(sealed);
  }

  /** The size of what `put` was given, whether or not it is still sound. */
  size(key: Key): number | undefined {
    const change = this.overlay.find(key);
    const sealed = change ? change.value : this.#database?.getBinaryFast(key, this.#snapshot);
    return sealed && sealed.length - CHECKSUM_BYTES;
  }

  /** Skips a record whose checksum fails. */
  *range(range: KeyRange): Generator<{ key: Key; value: Buffer }> {
    for (const { key, value: sealed } of this.#merged(range)) {
      const value = sealed && this.#unseal(sealed);
      if (value) yield { key, value };
    }
  }

  /** Each record's key and size, sound or not. */
  *sizes(range: KeyRange): Generator<{ key: Key; size: number }> {
    for (const { key, value } of this.#merged(range)) if (value) yield { key, size: value.length - CHECKSUM_BYTES };
  }

  count(range: KeyRange): number {
    let count = this.#storedCount(range);
    for (const { key, value } of this.overlay.between(range.start, range.end)) {
      count += Number(value !== undefined) - Number(this.#database?.getBinaryFast(key, this.#snapshot) !== undefined);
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

  *#merged(range: KeyRange): Generator<Change> {
    const changes = this.overlay.between(range.start, range.end);
    let next = 0;
    for (const stored of this.#database?.getRange({ ...range, ...this.#snapshot }) ?? []) {
      while (next < changes.length && (changes[next] as Change).key < stored.key) yield changes[next++] as Change;
      if (changes[next]?.key !== stored.key) yield stored;
    }
    while (next < changes.length) yield changes[next++] as Change;
  }

  #storedCount(range: KeyRange): number {
    return this.#database?.getKeysCount({ ...range, ...this.#snapshot }) ?? 0;
  }

  #storedKeyAt({ start, end }: KeyRange, offset: number, reverse: boolean): Key | undefined {
    const range = reverse
      ? { start: end, end: start, reverse, exclusiveStart: true, inclusiveEnd: true }
      : { start, end };
    const [key] = this.#database?.getKeys({ ...range, offset, limit: 1, ...this.#snapshot }) ?? [];
    return key;
  }

  #unseal(sealed: Buffer): Buffer | undefined {
    const value = unseal(sealed);
    if (!value) this.onCorrupt();
    return value;
  }
}
