import { existsSync } from 'node:fs';
import { rename, rm } from 'node:fs/promises';
import type { Logger } from 'pino';
import { formatBytes } from '../../core/display.ts';
import { currentBoot } from '../../platform/system-clock.ts';
import { END_OF_TIME } from '../../readings/series.ts';
import { withoutChecksum } from '../../store/records.ts';
import { checkFile, type RecordCheck } from '../../store/repair/check.ts';
import { Salvage, writeDatabase } from '../../store/repair/salvage.ts';
import { Archive } from './archive.ts';
import { extentOf, stretchAt } from './blocks.ts';
import { diskAround, fileBytes, HistoryFile } from './file.ts';
import { journalPaths } from './journal.ts';
import { META_KEY } from './keys.ts';
import type { Meta } from './meta.ts';
import { summariesOf } from './summaries.ts';

/** Of a larger file only the tree is checked at a start, and each block when it is read. */
const READ_WHOLE_BYTES = 32 << 20;
/** Creating an LMDB file or its lock with no room is fatal to the process that tries. */
const ROOM_TO_CREATE = 1 << 20;

const isIntact: RecordCheck = (key, read) => {
  const stored = read();
  return stored !== undefined && withoutChecksum(stored, key) !== undefined;
};

/** LMDB answers a damaged tree with a fatal signal, so the file is read without it first. */
async function inspect(path: string): ReturnType<typeof checkFile> {
  if (fileBytes(path) <= READ_WHOLE_BYTES) return checkFile(path, isIntact);
  let crashed = false;
  const readsMeta: RecordCheck = (key, read) => {
    const stored = key === META_KEY ? read() : undefined;
    const value = stored && withoutChecksum(stored, key);
    if (value) crashed = (JSON.parse(value.toString()) as Meta).openIn === currentBoot().id;
    return true;
  };
  const verdict = await checkFile(path, readsMeta, { treeOnly: true });
  // It ended without a stop and without a power cut, and an unreadable page may be why.
  return crashed && verdict.usable ? checkFile(path, isIntact) : verdict;
}

/** Copies every sound record to a new file. Resolves to how many were lost, in words. */
async function rebuild(path: string): Promise<string> {
  const target = `${path}-rebuilt`;
  await rm(target, { force: true });
  const loss = await Salvage.use(path, isIntact, async (salvage) => {
    const needed = (await salvage.measure()) + ROOM_TO_CREATE;
    if (diskAround(path).free < needed)
      throw new Error(`${path} is damaged, and its repair needs ${formatBytes(needed)} free`);
    const kept = await writeDatabase(target, salvage.records());
    const { entries } = salvage;
    return entries === undefined
      ? `${kept} records were saved`
      : `${Math.max(0, entries - kept)} of ${entries} records were lost`;
  });
  await rm(`${path}-lock`, { force: true });
  await rename(target, path);
  return loss;
}

async function recount(archive: Archive): Promise<void> {
  const { file } = archive;
  const remaining = archive.catalog.byId.values();
  await archive.writeInSlices((batch) => {
    const { value: series } = remaining.next();
    if (!series) return false;
    let { summarized } = series.holdings;
    let count = 0;
    for (const hour of summariesOf(file, series.id, 0, END_OF_TIME)) {
      count += hour.count;
      summarized = Math.max(summarized ?? 0, hour.ts);
    }
    for (let from = 0; from < END_OF_TIME; ) {
      const stretch = stretchAt(file, series.id, from);
      count += extentOf(stretch).count;
      from = stretch.end;
    }
    series.save(batch, { count, summarized });
    return true;
  });
}

/** Opens history.mdb, repairing or making it first if need be. */
export async function openArchive(path: string, log: Logger): Promise<Archive> {
  if (!existsSync(`${path}-lock`) || !existsSync(path)) {
    if (diskAround(path).free < ROOM_TO_CREATE) throw new Error('the disk is full');
  }
  let repair: string | undefined;
  if (existsSync(path)) {
    const { damage, usable } = await inspect(path);
    // Damaged records can also be passed over where they lie.
    if (damage !== undefined && (!usable || diskAround(path).free > 2 * fileBytes(path))) {
      repair = `${damage}; ${await rebuild(path)}`;
      log.error({ cause: repair, file: path }, 'history was damaged and has been repaired');
    }
  } else {
    for (const journal of journalPaths(path)) await rm(journal, { force: true });
  }
  const file = new HistoryFile(path);
  try {
    const archive = await Archive.open(file, log);
    Object.assign(archive.meta, { openIn: currentBoot().id, repair });
    if (repair) await recount(archive);
    return archive;
  } catch (error) {
    await file.close();
    throw error;
  }
}
