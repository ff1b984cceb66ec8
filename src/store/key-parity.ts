import { ENTRY_PREFIX, isEntryKey, PARITY_KEY } from './keys.ts';
import { commit, type Database, lastTransaction } from './lmdb.ts';
import type { Key, KeyChange } from './overlay.ts';
import { withChecksum, withoutChecksum } from './records.ts';

/** The record is the number of its commit as a double, the sum, and the XOR. */
const SUM_AT = 8;
const XOR_AT = 12;

/**
 * FNV-1a with MurmurHash3's final mix. The same flipped bit must change each key's hash by a different amount, or the
 * wrong key would be corrected. Neither a CRC nor FNV-1a alone does that.
 */
function hashOf(key: Key): number {
  let hash = 0x811c9dc5;
  for (let at = 0; at < key.length; at++) hash = Math.imul(hash ^ key.charCodeAt(at), 0x01000193);
  hash = Math.imul(hash ^ (hash >>> 16), 0x85ebca6b);
  hash = Math.imul(hash ^ (hash >>> 13), 0xc2b2ae35);
  return hash ^ (hash >>> 16);
}

/** Log entries are left out, since their headers count them. */
export const hasParity = (key: Key): boolean => !isEntryKey(key) && key !== PARITY_KEY;

/**
 * A record's checksum covers only its value, so the keys have one parity record between them: their XOR, and the sum of
 * their hashes. If one key is damaged, the XOR tells which bits changed, and the sum tells in which key.
 */
export class KeyParity {
  #sum = 0;
  #xor: number[] = [];

  /** Nothing unless that commit wrote it. Release 0.2.0 does not keep it up to date. */
  static decode(record: Buffer, transaction: number | undefined): KeyParity | undefined {
    if (record.readDoubleBE() !== transaction) return undefined;
    const parity = new KeyParity();
    parity.#sum = record.readInt32BE(SUM_AT);
    parity.#xor = [...record.subarray(XOR_AT)];
    return parity;
  }

  encode(transaction: number): Buffer {
    while (this.#xor.at(-1) === 0) this.#xor.pop();
    const record = Buffer.alloc(XOR_AT + this.#xor.length);
    record.writeDoubleBE(transaction);
    record.writeInt32BE(this.#sum, SUM_AT);
    record.set(this.#xor, XOR_AT);
    return record;
  }

  /** Adds a key, or takes it out again. */
  count(key: Key, sign: 1 | -1): void {
    this.#sum = (this.#sum + sign * hashOf(key)) | 0;
    for (let at = 0; at < key.length; at++) this.#xor[at] = (this.#xor[at] ?? 0) ^ key.charCodeAt(at);
  }

  equals(other: KeyParity): boolean {
    return this.encode(0).equals(other.encode(0));
  }

  /** What this key should be, if it alone explains why the keys that were `found` differ from these. */
  correct(key: Key, found: KeyParity): Key | undefined {
    const bytes = Buffer.from(key, 'latin1').map((byte, at) => byte ^ (this.#xor[at] ?? 0) ^ (found.#xor[at] ?? 0));
    const corrected = Buffer.from(bytes).toString('latin1');
    return ((found.#sum - hashOf(key) + hashOf(corrected)) | 0) === this.#sum ? corrected : undefined;
  }
}

export function storedParity(database: Database): KeyParity | undefined {
  const stored = database.get(PARITY_KEY);
  const record = stored && withoutChecksum(stored);
  return record && KeyParity.decode(record, lastTransaction(database));
}

function computeParity(database: Database): KeyParity {
  const parity = new KeyParity();
  const afterEntries = String.fromCharCode(ENTRY_PREFIX.charCodeAt(0) + 1);
  for (const range of [{ start: '\0', end: ENTRY_PREFIX }, { start: afterEntries }]) {
    for (const key of database.getKeys(range)) if (hasParity(key)) parity.count(key, 1);
  }
  return parity;
}

/** As `commit`, and brings the parity up to date in the same transaction. */
export function commitWithParity(database: Database, changes: readonly KeyChange[]): Promise<void> {
  const parity = storedParity(database) ?? computeParity(database);
  const present = new Map<Key, boolean>();
  for (const { key, value } of changes) if (hasParity(key)) present.set(key, value !== undefined);
  for (const [key, isPresent] of present) {
    if (isPresent !== database.doesExist(key)) parity.count(key, isPresent ? 1 : -1);
  }
  const value = withChecksum(parity.encode(lastTransaction(database) + 1));
  return commit(database, [...changes, { key: PARITY_KEY, value }]);
}
