import { describeError, StoreFullError } from '../core/errors.ts';
import { FLUSH_INTERVAL_MS } from '../core/flush-pacer.ts';
import { type Deferred, deferred, ignore } from '../core/waiting.ts';
import type { Key, KeyChange } from './overlay.ts';
import { withChecksum } from './records.ts';

/** How long a commit may wait if all of its writes are `patient`. */
const PATIENT_INTERVAL_MS = 1000;
/** A commit this large starts at once: batching more would save little. */
const FULL_COMMIT_WRITES = 2000;
const FULL_COMMIT_BYTES = 1 << 20;

/** The writes of one commit, in order. */
export class Writes {
  readonly changes: KeyChange[] = [];
  freedBytes = 0;

  put(key: Key, value: Buffer): void {
    this.changes.push({ key, value: withChecksum(value) });
  }

  remove(key: Key, bytes: number): void {
    this.changes.push({ key, value: undefined });
    this.freedBytes += bytes;
  }
}

/** A table or log with changes to store. `stage` is called while no commit is under way, so its reads are current. */
export interface Participant {
  /** Returns what to call once the commit has succeeded or failed. */
  stage(writes: Writes): (flushed: boolean) => void;
}

export interface Disk {
  /** Why this many more bytes cannot be stored now, if they cannot. */
  refusal(bytes: number): string | undefined;
  /** Stores all of the writes or none, and resolves after the flush. */
  write(writes: Writes, addedBytes: number): Promise<void>;
}

class Commit {
  readonly participants = new Set<Participant>();
  readonly done: Deferred = deferred();
  writes = 0;
  bytes = 0;
  hurried = false;
  patient = true;

  constructor() {
    this.done.promise.catch(ignore);
  }
}

/** A rejected promise that is marked as handled, since callers need not await a write. */
export function refuse(cause: string, strict = false): Promise<never> {
  const refusal = Promise.reject(new StoreFullError(cause, strict));
  refusal.catch(ignore);
  return refusal;
}

/** Groups writes into commits, one under way at a time. Writes made in one tick always share a commit. */
export class Committer {
  readonly disk: Disk;
  #next: Commit | undefined;
  #running: Commit | undefined;
  #lastStart = Number.NEGATIVE_INFINITY;
  #timer: NodeJS.Timeout | undefined;
  #imminent = false;

  constructor(disk: Disk) {
    this.disk = disk;
  }

  /** How long the commit under way has been running. */
  get busyFor(): number {
    return this.#running ? performance.now() - this.#lastStart : 0;
  }

  /** Joins the next commit, adding `bytes` to the store. */
  enlist(participant: Participant, bytes: number, patient = false): Promise<void> {
    const sooner = !this.#next || (this.#next.patient && !patient);
    this.#next ??= new Commit();
    const commit = this.#next;
    commit.participants.add(participant);
    commit.bytes += bytes;
    commit.patient &&= patient;
    if (++commit.writes >= FULL_COMMIT_WRITES || commit.bytes >= FULL_COMMIT_BYTES) commit.hurried = true;
    if (sooner || commit.hurried) this.#schedule();
    return commit.done.promise;
  }

  hurry(): void {
    if (!this.#next) return;
    this.#next.hurried = true;
    this.#schedule();
  }

  /** Resolves once everything written so far is flushed, or has failed. */
  async settle(): Promise<void> {
    this.hurry();
    await (this.#next ?? this.#running)?.done.promise.catch(ignore);
  }

  #schedule(): void {
    if (!this.#next || this.#running || this.#imminent) return;
    const interval = this.#next.patient ? PATIENT_INTERVAL_MS : FLUSH_INTERVAL_MS;
    const wait = this.#lastStart + interval - performance.now();
    clearTimeout(this.#timer);
    if (wait > 0 && !this.#next.hurried) {
      this.#timer = setTimeout(() => this.hurry(), wait);
      return;
    }
    this.#imminent = true;
    setImmediate(() => this.#run(this.#next as Commit));
  }

  async #run(commit: Commit): Promise<void> {
    this.#imminent = false;
    this.#next = undefined;
    this.#running = commit;
    this.#lastStart = performance.now();
    const writes = new Writes();
    const endings = [...commit.participants].map((participant) => participant.stage(writes));
    let flushed = true;
    try {
      if (writes.changes.length > 0) await this.disk.write(writes, commit.bytes);
      commit.done.resolve();
    } catch (error) {
      flushed = false;
      commit.done.reject(new StoreFullError(describeError(error)));
    }
    this.#running = undefined;
    for (const end of endings) end(flushed);
    this.#schedule();
  }
}
