import { open, type RootDatabase } from 'lmdb';

export type Database = RootDatabase<Buffer, Buffer>;

/** What the probe prints once nothing but the store's files can make it crash. */
export const PROBE_STARTED = 'opening';
export const PROBE_EXIT_DAMAGED = 3;

/** Address space, not memory or disk. A map that has to grow leaves its earlier copies mapped. */
const MAP_BYTES = 2 ** 36;

export function openDatabase(path: string, readOnly: boolean): Database {
  return open<Buffer, Buffer>({
    path,
    noSubdir: true,
    readOnly,
    encoding: 'binary',
    keyEncoding: 'binary',
    mapSize: MAP_BYTES,
    // With either left on, a full disk raises a rejection that nothing can catch.
    overlappingSync: false,
    eventTurnBatching: false,
    // An option that lmdb reads and its types leave out.
    ...{ permissionsMode: 0o600 },
  });
}
