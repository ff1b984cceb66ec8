import type { Logger } from 'pino';
import type { Metrics } from '../core/metrics.ts';
import type { ThrottledLog } from '../platform/log.ts';
import type { DeadLetters } from '../store/dead-letters.ts';
import type { Store, Table } from '../store/store.ts';
import type { QueuesConfig } from './config.ts';
import type { GroupRecord } from './stored.ts';

/** The settings in force for one queue. */
export type QueuePolicy = Omit<QueuesConfig, 'declare' | 'max_queues' | 'max_total_bytes'>;

export interface QueueServices {
  readonly store: Store;
  readonly deadLetters: DeadLetters;
  readonly log: Logger;
  readonly metrics: Metrics;
}

/** What all queues share. */
export interface QueueContext extends QueueServices {
  readonly groupRecords: Table<GroupRecord>;
  readonly warnings: ThrottledLog;
  /** Takes bytes from what all queues may store together, or throws StoreFullError. */
  reserve(bytes: number): void;
}
