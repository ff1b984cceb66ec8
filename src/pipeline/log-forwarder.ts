import type { Pending } from '../core/contracts.ts';
import { Fifo } from '../core/fifo.ts';
import { type Deferred, deferred, ignore } from '../core/waiting.ts';
import type { DurableLog, LogRecord } from '../store/store.ts';
import { Job } from './job.ts';
import type { Outgoing } from './outgoing.ts';
import type { RetryingSender } from './retrying-sender.ts';

const DEFAULT_WINDOW = 500;
const WINDOW_BYTES = 8 << 20;
/** How many are sent before streams get a turn. */
const STEP = 250;
const RETRY_MS = 1000;
/** This many have nothing to gain from gathering any longer. */
const GATHERED_ENOUGH = 1000;
const GATHERED_ENOUGH_BYTES = 1 << 20;

/** An entry of the log that has been sent. It makes no promise, since thousands are outstanding at once. */
class StoredJob extends Job {
  readonly sequence: number;
  readonly bytes: number;
  done = false;
  readonly #forwarder: LogForwarder;

  constructor(forwarder: LogForwarder, { sequence, record }: LogRecord, outgoing: Outgoing, now: number) {
    super(outgoing, Number.POSITIVE_INFINITY, now);
    this.#forwarder = forwarder;
    this.sequence = sequence;
    this.bytes = record.length;
  }

  get wanted(): boolean {
    return this.#forwarder.log.has(this.sequence);
  }

  end(outcome: Pending): void {
    if (outcome) {
      // A rejection means that a store was full. The entry stays where it is.
      outcome.then(
        () => this.end(undefined),
        () => setTimeout(() => this.#forwarder.retry(this), RETRY_MS).unref(),
      );
      return;
    }
    this.done = true;
    this.#forwarder.wake();
  }
}

/** Sends a log's entries in order and removes each once it has ended. The head of the log is the cursor. */
export class LogForwarder {
  readonly log: DurableLog;
  /** The entries before this one have been handed to the sender. */
  next = 0;
  /** Whether it must hand over nothing for now. Call `wake` when that changes. */
  paused: () => boolean = () => false;
  /** Called when all that it had sent has ended. */
  onProgress: () => void = ignore;
  readonly #retrying: RetryingSender;
  readonly #toOutgoing: (record: Buffer) => Outgoing | undefined;
  readonly #outstanding = new Fifo<StoredJob>();
  readonly #stopWatching: () => void;
  #bytes = 0;
  /** Trimming is cheaper than removing, but only right while no entry has been passed over. */
  #passedOver = false;
  /** For a sender that gathers, only the entries before this one are due. */
  #dueEnd: number;
  #gathering: NodeJS.Timeout | undefined;
  #scheduled = false;
  #stopped: Deferred | undefined;

  /** `toOutgoing` leaves an entry in the log by returning undefined. */
  constructor(log: DurableLog, retrying: RetryingSender, toOutgoing: (record: Buffer) => Outgoing | undefined) {
    this.log = log;
    this.#dueEnd = log.end;
    this.#retrying = retrying;
    this.#toOutgoing = toOutgoing;
    this.#stopWatching = log.onFlush(() => this.wake());
    this.wake();
  }

  /** Whether all that is flushed has been delivered or given up on. */
  get drained(): boolean {
    return this.#outstanding.length === 0 && this.log.sequenceAt(this.next, this.log.end, 0) === undefined;
  }

  /** Whether it has yet to finish with this entry, or to look at it. */
  owes(sequence: number): boolean {
    return this.log.has(sequence) && sequence >= (this.#outstanding.at(0)?.sequence ?? this.next);
  }

  wake(): void {
    if (this.#scheduled) return;
    this.#scheduled = true;
    setImmediate(() => {
      this.#scheduled = false;
      this.#removeEnded();
      this.#sendMore();
    });
  }

  /** Hands over the rest at once, whatever the window. Only for a log that is nearly drained. */
  sendAll(): void {
    if (!this.#stopped) this.#send(this.log.read(this.next, this.log.count));
  }

  retry(job: Job): void {
    if (!this.#stopped) this.#retrying.take(job);
  }

  /** Sends nothing more. Pending until what was sent has ended, so that a restart does not send it again. */
  stop(): Pending {
    this.#stopWatching();
    clearTimeout(this.#gathering);
    this.#stopped ??= deferred();
    this.wake();
    return this.#retrying.outage === undefined ? this.#stopped.promise : undefined;
  }

  #removeEnded(): void {
    let last: number | undefined;
    for (let head = this.#outstanding.at(0); head?.done; head = this.#outstanding.at(0)) {
      this.#outstanding.shift();
      this.#bytes -= head.bytes;
      if (this.#passedOver) this.log.remove(head.sequence);
      else last = head.sequence;
    }
    if (last !== undefined) this.log.trim(last + 1);
    if (this.#outstanding.length > 0) return;
    this.#stopped?.resolve();
    if (last !== undefined) this.onProgress();
  }

  #sendMore(): void {
    if (this.#stopped || this.#bytes >= WINDOW_BYTES || this.paused() || this.#gathers()) return;
    // In an outage one entry is enough to probe with, and the rest stay on disk.
    const window = this.#retrying.outage === undefined ? (this.#retrying.sender?.window ?? DEFAULT_WINDOW) : 1;
    const count = Math.min(STEP, window - this.#outstanding.length);
    this.#send(this.log.read(this.next, count, WINDOW_BYTES - this.#bytes));
  }

  #gathers(): boolean {
    const gatherFor = this.#retrying.sender?.gatherFor;
    const from = Math.max(this.next, this.log.flushedEnd - this.log.count);
    if (!gatherFor || from < this.#dueEnd || from >= this.log.flushedEnd) return false;
    const release = (): void => {
      clearTimeout(this.#gathering);
      this.#gathering = undefined;
      this.#dueEnd = this.log.flushedEnd;
      this.wake();
    };
    // Only what is flushed can be released, so a message still on its way to disk does not complete a batch.
    const [count, bytes] = [this.log.flushedEnd - from, this.log.bytes - this.#bytes];
    if (count >= GATHERED_ENOUGH || bytes >= GATHERED_ENOUGH_BYTES) release();
    else this.#gathering ??= setTimeout(release, gatherFor).unref();
    return true;
  }

  #send(entries: readonly LogRecord[]): void {
    const now = performance.now();
    for (const entry of entries) {
      this.next = entry.sequence + 1;
      const outgoing = this.#toOutgoing(entry.record);
      if (!outgoing) {
        this.#passedOver = true;
        continue;
      }
      const job = new StoredJob(this, entry, outgoing, now);
      this.#outstanding.push(job);
      this.#bytes += job.bytes;
      this.#retrying.take(job);
    }
    if (entries.length > 0) this.wake();
  }
}
