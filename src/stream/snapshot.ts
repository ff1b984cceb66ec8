import { steadyNow } from '../core/clock.ts';
import type { Message } from '../core/message.ts';
import type { Frame } from './frame.ts';

const NEVER = Number.POSITIVE_INFINITY;

/** One subject, in a circular list that runs from the first to be dropped to the last. */
class Entry {
  subject = '';
  /** Absent once deleted. The entry stays, so that an older message that arrives late cannot bring the value back. */
  frame: Frame | undefined;
  sequence = 0;
  receivedAt = 0;
  expiresAt: number | undefined;
  previous: Entry = this;
  next: Entry = this;

  get bytes(): number {
    return this.subject.length + (this.frame?.length ?? 0);
  }

  unlink(): void {
    this.previous.next = this.next;
    this.next.previous = this.previous;
  }

  linkAfter(previous: Entry): void {
    this.previous = previous;
    this.next = previous.next;
    previous.next.previous = this;
    previous.next = this;
  }
}

/** The latest frame of each subject. When full, it drops the subjects that have been silent longest. */
export class Snapshot {
  readonly #entries = new Map<string, Entry>();
  /** Where the list begins and ends. */
  readonly #anchor = new Entry();
  readonly #onDrop: () => void;
  /** The entry dropped last. With ever new subjects, each reuses the memory of the one that it pushed out. */
  #spare: Entry | undefined;
  #bytes = 0;
  #maxSubjects = 0;
  #maxBytes = 0;
  #list: readonly Frame[] | undefined;
  #listExpiresAt = NEVER;

  constructor(onDrop: () => void) {
    this.#onDrop = onDrop;
  }

  get size(): number {
    return this.#entries.size;
  }

  limit(maxSubjects: number, maxBytes: number): void {
    this.#maxSubjects = maxSubjects;
    this.#maxBytes = maxBytes;
    this.#shrink();
  }

  update(message: Message, frame: Frame): void {
    if (this.#maxSubjects === 0) return;
    const { subject } = message;
    let entry = this.#entries.get(subject);
    if (!entry) {
      entry = this.#spare ?? new Entry();
      entry.subject = subject;
      this.#spare = undefined;
      this.#entries.set(subject, entry);
    } else if (message.isOlderThan(entry)) {
      return;
    } else {
      this.#bytes -= entry.bytes;
      entry.unlink();
    }
    const fits = subject.length + frame.length <= this.#maxBytes;
    if (!fits) this.#onDrop();
    entry.frame = message.deletes || !fits ? undefined : frame.copyOver(entry.frame);
    entry.sequence = message.sequence;
    entry.receivedAt = message.receivedAt;
    entry.expiresAt = message.expiresAt;
    entry.linkAfter(entry.frame ? this.#anchor.previous : this.#anchor);
    this.#bytes += entry.bytes;
    this.#list = undefined;
    this.#shrink();
  }

  /** The frames as of now. Later updates change neither the list nor its frames. */
  list(): readonly Frame[] {
    const now = steadyNow();
    if (this.#list && now < this.#listExpiresAt) return this.#list;
    const list: Frame[] = [];
    this.#listExpiresAt = NEVER;
    for (const { frame, expiresAt = NEVER } of this.#entries.values()) {
      if (!frame || expiresAt <= now) continue;
      frame.shared = true;
      list.push(frame);
      if (expiresAt < this.#listExpiresAt) this.#listExpiresAt = expiresAt;
    }
    this.#list = list;
    return list;
  }

  #shrink(): void {
    while (this.size > this.#maxSubjects || this.#bytes > this.#maxBytes) {
      const entry = this.#anchor.next;
      entry.unlink();
      this.#entries.delete(entry.subject);
      this.#bytes -= entry.bytes;
      this.#spare = entry;
      this.#list = undefined;
      if (entry.frame) this.#onDrop();
    }
  }
}
