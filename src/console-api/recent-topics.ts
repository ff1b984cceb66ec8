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
const MAX_KEPT_PAYLOAD = 16 * KIB;
/** Shared equally by all topics, and as much again by the pinned ones. */
const HISTORY_BYTES = 4096 * KIB;
const LARGEST_SHARE = 64 * KIB;
/** A smaller share would hold too few samples to draw. */
const SMALLEST_SHARE = 2 * KIB;

interface Entry extends Cadence {
  /** The latest payload's bytes as Latin-1, which is the cheapest copy that frees the network buffer. */
  payload: string;
  bytes: number;
  at: number;
  history: History | undefined;
}

/** The same for every count up to the next power of two, so that shares seldom change. */
function shareAmong(count: number): number {
  const share = Math.min(LARGEST_SHARE, HISTORY_BYTES / 2 ** Math.ceil(Math.log2(count)));
  return share < SMALLEST_SHARE ? 0 : share;
}

function textOf(payload: string): string | undefined {
  return payloadText(Buffer.from(payload, 'latin1'));
}

/** The latest payload and recent history of each topic, in memory. It runs for every message, so it parses nothing. */
export class RecentTopics {
  readonly #entries = new Map<string, Entry>();
  #pinned: ReadonlySet<string> = new Set();
  #bytes = 0;
  #share = LARGEST_SHARE;
  #pinnedShare = LARGEST_SHARE;

  /** These subjects keep their history however many others there are, and are the last to be forgotten. */
  pin(subjects: ReadonlySet<string>): void {
    this.#pinned = subjects;
    this.#pinnedShare = shareAmong(subjects.size);
    this.#fitHistories();
  }

  has(subject: string): boolean {
    return this.#entries.has(subject);
  }

  record({ subject, payload: buffer, retained }: Message, now: number = steadyNow()): void {
    if (retained && buffer.length === 0) {
      this.#forget(subject);
      return;
    }
    const entry = this.#entries.get(subject) ?? this.#add(subject, now);
    const payload = buffer.length > MAX_KEPT_PAYLOAD ? '' : buffer.toString('latin1');
    const share = this.#shareOf(subject);
    if (payload.length < share / 4) {
      entry.history ??= new History();
      if (now - entry.at > silenceLimit(entry.every)) entry.history.offer(entry.at + 1, '', share);
      entry.history.offer(now, payload, share);
    }
    noteReport(entry, now);
    this.#bytes += payload.length - entry.payload.length;
    entry.payload = payload;
    entry.bytes = buffer.length;
    entry.at = now;
    if (this.#bytes > MAX_LATEST_BYTES || this.#entries.size > MAX_TOPICS) this.#makeRoom();
  }

  subjects(): string[] {
    return [...this.#entries.keys()];
  }

  view(subject: string): TopicView | undefined {
    const entry = this.#entries.get(subject);
    if (!entry) return undefined;
    const { payload, bytes, at, every } = entry;
    const text = payload.length === bytes ? textOf(payload) : undefined;
    return { subject, age_ms: Math.round(steadyNow() - at), every_ms: Math.round(every), text, bytes };
  }

  samples(subject: string): Samples {
    const history = this.#entries.get(subject)?.history;
    const now = steadyNow();
    return history?.times.map((at, n) => [Math.round(now - at), textOf(history.payloads[n] ?? '') ?? '']) ?? [];
  }

  #shareOf(subject: string): number {
    return this.#share < this.#pinnedShare && this.#pinned.has(subject) ? this.#pinnedShare : this.#share;
  }

  #add(subject: string, now: number): Entry {
    const entry: Entry = { payload: '', bytes: 0, at: now, burstAt: now, every: 0, history: undefined };
    this.#entries.set(subject, entry);
    this.#bytes += subject.length;
    if (shareAmong(this.#entries.size) < this.#share) this.#fitHistories();
    return entry;
  }

  #forget(subject: string): void {
    const entry = this.#entries.get(subject);
    if (entry) this.#bytes -= subject.length + entry.payload.length;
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
  #makeRoom(): void {
    const oldestFirst = [...this.#entries].sort((a, b) => a[1].at - b[1].at).map(([subject]) => subject);
    for (const subject of [...oldestFirst.filter((one) => !this.#pinned.has(one)), ...this.#pinned]) {
      if (this.#bytes <= MAX_LATEST_BYTES * 0.75 && this.#entries.size <= MAX_TOPICS * 0.75) return;
      this.#forget(subject);
    }
  }
}
