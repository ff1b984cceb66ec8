import { Fifo } from '../core/fifo.ts';
import { PARTITION_KEY } from '../core/identity.ts';
import { decodeMessage } from '../store/message-codec.ts';
import type { DurableLog, LogRecord } from '../store/store.ts';
import { Entry } from './lease.ts';
import type { Note, Position, QueuedMessage } from './stored.ts';

/** How many unsettled messages a group tracks at once: delivered, backing off, or behind another with their key. */
export const MAX_OPEN = 10_000;

export interface Offer {
  readonly entry: Entry;
  readonly stored: QueuedMessage;
}

/** What one group has left to do, and in which order. */
export class GroupProgress {
  bytesRead = 0;
  readonly #log: DurableLog;
  #cursor: number;
  /** In rising order. */
  readonly #open = new Map<number, Entry>();
  readonly #due = new Fifo<Entry>();
  readonly #lastWithKey = new Map<string, Entry>();
  /** Open since before the start. Their keys are read only when someone consumes. */
  readonly #restored = new Fifo<Entry>();

  constructor(log: DurableLog, { cursor, open }: Position) {
    this.#log = log;
    this.#cursor = Math.min(cursor, log.end);
    for (const [first, count, deliveries, failures] of open) {
      for (let sequence = first; sequence < Math.min(first + count, this.#cursor); sequence++) {
        const entry = Object.assign(new Entry(sequence), { deliveries, failures });
        this.#open.set(sequence, entry);
        this.#restored.push(entry);
      }
    }
  }

  /** Everything before this is settled. */
  get floor(): number {
    return this.#open.keys().next().value ?? this.#cursor;
  }

  get size(): number {
    return Math.min(this.#log.count, this.#log.end - this.#cursor + this.#open.size);
  }

  entry(sequence: number): Entry | undefined {
    return this.#open.get(sequence);
  }

  /** Reads the unsettled messages from this sequence number on, in order, and changes nothing. */
  *unsettled(from: number): Generator<{ sequence: number; stored: QueuedMessage; size: number }> {
    const view = (sequence: number, record: Buffer) => ({
      sequence,
      stored: decodeMessage<Note | undefined>(record),
      size: record.length,
    });
    for (const sequence of this.#open.keys()) {
      const record = sequence >= from ? this.#log.get(sequence) : undefined;
      if (record) yield view(sequence, record);
    }
    for (let read = this.#readFrom(Math.max(from, this.#cursor)); read; read = this.#readFrom(read.sequence + 1)) {
      yield view(read.sequence, read.record);
    }
  }

  countBefore(end: number): number {
    const open = [...this.#open.keys()].filter((sequence) => sequence < end && this.#log.has(sequence));
    return open.length + this.#log.countBetween(this.#cursor, end);
  }

  /** The next message to deliver. `'passed'` says that one was looked at and cannot go yet, so there may be more. */
  next(): Offer | 'passed' | undefined {
    const due = this.#due.shift();
    const again = due ?? this.#restored.shift();
    if (again) {
      if (again.settled || again.withdrawn) return 'passed';
      const stored = this.load(again);
      if (!stored) this.settle(again);
      return stored && (due || this.#isFirstOfKey(again, stored)) ? { entry: again, stored } : 'passed';
    }
    const read = this.#open.size < MAX_OPEN ? this.#read() : undefined;
    if (!read) return undefined;
    const entry = new Entry(read.sequence);
    const stored = this.#decode(read.record);
    this.#open.set(entry.sequence, entry);
    return this.#isFirstOfKey(entry, stored) ? { entry, stored } : 'passed';
  }

  /** Undefined if the record is damaged or dropped. */
  load(entry: Entry): QueuedMessage | undefined {
    const record = this.#log.get(entry.sequence);
    return record && this.#decode(record);
  }

  offerAgain(entry: Entry): void {
    this.#due.push(entry);
  }

  settle(entry: Entry): void {
    if (entry.settled) return;
    entry.settled = true;
    clearTimeout(entry.timer);
    this.#open.delete(entry.sequence);
    if (entry.successor) {
      entry.successor.behindItsKey = false;
      this.#due.push(entry.successor);
    } else if (entry.key !== undefined) this.#lastWithKey.delete(entry.key);
    // A lease that a client never answers must not keep a whole chain alive.
    entry.successor = undefined;
  }

  /** Gives up everything before the sequence number. */
  skipTo(sequence: number): void {
    for (const entry of this.#open.values()) {
      if (entry.sequence >= sequence) break;
      this.settle(entry);
    }
    this.#cursor = Math.max(this.#cursor, sequence);
  }

  position(): Position {
    const open: Position['open'] = [];
    for (const { sequence, deliveries, failures } of this.#open.values()) {
      const run = open.at(-1);
      if (run && run[0] + run[1] === sequence && run[2] === deliveries && run[3] === failures) run[1]++;
      else open.push([sequence, 1, deliveries, failures]);
    }
    return { cursor: this.#cursor, open };
  }

  close(): void {
    for (const entry of this.#open.values()) clearTimeout(entry.timer);
  }

  #decode(record: Buffer): QueuedMessage {
    this.bytesRead += record.length;
    return decodeMessage<Note | undefined>(record);
  }

  #read(): LogRecord | undefined {
    if (this.#cursor >= this.#log.flushedEnd) return undefined;
    const read = this.#readFrom(this.#cursor);
    this.#cursor = read ? read.sequence + 1 : this.#log.flushedEnd;
    return read;
  }

  #readFrom(sequence: number): LogRecord | undefined {
    const record = this.#log.get(sequence);
    return record ? { sequence, record } : this.#log.read(sequence + 1, 1)[0];
  }

  #isFirstOfKey(entry: Entry, { message }: QueuedMessage): boolean {
    const key = message.headers[PARTITION_KEY];
    if (!key) return true;
    const before = this.#lastWithKey.get(key);
    entry.key = key;
    this.#lastWithKey.set(key, entry);
    if (before) before.successor = entry;
    entry.behindItsKey = before !== undefined;
    return !before;
  }
}
