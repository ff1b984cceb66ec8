import { createHash } from 'node:crypto';
import { type KeyRange, type Records, startingWith } from './records.ts';

const ID_LENGTH = 10;
const HEAD_PREFIX = 'h';
const ENTRY_PREFIX = 'e';

export interface LogEntry {
  readonly sequence: number;
  readonly record: Buffer;
}

export interface Head {
  name: string;
  /** Entries before this are trimmed, though some may still be on disk. */
  start: number;
  end: number;
  count: number;
  bytes: number;
}

export function storedLogNames(records: Records): string[] {
  return [...records.range(startingWith(HEAD_PREFIX))].map(({ value }) => (JSON.parse(value.toString()) as Head).name);
}

/** Where one log lies in the store, and what of it is on disk. Ranges are [from, before). */
export class LogRecords {
  readonly headKey: Buffer;
  readonly #name: string;
  readonly #records: Records;
  readonly #prefix: Buffer;

  constructor(name: string, records: Records) {
    const id = createHash('sha256').update(name).digest('base64url').slice(0, ID_LENGTH);
    this.headKey = Buffer.from(HEAD_PREFIX + id);
    this.#name = name;
    this.#records = records;
    this.#prefix = Buffer.from(ENTRY_PREFIX + id);
  }

  /** A new log has no entries to count, and one whose head fails its checksum loses none. */
  head(): Head {
    const stored = this.#records.get(this.headKey);
    if (stored) return JSON.parse(stored.toString());
    const head: Head = { name: this.#name, start: 0, end: 0, count: 0, bytes: 0 };
    for (const key of this.#records.keys(this.#between(0, Number.POSITIVE_INFINITY))) {
      head.end = this.#sequenceOf(key) + 1;
      head.count++;
      head.bytes += this.size(key) ?? 0;
    }
    return head;
  }

  /** Big-endian doubles that are not negative sort as their bytes do. */
  key(sequence: number): Buffer {
    const key = Buffer.allocUnsafe(this.#prefix.length + 8);
    key.set(this.#prefix);
    key.writeDoubleBE(sequence, this.#prefix.length);
    return key;
  }

  get(sequence: number): Buffer | undefined {
    return this.#records.get(this.key(sequence));
  }

  size(key: Buffer): number | undefined {
    return this.#records.size(key);
  }

  keysBefore(before: number, limit: number): Buffer[] {
    return [...this.#records.keys({ ...this.#between(0, before), limit })];
  }

  *entries(from: number, before: number): Generator<LogEntry> {
    for (const { key, value } of this.#records.range(this.#between(from, before))) {
      yield { sequence: this.#sequenceOf(key), record: value };
    }
  }

  count(from: number, before: number): number {
    return this.#records.count(this.#between(from, before));
  }

  /** An index of -1 is the last. */
  sequenceAt(from: number, before: number, index: number): number | undefined {
    if (from >= before) return undefined;
    // In reverse the first bound is inclusive, and the second is not.
    const backwards = { start: this.key(before - 1), end: from > 0 ? this.key(from - 1) : this.#prefix, reverse: true };
    const range = index < 0 ? { ...backwards, offset: -index - 1 } : { ...this.#between(from, before), offset: index };
    const [key] = this.#records.keys({ ...range, limit: 1 });
    return key && this.#sequenceOf(key);
  }

  #between(from: number, before: number): KeyRange {
    return { start: this.key(from), end: this.key(before) };
  }

  #sequenceOf(key: Buffer): number {
    return key.readDoubleBE(this.#prefix.length);
  }
}
