import { steadyNow } from '../core/clock.ts';
import { payloadText } from '../core/json.ts';
import type { Message } from '../core/message.ts';
import { type Cadence, noteReport, silenceLimit } from './cadence.ts';
import { History } from './history.ts';
import type { Samples, TopicView } from './shapes.ts';

const KIB = 1024;
const MAX_TOPICS = 16_384;
/** For the subjects and their latest payloads. */
const MAX_LATEST_BYTES = 4096 * KIB;
/** The rest is left for known topics whose payloads grow. */
const NEARLY_FULL = 0.95;
const AFTER_SWEEP = 0.75;
const SWEEP_PAUSE_MS = 2000;
const MAX_KEPT_PAYLOAD = 16 * KIB;
/** Shared equally by all topics, and as much again by the pinned ones. */
const HISTORY_BYTES = 4096 * KIB;
const LARGEST_SHARE = 64 * KIB;
/** A smaller share would hold too few samples to draw. */
const SMALLEST_SHARE = 2 * KIB;
const NO_ROOM = Buffer.alloc(0);
/** So that a reading which grows by a digit still fits. */
const SPARE_BYTES = 16;

interface Entry extends Cadence {
  /** Starts with the latest payload, and is written over, so that a message leaves no garbage. */
  room: Buffer;
  bytes: number;
  at: number;
  history: History | undefined;
}

/** The same for every count up to the next power of two, so that shares seldom change. */
function shareAmong(count: number): number {
  const share = Math.min(LARGEST_SHARE, HISTORY_BYTES / 2 ** Math.ceil(Math.log2(count)));
  return share < SMALLEST_SHARE ? 0 : share;
}

/** The latest payload and recent history of each topic, in memory. It runs for every message, so it parses nothing. */
export class RecentTopics {
  readonly #entries = new Map<string, Entry>();
  #pinned: ReadonlySet<string> = new Set();
  #bytes = 0;
  #share = LARGEST_SHARE;
  #pinnedShare = LARGEST_SHARE;
  #lastReceivedAt = 0;
  #now = 0;
  #sweptAt = Number.NEGATIVE_INFINITY;

  /** These subjects keep their history however many others there are, and are the last to be forgotten. */
  pin(subjects: ReadonlySet<string>): void {
    this.#pinned = subjects;
    this.#pinnedShare = shareAmong(subjects.size);
    this.#fitHistories();
  }

  has(subject: string): boolean {
    return this.#entries.has(subject);
  }

  record(message: Message, now: number = this.#timeOf(message)): void {
    const { subject, payload } = message;
    if (message.deletes) {
      this.#forget(subject);
      return;
    }
    const entry = this.#entries.get(subject) ?? this.#admit(subject, now);
    if (!entry) return;
    this.#sample(subject, entry, payload, now);
    noteReport(entry, now);
    entry.at = now;
    entry.bytes = payload.length;
    if (payload.length <= MAX_KEPT_PAYLOAD) this.#keep(entry, payload);
  }

  subjects(): string[] {
    return [...this.#entries.keys()];
  }

  view(subject: string): TopicView | undefined {
    const entry = this.#entries.get(subject);
    if (!entry) return undefined;
    const { room, bytes, at, every } = entry;
    const text = bytes <= MAX_KEPT_PAYLOAD ? payloadText(room.subarray(0, bytes)) : undefined;
    return { subject, age_ms: Math.round(steadyNow() - at), every_ms: Math.round(every), text, bytes };
  }

  samples(subject: string): Samples {
    const history = this.#entries.get(subject)?.history;
    const now = steadyNow();
    return history?.times.map((at, n) => [Math.round(now - at), history.payloads[n] ?? '']) ?? [];
  }

  /** Reads the steady clock once for all the messages of one millisecond. */
  #timeOf({ receivedAt }: Message): number {
    if (receivedAt !== this.#lastReceivedAt) {
      this.#lastReceivedAt = receivedAt;
      this.#now = steadyNow();
    }
    return this.#now;
  }

  #keep(entry: Entry, payload: Buffer): void {
    if (payload.length > entry.room.length) {
      // Not from the shared pool, where one small survivor would hold a whole slab.
      const room = Buffer.allocUnsafeSlow(payload.length + SPARE_BYTES);
      this.#bytes += room.length - entry.room.length;
      entry.room = room;
      if (this.#bytes > MAX_LATEST_BYTES) this.#makeRoom(entry.at);
    }
    entry.room.set(payload);
  }

  #sample(subject: string, entry: Entry, payload: Buffer, now: number): void {
    const afterSilence = now - entry.at > silenceLimit(entry.every);
    if (!afterSilence && entry.history?.isDue(now) === false) return;
    const share = this.#shareOf(subject);
    if (payload.length >= share / 4) return;
    entry.history ??= new History();
    if (afterSilence) entry.history.offer(entry.at + 1, '', share);
    entry.history.offer(now, payloadText(payload) ?? '', share);
  }

  #shareOf(subject: string): number {
    return this.#share < this.#pinnedShare && this.#pinned.has(subject) ? this.#pinnedShare : this.#share;
  }

  /** Amid more topics than fit, most new ones are passed over: replacing one for each message would slow them all. */
  #admit(subject: string, now: number): Entry | undefined {
    if (this.#entries.size >= MAX_TOPICS || this.#bytes > MAX_LATEST_BYTES * NEARLY_FULL) {
      if (now - this.#sweptAt < SWEEP_PAUSE_MS && !this.#pinned.has(subject)) return undefined;
      this.#makeRoom(now);
    }
    const entry: Entry = { room: NO_ROOM, bytes: 0, at: now, burstAt: now, every: 0, surprise: 0, history: undefined };
    this.#entries.set(subject, entry);
    this.#bytes += subject.length;
    if (shareAmong(this.#entries.size) < this.#share) this.#fitHistories();
    return entry;
  }

  #forget(subject: string): void {
    const entry = this.#entries.get(subject);
    if (entry) this.#bytes -= subject.length + entry.room.length;
    this.#entries.delete(subject);
  }

  #fitHistories(): void {
    this.#share = shareAmong(this.#entries.size);
    for (const [subject, entry] of this.#entries) {
      const share = this.#shareOf(subject);
      if (share === 0) entry.history = undefined;
      entry.history?.fit(share);
    }
  }

  /** Forgets the longest silent, and a good many at once, so that a flood of new topics seldom pays for the sort. */
  #makeRoom(now: number): void {
    this.#sweptAt = now;
    const oldestFirst = [...this.#entries].sort((a, b) => a[1].at - b[1].at).map(([subject]) => subject);
    for (const subject of [...oldestFirst.filter((one) => !this.#pinned.has(one)), ...this.#pinned]) {
      if (this.#bytes <= MAX_LATEST_BYTES * AFTER_SWEEP && this.#entries.size <= MAX_TOPICS * AFTER_SWEEP) return;
      this.#forget(subject);
    }
  }
}
