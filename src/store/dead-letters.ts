import { setImmediate } from 'node:timers/promises';
import type { Logger } from 'pino';
import { steadyNow } from '../core/clock.ts';
import type { Message } from '../core/message.ts';
import type { Metrics } from '../core/metrics.ts';
import { type ThrottledLog, throttled } from '../platform/log.ts';
import { type Cap, LogCap } from './log-cap.ts';
import { mergeLogs, skipEntries } from './log-merge.ts';
import { decodeMessage, encodeMessage } from './message-codec.ts';
import type { DurableLog, LogRecord, Store } from './store.ts';
import { type SequenceRange, TimeSequence } from './time-sequence.ts';

const PREFIX = 'dlq/';
const MAX_REASON_LENGTH = 1000;
/** How much a scan handles before it lets other work run. */
const SCAN_STEP = 1000;
const SCAN_STEP_BYTES = 1 << 20;
const DEFAULT_DEAD_LETTER_BYTES = 256 << 20;

export interface Failure {
  route_id: string;
  binding_id: string;
  sender_id: string;
  source_id: string;
  address: string;
  /** `outage` entries redrive themselves. Also `rejected`, `transient`, `expired`, `removed` and `queue`. */
  category: string;
  error_code: string;
  reason: string;
  attempts: number;
  extra_info?: Readonly<Record<string, string>> | undefined;
}

export interface DeadLetter extends Failure {
  id: string;
  /** Wall clock, in milliseconds. */
  failed_at: number;
  message: Message;
}

/** The note stored with a dead letter's message. */
export interface StoredFailure extends Failure {
  failed_at: number;
  steady_at: number;
}

export interface DeadLetterFilter {
  route_id?: string | undefined;
  sender_id?: string | undefined;
  category?: string | undefined;
  error_code?: string | undefined;
  since?: number | undefined;
  before?: number | undefined;
  queue?: string | undefined;
  /** The id of the newest letter to include. */
  through?: string | undefined;
}

/** How many letters of one kind match a filter. */
export interface DeadLetterTally extends Pick<Failure, 'route_id' | 'sender_id' | 'category' | 'error_code'> {
  queue: string;
  count: number;
}

/** Each kind of failure has a log of its own, so a filter picks logs and reads only what it returns. */
type Kind = [route_id: string, sender_id: string, queue: string, category: string, error_code: string];

interface KindLog {
  readonly kind: Kind;
  readonly log: DurableLog;
}

/** A sender, a queue or (for what reached neither) a route has one cap for all of its logs. */
const ownerOf = ([route, sender, queue]: Kind): string =>
  queue ? `queue ${queue}` : sender ? `sender ${sender}` : `route ${route}`;

function toDeadLetter({ sequence, record }: LogRecord): DeadLetter {
  const { message, note } = decodeMessage<StoredFailure>(record);
  const { steady_at: _, ...failure } = note;
  return { id: String(sequence), ...failure, message };
}

/** What routes and queues gave up on, oldest first. */
export class DeadLetters {
  cap: Cap = { max_bytes: DEFAULT_DEAD_LETTER_BYTES, on_full: 'refuse' };
  readonly #store: Store;
  readonly #metrics: Metrics;
  readonly #log: Logger;
  readonly #warnings: ThrottledLog;
  readonly #kindLogs = new Map<string, KindLog>();
  readonly #owners = new Map<string, LogCap>();
  readonly #outageWatchers = new Set<(senderId: string, log: DurableLog) => void>();
  readonly #sequence: TimeSequence;

  constructor({ store, log, metrics }: { store: Store; log: Logger; metrics: Metrics }) {
    this.#store = store;
    this.#metrics = metrics;
    this.#log = log;
    this.#warnings = throttled(log);
    this.#sequence = new TimeSequence(store.table('dlq-eras'));
    for (const name of store.logNames(PREFIX)) {
      this.#sequence.end = Math.max(this.#sequence.end, this.#kindLog(JSON.parse(name.slice(PREFIX.length))).log.end);
    }
    metrics.gauge('dlq_messages', 'Dead letters held.', () => this.count);
    metrics.gauge('dlq_bytes', 'Bytes of dead letters held.', () => this.bytes);
  }

  get count(): number {
    return this.#logs({}).reduce((total, log) => total + log.count, 0);
  }

  get bytes(): number {
    return this.#logs({}).reduce((total, log) => total + log.bytes, 0);
  }

  /** The id of the entry that was added last. */
  get lastId(): string {
    return String(this.#sequence.end - 1);
  }

  /** Resolves after the flush; rejects with StoreFullError. */
  add(message: Message, failure: Failure): Promise<void> {
    const { route_id, sender_id, category, error_code } = failure;
    const { kind, log } = this.#kindLog([route_id, sender_id, failure.extra_info?.queue ?? '', category, error_code]);
    const note: StoredFailure = {
      ...failure,
      reason: failure.reason.slice(0, MAX_REASON_LENGTH),
      failed_at: Date.now(),
      steady_at: Math.round(steadyNow()),
    };
    const sequence = this.#sequence.next(note.failed_at);
    this.#metrics.counter('dead_letters_total', 'Messages that were given up on.', { category, code: error_code })
      .value++;
    const fields = {
      route: route_id,
      sender: sender_id,
      subject: message.subject,
      code: error_code,
      cause: note.reason,
    };
    this.#warnings.warn(log.name, fields, 'dead-lettering a message');
    return (this.#owners.get(ownerOf(kind)) as LogCap).append(log, encodeMessage(message, note), this.cap, sequence);
  }

  get(id: string): DeadLetter | undefined {
    const record = this.#logOf(id)?.get(Number(id));
    return record && toDeadLetter({ sequence: Number(id), record });
  }

  /** A page keeps only what `view` makes of each letter, so it need not hold their payloads. */
  async list<View = DeadLetter>(
    filter: DeadLetterFilter,
    { limit, offset }: { limit: number; offset: number },
    view = (letter: DeadLetter): View => letter as View,
  ): Promise<{ entries: View[]; has_more: boolean }> {
    const logs = this.#logs(filter);
    const entries: View[] = [];
    let toSkip = offset;
    for (const range of this.#ranges(filter)) {
      const { from, unskipped } = skipEntries(logs, range, toSkip);
      toSkip = unskipped;
      for await (const entry of this.#read(logs, [from, range[1]])) {
        if (entries.length === limit) return { entries, has_more: true };
        entries.push(view(toDeadLetter(entry)));
      }
    }
    return { entries, has_more: false };
  }

  /** It counts only what is flushed. */
  tally(filter: DeadLetterFilter): DeadLetterTally[] {
    const ranges = this.#ranges(filter);
    return this.#matching(filter).flatMap(({ kind: [route_id, sender_id, queue, category, error_code], log }) => {
      const count = ranges.reduce((total, range) => total + log.countBetween(...range), 0);
      return count > 0 ? { route_id, sender_id, queue, category, error_code, count } : [];
    });
  }

  /** Every match that is held now, oldest first, in bounded memory. */
  async *scan(filter: DeadLetterFilter): AsyncGenerator<DeadLetter> {
    for (const range of this.#ranges(filter)) {
      for await (const entry of this.#read(this.#logs(filter), range)) yield toDeadLetter(entry);
    }
  }

  /** Resolves to how many there were, after the flush. */
  async remove(ids: readonly string[]): Promise<number> {
    const removals = ids.flatMap((id) => {
      const log = this.#logOf(id);
      return log ? this.#flushOrKeep(log, log.remove(Number(id))) : [];
    });
    await Promise.all(removals);
    return removals.length;
  }

  async removeMatching(filter: DeadLetterFilter): Promise<number> {
    if (filter.since === undefined && filter.before === undefined) return this.#empty(this.#logs(filter), filter);
    let removed = 0;
    const ids: string[] = [];
    for await (const { id } of this.scan(filter)) {
      if (ids.push(id) === SCAN_STEP) removed += await this.remove(ids.splice(0));
    }
    return removed + (await this.remove(ids));
  }

  /** Calls the watcher with each log of `outage` entries, present and future. */
  watchOutages(watcher: (senderId: string, log: DurableLog) => void): void {
    this.#outageWatchers.add(watcher);
    for (const { kind, log } of this.#kindLogs.values()) if (kind[3] === 'outage') watcher(kind[1], log);
  }

  async *#read(logs: readonly DurableLog[], [from, before]: SequenceRange): AsyncGenerator<LogRecord> {
    let share = 0;
    for (const entry of mergeLogs(logs, from)) {
      if (entry.sequence >= before) return;
      yield entry;
      share += Math.max(1 / SCAN_STEP, entry.record.length / SCAN_STEP_BYTES);
      if (share < 1) continue;
      share = 0;
      await setImmediate();
    }
  }

  async #empty(logs: readonly DurableLog[], { through }: DeadLetterFilter): Promise<number> {
    const ends = logs.map((log) => {
      const end = Math.min(log.end, Number(through ?? log.end) + 1);
      return { log, end, count: end === log.end ? log.count : log.countBetween(0, end) };
    });
    for (const { log, end } of ends.filter((kindLog) => kindLog.count > 0)) {
      // Trimming goes in steps. Wait for the last, so that the count and the cap are true on return.
      do await this.#flushOrKeep(log, log.trim(end));
      while (log.sweeping);
    }
    return ends.reduce((total, { count }) => total + count, 0);
  }

  /** A removal that is reported as refused must not happen later. */
  #flushOrKeep(log: DurableLog, removal: Promise<void>): Promise<void> {
    this.#store.hurry();
    return removal.catch((error) => {
      log.cancelRemovals();
      throw error;
    });
  }

  #logOf(id: string): DurableLog | undefined {
    if (!/^\d{1,16}$/.test(id)) return undefined;
    for (const { log } of this.#kindLogs.values()) if (log.count > 0 && log.has(Number(id))) return log;
    return undefined;
  }

  #ranges({ since, before, through }: DeadLetterFilter): SequenceRange[] {
    const end = Number(through ?? Number.POSITIVE_INFINITY) + 1;
    return this.#sequence
      .ranges(since, before)
      .flatMap(([from, until]) => (from < end ? [[from, Math.min(until, end)] as const] : []));
  }

  #logs(filter: DeadLetterFilter): DurableLog[] {
    return this.#matching(filter).map(({ log }) => log);
  }

  #matching({ route_id, sender_id, queue, category, error_code }: DeadLetterFilter): KindLog[] {
    const wanted = [route_id, sender_id, queue, category, error_code];
    return [...this.#kindLogs.values()].filter(({ kind }) =>
      wanted.every((value, index) => value === undefined || value === kind[index]),
    );
  }

  #kindLog(kind: Kind): KindLog {
    const name = PREFIX + JSON.stringify(kind);
    let kindLog = this.#kindLogs.get(name);
    if (kindLog) return kindLog;
    kindLog = { kind, log: this.#store.log(name) };
    this.#kindLogs.set(name, kindLog);
    const owner = ownerOf(kind);
    const cap = this.#owners.get(owner) ?? new LogCap(`the dead letters of ${owner}`, 'dlq', this.#log, this.#metrics);
    this.#owners.set(owner, cap);
    cap.cover(kindLog.log);
    if (kind[3] === 'outage') for (const watcher of this.#outageWatchers) watcher(kind[1], kindLog.log);
    return kindLog;
  }
}
