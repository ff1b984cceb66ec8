import { steadyNow } from '../core/clock.ts';
import type { Message } from '../core/message.ts';
import { copyBytes, EventFrame, type FrameLayout } from './frame.ts';

const NEVER = Number.POSITIVE_INFINITY;

/** A copy of a subject's latest frame. The next is written over it, unless a reader has been given this one. */
class LatestValue implements FrameLayout {
  length = 0;
  bodyOffset = 0;
  payloadOffset = 0;
  readonly #label: Buffer | undefined;
  readonly #memory: Buffer;
  #handedOut: EventFrame | undefined;

  /** Not from Node's pool, where one small survivor would keep a whole slab. The spare bytes let a value grow a digit. */
  private constructor({ label, length }: EventFrame) {
    this.#label = label;
    this.#memory = Buffer.allocUnsafeSlow(length + 16);
  }

  static of(frame: EventFrame, old: LatestValue | undefined): LatestValue {
    const { buffer, start, length } = frame;
    const value = old?.canTake(length) ? old : new LatestValue(frame);
    copyBytes(buffer, start, length, value.#memory, 0);
    value.length = length;
    value.bodyOffset = frame.bodyOffset;
    value.payloadOffset = frame.payloadOffset;
    return value;
  }

  get frame(): EventFrame {
    this.#handedOut ??= new EventFrame(this.#label, this.#memory, 0, 0, this);
    return this.#handedOut;
  }

  canTake(length: number): boolean {
    return !this.#handedOut && length <= this.#memory.length && this.#memory.length <= 2 * length;
  }
}

/** One subject, in a circular list that runs from the first to be dropped to the last. */
class SubjectEntry {
  subject = '';
  /** Its frame's length, or 0 once deleted. The entry stays, so that a late older message cannot bring the value back. */
  length = 0;
  /** Its frame, until that has been copied into `value`. */
  uncopied: EventFrame | undefined;
  value: LatestValue | undefined;
  sequence = 0;
  receivedAt = 0;
  expiresAt: number | undefined;
  previous: SubjectEntry = this;
  next: SubjectEntry = this;

  get bytes(): number {
    return this.subject.length + this.length;
  }

  clear(): void {
    this.length = 0;
    this.uncopied = this.value = undefined;
  }

  unlink(): void {
    this.previous.next = this.next;
    this.next.previous = this.previous;
  }

  linkAfter(previous: SubjectEntry): void {
    this.previous = previous;
    this.next = previous.next;
    previous.next.previous = this;
    previous.next = this;
  }
}

/** The latest frame of each subject. When full, it drops the subjects that have been silent longest. */
export class SubjectSnapshot {
  readonly #entries = new Map<string, SubjectEntry>();
  /** Where the list begins and ends. */
  readonly #anchor = new SubjectEntry();
  readonly #onDrop: () => void;
  /** The entry dropped last. With ever new subjects, each reuses the memory of the one that it pushed out. */
  #spare: SubjectEntry | undefined;
  /** Frames stay in the page that is being filled, where a busy subject's are replaced with no copy. */
  #page: Buffer | undefined;
  #inPage: SubjectEntry[] = [];
  #bytes = 0;
  #maxSubjects = 0;
  #maxBytes = 0;
  #list: readonly EventFrame[] | undefined;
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

  update(message: Message, frame: EventFrame): void {
    if (this.#maxSubjects === 0) return;
    const { subject } = message;
    let entry = this.#entries.get(subject);
    if (!entry) {
      entry = this.#spare ?? new SubjectEntry();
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
    if (message.deletes || !fits) entry.clear();
    else this.#hold(entry, frame);
    entry.sequence = message.sequence;
    entry.receivedAt = message.receivedAt;
    entry.expiresAt = message.expiresAt;
    entry.linkAfter(entry.length > 0 ? this.#anchor.previous : this.#anchor);
    this.#bytes += entry.bytes;
    this.#list = undefined;
    this.#shrink();
  }

  /** The frames as of now. Later updates change neither the list nor its frames. */
  list(): readonly EventFrame[] {
    const now = steadyNow();
    if (this.#list && now < this.#listExpiresAt) return this.#list;
    this.#copyFromPage();
    const list: EventFrame[] = [];
    this.#listExpiresAt = NEVER;
    for (const { value, expiresAt = NEVER } of this.#entries.values()) {
      if (!value || expiresAt <= now) continue;
      list.push(value.frame);
      if (expiresAt < this.#listExpiresAt) this.#listExpiresAt = expiresAt;
    }
    this.#list = list;
    return list;
  }

  #hold(entry: SubjectEntry, frame: EventFrame): void {
    if (frame.buffer !== this.#page) {
      entry.uncopied = undefined;
      this.#copyFromPage();
      this.#page = frame.buffer;
    }
    if (!entry.uncopied) this.#inPage.push(entry);
    entry.uncopied = frame;
    entry.length = frame.length;
  }

  #copyFromPage(): void {
    for (const entry of this.#inPage) {
      if (entry.uncopied) entry.value = LatestValue.of(entry.uncopied, entry.value);
      entry.uncopied = undefined;
    }
    this.#inPage = [];
  }

  #shrink(): void {
    while (this.size > this.#maxSubjects || this.#bytes > this.#maxBytes) {
      const entry = this.#anchor.next;
      entry.unlink();
      this.#entries.delete(entry.subject);
      this.#bytes -= entry.bytes;
      this.#spare = entry;
      this.#list = undefined;
      if (entry.length > 0) this.#onDrop();
    }
  }
}
