import { type Cadence, noteReport, silenceLimit } from '../../core/cadence.ts';
import { steadyNow } from '../../core/clock.ts';
import { payloadText } from '../../core/json.ts';
import type { Message } from '../../core/message.ts';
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
/** Shared equally by the topics that have a history, and as much again by the pinned ones. */
const HISTORY_BYTES = 4096 * KIB;
const LARGEST_SHARE = 64 * KIB;
/** A smaller share would hold too few samples to draw. */
const SMALLEST_SHARE = 2 * KIB;
const MAX_HISTORIES = HISTORY_BYTES / SMALLEST_SHARE;
const NO_ROOM = Buffer.alloc(0);
/** So that a reading which grows by a digit still fits. */
const SPARE_BYTES = 16;

interface Entry extends Cadence {
  /** Starts with the latest payload, and is written over, so that a message leaves no garbage. */
  room: Buffer;
  bytes: number;
  at: number;
  history: History | undefined;
  restored: true | undefined;
}

/** The same for every count up to the next power of two, so that shares seldom change. */
function shareAmong(count: number): number {
  return Math.max(SMALLEST_SHARE, Math.min(LARGEST_SHARE, HISTORY_BYTES / 2 ** Math.ceil(Math.log2(count))));
}

function latestText({ room, bytes }: Entry): string | undefined {
  return bytes <= MAX_KEPT_PAYLOAD ? payloadText(room.subarray(0, bytes)) : undefined;
}

/** The latest payload and recent history of each topic, in memory. It runs for every message, so it parses nothing. */
export class RecentTopics {
  readonly #entries = new Map<string, Entry>();
  #pinned: ReadonlySet<string> = new Set();
  #bytes = 0;
  #histories = 0;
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

  /** Takes a retained message from before this run, unless its topic has been heard from since. */
  restore(message: Message, at: number): void {
    if (this.#entries.has(message.subject)) return;
    this.record(message, at);
    const entry = this.#entries.get(message.subject);
    if (entry) entry.restored = true;
  }

  record(message: Message, now: number = this.#timeOf(message)): void {
    const { subject, payload } = message;
    if (message.deletes) {
      this.#forget(subject);
      return;
    }
    const known = this.#entries.get(subject);
    const entry = known ?? this.#admit(subject, now);
    if (!entry) return;
    if (known && this.#mayHaveHistory(subject, entry)) this.#sample(message, entry, now);
    noteReport(entry, now);
    entry.at = now;
    entry.bytes = payload.length;
    entry.restored = undefined;
    if (payload.length <= MAX_KEPT_PAYLOAD) this.#keep(entry, payload);
  }

  /** Those of the subjects that are known, each as it is when its turn comes. */
  *views(subjects: Iterable<string> = [...this.#entries.keys()]): Generator<TopicView> {
    for (const subject of subjects) {
      const entry = this.#entries.get(subject);
      if (!entry) continue;
      const { bytes, at, every, restored } = entry;
      const [age_ms, every_ms] = [Math.round(steadyNow() - at), Math.round(every)];
      yield { subject, age_ms, every_ms, text: latestText(entry), bytes, restored };
    }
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

  #mayHaveHistory(subject: string, { history }: Entry): boolean {
    return history !== undefined || this.#histories < MAX_HISTORIES || this.#pinned.has(subject);
  }

  #sample(message: Message, entry: Entry, now: number): void {
    const afterSilence = now - entry.at > silenceLimit(entry);
    if (!afterSilence && entry.history?.isDue(now) === false) return;
    const share = this.#shareOf(message.subject);
    if (message.payload.length >= share / 4) return;
    const history = entry.history ?? this.#beginHistory(message, entry);
    if (afterSilence) history?.offer(entry.at + 1, '', share);
    history?.offer(now, payloadText(message.payload) ?? '', share);
  }

  /**
   * At a topic's second message, unless that repeats a retained one. A home has thousands of topics that only describe
   * its devices, and they must not use up the room of those that report.
   */
  #beginHistory({ subject, payload, retained }: Message, entry: Entry): History | undefined {
    if (retained && payload.equals(entry.room.subarray(0, entry.bytes))) return undefined;
    if (shareAmong(++this.#histories) < this.#share) this.#fitHistories();
    entry.history = new History();
    const share = this.#shareOf(subject);
    if (entry.bytes < share / 4) entry.history.offer(entry.at, latestText(entry) ?? '', share);
    return entry.history;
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
    const entry: Entry = {
      room: NO_ROOM,
      bytes: 0,
      at: now,
      burstAt: now,
      every: 0,
      onChange: false,
      surprise: 0,
      history: undefined,
      restored: undefined,
    };
    this.#entries.set(subject, entry);
    this.#bytes += subject.length;
    return entry;
  }

  #forget(subject: string): void {
    const entry = this.#entries.get(subject);
    if (entry) this.#bytes -= subject.length + entry.room.length;
    if (entry?.history) this.#histories--;
    this.#entries.delete(subject);
  }

  #fitHistories(): void {
    this.#share = shareAmong(this.#histories);
    for (const [subject, { history }] of this.#entries) history?.fit(this.#shareOf(subject));
  }

  /** Forgets the longest silent, and a good many at once, so that a flood of new topics seldom pays for the sort. */
  #makeRoom(now: number): void {
    this.#sweptAt = now;
    const oldestFirst = [...this.#entries].sort((a, b) => a[1].at - b[1].at).map(([subject]) => subject);
    for (const subject of [...oldestFirst.filter((one) => !this.#pinned.has(one)), ...this.#pinned]) {
      if (this.#bytes <= MAX_LATEST_BYTES * AFTER_SWEEP && this.#entries.size <= MAX_TOPICS * AFTER_SWEEP) break;
      this.#forget(subject);
    }
    this.#share = Math.max(this.#share, shareAmong(this.#histories));
  }
}
