import { firstPassing } from '../../core/search.ts';
import { wallClockConfirmed, wallNow } from '../../core/wall-clock.ts';
import { END_OF_TIME } from '../../readings/series.ts';
import type { Archive } from './archive.ts';
import { replaceBlock, rowsOf, type Stretch, stretches } from './blocks.ts';
import { type Batch, diskAround, fileBytes } from './file.ts';
import { BLOCK, rangeOf, SUMMARIES, timeOf } from './keys.ts';
import type { Series } from './series.ts';
import { inSlices } from './slices.ts';
import { decodeSummaries, HOUR_MS, summarize } from './summaries.ts';

const MIB = 1 << 20;
const DEFAULT_QUOTA = { ofDisk: 0.25, atMost: 4096 * MIB };
/** History does not grow into this much of the disk, which is for the outboxes. */
const RESERVE = { ofDisk: 0.15, atMost: 1024 * MIB };
/** A nearly full disk still leaves history this much. */
const LEAST_QUOTA = 16 * MIB;
/** Shares of the quota. What is above `full` is for the pages that a commit copies. */
const SHARE = { journal: 1 / 16, full: 0.75, afterSweep: 0.72 };
const MAX_JOURNAL_BYTES = 16 * MIB;
/** Readings may outstay `keep` by this much, so that a block is not written again every hour. */
const GRACE = { ofKeep: 0.02, atMost: 7 * 24 * HOUR_MS };

export interface Limits {
  keep: number;
  max_size?: number | undefined;
}

interface Candidate {
  series: Series;
  /** The time that its oldest record reaches to. */
  until: number;
}

/** Keeps history within its age and its size. The oldest raw readings go first, and their hourly summaries stay. */
export class Retention {
  limits: Limits;
  readonly #archive: Archive;
  #tickedAt = performance.now();

  constructor(archive: Archive, limits: Limits) {
    this.#archive = archive;
    this.limits = limits;
  }

  /** For the file and its journal together. */
  get quota(): number {
    const { file, journal } = this.#archive;
    const { free, size } = diskAround(file.path);
    const wanted = this.limits.max_size ?? Math.min(DEFAULT_QUOTA.atMost, size * DEFAULT_QUOTA.ofDisk);
    const spare = Math.max(0, free - Math.min(RESERVE.atMost, size * RESERVE.ofDisk));
    const room = (fileBytes(file.path) + journal.diskBytes + spare) / (spare > 0 ? 1 : SHARE.full);
    return Math.floor(Math.min(wanted, Math.max(LEAST_QUOTA, room)));
  }

  async enforceAge(): Promise<void> {
    const { catalog, file } = this.#archive;
    const firsts = new Map<Series, number>();
    let oldest = END_OF_TIME;
    await inSlices([...catalog.byId.values()], (series) => {
      for (const key of file.keys({ ...rangeOf(BLOCK, series.id), limit: 1 })) {
        firsts.set(series, timeOf(key));
        oldest = Math.min(oldest, timeOf(key));
      }
    });
    const { keep } = this.limits;
    const cutoff = this.#age(oldest) - keep;
    const overdue = cutoff - Math.min(GRACE.atMost, keep * GRACE.ofKeep);
    for (let due = [...firsts].filter(([, first]) => first < overdue).map(([series]) => series); due.length > 0; ) {
      const remaining = due.values();
      const again: Series[] = [];
      await this.#archive.writeInSlices((batch) => {
        const { value: series } = remaining.next();
        if (series && this.#summarizeOldest(batch, series, cutoff)) again.push(series);
        return series !== undefined;
      });
      due = again;
    }
  }

  async enforceSize(): Promise<void> {
    const { file } = this.#archive;
    const { quota } = this;
    this.#archive.journalLimit = Math.min(MAX_JOURNAL_BYTES, quota * SHARE.journal);
    // A large quota needs no more spare room than a middling one.
    const limit = (share: number): number => quota - Math.min(quota, 512 * MIB) * (1 - share);
    if (file.usedBytes <= limit(SHARE.full)) return;
    const excess = (): number => file.usedBytes - limit(SHARE.afterSweep);
    // Each series keeps its newest block for as long as there is anything else to give up.
    await this.#sweep(excess, BLOCK, false);
    await this.#sweep(excess, SUMMARIES, false);
    await this.#sweep(excess, BLOCK, true);
    await this.#sweep(excess, SUMMARIES, true);
  }

  /**
   * Moves the time by which readings age towards the wall clock, no faster than time passes. It catches up on time spent
   * switched off at twice that speed, and only while a time server vouches for the clock.
   */
  #age(oldest: number): number {
    const { meta } = this.#archive;
    const [now, tick] = [wallNow(), performance.now()];
    const reach = Math.max(oldest, meta.agedTo + (tick - this.#tickedAt) * (wallClockConfirmed() ? 2 : 1));
    this.#tickedAt = tick;
    meta.agedTo = Math.max(meta.agedTo, Math.floor(Math.min(now, reach)));
    return Math.min(now, meta.agedTo);
  }

  #oldestSound({ id }: Series): Stretch | undefined {
    for (const stretch of stretches(this.#archive.file, id, 0)) if (stretch.block) return stretch;
    return undefined;
  }

  /** Of the series' oldest block, what is before `cutoff`. False if that is nothing. */
  #summarizeOldest(batch: Batch, series: Series, cutoff: number): boolean {
    const { file } = this.#archive;
    const stretch = series.removed ? undefined : this.#oldestSound(series);
    if (!stretch || stretch.base >= cutoff) return false;
    const rows = rowsOf(stretch);
    const going = rows.between(0, cutoff);
    summarize(file, batch, series.id, going);
    replaceBlock(file, batch, series.id, stretch, rows.between(cutoff, END_OF_TIME));
    series.save(batch, { summarized: Math.max(series.holdings.summarized ?? 0, going.times.at(-1) as number) });
    return true;
  }

  #dropOldestSummaries(batch: Batch, series: Series): void {
    if (series.removed) return;
    for (const { key, value } of this.#archive.file.entries(rangeOf(SUMMARIES, series.id))) {
      if (!value) continue;
      const lost = decodeSummaries(value, timeOf(key)).reduce((sum, { count }) => sum + count, 0);
      batch.remove(key);
      series.save(batch, { count: series.holdings.count - lost });
      return;
    }
  }

  #candidate(series: Series, kind: string, lastToo: boolean): Candidate | undefined {
    const { file } = this.#archive;
    const keys = file.keys({ ...rangeOf(kind, series.id), limit: 2 + file.damaged.size });
    const [first, second] = [...keys].filter((key) => !file.damaged.has(key));
    if (series.removed || first === undefined || (second === undefined && !lastToo)) return undefined;
    return { series, until: second === undefined ? series.time : timeOf(second) };
  }

  /** Gives up records of one kind across all series, those that end the earliest first. */
  async #sweep(excess: () => number, kind: string, lastToo: boolean): Promise<void> {
    const archive = this.#archive;
    if (excess() <= 0) return;
    const newestFirst: Candidate[] = [];
    await inSlices([...archive.catalog.byId.values()], (series) => {
      const candidate = this.#candidate(series, kind, lastToo);
      if (candidate) newestFirst.push(candidate);
    });
    newestFirst.sort((a, b) => b.until - a.until);
    const requeue = (series: Series): void => {
      const next = this.#candidate(series, kind, lastToo);
      if (!next) return;
      const place = firstPassing(newestFirst.length, (at) => (newestFirst[at] as Candidate).until <= next.until);
      newestFirst.splice(place, 0, next);
    };
    await archive.writeInSlices((batch) => {
      const enough = excess() <= batch.onCommit.length * (archive.file.blockBytes / 2);
      const series = enough ? undefined : newestFirst.pop()?.series;
      if (!series) return batch.onCommit.length > 0 && 'commit';
      if (kind === BLOCK) this.#summarizeOldest(batch, series, END_OF_TIME);
      else this.#dropOldestSummaries(batch, series);
      batch.onCommit.push(() => requeue(series));
      return true;
    });
  }
}
