import type { Pending } from '../../core/contracts.ts';
import type { Message } from '../../core/message.ts';
import { matchesTopic } from '../../match/topic.ts';
import { Refusal } from '../../mqtt/refusal.ts';
import type { Store, Table } from '../../store/store.ts';
import { Publication } from './publication.ts';

/** Devices retain every reading, and flash wears out. */
const WRITE_BEHIND_MS = 30_000;
const SWEEP_EVERY_MS = 1000;

/** A copy outside Node's buffer pool, where a long-lived slice would hold on to a whole slab. */
function ownCopy(bytes: Buffer): Buffer {
  if (bytes.length === 0) return bytes;
  const copy = Buffer.allocUnsafeSlow(bytes.length);
  copy.set(bytes);
  return copy;
}

function ownPublication(message: Message, properties: Buffer): Publication {
  return new Publication(message.with({ payload: ownCopy(message.payload) }), ownCopy(properties));
}

function sameContent(a: Publication, b: Publication): boolean {
  const [first, second] = [a.message, b.message];
  if (first.qos !== second.qos || first.expiresAt !== second.expiresAt) return false;
  return first.payload.equals(second.payload) && a.properties.equals(b.properties);
}

/** The last retained message of each topic: all in memory, and in the store by the rules of its QoS. */
export class RetainedMessages {
  bytes = 0;
  readonly #table: Table<Publication>;
  readonly #maxBytes: () => number;
  readonly #byTopic = new Map<string, Publication>();
  /** Sorted, so that a filter looks only at the topics that share its literal start. */
  readonly #topics: string[];
  /** Those whose content is known to be on disk. */
  readonly #flushed = new WeakSet<Publication>();
  readonly #unwritten = new Set<string>();
  #timer: NodeJS.Timeout | undefined;
  #sweptAt = Number.NEGATIVE_INFINITY;

  constructor(store: Store, maxBytes: () => number) {
    this.#maxBytes = maxBytes;
    this.#table = store.table<Publication>('broker-retained', {
      encode: (publication) => publication.encode({}),
      decode: (record) => Publication.decode(record).publication,
    });
    for (const { message, properties } of this.#table.values()) {
      const publication = ownPublication(message, properties);
      this.#byTopic.set(message.subject, publication);
      this.#flushed.add(publication);
      this.bytes += publication.weight;
    }
    this.#topics = [...this.#byTopic.keys()].sort();
  }

  get count(): number {
    return this.#byTopic.size;
  }

  /** An empty payload clears the topic. Pending while a QoS 1 or 2 message is flushed. Throws a Refusal when full. */
  set(message: Message, properties: Buffer): Pending {
    const topic = message.subject;
    const previous = this.#byTopic.get(topic);
    if (message.payload.length === 0) {
      if (!previous && !this.#unwritten.has(topic) && !message.qos) return undefined;
      this.#forget(topic);
    } else {
      const publication = ownPublication(message, properties);
      this.#remember(publication);
      if (previous && this.#flushed.has(previous) && sameContent(previous, publication)) {
        // Only the receive time has changed.
        this.#flushed.add(publication);
        return this.#writeLater(topic);
      }
    }
    return message.qos ? this.#write(topic) : this.#writeLater(topic);
  }

  matching(filter: string): Publication[] {
    const wildcard = filter.search(/[+#]/);
    const topics = wildcard < 0 ? [filter] : this.#startingWith(filter.slice(0, Math.max(0, wildcard - 1)));
    const found: Publication[] = [];
    for (const topic of topics) {
      const publication = matchesTopic(filter, topic) ? this.#byTopic.get(topic) : undefined;
      if (publication && !this.#dropIfExpired(publication)) found.push(publication);
    }
    return found;
  }

  /** Those that match any of the filters, oldest first. */
  messages(filters: readonly string[]): Message[] {
    const messages = new Set(filters.flatMap((filter) => this.matching(filter)).map(({ message }) => message));
    return [...messages].sort((a, b) => a.sequence - b.sequence || a.receivedAt - b.receivedAt);
  }

  /** Starts the writes that were put off. */
  flush(): void {
    clearTimeout(this.#timer);
    this.#timer = undefined;
    for (const topic of [...this.#unwritten]) void this.#write(topic);
  }

  #remember(publication: Publication): void {
    const topic = publication.message.subject;
    const growth = (): number => publication.weight - (this.#byTopic.get(topic)?.weight ?? 0);
    const overflows = (): boolean => growth() > 0 && this.bytes + growth() > this.#maxBytes();
    if (overflows()) this.#sweep();
    if (overflows()) {
      throw new Refusal('quota', `retaining ${topic} would pass ${this.#maxBytes()} bytes (broker.max_retained_size)`);
    }
    this.bytes += growth();
    if (!this.#byTopic.has(topic)) this.#topics.splice(this.#indexOf(topic), 0, topic);
    this.#byTopic.set(topic, publication);
  }

  #forget(topic: string): void {
    const publication = this.#byTopic.get(topic);
    if (!publication) return;
    this.bytes -= publication.weight;
    this.#byTopic.delete(topic);
    this.#topics.splice(this.#indexOf(topic), 1);
  }

  #sweep(): void {
    if (performance.now() - this.#sweptAt < SWEEP_EVERY_MS) return;
    this.#sweptAt = performance.now();
    for (const publication of this.#byTopic.values()) this.#dropIfExpired(publication);
  }

  #dropIfExpired({ message }: Publication): boolean {
    if (!message.expired) return false;
    this.#forget(message.subject);
    this.#writeLater(message.subject);
    return true;
  }

  #write(topic: string): Promise<void> {
    this.#unwritten.delete(topic);
    const publication = this.#byTopic.get(topic);
    const written = publication ? this.#table.put(topic, publication) : this.#table.remove(topic);
    written.then(
      () => publication && this.#flushed.add(publication),
      () => this.#writeLater(topic),
    );
    return written;
  }

  #writeLater(topic: string): undefined {
    this.#unwritten.add(topic);
    this.#timer ??= setTimeout(() => this.flush(), WRITE_BEHIND_MS).unref();
  }

  #startingWith(prefix: string): string[] {
    const start = this.#indexOf(prefix);
    let end = start;
    while (this.#topics[end]?.startsWith(prefix)) end++;
    return this.#topics.slice(start, end);
  }

  /** Where the topic is, or would go. */
  #indexOf(topic: string): number {
    let low = 0;
    for (let high = this.#topics.length; low < high; ) {
      const middle = (low + high) >>> 1;
      if ((this.#topics[middle] as string) < topic) low = middle + 1;
      else high = middle;
    }
    return low;
  }
}
