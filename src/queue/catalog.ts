import { OutageError, RejectedError, StoreFullError } from '../core/errors.ts';
import { ignore } from '../core/waiting.ts';
import { throttled } from '../platform/log.ts';
import { reportAtCap } from '../store/log-cap.ts';
import type { QueuesConfig } from './config.ts';
import type { QueueContext, QueuePolicy, QueueServices } from './context.ts';
import type { Group } from './group.ts';
import { QUEUE_PREFIX, queueNameOf, queueNameProblem, reservedNameProblem } from './names.ts';
import { Queue } from './queue.ts';
import type { GroupRecord } from './stored.ts';

/** Every queue, by name, and the caps on them together. */
export class QueueCatalog {
  readonly context: QueueContext;
  readonly #queues = new Map<string, Queue>();
  #config: QueuesConfig;
  /** A lower bound on what is left of `max_total_bytes`. It is counted again only when it runs out. */
  #headroom = 0;
  #unmetBytes = 0;
  #closed = false;

  constructor(services: QueueServices, config: QueuesConfig) {
    reportAtCap(services.metrics, 'the queues together', () => this.#unmetBytes > Math.max(0, this.#room()));
    this.context = {
      ...services,
      groupRecords: services.store.table<GroupRecord>('queue-groups'),
      warnings: throttled(services.log),
      reserve: (bytes) => this.#reserve(bytes),
    };
    this.#config = config;
    for (const logName of services.store.logNames(QUEUE_PREFIX)) this.#open(queueNameOf(logName));
    for (const record of this.context.groupRecords.values()) this.#open(record.queue).restoreGroup(record);
    this.configure(config);
  }

  configure(config: QueuesConfig): void {
    this.#config = config;
    this.#headroom = 0;
    for (const queue of this.#queues.values()) queue.policy = this.#policyOf(queue.name);
    for (const { name, groups } of config.declare) {
      this.#open(name);
      for (const group of groups) this.ensureGroup(name, group);
    }
  }

  /** For a group that the config names. `max_queues` and `max_groups` do not apply to it. */
  ensureGroup(queueName: string, name: string): Group {
    const queue = this.#open(queueName);
    return queue.groups.has(name) ? queue.group(name) : queue.addGroup(name, 'named');
  }

  all(): Queue[] {
    return [...this.#queues.values()];
  }

  find(name: string): Queue | undefined {
    return this.#queues.get(name);
  }

  /** Finds or creates a queue. Keep the name, not the queue: one with no group and no message may be dropped. */
  queue(name: string): Queue {
    if (this.#closed) throw new OutageError('the gateway is stopping');
    const existing = this.#queues.get(name);
    if (existing) return existing;
    const problem = queueNameProblem(name) ?? reservedNameProblem(name);
    if (problem) throw new RejectedError('bad_name', problem);
    const { max_queues } = this.#config;
    if (this.#queues.size >= max_queues) this.#dropUnused();
    if (this.#queues.size >= max_queues) {
      throw new RejectedError('limit', `there are already ${max_queues} queues (queues.max_queues)`);
    }
    const queue = this.#open(name);
    // Stores the log's name, so that a queue which is still empty survives a restart.
    queue.log.trim(0);
    return queue;
  }

  /** Whether the config declares this queue or, if one is named, this group of it. */
  declares(name: string, group?: string): boolean {
    const declared = this.#declaration(name);
    return declared !== undefined && (group === undefined || declared.groups.includes(group));
  }

  async delete(queue: Queue): Promise<void> {
    const removals = [...queue.groups.values()].map((group) => queue.removeGroup(group));
    this.#queues.delete(queue.name);
    queue.close();
    await Promise.all([...removals, queue.log.destroy()]);
  }

  close(): void {
    this.#closed = true;
    for (const queue of this.#queues.values()) queue.close();
  }

  #declaration(name: string): QueuesConfig['declare'][number] | undefined {
    return this.#config.declare.find((declared) => declared.name === name);
  }

  #policyOf(name: string): QueuePolicy {
    return Object.assign({}, this.#config, this.#declaration(name));
  }

  #open(name: string): Queue {
    let queue = this.#queues.get(name);
    if (!queue) {
      queue = new Queue(name, this.#policyOf(name), this.context);
      this.#queues.set(name, queue);
    }
    return queue;
  }

  #dropUnused(): void {
    for (const queue of this.#queues.values()) {
      if (queue.groups.size === 0 && queue.log.count === 0 && !this.declares(queue.name))
        this.delete(queue).catch(ignore);
    }
  }

  #room(): number {
    return [...this.#queues.values()].reduce((room, { log }) => room - log.bytes, this.#config.max_total_bytes);
  }

  #reserve(bytes: number): void {
    const { max_total_bytes } = this.#config;
    if (bytes > this.#headroom) this.#headroom = this.#room();
    if (bytes > this.#headroom) {
      const cause = `no room in the queues: together they may hold ${max_total_bytes} bytes (queues.max_total_bytes)`;
      this.context.warnings.warn('total', { cause }, 'the queues are full: messages are not being acknowledged');
      this.#unmetBytes = bytes;
      throw new StoreFullError(cause);
    }
    this.#unmetBytes = 0;
    this.#headroom -= bytes;
  }
}
