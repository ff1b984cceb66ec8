import type { Logger } from 'pino';
import type { Metrics } from '../core/metrics.ts';
import { type Cap, LogCap } from '../store/log-cap.ts';
import type { DurableLog, Store } from '../store/store.ts';
import type { OutboxCap } from './model.ts';

export const OUTBOX_PREFIX = 'outbox/';

/** The rest of the disk is for the store's own overhead, dead letters, history and updates. */
const DISK_SHARE = 0.25;
/** The store never shrinks, and is read whole after a crash. */
const MOST_DEFAULT_BYTES = 2 * 2 ** 30;
const LEAST_DEFAULT_BYTES = 2 ** 20;
/** The rate of growth is taken over the last one or two of these. */
const RATE_SPAN_MS = 300_000;
const LEAST_RATE_SPAN_MS = 1000;
const WARN_AT_SHARE = 0.5;
/** Even a healthy outbox grows for a while, as when it gathers a batch. */
const WARN_SOON_AT_SHARE = 0.01;
const WARN_SECONDS_LEFT = 86_400;
/** A shorter burst says little about the next day. */
const WARN_AFTER_MS = 60_000;

/** The cap of each of this many outboxes, where the config names none. It does not change as they fill. */
export function defaultOutboxBytes(disk: { fileBytes: number; freeBytes: number }, outboxes: number): number {
  const share = ((disk.freeBytes + disk.fileBytes) * DISK_SHARE) / Math.max(outboxes, 1);
  return Math.max(LEAST_DEFAULT_BYTES, Math.min(Math.floor(share), MOST_DEFAULT_BYTES));
}

export interface OutboxFill {
  bytes: number;
  max_bytes: number;
  /** Until it is full at the present rate. Undefined unless it is growing. */
  seconds_left: number | undefined;
  /** It is time to tell the operator. */
  filling: boolean;
}

interface Sample {
  readonly at: number;
  readonly bytes: number;
  readonly count: number;
}

/** The stored messages of one sender, their cap, and how fast they near it. */
export class Outbox {
  readonly log: DurableLog;
  readonly #store: Store;
  readonly #logCap: LogCap;
  #cap: Cap = { max_bytes: MOST_DEFAULT_BYTES, on_full: 'refuse' };
  #older: Sample;
  #newer: Sample;

  constructor(senderId: string, store: Store, log: Logger, metrics: Metrics) {
    this.log = store.log(OUTBOX_PREFIX + senderId);
    this.#store = store;
    this.#logCap = new LogCap(`the outbox of sender ${senderId}`, 'outbox', log, metrics);
    this.#logCap.cover(this.log);
    this.#older = this.#newer = this.#sample();
    metrics.gauge('outbox_messages', 'Messages waiting in the outbox of a sender.', () => this.log.count);
    metrics.gauge('outbox_bytes', 'Bytes waiting in the outbox of a sender.', () => this.log.bytes);
    metrics.gauge('outbox_max_bytes', 'The cap on the outbox of a sender.', () => this.#cap.max_bytes);
  }

  /** Fills in what the config leaves open. Routes may differ in their caps, and the last one is reported. */
  adopt(cap: OutboxCap, defaultBytes: number): Cap {
    this.#cap = { ...cap, max_bytes: cap.max_bytes ?? defaultBytes };
    return this.#cap;
  }

  append(record: Buffer, cap: Cap): Promise<void> {
    if (this.log.count === 0) this.#older = this.#newer = this.#sample();
    return this.#logCap.append(this.log, record, cap);
  }

  /** The rate stays current as long as this is called now and then. */
  fill(): OutboxFill {
    const now = this.#sample();
    if (now.at - this.#newer.at >= RATE_SPAN_MS) [this.#older, this.#newer] = [this.#newer, now];
    const { max_bytes, max_count = Number.POSITIVE_INFINITY } = this.#cap;
    const span = now.at - this.#older.at;
    const seconds_left =
      span >= LEAST_RATE_SPAN_MS && now.bytes > this.#older.bytes ? this.#secondsLeft(now) : undefined;
    const soon = span >= WARN_AFTER_MS && seconds_left !== undefined && seconds_left < WARN_SECONDS_LEFT;
    const share = Math.max(now.bytes / max_bytes, now.count / max_count);
    return { bytes: now.bytes, max_bytes, seconds_left, filling: share >= (soon ? WARN_SOON_AT_SHARE : WARN_AT_SHARE) };
  }

  #secondsLeft(now: Sample): number {
    const { max_bytes, max_count = Number.POSITIVE_INFINITY } = this.#cap;
    const older = this.#older;
    const { freeBytes, fileBytes } = this.#store.status();
    const room = Math.min(max_bytes, freeBytes + fileBytes) - now.bytes;
    const spans = Math.min(
      room / (now.bytes - older.bytes),
      (max_count - now.count) / Math.max(now.count - older.count, 1),
    );
    return Math.max(0, Math.round((spans * (now.at - older.at)) / 1000));
  }

  #sample(): Sample {
    return { at: performance.now(), bytes: this.log.bytes, count: this.log.count };
  }
}
