// The raw readings of a series: blocks of one page each, filed by the time of their first reading. No millisecond is
// split between two blocks, so a time leads to exactly one.

import { END_OF_TIME } from '../../readings/series.ts';
import type { Key } from '../../store/overlay.ts';
import type { Batch, HistoryFile } from './file.ts';
import { ByteWriter } from './format/bytes.ts';
import { MAX_GROUP, writeGroup } from './format/group.ts';
import { Groups } from './format/group-reader.ts';
import { BLOCK, rangeOf, timedKey, timeOf } from './keys.ts';
import { merge, Rows } from './rows.ts';

/** Less room than this at the end of a block is not worth a group's head. */
const LEAST_ROOM = 64;

/** A block, and the time that it answers for. A series' stretches cover all time. */
export interface Stretch {
  key: Key | undefined;
  /** Absent if the series has no block, or this one is damaged. */
  block: Buffer | undefined;
  /** The time of its first reading. */
  base: number;
  /** When the next block begins. */
  end: number;
}

const NO_BLOCKS: Stretch = { key: undefined, block: undefined, base: 0, end: END_OF_TIME };

/** From the one that holds `since` onwards. Finish with them within the tick. */
export function* stretches(file: HistoryFile, id: number, since: number): Generator<Stretch> {
  const { start, end } = rangeOf(BLOCK, id);
  const [from = start] = file.keys({ start: timedKey(BLOCK, id, since), end: start, reverse: true, limit: 1 });
  let held: Stretch | undefined;
  for (const { key, value } of file.entries({ start: from, end })) {
    const base = timeOf(key);
    if (held) yield Object.assign(held, { end: base });
    held = { key, block: value, base, end: END_OF_TIME };
  }
  yield held ?? NO_BLOCKS;
}

export function stretchAt(file: HistoryFile, id: number, time: number): Stretch {
  const [stretch] = stretches(file, id, time);
  return stretch as Stretch;
}

/** The one that new readings usually belong to. Finding it takes one of LMDB's cursors, where any other takes two. */
export function lastStretch(file: HistoryFile, id: number): Stretch {
  const { start, end } = rangeOf(BLOCK, id);
  const [last] = file.entries({ start: end, end: start, reverse: true, limit: 1 });
  return last ? { key: last.key, block: last.value, base: timeOf(last.key), end: END_OF_TIME } : NO_BLOCKS;
}

/** Its readings from `since` until just before `end`. */
export function rowsOf({ block, base }: Stretch, since = 0, end = END_OF_TIME): Rows {
  const rows = new Rows();
  if (!block) return rows;
  for (const group = new Groups(block, base); group.next() && group.first < end; ) {
    if (group.last >= since) group.readInto(rows);
  }
  return rows.between(since, end);
}

/** The time of its last reading and how many it holds, from the heads alone. */
export function extentOf({ block, base }: Stretch): { last: number | undefined; count: number } {
  const extent = { last: undefined as number | undefined, count: 0 };
  if (!block) return extent;
  for (const group = new Groups(block, base); group.next(); ) {
    extent.last = group.last;
    extent.count += group.count;
  }
  return extent;
}

const out = new ByteWriter(8192);

/** At most `most` rows from `start`, ending with a millisecond if one ends among them. */
function groupSize(times: readonly number[], start: number, most: number): number {
  const end = Math.min(times.length, start + most);
  let cut = end;
  while (cut > start && cut < times.length && times[cut] === times[cut - 1]) cut--;
  return (cut > start ? cut : end) - start;
}

/** Adds the rows to what `out` holds of a block with this base, and goes on into further blocks. */
function writeBlocks(file: HistoryFile, batch: Batch, id: number, rows: Rows, firstBase: number): void {
  const { times } = rows;
  let base = firstBase;
  for (let start = 0, most = MAX_GROUP; start < rows.length; ) {
    const before = out.length;
    if (before === 0) base = times[start] as number;
    const count = groupSize(times, start, most);
    writeGroup(out, rows, start, count, base);
    const room = file.blockBytes - before;
    const mayEndHere = before > 0 && times[start] !== times[start - 1];
    if (out.length <= file.blockBytes || (before > 0 && !mayEndHere) || (count === 1 && before === 0)) {
      start += count;
      most = MAX_GROUP;
      continue;
    }
    const fitting = Math.floor((count * (room - LEAST_ROOM / 2)) / (out.length - before));
    out.length = before;
    const endsMillisecond = fitting > 0 && times[start + fitting] !== times[start];
    if (before === 0 || (room >= LEAST_ROOM && endsMillisecond)) {
      most = Math.max(1, fitting);
    } else {
      batch.put(timedKey(BLOCK, id, base), out.written);
      out.length = 0;
      most = MAX_GROUP;
    }
  }
  if (out.length > 0) batch.put(timedKey(BLOCK, id, base), out.written);
}

/** Puts these rows in the place of the stretch's block. */
export function replaceBlock(file: HistoryFile, batch: Batch, id: number, stretch: Stretch, rows: Rows): void {
  if (stretch.block) batch.remove(stretch.key as Key);
  out.length = 0;
  writeBlocks(file, batch, id, rows, 0);
}

/** Returns how many of the rows were new. The groups before them are kept as they are, and are not unpacked. */
function addToBlock(file: HistoryFile, batch: Batch, id: number, stretch: Stretch, added: Rows): number {
  const { block, base } = stretch;
  const stored = new Rows();
  out.length = 0;
  if (block) {
    // The last group before the new rows is packed again with them, unless it shares a millisecond with the one before.
    let keptBytes = 0;
    for (let group = new Groups(block, base), last = -1; group.next() && last < (added.times[0] as number); ) {
      if (group.first > last) keptBytes = group.offset;
      last = group.last;
    }
    out.append(block.subarray(0, keptBytes));
    for (const group = new Groups(block.subarray(keptBytes), base); group.next(); ) group.readInto(stored);
    batch.remove(stretch.key as Key);
  }
  const rows = merge(stored, added);
  writeBlocks(file, batch, id, rows, base);
  return rows.length - stored.length;
}

/**
 * Stores sorted rows, and returns by how many the series has grown. A batch may change a series only once, so a stretch
 * that loses rows in the same batch is named here, with those that it keeps.
 */
export function addRows(
  file: HistoryFile,
  batch: Batch,
  id: number,
  rows: Rows,
  thinned?: { stretch: Stretch; kept: Rows },
): number {
  let grown = 0;
  let intoThinned = new Rows();
  const last = lastStretch(file, id);
  for (let index = 0; index < rows.length; ) {
    const time = rows.times[index] as number;
    const stretch = time >= last.base ? last : stretchAt(file, id, time);
    const added = rows.between(time, stretch.end);
    index += added.length;
    if (thinned && stretch.key === thinned.stretch.key) intoThinned = added;
    else grown += addToBlock(file, batch, id, stretch, added);
  }
  if (!thinned) return grown;
  const merged = merge(thinned.kept, intoThinned);
  replaceBlock(file, batch, id, thinned.stretch, merged);
  return grown + merged.length - extentOf(thinned.stretch).count;
}
