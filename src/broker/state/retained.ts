import { steadyNow } from '../../core/clock.ts';
import type { Pending } from '../../core/contracts.ts';
import type { Message, QoS } from '../../core/message.ts';
import { Refusal } from '../../mqtt/refusal.ts';
import type { Store, Table } from '../../store/store.ts';
import { ChangeLog } from './change-log.ts';
import { Publication } from './publication.ts';
import { TopicIndex } from './topic-index.ts';

/** A topic that changes again within this time is a reading, and a flush for each would wear out the flash. */
const READING_SECONDS = 300;
const LONGEST_LOG_BYTES = 8 * 1024 * 1024;
const BYTES_PER_COMMIT = 1024 * 1024;
const SWEEP_EVERY_MS = 1000;
/** What an entry takes beside its topic and record. */
const OVERHEAD_BYTES = 180;

export interface Retained {
  readonly topic: string;
  /** As it is stored, a byte to a character: a third of the memory that a Publication takes. */
  record: string;
  qos: QoS;
  expiresAt: number | undefined;
  /** In whole seconds of this run. */
  changedAt: number;
  /** What the store is known to hold of the topic. */
  stored: 'nothing' | 'older' | 'same';
}

/** Rises with every change, so that a logged record never replaces a newer row. */
interface Note {
  version?: number;
}

const weightOf = (topic: string, record: string): number => OVERHEAD_BYTES + topic.length + record.length;

function sameContent({ record, qos, expiresAt }: Retained, message: Message, properties: Buffer): boolean {
  if (qos !== message.qos || expiresAt !== message.expiresAt) return false;
  if (!record.endsWith(message.payload.toString('latin1'))) return false;
  const previous = Publication.decode(record).publication;
  return previous.message.payload.length === message.payload.length && previous.properties.equals(properties);
}

/** The last retained message of each topic: all in memory, and in the store by the rules of its QoS. */
export class RetainedMessages {
  bytes = 0;
  readonly #store: Store;
  readonly #table: Table<Buffer>;
  readonly #log: ChangeLog;
  readonly #maxBytes: () => number;
  readonly #flushWithin: (milliseconds?: number) => void;
  readonly #index = new TopicIndex<Retained>();
  readonly #unwritten = new Set<string>();
  #version = 0;
  #sweptAt = Number.NEGATIVE_INFINITY;

  /** `flushWithin` asks for a call to `flush`, in the usual time unless it names one. */
  constructor(store: Store, maxBytes: () => number, flushWithin: (milliseconds?: number) => void) {
    this.#store = store;
    this.#maxBytes = maxBytes;
    this.#flushWithin = flushWithin;
    this.#table = store.table<Buffer>('broker-retained', { encode: (record) => record, decode: (record) => record });
    this.#log = new ChangeLog(store.directory);
    for (const record of this.#table.values()) this.#restore(record, false);
    if (store.status().state !== 'unavailable') for (const record of this.#log.replay()) this.#restore(record, true);
  }

  get count(): number {
    return this.#index.size;
  }

  /** An empty payload clears the topic. Pending while a QoS 1 or 2 message is written. Throws a Refusal when full. */
  set(message: Message, properties: Buffer): Pending {
    const topic = message.subject;
    if (message.payload.length === 0) {
      if (!this.#forget(topic) && !message.qos) return undefined;
      return message.qos ? this.#write(topic) : this.#writeLater(topic);
    }
    const record = new Publication(message, properties).encode({ version: ++this.#version } satisfies Note);
    const text = record.toString('latin1');
    this.#checkRoom(topic, text);
    const previous = this.#index.get(topic);
    const unchanged = previous?.stored === 'same' && sameContent(previous, message, properties);
    const entry = this.#remember(message, text);
    // Only the receive time is new.
    if (unchanged) return this.#writeLater(topic);
    const now = Math.floor(performance.now() / 1000);
    const isReading = entry.stored !== 'nothing' && now - entry.changedAt < READING_SECONDS;
    entry.changedAt = now;
    if (entry.stored === 'same') entry.stored = 'older';
    if (!message.qos) return this.#writeLater(topic);
    if (!isReading || !this.#store.writable) return this.#write(topic);
    this.#writeLater(topic);
    if (this.#log.bytes > LONGEST_LOG_BYTES) this.#flushWithin(0);
    return this.#log.append(record).catch(() => this.#write(topic));
  }

  matching(filter: string): Retained[] {
    return this.#index.matching(filter).filter((entry) => !this.#dropIfExpired(entry));
  }

  /** Those that match any of the filters, oldest first. Each is decoded only when its turn comes. */
  *messages(filters: readonly string[]): Generator<Message> {
    const entries = new Set(filters.flatMap((filter) => this.matching(filter)));
    const dated = [...entries].map(({ record }) => {
      const { sequence, receivedAt } = Publication.decode(record).publication.message;
      return { record, sequence, receivedAt };
    });
    dated.sort((a, b) => a.sequence - b.sequence || a.receivedAt - b.receivedAt);
    for (const { record } of dated) yield Publication.decode(record).publication.message;
  }

  /** Makes the writes that were put off, and rejects if the store refuses one. Calls must not overlap. */
  async flush(): Promise<void> {
    const removeLogs = this.#log.rotate();
    const writes = new Set<Promise<void>>();
    let bytes = 0;
    for (const topic of [...this.#unwritten]) {
      bytes += weightOf(topic, this.#index.get(topic)?.record ?? '');
      writes.add(this.#write(topic));
      if (bytes < BYTES_PER_COMMIT) continue;
      bytes = 0;
      await this.#store.settle();
    }
    // A write already under way may be all that stands in for a logged record.
    await this.#store.settle();
    await Promise.all(writes);
    if (this.#store.writable) await removeLogs();
  }

  /** Only a topic that has a row is ever logged, so one with no row has been cleared since. */
  #restore(record: Buffer, logged: boolean): void {
    const { publication, note } = Publication.decode<Note>(record);
    const { version = 0 } = note;
    this.#version = Math.max(this.#version, version);
    const topic = publication.message.subject;
    if (logged) {
      const row = this.#index.get(topic)?.record;
      this.#flushWithin();
      if (!row || (Publication.decode<Note>(row).note.version ?? 0) >= version) return;
      this.#writeLater(topic);
    }
    this.#remember(publication.message, record.toString('latin1')).stored = logged ? 'older' : 'same';
  }

  #checkRoom(topic: string, record: string): void {
    const overflows = (): boolean => {
      const previous = this.#index.get(topic)?.record;
      const growth = previous ? record.length - previous.length : weightOf(topic, record);
      // The ids and numbers in a record gain a digit now and then.
      return growth > (previous ? OVERHEAD_BYTES / 16 : 0) && this.bytes + growth > this.#maxBytes();
    };
    if (overflows()) this.#sweep();
    if (!overflows()) return;
    throw new Refusal('quota', `retaining ${topic} would pass ${this.#maxBytes()} bytes (broker.max_retained_size)`);
  }

  #remember({ subject: topic, qos = 0, expiresAt }: Message, record: string): Retained {
    let entry = this.#index.get(topic);
    if (!entry) {
      entry = { topic, record: '', qos, expiresAt, changedAt: -READING_SECONDS, stored: 'nothing' };
      this.#index.add(entry);
      this.bytes += weightOf(topic, '');
    }
    this.bytes += record.length - entry.record.length;
    entry.record = record;
    entry.qos = qos;
    entry.expiresAt = expiresAt;
    return entry;
  }

  #forget(topic: string): boolean {
    const entry = this.#index.get(topic);
    if (!entry) return false;
    this.bytes -= weightOf(topic, entry.record);
    entry.record = '';
    this.#index.delete(topic);
    return true;
  }

  #sweep(): void {
    if (performance.now() - this.#sweptAt < SWEEP_EVERY_MS) return;
    this.#sweptAt = performance.now();
    for (const entry of this.#index.values()) this.#dropIfExpired(entry);
  }

  #dropIfExpired({ topic, expiresAt }: Retained): boolean {
    if (expiresAt === undefined || expiresAt > steadyNow()) return false;
    this.#forget(topic);
    this.#writeLater(topic);
    return true;
  }

  #write(topic: string): Promise<void> {
    this.#unwritten.delete(topic);
    const entry = this.#index.get(topic);
    const record = entry?.record;
    const written = record ? this.#table.put(topic, Buffer.from(record, 'latin1')) : this.#table.remove(topic);
    written.then(
      () => {
        if (entry?.record === record && entry) entry.stored = 'same';
        else if (entry?.stored === 'nothing') entry.stored = 'older';
      },
      () => this.#writeLater(topic),
    );
    return written;
  }

  #writeLater(topic: string): undefined {
    this.#unwritten.add(topic);
    this.#flushWithin();
  }
}
