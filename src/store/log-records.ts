import { createHash } from 'node:crypto';
import { ENTRY_PREFIX, HEADER_PREFIX } from './keys.ts';
import type { Key } from './overlay.ts';
import { type KeyRange, type Records, startingWith } from './records.ts';

const ID_LENGTH = 10;
const SEQUENCE_BYTES = 8;

export interface LogRecord {
  readonly sequence: number;
  readonly record: Buffer;
}

export interface LogHeader {
  name: string;
  /** Entries before this are trimmed, though some may still be on disk. */
  start: number;
  /** No entry before this is on disk. Release 0.2.0 does not write it. */
  swept?: number;
  end: number;
  count: number;
  bytes: number;
}

const idOf = (name: string): string => createHash('sha256').update(name).digest('base64url').slice(0, ID_LENGTH);

export const parseHeader = (value: Buffer): LogHeader => JSON.parse(value.toString());

/** Damage to a key can put any record where a header should be. */
export function isHeaderAt(key: Key, value: Buffer): boolean {
  try {
    return key === HEADER_PREFIX + idOf(parseHeader(value).name);
  } catch {
    return false;
  }
}

/** How the keys of a log's entries begin, given one of them or the key of its header. */
export const entryPrefixOf = (key: Key): Key => ENTRY_PREFIX + key.slice(1, 1 + ID_LENGTH);

export function isSoundEntryKey(key: Key): boolean {
  return key.length === 1 + ID_LENGTH + SEQUENCE_BYTES && Number.isSafeInteger(sequenceOf(key));
}

export function storedLogNames(records: Records): string[] {
  return [...records.values(startingWith(HEADER_PREFIX))].map((value) => parseHeader(value).name);
}

const sequenceBytes = new DataView(new ArrayBuffer(8));
const byte = (index: number): number => sequenceBytes.getUint8(index);

export function sequenceOf(key: Key): number {
  for (let index = 0; index < 8; index++) sequenceBytes.setUint8(index, key.charCodeAt(key.length - 8 + index));
  return sequenceBytes.getFloat64(0);
}

/** Where one log lies in the store, and what of it is on disk. Ranges are [from, before). */
export class LogRecords {
  readonly headerKey: Key;
  readonly #name: string;
  readonly #records: Records;
  readonly #prefix: Key;

  constructor(name: string, records: Records) {
    const id = idOf(name);
    this.headerKey = HEADER_PREFIX + id;
    this.#name = name;
    this.#records = records;
    this.#prefix = ENTRY_PREFIX + id;
  }

  /** A missing or damaged header is rebuilt from the entries. */
  header(): LogHeader {
    const stored = this.#records.get(this.headerKey);
    if (stored) return parseHeader(stored);
    const header: LogHeader = { name: this.#name, start: 0, end: 0, count: 0, bytes: 0 };
    for (const { sequence, size } of this.sizes(0, Number.POSITIVE_INFINITY)) {
      header.end = sequence + 1;
      header.count++;
      header.bytes += size;
    }
    return header;
  }

  /** Big-endian doubles that are not negative sort as their bytes do. */
  key(sequence: number): Key {
    sequenceBytes.setFloat64(0, sequence);
    return this.#prefix + String.fromCharCode(byte(0), byte(1), byte(2), byte(3), byte(4), byte(5), byte(6), byte(7));
  }

  get(sequence: number): Buffer | undefined {
    return this.#records.get(this.key(sequence));
  }

  size(sequence: number): number | undefined {
    return this.#records.size(this.key(sequence));
  }

  sizes(from: number, before: number): Generator<{ sequence: number; size: number }> {
    return this.#walk(from, before, (sequence) => {
      const size = this.size(sequence);
      return size === undefined ? undefined : { sequence, size };
    });
  }

  /** Skips a record whose checksum fails. */
  entries(from: number, before: number): Generator<LogRecord> {
    return this.#walk(from, before, (sequence) => {
      const record = this.get(sequence);
      return record && { sequence, record };
    });
  }

  count(from: number, before: number): number {
    return this.#records.count(this.#between(from, before));
  }

  /** An index of -1 is the last. */
  sequenceAt(from: number, before: number, index: number): number | undefined {
    const key = from < before ? this.#records.keyAt(this.#between(from, before), index) : undefined;
    return key === undefined ? undefined : sequenceOf(key);
  }

  /** Most logs have no gaps, and a look-up costs less than opening a cursor. */
  *#walk<T>(from: number, before: number, read: (sequence: number) => T | undefined): Generator<T> {
    let next = from;
    while (next < before) {
      const found = read(next++);
      if (!found) break;
      yield found;
    }
    for (const key of next < before ? this.#records.keys(this.#between(next, before)) : []) {
      const found = read(sequenceOf(key));
      if (found) yield found;
    }
  }

  #between(from: number, before: number): KeyRange {
    return { start: this.key(from), end: this.key(before) };
  }
}
