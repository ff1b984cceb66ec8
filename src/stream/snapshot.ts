import { steadyNow } from '../core/clock.ts';
import type { Message } from '../core/message.ts';
import { SubjectMap } from '../core/subject-map.ts';
import { copyBytes, EventFrame, type FrameLayout, type FramePlace } from './frame.ts';
import type { Ring } from './ring.ts';

const NEVER = Number.POSITIVE_INFINITY;
const NO_MEMORY = Buffer.alloc(0);
/** So that a value which grows by a digit still fits. */
const SPARE_BYTES = 16;

/** One subject and its latest frame, which lies either in the ring or in memory of the entry's own. */
class SubjectEntry implements FrameLayout {
  subject = '';
  /** 0 once deleted. The entry stays, so that a late older message cannot bring the value back. */
  length = 0;
  bodyOffset = 0;
  payloadOffset = 0;
  /** The frame's sequence number while it lies in the ring, and otherwise 0. */
  inRing = 0;
  start = 0;
  /** Whether the snapshot has it among those to copy out of the ring. */
  listed = false;
  /** How many updates the snapshot had had by this entry's latest. */
  updatedAt = 0;
  sequence = 0;
  receivedAt = 0;
  expiresAt: number | undefined;
  #memory = NO_MEMORY;
  #handedOut: EventFrame | undefined;

  get bytes(): number {
    return this.subject.length + this.length;
  }

  /** Memory for its frame. The last frame's is written over, unless a reader has been given that. */
  room(): Buffer {
    const { length } = this.#memory;
    // Not from Node's pool, where one small survivor would keep a whole slab.
    if (this.#handedOut || length < this.length || length > 2 * this.length)
      this.#memory = Buffer.allocUnsafeSlow(this.length + SPARE_BYTES);
    this.#handedOut = undefined;
    this.inRing = 0;
    return this.#memory;
  }

  frame(label: Buffer): EventFrame {
    this.#handedOut ??= new EventFrame(label, this.#memory, 0, 0, this);
    return this.#handedOut;
  }

  clear(): void {
    this.length = this.inRing = 0;
    this.#memory = NO_MEMORY;
    this.#handedOut = undefined;
  }
}

/**
 * The latest frame of each subject. When full, it drops the subjects that have been silent longest.
 *
 * A frame is copied only when a reader asks or the ring is about to drop it, so a busy subject's seldom are.
 */
export class SubjectSnapshot {
  readonly #entries = new SubjectMap<SubjectEntry>();
  readonly #ring: Ring;
  readonly #onDrop: () => void;
  /** Those whose frames may lie in the ring, and the sequence number of the first such frame. */
  #uncopied: SubjectEntry[] = [];
  #uncopiedFrom = NEVER;
  #updates = 0;
  readonly #deleted = new Set<SubjectEntry>();
  /** The entries as they were after `sortedAt` updates, with the longest silent last. */
  #toDrop: { readonly entries: SubjectEntry[]; readonly sortedAt: number } = { entries: [], sortedAt: 0 };
  /** The entry dropped last. With ever new subjects, each reuses the one that it pushed out. */
  #spare: SubjectEntry | undefined;
  #bytes = 0;
  #maxSubjects = 0;
  #maxBytes = 0;
  #list: readonly EventFrame[] | undefined;
  #listExpiresAt = NEVER;

  constructor(ring: Ring, onDrop: () => void) {
    this.#ring = ring;
    this.#onDrop = onDrop;
    ring.beforeDrop = (through) => {
      if (through >= this.#uncopiedFrom) this.#copyFromRing();
    };
  }

  get size(): number {
    return this.#entries.size;
  }

  limit(maxSubjects: number, maxBytes: number): void {
    this.#maxSubjects = maxSubjects;
    this.#maxBytes = maxBytes;
    this.#shrink();
  }

  /** For the frame that the ring has just taken. */
  update(message: Message, frame: FramePlace): void {
    const entry = this.#enter(message, frame);
    if (entry) {
      entry.inRing = frame.sequence;
      entry.start = frame.start;
      if (!entry.listed && this.#uncopied.push(entry) === 1) this.#uncopiedFrom = frame.sequence;
      entry.listed = true;
    }
    this.#shrink();
  }

  /** For a frame that is in no ring. */
  remember(message: Message, frame: EventFrame): void {
    const entry = this.#enter(message, frame);
    if (entry) copyBytes(frame.buffer, frame.start, frame.length, entry.room(), 0);
    this.#shrink();
  }

  /** The frames as of now. Later updates change neither the list nor its frames. */
  list(): readonly EventFrame[] {
    const now = steadyNow();
    if (this.#list && now < this.#listExpiresAt) return this.#list;
    this.#copyFromRing();
    const list: EventFrame[] = [];
    this.#listExpiresAt = NEVER;
    for (const entry of this.#entries.values()) {
      const { length, expiresAt = NEVER } = entry;
      if (length === 0 || expiresAt <= now) continue;
      list.push(entry.frame(this.#ring.label));
      if (expiresAt < this.#listExpiresAt) this.#listExpiresAt = expiresAt;
    }
    this.#list = list;
    return list;
  }

  /** The subject's entry, if this is now its frame. */
  #enter(message: Message, frame: FrameLayout): SubjectEntry | undefined {
    if (this.#maxSubjects === 0) return undefined;
    const { subject } = message;
    let entry = this.#entries.find(subject, message.subjectSlot);
    if (!entry) {
      entry = this.#spare ?? new SubjectEntry();
      entry.subject = subject;
      this.#spare = undefined;
      this.#entries.set(subject, entry);
    } else if (message.isOlderThan(entry)) {
      return undefined;
    } else {
      this.#bytes -= entry.bytes;
      if (entry.length === 0) this.#deleted.delete(entry);
    }
    entry.length = frame.length;
    entry.bodyOffset = frame.bodyOffset;
    entry.payloadOffset = frame.payloadOffset;
    entry.sequence = message.sequence;
    entry.receivedAt = message.receivedAt;
    entry.expiresAt = message.expiresAt;
    entry.updatedAt = ++this.#updates;
    const fits = entry.bytes <= this.#maxBytes;
    if (!fits) this.#onDrop();
    if (message.deletes || !fits) {
      entry.clear();
      this.#deleted.add(entry);
    }
    this.#bytes += entry.bytes;
    this.#list = undefined;
    return entry.length > 0 ? entry : undefined;
  }

  #copyFromRing(): void {
    for (const entry of this.#uncopied) {
      const { inRing, start, length } = entry;
      if (inRing > 0) this.#ring.copyOut(inRing, start, length, entry.room());
      entry.listed = false;
    }
    this.#uncopied = [];
    this.#uncopiedFrom = NEVER;
  }

  #shrink(): void {
    while (this.size > this.#maxSubjects || this.#bytes > this.#maxBytes) {
      const entry = this.#nextToDrop();
      this.#entries.delete(entry.subject);
      this.#deleted.delete(entry);
      this.#bytes -= entry.bytes;
      entry.inRing = 0;
      entry.updatedAt = ++this.#updates;
      this.#spare = entry;
      this.#list = undefined;
      if (entry.length > 0) this.#onDrop();
    }
  }

  /** Keeping the entries in order would cost every message. One sort serves until each has been dropped or updated. */
  #nextToDrop(): SubjectEntry {
    if (this.#deleted.size > 0) return this.#deleted.values().next().value as SubjectEntry;
    for (;;) {
      const entry = this.#toDrop.entries.pop();
      if (entry && entry.updatedAt <= this.#toDrop.sortedAt) return entry;
      if (entry) continue;
      const entries = [...this.#entries.values()].sort((a, b) => b.updatedAt - a.updatedAt);
      this.#toDrop = { entries, sortedAt: this.#updates };
    }
  }
}
