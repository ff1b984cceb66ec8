// Topics such as `reply/ID` make a new series for each message, and would take every place for good.
import { wallNow } from '../../core/wall-clock.ts';
import { END_OF_TIME } from '../../readings/series.ts';
import type { Archive } from './archive.ts';
import { MAX_SERIES } from './catalog.ts';
import { correctionOf } from './meta.ts';
import { removeReadings } from './removal.ts';
import type { Series } from './series.ts';
import { inSlices } from './slices.ts';

/** A series with so few readings, and then so long a silence, was a one-off. */
const ONE_OFF = { readings: 3, silentMs: 600_000 };
const MOST_AT_ONCE = MAX_SERIES / 10;
const LEAST_CROWD = 100;
const FIRST_LEVEL = /^\/?[^/]*(?=\/)/;

const waitingIn = ({ runs }: Series): number => runs.reduce((sum, { count }) => sum + count, 0);

/** Removes some of the one-offs, and of the series that have been silent for all of `keep`. Resolves to what went. */
export async function removeSpent(archive: Archive, keep: number): Promise<{ series: number; readings: number }> {
  const { catalog, meta } = archive;
  const now = wallNow();
  const crowds = new Map<string, { size: number; spent: Series[] }>();
  await inSlices([...catalog.byId.values()], (series) => {
    const time = series.time + correctionOf(meta, series.origin).by;
    // A series whose topic was cleared has no time after a restart.
    const expired = series.time > 0 && time < Math.min(now, meta.agedTo) - keep;
    if (!expired && series.holdings.count + waitingIn(series) > ONE_OFF.readings) return;
    const level = FIRST_LEVEL.exec(series.subject)?.[0] ?? '';
    const crowd = crowds.get(level) ?? { size: 0, spent: [] };
    crowds.set(level, crowd);
    crowd.size++;
    if (expired || now - time > ONE_OFF.silentMs) crowd.spent.push(series);
  });
  // Where there are crowds only they give way, which spares a real sensor elsewhere that seldom speaks.
  const large = [...crowds.values()].filter(({ size }) => size >= LEAST_CROWD).sort((a, b) => b.size - a.size);
  const chosen = (large.length > 0 ? large : [...crowds.values()]).flatMap(({ spent }) => spent).slice(0, MOST_AT_ONCE);
  const waiting = chosen.reduce((sum, series) => sum + waitingIn(series), 0);
  const stored = await removeReadings(archive, chosen, { since: 0, end: END_OF_TIME });
  return { series: chosen.length, readings: waiting + stored };
}
