import type { QoS } from '../../core/message.ts';
import { ignore } from '../../core/waiting.ts';
import type { DurableLog, LogRecord } from '../../store/store.ts';
import { Delivery } from './delivery.ts';
import { Publication } from './publication.ts';
import type { SavePace } from './save-pace.ts';

const READ_BYTES = 64 * 1024;
const TRIM_BATCH = 256;

interface Note {
  /** Chosen before the first send, so that a resend after a restart has the same one with no second write. */
  id: number;
  qos: QoS;
  retain?: true | undefined;
  identifiers?: readonly number[] | undefined;
  share?: string | undefined;
}

function deliveryOf({ sequence, record }: LogRecord): Delivery {
  const { publication, note } = Publication.decode<Note>(record);
  const delivery = new Delivery(publication, note.qos, note.retain ?? false, note.identifiers);
  delivery.packetId = note.id;
  delivery.share = note.share;
  delivery.sequence = sequence;
  delivery.storedBytes = record.length;
  return delivery;
}

/** A persistent session's log. One run of it, the unread part, is on disk alone; the rest is in memory too. */
export class StoredBacklog {
  readonly #log: DurableLog;
  readonly #pace: SavePace;
  readonly #committed: () => void;
  /** The records before this may have been sent, by an earlier run or on an earlier connection. */
  #earlierEnd: number;
  #unreadStart = 0;
  #unreadEnd: number;
  /** The log counts a removed record until the removal is flushed. */
  #removing = 0;
  #lastRemoval: { promise: Promise<void>; bytes: number } | undefined;
  #lastCommit: { promise: Promise<void>; done: boolean; bytes: number } | undefined;

  /** `committed` is called when saved deliveries have been flushed, or have failed. */
  constructor(log: DurableLog, pace: SavePace, committed: () => void) {
    this.#pace = pace;
    this.#log = log;
    this.#committed = committed;
    this.#earlierEnd = log.end;
    this.#unreadEnd = log.count > 0 && !log.destroyed ? log.end : 0;
  }

  get hasUnread(): boolean {
    return this.#unreadStart < this.#unreadEnd;
  }

  get unreadCount(): number {
    return this.#log.countBetween(this.#unreadStart, this.#unreadEnd);
  }

  get bytes(): number {
    return this.#log.bytes - this.#removing;
  }

  /** Of the newest record, or 0. */
  lastPacketId(): number {
    const [last] = this.#log.read(this.#log.end - 1, 1);
    return last ? deliveryOf(last).packetId : 0;
  }

  /** A write that is refused at once leaves the delivery unsaved. */
  save(delivery: Delivery): Promise<void> {
    const { packetId, qos, retain, identifiers, share } = delivery;
    const note: Note = { id: packetId, qos, retain: retain || undefined, identifiers, share };
    const record = (delivery.publication as Publication).encode(note);
    const sequence = this.#log.end;
    const promise = this.#log.append(record);
    if (this.#log.end > sequence) {
      delivery.sequence = sequence;
      delivery.storedBytes = record.length;
    }
    if (this.#lastCommit?.promise !== promise) {
      const commit = { promise, done: false, bytes: 0 };
      const finish = (): void => {
        commit.done = true;
        this.#committed();
        this.#pace.finished(commit.bytes);
      };
      // A step later than the removals of the same commit, which `bytes` counts twice until then.
      void promise.catch(ignore).then(finish);
      this.#lastCommit = commit;
    }
    this.#lastCommit.bytes += record.length;
    this.#pace.started(record.length);
    delivery.commit = this.#lastCommit;
    return promise;
  }

  /** The saved delivery that follows the unread part is no longer in memory. */
  markUnread({ sequence }: Delivery): void {
    if (!this.hasUnread) this.#unreadStart = sequence;
    this.#unreadEnd = sequence + 1;
  }

  /** These, which were sent and come just before the unread part, are no longer in memory. */
  rewind(first: Delivery, last: Delivery): void {
    if (!this.hasUnread) this.#unreadEnd = last.sequence + 1;
    this.#unreadStart = first.sequence;
    this.#earlierEnd = Math.max(this.#earlierEnd, last.sequence + 1);
  }

  /** The first unread deliveries. They stay unread until marked. */
  peek(count: number, maxBytes = READ_BYTES): Delivery[] {
    const deliveries = this.#unread(count, maxBytes).map(deliveryOf);
    for (const delivery of deliveries) delivery.dup = delivery.sequence < this.#earlierEnd;
    return deliveries;
  }

  markRead({ sequence }: { sequence: number }): void {
    this.#unreadStart = sequence + 1;
  }

  remove(sequence: number, bytes: number): void {
    const promise = this.#log.remove(sequence);
    if (this.#lastRemoval?.promise !== promise) {
      const removal = { promise, bytes: 0 };
      const finish = (): void => {
        this.#removing -= removal.bytes;
      };
      promise.then(finish, finish);
      this.#lastRemoval = removal;
    }
    this.#lastRemoval.bytes += bytes;
    this.#removing += bytes;
  }

  /** Drops the oldest unread deliveries until the rest fit, and returns how many. */
  shrinkTo(maxBytes: number): number {
    let dropped = 0;
    while (this.bytes > maxBytes && this.hasUnread) {
      for (const entry of this.#unread(TRIM_BATCH, this.bytes - maxBytes)) {
        this.markRead(entry);
        this.remove(entry.sequence, entry.record.length);
        dropped++;
      }
    }
    return dropped;
  }

  destroy(): void {
    this.#unreadEnd = 0;
    if (this.#log.end > 0) void this.#log.destroy();
  }

  #unread(count: number, maxBytes: number): LogRecord[] {
    const entries = this.#log.read(this.#unreadStart, count, maxBytes);
    const unread = entries.filter(({ sequence }) => sequence < this.#unreadEnd);
    if (unread.length === 0) this.#unreadStart = this.#unreadEnd;
    return unread;
  }
}
