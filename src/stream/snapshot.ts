import { steadyNow } from '../core/clock.ts';
import type { Message } from '../core/message.ts';
import type { Frame } from './frame.ts';

/** Finding the oldest means sorting, so a full snapshot makes this much room at a time. */
const SHARE_FREED = 1 / 16;
const NEVER = Number.POSITIVE_INFINITY;

interface Entry {
  readonly subject: string;
  /** Absent once deleted. The entry stays, so that an older message that arrives late cannot bring the value back. */
  frame: Frame | undefined;
  sequence: number;
  receivedAt: number;
  expiresAt: number | undefined;
}

const bytesOf = ({ subject, frame }: Entry): number => subject.length + (frame?.length ?? 0);

/** The latest frame of each subject. When full, it drops the subjects that have been silent longest. */
export class Snapshot {
  bytes = 0;
  readonly #entries = new Map<string, Entry>();
  readonly #onDrop: (subjects: number) => void;
  #maxSubjects = 0;
  #maxBytes = 0;
  #list: readonly Frame[] | undefined;
  #listExpiresAt = NEVER;

  constructor(onDrop: (subjects: number) => void) {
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
      entry = { subject, frame: undefined, sequence: 0, receivedAt: 0, expiresAt: undefined };
      this.#entries.set(subject, entry);
    } else if (message.isOlderThan(entry)) {
      return;
    } else {
      this.bytes -= bytesOf(entry);
    }
    const deletes = message.retained && message.payload.length === 0;
    const fits = subject.length + frame.length <= this.#maxBytes;
    if (!fits) this.#onDrop(1);
    entry.frame = deletes || !fits ? undefined : frame.copyOver(entry.frame);
    entry.sequence = message.sequence;
    entry.receivedAt = message.receivedAt;
    entry.expiresAt = message.expiresAt;
    this.bytes += bytesOf(entry);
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
    if (this.size <= this.#maxSubjects && this.bytes <= this.#maxBytes) return;
    const subjects = Math.ceil(this.#maxSubjects * (1 - SHARE_FREED));
    const bytes = this.#maxBytes * (1 - SHARE_FREED);
    const now = steadyNow();
    const worth = ({ frame, expiresAt = NEVER }: Entry): number => Number(frame !== undefined && expiresAt > now);
    const entries = [...this.#entries.values()].sort((a, b) => worth(a) - worth(b) || a.sequence - b.sequence);
    let dropped = 0;
    for (const entry of entries) {
      if (this.size <= subjects && (this.bytes <= bytes || this.size === 1) && this.bytes <= this.#maxBytes) break;
      this.#entries.delete(entry.subject);
      this.bytes -= bytesOf(entry);
      dropped += worth(entry);
    }
    this.#list = undefined;
    if (dropped > 0) this.#onDrop(dropped);
  }
}
