import type { Span } from '../../readings/series.ts';
import { END_OF_TIME } from '../../readings/series.ts';
import type { Archive } from './archive.ts';
import { extentOf, replaceBlock, rowsOf, stretchAt } from './blocks.ts';
import type { Batch } from './file.ts';
import { NAME, STATE, seriesKey } from './keys.ts';
import { Rows } from './rows.ts';
import type { Series } from './series.ts';
import { removeSummaries } from './summaries.ts';

const BLOCKS_PER_STEP = 256;

/** Removes some blocks' worth from `since` on. Returns where to go on, and how many readings went. */
function removeSome({ file }: Archive, batch: Batch, { id }: Series, { since, end }: Span): [number, number] {
  let [from, count] = [since, 0];
  for (let blocks = 0; blocks < BLOCKS_PER_STEP && from < end; blocks++) {
    const stretch = stretchAt(file, id, from);
    const extent = extentOf(stretch);
    const whole = stretch.base >= since && (extent.last ?? 0) < end;
    const rows = whole ? new Rows() : rowsOf(stretch);
    const kept = rows.filter((index) => (rows.times[index] as number) < since || (rows.times[index] as number) >= end);
    if (kept.length < extent.count) replaceBlock(file, batch, id, stretch, kept);
    count += extent.count - kept.length;
    from = stretch.end;
  }
  if (from >= end) count += removeSummaries(file, batch, id, since, end);
  return [from, count];
}

/** Deletes the readings of a span, and with all of time the series too. Resolves to how many readings went. */
export async function removeReadings(archive: Archive, chosen: readonly Series[], span: Span): Promise<number> {
  const wholly = span.since === 0 && span.end === END_OF_TIME;
  let total = 0;
  let index = 0;
  await archive.writeInSlices((batch) => {
    const series = chosen[index];
    if (!series) return false;
    // What has gone is passed over at no cost, so each commit can start from the beginning of the span.
    const [reached, count] = series.removed ? [span.end, 0] : removeSome(archive, batch, series, span);
    const isDone = reached >= span.end || count === 0;
    total += count;
    if (isDone) index++;
    if (series.removed) return true;
    if (isDone && wholly) {
      archive.forget(series);
      for (const kind of [NAME, STATE]) batch.remove(seriesKey(kind, series.id));
      return true;
    }
    if (series.time >= span.since && series.time < span.end) series.value = undefined;
    series.save(batch, { count: Math.max(0, series.holdings.count - count) });
    return isDone || 'commit';
  });
  return total;
}
