import { setTimeout as sleep } from 'node:timers/promises';
import type { Pending } from '../core/contracts.ts';
import { Fifo } from '../core/fifo.ts';
import { type Deferred, deferred } from '../core/waiting.ts';
import type { DurableLog, LogEntry } from '../store/store.ts';
import type { Courier } from './courier.ts';
import type { Parcel } from './parcel.ts';

const DEFAULT_WINDOW = 500;
const WINDOW_BYTES = 8 << 20;
/** How many are sent before streams get a turn. */
const STEP = 100;
const RETRY_MS = 1000;

interface Outstanding {
  readonly sequence: number;
  readonly bytes: number;
  done: boolean;
}

/** Sends a log's entries in order and removes each once it has ended. The head of the log is the cursor. */
export class Drainer {
  readonly #log: DurableLog;
  readonly #courier: Courier;
  readonly #toParcel: (record: Buffer) => Parcel | undefined;
  readonly #outstanding = new Fifo<Outstanding>();
  readonly #stopWatching: () => void;
  #bytes = 0;
  #next = 0;
  /** Trimming is cheaper than removing, but only right while no entry has been passed over. */
  #passedOver = false;
  #scheduled = false;
  #stopped: Deferred | undefined;

  /** `toParcel` leaves an entry in the log by returning undefined. */
  constructor(log: DurableLog, courier: Courier, toParcel: (record: Buffer) => Parcel | undefined) {
    this.#log = log;
    this.#courier = courier;
    this.#toParcel = toParcel;
    this.#stopWatching = log.onFlush(() => this.wake());
    this.wake();
  }

  /** The entries before this one have been handed to the courier. */
  get next(): number {
    return this.#next;
  }

  /** Hands over the rest at once, whatever the window. Only for a log that is nearly drained. */
  sendAll(): void {
    if (this.#stopped) return;
    for (const entry of this.#log.read(this.#next, this.#log.count)) this.#send(entry);
    this.wake();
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

  /** Sends nothing more. Pending until what was sent has ended, so that a restart does not send it again. */
  stop(): Pending {
    this.#stopWatching();
    this.#stopped ??= deferred();
    this.wake();
    return this.#courier.outage === undefined ? this.#stopped.promise : undefined;
  }

  #removeEnded(): void {
    let last: number | undefined;
    for (let head = this.#outstanding.at(0); head?.done; head = this.#outstanding.at(0)) {
      this.#outstanding.shift();
      this.#bytes -= head.bytes;
      if (this.#passedOver) this.#log.remove(head.sequence);
      else last = head.sequence;
    }
    if (last !== undefined) this.#log.trim(last + 1);
    if (this.#outstanding.length === 0) this.#stopped?.resolve();
  }

  #sendMore(): void {
    if (this.#stopped || this.#bytes >= WINDOW_BYTES) return;
    // In an outage one entry is enough to probe with, and the rest stay on disk.
    const window = this.#courier.outage === undefined ? (this.#courier.sender?.window ?? DEFAULT_WINDOW) : 1;
    const entries = this.#log.read(
      this.#next,
      Math.min(STEP, window - this.#outstanding.length),
      WINDOW_BYTES - this.#bytes,
    );
    for (const entry of entries) this.#send(entry);
    if (entries.length > 0) this.wake();
  }

  #send({ sequence, record }: LogEntry): void {
    this.#next = sequence + 1;
    const parcel = this.#toParcel(record);
    if (!parcel) {
      this.#passedOver = true;
      return;
    }
    const entry: Outstanding = { sequence, bytes: record.length, done: false };
    this.#outstanding.push(entry);
    this.#bytes += entry.bytes;
    this.#carry(entry, parcel);
  }

  #carry(entry: Outstanding, parcel: Parcel): void {
    const stillWanted = (): boolean => this.#log.get(entry.sequence) !== undefined;
    const carried = this.#courier.carry(parcel, { patience: Number.POSITIVE_INFINITY, stillWanted });
    if (!carried) entry.done = true;
    carried?.then(
      () => {
        entry.done = true;
        this.wake();
      },
      async () => {
        // A store was full. The entry stays where it is.
        await sleep(RETRY_MS, undefined, { ref: false });
        if (!this.#stopped) this.#carry(entry, parcel);
      },
    );
  }
}
