import type { Logger } from 'pino';
import type { Counter, Metrics } from '../core/metrics.ts';
import { type ThrottledLog, throttled } from '../platform/log.ts';
import { refuse } from './committer.ts';
import type { DurableLog } from './durable-log.ts';
import { mergeLogs } from './log-merge.ts';

/** `drop_oldest` frees a little more than it must, so that it runs once a commit and not once a message. */
const DROP_SHARE = 0.01;
/** The most that one drop frees, so that a much lower cap does not block the event loop. */
const MAX_DROPPED_BYTES = 16 << 20;

export interface Cap {
  max_bytes: number;
  max_count?: number | undefined;
  on_full: 'refuse' | 'drop_oldest';
  /** The config says `on_full: refuse` in so many words. See `StoreFullError.strict`. */
  strict?: boolean | undefined;
}

const AT_CAP = 'store_at_cap';

export function reportAtCap(metrics: Metrics, what: string, refusing: () => boolean): void {
  metrics.gauge(
    AT_CAP,
    '1 while a store has refused a message and still has no room for it.',
    () => Number(refusing()),
    { what },
  );
}

/** What each store that is refusing messages is, such as `the outbox of sender x`. */
export function storesAtCap(metrics: Metrics): string[] {
  return [...metrics.collect()].flatMap((series) =>
    series.name === AT_CAP && series.value ? (series.labels.what ?? []) : [],
  );
}

/** One cap over one or more logs. */
export class LogCap {
  readonly #what: string;
  readonly #logs: DurableLog[] = [];
  readonly #warnings: ThrottledLog;
  readonly #refused: Counter;
  readonly #dropped: Counter;
  /** The latest refusal, until an append succeeds. */
  #lastRefused: { bytes: number; cap: Cap } | undefined;

  constructor(what: string, store: string, log: Logger, metrics: Metrics) {
    this.#what = what;
    this.#warnings = throttled(log);
    this.#refused = metrics.counter('store_refused_total', 'Messages refused by a store at its cap.', { store });
    this.#dropped = metrics.counter('store_dropped_total', 'Old messages dropped by on_full: drop_oldest.', { store });
    reportAtCap(
      metrics,
      what,
      () =>
        this.#lastRefused !== undefined &&
        this.#excess(this.#lastRefused.bytes, this.#lastRefused.cap).some((excess) => excess > 0),
    );
  }

  cover(log: DurableLog): void {
    this.#logs.push(log);
  }

  append(log: DurableLog, record: Buffer, cap: Cap, sequence?: number): Promise<void> {
    const [excessBytes, excessCount] = this.#excess(record.length, cap);
    this.#lastRefused = undefined;
    if (excessBytes <= 0 && excessCount <= 0) return log.append(record, sequence);

    const limit = excessBytes > 0 ? `${cap.max_bytes} bytes` : `${cap.max_count} messages`;
    const cause = `no room in ${this.#what}: the cap is ${limit}`;
    if (cap.on_full === 'drop_oldest' && record.length <= cap.max_bytes) {
      this.#warnings.warn('drop', { cause }, 'dropping the oldest stored messages');
      this.#dropOldest(excessBytes > 0 ? excessBytes + cap.max_bytes * DROP_SHARE : 0, excessCount);
      return log.append(record, sequence);
    }
    this.#refused.value++;
    this.#lastRefused = { bytes: Math.min(record.length, cap.max_bytes), cap };
    this.#warnings.warn('refuse', { cause }, 'a store is full: messages are not being acknowledged');
    return refuse(cause, cap.strict);
  }

  #excess(addedBytes: number, cap: Cap): [bytes: number, count: number] {
    let bytes = addedBytes;
    let count = 1;
    for (const covered of this.#logs) {
      bytes += covered.bytes;
      count += covered.count;
    }
    return [bytes - cap.max_bytes, count - (cap.max_count ?? count)];
  }

  #dropOldest(bytes: number, count: number): void {
    // The excess still counts what was dropped last time.
    if (this.#logs.some((log) => log.sweeping)) return;
    let before = 0;
    let droppedBytes = 0;
    let dropped = 0;
    for (const { sequence, record } of mergeLogs(this.#logs, 0)) {
      before = sequence + 1;
      droppedBytes += record.length;
      if (++dropped >= count && droppedBytes >= Math.min(bytes, MAX_DROPPED_BYTES)) break;
    }
    this.#dropped.value += dropped;
    for (const log of this.#logs) log.trim(before);
  }
}
