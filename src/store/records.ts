import { crc32 } from 'node:zlib';
import type { Database } from './lmdb.ts';

export const CHECKSUM_BYTES = 4;

/** LMDB itself would not notice a flipped byte. */
export function seal(value: Buffer): Buffer {
  const sealed = Buffer.allocUnsafe(CHECKSUM_BYTES + value.length);
  sealed.writeUInt32BE(crc32(value));
  sealed.set(value, CHECKSUM_BYTES);
  return sealed;
}

export interface KeyRange {
  start: Buffer;
  end: Buffer;
  limit?: number;
  offset?: number;
  reverse?: boolean;
}

/** The keys that start with a UTF-8 prefix: no UTF-8 byte is 0xff. */
export function startingWith(prefix: string): KeyRange {
  const start = Buffer.from(prefix);
  return { start, end: Buffer.concat([start, Buffer.of(0xff)]) };
}

/** Reads what has been flushed. With no database, everything reads as empty. */
export class Records {
  database: Database | undefined;
  readonly #onCorrupt: (key: Buffer) => void;

  constructor(onCorrupt: (key: Buffer) => void) {
    this.#onCorrupt = onCorrupt;
  }

  get(key: Buffer): Buffer | undefined {
    const sealed = this.database?.getBinary(key);
    return sealed && this.#unseal(key, sealed);
  }

  /** The size of what `put` was given, whether or not it is still sound. */
  size(key: Buffer): number | undefined {
    const sealed = this.database?.getBinaryFast(key);
    return sealed && sealed.length - CHECKSUM_BYTES;
  }

  /** Skips a record whose checksum fails. */
  *range(range: KeyRange): Generator<{ key: Buffer; value: Buffer }> {
    for (const { key, value: sealed } of this.database?.getRange(range) ?? []) {
      const value = this.#unseal(key, sealed);
      if (value) yield { key, value };
    }
  }

  keys(range: KeyRange): Iterable<Buffer> {
    return this.database?.getKeys(range) ?? [];
  }

  count(range: KeyRange): number {
    return this.database?.getKeysCount(range) ?? 0;
  }

  #unseal(key: Buffer, sealed: Buffer): Buffer | undefined {
    const value = sealed.subarray(CHECKSUM_BYTES);
    if (sealed.length >= CHECKSUM_BYTES && sealed.readUInt32BE() === crc32(value)) return value;
    this.#onCorrupt(key);
    return undefined;
  }
}
