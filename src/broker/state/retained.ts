import { steadyNow } from '../../core/clock.ts';
import type { Pending } from '../../core/contracts.ts';
import type { Message, QoS } from '../../core/message.ts';
import { Refusal } from '../../core/refusal.ts';
import { topicNameProblem } from '../../match/topic.ts';
import type { Store, Table } from '../../store/store.ts';
import { Publication } from './publication.ts';
import { TopicIndex } from './topic-index.ts';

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
  /** The store is known to hold this content. */
  flushed: boolean;
  /** The value of `changes` when it was last set. */
  change: number;
}

/** The message has been delivered, and is not retained. */
export class RetainedLimit extends Refusal {}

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
  /** How many times any topic has been set. */
  changes = 0;
  /** Stored topics that were removed at the start, since subscribers would hang up on them. */
  readonly discarded: string[] = [];
  readonly #store: Store;
  readonly #table: Table<Buffer>;
  readonly #maxBytes: () => number;
  readonly #flushLater: () => void;
  readonly #index = new TopicIndex<Retained>();
  readonly #unwritten = new Set<string>();
  #sweptAt = Number.NEGATIVE_INFINITY;

  /** `flushLater` asks for a call to `flush`. */
  constructor(store: Store, maxBytes: () => number, flushLater: () => void) {
    this.#store = store;
    this.#maxBytes = maxBytes;
    this.#flushLater = flushLater;
    this.#table = store.table<Buffer>('broker-retained', { encode: (record) => record, decode: (record) => record });
    for (const record of this.#table.values()) {
      const { message } = Publication.decode(record).publication;
      if (!topicNameProblem(message.subject)) this.#remember(message, record.toString('latin1')).flushed = true;
      else {
        this.discarded.push(message.subject);
        void this.#table.remove(message.subject);
      }
    }
  }

  get count(): number {
    return this.#index.size;
  }

  /** An empty payload clears the topic. Pending while a QoS 1 or 2 message is flushed. Throws a Refusal when full. */
  set(message: Message, properties: Buffer): Pending {
    const topic = message.subject;
    if (message.payload.length === 0) {
      if (!this.#forget(topic) && !message.qos) return undefined;
      return message.qos ? this.#write(topic) : this.#writeLater(topic);
    }
    const record = new Publication(message, properties).encode({}).toString('latin1');
    this.#checkRoom(topic, record);
    const previous = this.#index.get(topic);
    const unchanged = previous?.flushed === true && sameContent(previous, message, properties);
    this.#remember(message, record).flushed = unchanged;
    if (unchanged || !message.qos) return this.#writeLater(topic);
    return this.#write(topic);
  }

  *matching(filter: string): Generator<Retained> {
    for (const entry of this.#index.matching(filter)) if (!this.#dropIfExpired(entry)) yield entry;
  }

  hasMatch(filter: string): boolean {
    return this.count > 0 && !this.matching(filter).next().done;
  }

  /** Those that match any of the filters, oldest first. Each is decoded only when its turn comes. */
  *messages(filters: readonly string[]): Generator<Message> {
    const entries = new Set(filters.flatMap((filter) => [...this.matching(filter)]));
    const dated = [...entries].map(({ record }) => {
      const { sequence, receivedAt } = Publication.decode(record).publication.message;
      return { record, sequence, receivedAt };
    });
    dated.sort((a, b) => a.sequence - b.sequence || a.receivedAt - b.receivedAt);
    for (const { record } of dated) yield Publication.decode(record).publication.message;
  }

  /** Makes the writes that were put off, and rejects if the store refuses one. */
  async flush(): Promise<void> {
    const writes = new Set<Promise<void>>();
    let bytes = 0;
    for (const topic of [...this.#unwritten]) {
      bytes += weightOf(topic, this.#index.get(topic)?.record ?? '');
      writes.add(this.#write(topic));
      if (bytes < BYTES_PER_COMMIT) continue;
      bytes = 0;
      await this.#store.settle();
    }
    await this.#store.settle();
    await Promise.all(writes);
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
    throw new RetainedLimit(
      'quota',
      `retaining ${topic} would pass ${this.#maxBytes()} bytes (broker.max_retained_size)`,
    );
  }

  #remember({ subject: topic, qos = 0, expiresAt }: Message, record: string): Retained {
    let entry = this.#index.get(topic);
    if (!entry) {
      entry = { topic, record: '', qos, expiresAt, flushed: false, change: 0 };
      this.#index.add(entry);
      this.bytes += weightOf(topic, '');
    }
    this.bytes += record.length - entry.record.length;
    entry.record = record;
    entry.change = ++this.changes;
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
        if (entry && entry.record === record) entry.flushed = true;
      },
      () => this.#writeLater(topic),
    );
    return written;
  }

  #writeLater(topic: string): undefined {
    this.#unwritten.add(topic);
    this.#flushLater();
  }
}
