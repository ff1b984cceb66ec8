// Readings that were timed before the clock was set get their true time. Each moves in the same commit that changes its
// origin, so a power cut in between moves none twice.

import { END_OF_TIME } from '../../readings/series.ts';
import type { Archive } from './archive.ts';
import { addRows, rowsOf, stretchAt } from './blocks.ts';
import type { Batch } from './file.ts';
import { correctionOf } from './meta.ts';
import { FINAL, Rows } from './rows.ts';
import type { Provisional, Series } from './series.ts';

/** Moves what one block holds of the first span that is wrong. False if the series has none. */
function moveBlock(archive: Archive, batch: Batch, series: Series): boolean {
  const { file, meta } = archive;
  const spans = series.holdings.provisional ?? [];
  const span = spans.find(([origin]) => correctionOf(meta, origin).by !== 0);
  if (!span || series.removed) return false;
  const [origin, first, last] = span;
  const { by, provisional } = correctionOf(meta, origin);
  const newOrigin = provisional ? archive.provisionalOrigin : FINAL;

  const stretch = stretchAt(file, series.id, first);
  const rows = rowsOf(stretch);
  const [kept, moved] = [new Rows(), new Rows()];
  for (const [index, value] of rows.values.entries()) {
    const time = (rows.times[index] as number) + by;
    if (rows.origins[index] !== origin) kept.copyRow(rows, index);
    else moved.push(Math.max(0, Math.min(END_OF_TIME - 1, time)), value, newOrigin);
  }
  const grown = moved.length > 0 ? addRows(file, batch, series.id, moved, { stretch, kept }) : 0;

  const target = spans.find(([other]) => other === newOrigin);
  // What an ended boot has timed correctly can never move again.
  const next = spans.filter((other) => {
    const correction = correctionOf(meta, other[0]);
    return other !== span && other !== target && (correction.provisional || correction.by !== 0);
  });
  if (stretch.end <= last) next.push([origin, stretch.end, last]);
  const bounds = [...(target?.slice(1) ?? []), ...moved.times.slice(0, 1), ...moved.times.slice(-1)];
  if (provisional && bounds.length > 0) next.push([newOrigin, Math.min(...bounds), Math.max(...bounds)] as Provisional);
  if (series.origin === origin) {
    series.time += by;
    series.origin = newOrigin;
  }
  series.save(batch, { count: series.holdings.count + grown, provisional: next.length > 0 ? next : undefined });
  return true;
}

/** Call it after a checkpoint, since it moves only what is in blocks. */
export async function moveMistimed(archive: Archive): Promise<void> {
  for (let due = [...archive.catalog.byId.values()]; due.length > 0 && !archive.abandoned; ) {
    const remaining = due.filter(({ holdings }) => holdings.provisional).values();
    const again: Series[] = [];
    await archive.writeInSlices((batch) => {
      const { value: series } = remaining.next();
      if (series && moveBlock(archive, batch, series)) again.push(series);
      return series !== undefined;
    });
    due = again;
  }
}
