import type { Logger } from 'pino';
import type { Counter, Metrics } from '../core/metrics.ts';
import { ignore } from '../core/waiting.ts';
import { type ThrottledLog, throttled } from '../system/log.ts';
import { refuse } from './committer.ts';
import type { DurableLog } from './durable-log.ts';
import { mergeLogs } from './log-merge.ts';

/** `drop_oldest` frees a little more than it must, so that it runs once a commit and not once a message. */
const DROP_SHARE = 0.01;

export interface Cap {
  max_bytes: number;
  max_count?: number | undefined;
  on_full: 'refuse' | 'drop_oldest';
}

/** One cap over one or more logs. */
export class LogCap {
  readonly #what: string;
  readonly #logs: DurableLog[] = [];
  readonly #warnings: ThrottledLog;
  readonly #refused: Counter;
  readonly #dropped: Counter;
  #dropping = false;

  constructor(what: string, store: string, log: Logger, metrics: Metrics) {
    this.#what = what;
    this.#warnings = throttled(log);
    this.#refused = metrics.counter('store_refused_total', 'Messages refused by a store at its cap.', { store });
    this.#dropped = metrics.counter('store_dropped_total', 'Old messages dropped by on_full: drop_oldest.', { store });
  }

  cover(log: DurableLog): void {
    this.#logs.push(log);
  }

  append(log: DurableLog, record: Buffer, cap: Cap, sequence?: number): Promise<void> {
    let bytes = record.length;
    let count = 1;
    for (const covered of this.#logs) {
      bytes += covered.bytes;
      count += covered.count;
    }
    const excessBytes = bytes - cap.max_bytes;
    const excessCount = count - (cap.max_count ?? count);
    if (excessBytes <= 0 && excessCount <= 0) return log.append(record, sequence);

    const limit = excessBytes > 0 ? `${cap.max_bytes} bytes` : `${cap.max_count} messages`;
    const cause = `no room in ${this.#what}: the cap is ${limit}`;
    if (cap.on_full === 'drop_oldest' && record.length <= cap.max_bytes) {
      this.#warnings.warn('drop', { cause }, 'dropping the oldest stored messages');
      this.#dropOldest(excessBytes > 0 ? excessBytes + cap.max_bytes * DROP_SHARE : 0, excessCount);
      return log.append(record, sequence);
    }
    this.#refused.value++;
    this.#warnings.warn('refuse', { cause }, 'a store is full: messages are not being acknowledged');
    return refuse(cause);
  }

  #dropOldest(bytes: number, count: number): void {
    if (this.#dropping) return;
    let before = 0;
    let droppedBytes = 0;
    let dropped = 0;
    for (const { sequence, record } of mergeLogs(this.#logs, 0)) {
      before = sequence + 1;
      droppedBytes += record.length;
      if (++dropped >= count && droppedBytes >= bytes) break;
    }
    this.#dropped.value += dropped;
    this.#dropping = true;
    Promise.all(this.#logs.map((log) => log.trim(before)))
      .catch(ignore)
      .finally(() => {
        this.#dropping = false;
      });
  }
}
