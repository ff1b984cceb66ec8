import { type GetOptions, open, type RootDatabase } from 'lmdb';
import { ignore } from '../core/waiting.ts';
import type { Key, KeyChange } from './overlay.ts';

export type Database = RootDatabase<Buffer, Key> & {
  /** Its types leave the options out. The result is good until the next read. */
  getBinaryFast(key: Key, options: GetOptions): Buffer | undefined;
};

/** Address space, not memory or disk. A map that has to grow leaves its earlier copies mapped. */
const MAP_BYTES = 2 ** 36;

const keyEncoder = {
  writeKey: (key: Key, target: Buffer, start: number): number => start + target.write(key, start, 'latin1'),
  readKey: (source: Buffer, start: number, end: number): Key => source.toString('latin1', start, end),
};

/** Copies values into Node's buffer pool: lmdb's own binary encoding allocates native memory for every value that it reads. */
const encoder = {
  encode: (value: Buffer): Buffer => value,
  decode(shared: Buffer): Buffer {
    const value = Buffer.allocUnsafe(shared.length);
    value.set(shared.subarray(0, value.length));
    return value;
  },
};

export function openDatabase(path: string, readOnly: boolean): Database {
  return open<Buffer, Key>({
    path,
    noSubdir: true,
    readOnly,
    encoder,
    keyEncoder,
    mapSize: MAP_BYTES,
    // With either left on, a full disk raises a rejection that nothing can catch.
    overlappingSync: false,
    eventTurnBatching: false,
    // An option that lmdb reads and its types leave out.
    ...{ permissionsMode: 0o600 },
  });
}

/** The number of the last commit. */
export const lastTransaction = (database: Database): number => (database.getStats() as { lastTxnId: number }).lastTxnId;

/** One transaction, in order. Resolves after its flush. */
export async function commit(database: Database, changes: readonly KeyChange[]): Promise<void> {
  try {
    await database.batch(() => {
      for (const { key, value } of changes) {
        if (value) database.put(key, value);
        else database.remove(key);
      }
    });
  } catch (error) {
    // The cause comes in a second promise, and says "I/O error" even of a full disk.
    (error as { commitError?: Promise<never> }).commitError?.catch(ignore);
    throw error;
  }
}
