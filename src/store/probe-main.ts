// Opens (or creates) a store and walks it. LMDB answers a damaged file with a fatal signal, so this is its own process.
import { statSync, writeSync } from 'node:fs';
import { openDatabase, PROBE_EXIT_DAMAGED, PROBE_STARTED } from './lmdb.ts';

const [path = '', ...flags] = process.argv.slice(2);
// A new object each time, since lmdb writes to it.
const everything = (): { start: string } => ({ start: '\0' });
writeSync(1, PROBE_STARTED);
try {
  const database = openDatabase(path, flags.includes('read-only'));
  const stats = database.getStats() as { entryCount: number; lastPageNumber: number; pageSize: number };
  if (database.getKeysCount(everything()) !== stats.entryCount) throw new Error('MDB_CORRUPTED: records are missing');
  // A sound file may end early too, where its last pages are free. Only reading every value tells the two apart.
  const short = statSync(path).size < (stats.lastPageNumber + 1) * stats.pageSize;
  if (short || flags.includes('thorough')) database.getRange(everything()).forEach(() => {});
  await database.close();
} catch (error) {
  const { message } = error as Error;
  writeSync(2, message);
  process.exitCode = /MDB_(INVALID|CORRUPTED|PAGE_NOTFOUND|VERSION_MISMATCH|BAD_TXN)/.test(message)
    ? PROBE_EXIT_DAMAGED
    : 1;
}
