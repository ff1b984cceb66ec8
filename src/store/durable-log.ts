import { type Committer, type Participant, refuse, type Writes } from './committer.ts';
import { type LogHeader, type LogRecord, LogRecords } from './log-records.ts';
import type { Records } from './records.ts';

/** A commit trims as much as it appends, plus at most this. That keeps it short, and within the ballast on a full disk. */
const MAX_TRIMMED_PER_COMMIT = 1000;
const MAX_TRIMMED_BYTES_PER_COMMIT = 8 << 20;
const RETRY_MS = 1000;

/** Records in order of arrival, behind outboxes, queues, backlogs and dead letters. Reads see only what is flushed. */
export class DurableLog implements Participant {
  readonly name: string;
  readonly #records: LogRecords;
  readonly #committer: Committer;
  readonly #listeners = new Set<() => void>();
  #stored: LogHeader;
  #start: number;
  #end: number;
  #appends: LogRecord[] = [];
  #unflushedCount = 0;
  #unflushedBytes = 0;
  readonly #removals = new Set<number>();
  /** No entry before this is on disk. A long trim leaves it behind `start` for a while. */
  #sweptTo: number;
  /** The last commit's appends, cached for one turn so that a reader that keeps up needs no database read. */
  #fresh: readonly LogRecord[] = [];
  #destroyed = false;
  #retry: NodeJS.Timeout | undefined;

  constructor(name: string, records: Records, committer: Committer) {
    this.name = name;
    this.#records = new LogRecords(name, records);
    this.#committer = committer;
    this.#stored = this.#records.header();
    this.#start = this.#stored.start;
    this.#end = this.#stored.end;
    this.#sweptTo = this.#records.sequenceAt(0, this.#start, 0) ?? this.#start;
    if (this.sweeping) committer.enlist(this, 0);
  }

  /** The next append's sequence number. */
  get end(): number {
    return this.#end;
  }

  get flushedEnd(): number {
    return this.#stored.end;
  }

  /** Counts appends at once, and removals after their flush. So does `bytes`. */
  get count(): number {
    return this.#stored.count + this.#unflushedCount;
  }

  get bytes(): number {
    return this.#stored.bytes + this.#unflushedBytes;
  }

  /** Trimmed entries are still on disk, and in `count` and `bytes`. */
  get sweeping(): boolean {
    return this.#sweptTo < this.#start;
  }

  get destroyed(): boolean {
    return this.#destroyed;
  }

  /** `sequence` may skip ahead of `end`. */
  append(record: Buffer, sequence = this.#end): Promise<void> {
    const refusal = this.#committer.disk.refusal(record.length);
    if (refusal) return refuse(refusal);
    this.#destroyed = false;
    this.#appends.push({ sequence, record });
    this.#end = sequence + 1;
    this.#unflushedCount++;
    this.#unflushedBytes += record.length;
    return this.#committer.enlist(this, record.length);
  }

  has(sequence: number): boolean {
    return !this.#isGone(sequence) && this.#records.size(sequence) !== undefined;
  }

  get(sequence: number): Buffer | undefined {
    if (this.#isGone(sequence)) return undefined;
    return this.#fresh[this.#freshIndex(sequence)]?.record ?? this.#records.get(sequence);
  }

  /** Gives at least one entry, whatever its size, if there is one. */
  read(from: number, maxCount: number, maxBytes = Number.POSITIVE_INFINITY): LogRecord[] {
    const entries: LogRecord[] = [];
    if (maxCount <= 0 || Math.max(from, this.#start) >= this.#stored.end) return entries;
    let bytes = 0;
    for (const entry of this.#entriesFrom(Math.max(from, this.#start), maxCount)) {
      if (this.#removals.has(entry.sequence)) continue;
      bytes += entry.record.length;
      if (entries.push(entry) >= maxCount || bytes >= maxBytes) break;
    }
    return entries;
  }

  /** How many entries `read` would give of [from, before). It walks them, unless that is all of them. */
  countBetween(from: number, before: number): number {
    const start = Math.max(from, this.#start);
    if (start >= before || this.#stored.count === 0) return 0;
    const all = before >= this.#stored.end && this.#records.sequenceAt(this.#sweptTo, start, 0) === undefined;
    const stored = all ? this.#stored.count : this.#records.count(start, before);
    return stored - this.#removalsBetween(start, before).length;
  }

  /** The sequence number at this index of what `read` would give of [from, before). -1 is the last. */
  sequenceAt(from: number, before: number, index: number): number | undefined {
    const start = Math.max(from, this.#start);
    const direction = index < 0 ? -1 : 1;
    let at = this.#records.sequenceAt(start, before, index);
    for (const removed of this.#removalsBetween(start, before).sort((a, b) => direction * (a - b))) {
      if (at === undefined || direction * (removed - at) > 0) break;
      at = index < 0 ? this.#records.sequenceAt(start, at, -1) : this.#records.sequenceAt(at + 1, before, 0);
    }
    return at;
  }

  remove(sequence: number): Promise<void> {
    this.#removals.add(sequence);
    return this.#committer.enlist(this, 0);
  }

  /** Removes every entry before this one. The space of a long run comes back over several commits. */
  trim(before: number): Promise<void> {
    this.#start = Math.max(this.#start, Math.min(before, this.#end));
    return this.#committer.enlist(this, 0);
  }

  /** Takes back the removals that are not flushed, which are otherwise tried again until they are. */
  cancelRemovals(): void {
    this.#start = this.#stored.start;
    this.#removals.clear();
  }

  /** Removes every entry and then the log's name. Appending brings it back. */
  destroy(): Promise<void> {
    this.#destroyed = true;
    return this.trim(this.#end);
  }

  /** Calls the listener whenever appends have become readable. Returns a function that ends this. */
  onFlush(listener: () => void): () => void {
    this.#listeners.add(listener);
    return () => this.#listeners.delete(listener);
  }

  stage(writes: Writes): (flushed: boolean) => void {
    const header: LogHeader = { ...this.#stored, start: this.#start, end: this.#end };
    const appends = this.#appends.filter(({ sequence }) => !this.#isGone(sequence));
    const removals = [...this.#removals];
    const [count, bytes] = [this.#unflushedCount, this.#unflushedBytes];
    this.#appends = [];

    const sweptTo = this.#stageRemovals(writes, header, removals);
    header.swept = sweptTo;
    for (const { sequence, record } of appends) {
      writes.put(this.#records.key(sequence), record);
      header.count++;
      header.bytes += record.length;
    }
    if (this.#destroyed && header.count === 0) writes.remove(this.#records.headerKey, 0);
    else writes.put(this.#records.headerKey, Buffer.from(JSON.stringify(header)));

    return (flushed) => {
      this.#unflushedCount -= count;
      this.#unflushedBytes -= bytes;
      if (!flushed) {
        this.#retryRemovals();
        return;
      }
      this.#stored = header;
      this.#fresh = [];
      for (const sequence of removals) this.#removals.delete(sequence);
      this.#sweptTo = sweptTo;
      if (sweptTo < header.start) {
        this.#committer.enlist(this, 0);
        this.#committer.hurry();
      }
      if (count > 0) this.#announce(appends);
    };
  }

  #announce(appends: readonly LogRecord[]): void {
    if (this.#listeners.size === 0) return;
    this.#fresh = appends;
    for (const listener of [...this.#listeners]) listener();
    // Queued after the listeners' own setImmediate calls, so that those still find the cache.
    setImmediate(() => {
      if (this.#fresh === appends) this.#fresh = [];
    });
  }

  /** The entry's index in the cache, or the cache's length if it is not there. */
  #freshIndex(sequence: number): number {
    const index = sequence - (this.#fresh[0]?.sequence ?? 0);
    return index >= 0 && this.#fresh[index]?.sequence === sequence ? index : this.#fresh.length;
  }

  #entriesFrom(from: number, maxCount: number): Iterable<LogRecord> {
    const index = this.#freshIndex(from);
    if (index === this.#fresh.length) return this.#records.entries(from, this.#stored.end);
    return this.#fresh.slice(index, index + maxCount + this.#removals.size);
  }

  #retryRemovals(): void {
    clearTimeout(this.#retry);
    this.#retry = setTimeout(() => {
      if (this.#removals.size > 0 || this.sweeping) this.#committer.enlist(this, 0);
    }, RETRY_MS).unref();
  }

  /** Returns the sequence number before which no trimmed entry is left. */
  #stageRemovals(writes: Writes, header: LogHeader, removals: readonly number[]): number {
    const leastCount = header.count - this.#unflushedCount - MAX_TRIMMED_PER_COMMIT;
    const leastBytes = header.bytes - this.#unflushedBytes - MAX_TRIMMED_BYTES_PER_COMMIT;
    const remove = (sequence: number, size: number): void => {
      writes.remove(this.#records.key(sequence), size);
      header.count--;
      header.bytes -= size;
    };
    let sweptTo = header.start;
    for (const { sequence, size } of this.#records.sizes(this.#sweptTo, header.start)) {
      if (header.count <= leastCount || header.bytes <= leastBytes) {
        sweptTo = sequence;
        break;
      }
      remove(sequence, size);
    }
    for (const sequence of removals) {
      const size = sequence >= header.start ? this.#records.size(sequence) : undefined;
      if (size !== undefined) remove(sequence, size);
    }
    // Release 0.2.0 left the count too high after damage to the journal.
    if (sweptTo >= this.#stored.end) header.count = header.bytes = 0;
    return sweptTo;
  }

  /** Those that are on disk, and whose removal is not flushed yet. */
  #removalsBetween(from: number, before: number): number[] {
    return [...this.#removals].filter(
      (sequence) => sequence >= from && sequence < before && this.#records.size(sequence) !== undefined,
    );
  }

  #isGone(sequence: number): boolean {
    return sequence < this.#start || this.#removals.has(sequence);
  }
}
