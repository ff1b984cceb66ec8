import { setImmediate as nextTurn } from 'node:timers/promises';
import type { Logger } from 'pino';
import { describeError } from '../../core/errors.ts';
import { SerialQueue } from '../../core/serial-queue.ts';
import { collectGarbage } from '../../platform/buffer-garbage.ts';
import type { Stored } from '../../readings/series.ts';
import { addRows } from './blocks.ts';
import { Catalog } from './catalog.ts';
import type { Batch, HistoryFile } from './file.ts';
import { Journal } from './journal.ts';
import { META_KEY } from './keys.ts';
import { currentOrigin, type Meta, readMeta } from './meta.ts';
import { CARRIED, FINAL, type Rows } from './rows.ts';
import type { Provisional, SealedRun, Series } from './series.ts';
import { inSlices, startSlice } from './slices.ts';
import { HOUR_MS, startOf, summariesOf } from './summaries.ts';

/**
 * A run is stored before it has more readings than this. That bounds both a query's work and a commit's, and keeps its
 * arrays small enough for V8's young generation.
 */
const MAX_RUN = 8192;
export const CHECKPOINT_AT_BYTES = 6 << 20;
const FLUSH_AT_BYTES = 256 << 10;
/** Packing makes much garbage. Collecting it between runs, when little is alive, keeps V8 from taking more memory. */
const READINGS_PER_COLLECTION = 7000;
const NAMES_PER_COMMIT = 2000;
/** What a commit frees can be used again only after the next, so a large one leaves the file larger. */
const LEAST_CHANGES_PER_COMMIT = 8;

/** Series that fill at one pace would otherwise all be stored at the same moment, which would hold live messages up. */
const longestLiveRun = ({ slot }: Series): number => MAX_RUN - ((slot * 613) % (MAX_RUN / 2));

/** The rows are sorted. */
function withProvisional(known: Provisional[] | undefined, { times, origins }: Rows): Provisional[] | undefined {
  const all = known?.map((one): Provisional => [...one]) ?? [];
  for (let start = 0, end = 1; start < times.length; start = end++) {
    const origin = origins[start] as number;
    while (end < times.length && origins[end] === origin) end++;
    if (origin <= FINAL) continue;
    const [first, last] = [times[start] as number, times[end - 1] as number];
    const span = all.find(([other]) => other === origin);
    if (span) span.splice(1, 2, Math.min(span[1], first), Math.max(span[2], last));
    else all.push([origin, first, last]);
  }
  return all.length > 0 ? all : undefined;
}

/** The path of a reading to the card: into memory and the journal at once, and into its blocks at a checkpoint. */
export class Archive {
  readonly file: HistoryFile;
  readonly meta: Meta;
  readonly catalog: Catalog;
  readonly journal: Journal;
  /** A checkpoint starts when the journal reaches this size. */
  journalLimit = 16 << 20;
  /** Why the last write failed, until one succeeds. */
  failure: string | undefined;
  /** Called after readings have gone into blocks. */
  onGrowth: () => Promise<void> = async () => {};
  /** Once set, long work ends after its current commit. */
  abandoned = false;
  readonly #log: Logger;
  readonly #sealed = new Set<Series>();
  readonly #storing = new SerialQueue();
  #packedSinceCollection = 0;
  #savedMarks: Meta['marks'] | undefined;
  /** Whether the last checkpoint ended, so that the other journal file is free. */
  #mayTurn = true;
  #checkpointsDue = 0;

  private constructor(file: HistoryFile, log: Logger) {
    this.file = file;
    this.meta = readMeta(file);
    this.catalog = new Catalog(this.meta.nextId);
    this.journal = new Journal(file.path);
    this.#log = log;
  }

  /** Reads the catalog, and whatever a crash left in the journal. */
  static async open(file: HistoryFile, log: Logger): Promise<Archive> {
    const archive = new Archive(file, log);
    await archive.catalog.load(file);
    await archive.#replay();
    return archive;
  }

  /** The origin of a time that is read from the unconfirmed clock now. */
  get provisionalOrigin(): number {
    return currentOrigin(this.meta);
  }

  /** False if there is no room for it, because the disk has long taken nothing. */
  add(series: Series, time: number, value: Stored, origin: number): boolean {
    const { pending } = this.catalog;
    if (!pending.hasRoom) return false;
    const count = series.hold(time, value, origin);
    this.journal.add(series.id, time, value, origin);
    if (this.failure !== undefined) return true;
    if (count >= (origin === CARRIED ? MAX_RUN : longestLiveRun(series))) void this.store([series]);
    if (this.journal.waitingBytes >= FLUSH_AT_BYTES) void this.flush();
    if (pending.usedBytes >= CHECKPOINT_AT_BYTES && this.#checkpointsDue === 0) void this.checkpoint();
    return true;
  }

  /** Makes all that has come safe from a power cut. This and the next two resolve to whether they succeeded. */
  async flush(): Promise<boolean> {
    const flushed = await this.#attempt(
      this.journal.flush(() => this.#saveNames()),
      false,
    );
    const isDue = this.failure !== undefined || this.journal.position >= this.journalLimit;
    if (isDue && this.#checkpointsDue === 0) void this.checkpoint();
    return flushed;
  }

  /** Puts what these series have in memory into their blocks. */
  store(some: Iterable<Series>): Promise<boolean> {
    this.#seal(some);
    return this.#attempt(
      this.#storing.run(() => this.#storeSealed()),
      false,
    );
  }

  /** Puts all that is in memory into blocks. With `tidy`, the journal's files go too, if nothing has come meanwhile. */
  checkpoint(tidy = false): Promise<boolean> {
    this.#checkpointsDue++;
    const work = this.#storing.run(async () => {
      // Sealing at every try would fill memory with tiny runs, so the disk has to prove itself first.
      if (this.failure !== undefined) await this.#storeSealed().then(() => this.saveMeta());
      const frame = this.#seal(this.catalog.byId.values());
      if (this.#mayTurn) this.journal.turn();
      this.#mayTurn = false;
      await this.#storeSealed();
      if (this.abandoned) return;
      await this.saveMeta({ checkpointed: frame });
      this.#mayTurn = true;
      if (tidy) await this.journal.removeThrough(frame);
    });
    return this.#attempt(work, true).finally(() => this.#checkpointsDue--);
  }

  saveMeta(changes: Partial<Meta> = {}): Promise<void> {
    return this.write((batch) => this.#stageMeta(batch, changes));
  }

  /** One commit. It also saves any new setting of the clock, which its readings may refer to. */
  write<T>(fill: (batch: Batch) => T): Promise<T> {
    return this.file.write((batch) => {
      const result = fill(batch);
      if (batch.changes.length > 0 && this.meta.marks !== this.#savedMarks) this.#stageMeta(batch, {});
      return result;
    });
  }

  /** Calls `step` until it returns false, in as many commits as that takes. One commit must not change a series twice. */
  async writeInSlices(step: (batch: Batch) => boolean | 'commit'): Promise<void> {
    for (let more: boolean | 'commit' = true; more && !this.abandoned; ) {
      await this.write((batch) => {
        const isOver = startSlice();
        const most = Math.max(LEAST_CHANGES_PER_COMMIT, this.catalog.byId.size / 4);
        do more = step(batch);
        while (more === true && !isOver() && batch.changes.length < most);
      });
      await nextTurn();
    }
  }

  /** Its topic has been emptied. An empty run gets that saved at the next checkpoint. */
  clearLatest(series: Series): void {
    if (series.value === undefined) return;
    series.value = undefined;
    if (this.catalog.pending.hasRoom) this.catalog.pending.open(series.slot);
  }

  /** Resolves once the runs that are being stored have been. */
  idle(): Promise<void> {
    return this.#storing.idle();
  }

  /** Takes it out of memory at once, with what it has waiting. */
  forget(series: Series): void {
    this.catalog.forget(series);
    this.#sealed.delete(series);
  }

  async close(): Promise<void> {
    this.abandoned = true;
    await this.idle();
    await this.journal.close();
    await this.file.close();
  }

  #seal(some: Iterable<Series>): number {
    const frame = this.journal.closeFrame();
    for (const series of some) if (series.seal(frame)) this.#sealed.add(series);
    return frame;
  }

  /** Stores the runs that are sealed by now. Those that a flood seals meanwhile have a call of their own. */
  async #storeSealed(): Promise<void> {
    const through = this.journal.lastFrame;
    const isDue = (series: Series): boolean => (series.sealed?.[0]?.through ?? Number.POSITIVE_INFINITY) <= through;
    for (let due = [...this.#sealed]; due.length > 0 && !this.abandoned; due = due.filter(isDue)) {
      await this.#saveNames();
      const remaining = due.values();
      await this.writeInSlices((batch) => {
        const { value: series } = remaining.next();
        if (series && isDue(series)) this.#storeOldestRun(batch, series);
        return series !== undefined;
      });
      await this.onGrowth();
    }
  }

  #storeOldestRun(batch: Batch, series: Series): void {
    const [{ run, through }] = series.sealed as [SealedRun];
    const { count, provisional } = series.holdings;
    const rows = this.withoutSummarized(series, this.catalog.pending.read(run).sorted());
    const grown = addRows(this.file, batch, series.id, rows);
    series.save(batch, { count: count + grown, through, provisional: withProvisional(provisional, rows) });
    this.#packedSinceCollection += rows.length;
    if (this.#packedSinceCollection >= READINGS_PER_COLLECTION) {
      this.#packedSinceCollection = 0;
      collectGarbage();
    }
    batch.onCommit.push(() => {
      series.releaseOldest();
      if (!series.sealed) this.#sealed.delete(series);
    });
  }

  /** A reading that comes late into an hour that is only a summary by now is taken for a repeat. The rows are sorted. */
  withoutSummarized({ id, holdings: { summarized = -1 } }: Series, rows: Rows): Rows {
    const { times, origins } = rows;
    const [first = Number.POSITIVE_INFINITY] = times;
    if (first > summarized) return rows;
    const end = Math.min(summarized, times.at(-1) as number) + 1;
    const hours = new Set([...summariesOf(this.file, id, first, end)].map(({ ts }) => ts));
    return rows.filter((index) => {
      const time = times[index] as number;
      return origins[index] !== CARRIED || time > summarized || !hours.has(startOf(time, HOUR_MS));
    });
  }

  async #saveNames(): Promise<void> {
    while (this.catalog.hasUnsaved || this.meta.marks !== this.#savedMarks) {
      await this.file.write((batch) => {
        this.catalog.saveNames(batch, NAMES_PER_COMMIT);
        this.#stageMeta(batch, {});
      });
    }
  }

  #stageMeta(batch: Batch, changes: Partial<Meta>): void {
    const { marks } = Object.assign(this.meta, changes, { nextId: this.catalog.nextId });
    batch.putJson(META_KEY, this.meta);
    batch.onCommit.push(() => {
      this.#savedMarks = marks;
    });
  }

  async #replay(): Promise<void> {
    const { journal, catalog } = this;
    const frames = await journal.read();
    journal.lastFrame = Math.max(this.meta.checkpointed, frames.at(-1)?.number ?? 0);
    for (const { holdings } of catalog.byId.values()) journal.lastFrame = Math.max(journal.lastFrame, holdings.through);
    this.#mayTurn = frames.length === 0;
    await inSlices(frames, ({ number, forEach }) => {
      if (number <= this.meta.checkpointed) return;
      forEach((id, time, value, origin) => {
        const series = catalog.byId.get(id);
        if (series && number > series.holdings.through && catalog.pending.hasRoom) series.hold(time, value, origin);
      });
    });
  }

  /** Only a whole checkpoint makes up for a failure, since frames may be missing from the journal. */
  async #attempt(work: Promise<void>, mends: boolean): Promise<boolean> {
    try {
      await work;
      if (mends && this.failure !== undefined) {
        this.#log.info('history is stored again');
        this.failure = undefined;
      }
      return true;
    } catch (error) {
      if (this.failure === undefined) this.#log.error({ err: error }, 'history cannot be stored; it waits in memory');
      this.failure = describeError(error);
      return false;
    }
  }
}
