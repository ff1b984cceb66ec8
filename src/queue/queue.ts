import { describeError, OutageError, RejectedError } from '../core/errors.ts';
import { PARTITION_KEY } from '../core/identity.ts';
import type { Message } from '../core/message.ts';
import type { Counter, Metrics } from '../core/metrics.ts';
import { LogCap } from '../store/log-cap.ts';
import { encodeMessage } from '../store/message-codec.ts';
import type { DurableLog } from '../store/store.ts';
import type { QueueContext, QueuePolicy } from './context.ts';
import { Group, type Lifetime } from './group.ts';
import { groupNameProblem, QUEUE_PREFIX } from './names.ts';
import type { GroupRecord, Note, Position } from './stored.ts';

/** Settlements are saved together, to spare the flash. A power cut repeats the deliveries of at most this long. */
const CHECKPOINT_MS = 500;
/** A queue that is filling up frees its room sooner. */
const CROWDED_CHECKPOINT_MS = 20;
const MAX_PARTITION_KEY_LENGTH = 256;

/** One durable log and the groups that read it. */
export class Queue {
  readonly name: string;
  /** The name with its prefix, as access rules and MQTT clients know it. */
  readonly topic: string;
  readonly context: QueueContext;
  readonly log: DurableLog;
  readonly metrics: Metrics;
  readonly groups = new Map<string, Group>();
  policy: QueuePolicy;
  closed = false;
  readonly #published: Counter;
  readonly #cap: LogCap;
  readonly #stopWatching: () => void;
  /** Everything before this is gone, even if the store has yet to flush that. */
  #head = 0;
  #lastCommit: Promise<void> | undefined;
  #checkpointTimer: NodeJS.Timeout | undefined;

  constructor(name: string, policy: QueuePolicy, context: QueueContext) {
    this.name = name;
    this.topic = QUEUE_PREFIX + name;
    this.policy = policy;
    this.context = context;
    this.log = context.store.log(this.topic);
    this.#stopWatching = this.log.onFlush(() => {
      for (const group of this.groups.values()) group.wake();
    });
    const metrics = context.metrics.child({ queue: name });
    metrics.gauge('queue_depth', 'Messages that the queue holds.', () => this.depth);
    metrics.gauge('queue_bytes', 'Bytes that the queue holds.', () => this.log.bytes);
    this.#published = metrics.counter('queue_published_total', 'Messages that the queue took.');
    this.#cap = new LogCap(`the queue "${name}"`, 'queue', context.log, metrics);
    this.#cap.cover(this.log);
    this.metrics = metrics;
  }

  /** The messages held, less those that every group has settled since the last checkpoint. */
  get depth(): number {
    return Math.min(this.log.count, this.log.end - Math.max(this.#head, this.groups.size > 0 ? this.#floor() : 0));
  }

  /** Resolves once the message is on disk. A refusal may be thrown or be the promise's. */
  publish(message: Message, note?: Note): Promise<void> {
    if (this.closed) throw new OutageError(`the queue "${this.name}" is closed`);
    if ((message.headers[PARTITION_KEY]?.length ?? 0) > MAX_PARTITION_KEY_LENGTH) {
      throw new RejectedError('bad_key', `a ${PARTITION_KEY} has at most ${MAX_PARTITION_KEY_LENGTH} characters`);
    }
    const record = encodeMessage(message, note);
    this.context.reserve(record.length);
    const { end } = this.log;
    const stored = this.#cap.append(this.log, record, this.policy);
    this.#published.value += this.log.end - end;
    // Trim with each new commit. A message that is settled promptly is then removed before it is ever written to LMDB.
    if (stored !== this.#lastCommit) this.#trimSettled();
    this.#lastCommit = stored;
    return stored;
  }

  /** Finds or creates a group. A new one starts at the oldest message held. */
  group(name: string, lifetime: Lifetime = 'named'): Group {
    const existing = this.groups.get(name);
    if (existing) {
      // Once anyone asks for a group by name, it no longer ends with one client.
      if (lifetime === 'named' && existing.lifetime !== 'named') {
        existing.lifetime = lifetime;
        this.#save(existing);
      }
      return existing;
    }
    const problem = groupNameProblem(name);
    if (problem) throw new RejectedError('bad_name', problem);
    if (this.groups.size >= this.policy.max_groups) {
      const limit = `${this.policy.max_groups} groups (queues.max_groups)`;
      throw new RejectedError('limit', `the queue "${this.name}" already has ${limit}`);
    }
    return this.addGroup(name, lifetime);
  }

  addGroup(name: string, lifetime: Lifetime): Group {
    this.checkpoint();
    const group = this.#open(name, lifetime, { cursor: this.#oldest(), open: [] });
    this.#save(group);
    return group;
  }

  restoreGroup(record: GroupRecord): void {
    const group = this.#open(record.group, record.session ? 'session' : 'named', record);
    group.uncertainBefore = this.log.end;
    // A log that was deleted and made again counts from 0, and the old cursor would skip its new messages.
    if (record.cursor > this.log.end) this.#save(group);
  }

  async removeGroup(group: Group): Promise<void> {
    if (this.closed || this.groups.get(group.name) !== group) return;
    // What the last group has settled goes; the rest is kept for the next.
    this.checkpoint();
    this.groups.delete(group.name);
    group.close();
    this.checkpoint();
    if (group.lifetime !== 'connection') await this.context.groupRecords.remove(this.#keyOf(group));
  }

  /** Discards the messages before this offset, for every group, and returns how many messages that was. */
  async purge(before = Number.POSITIVE_INFINITY): Promise<number> {
    const { depth } = this;
    const end = Math.min(before, this.log.flushedEnd);
    for (const group of this.groups.values()) group.skipTo(end);
    this.checkpoint();
    this.#trim(end);
    const discarded = depth - this.depth;
    await this.context.store.settle();
    return discarded;
  }

  /** As `purge`, for one group. The others keep their messages. */
  async clearGroup(group: Group, before = Number.POSITIVE_INFINITY): Promise<number> {
    const end = Math.min(before, this.log.flushedEnd);
    const discarded = group.progress.countBefore(end);
    group.skipTo(end);
    this.checkpoint();
    await this.context.store.settle();
    return discarded;
  }

  checkpointSoon(): void {
    const delay = this.log.bytes * 2 > this.policy.max_bytes ? CROWDED_CHECKPOINT_MS : CHECKPOINT_MS;
    this.#checkpointTimer ??= setTimeout(() => this.checkpoint(), delay).unref();
  }

  /** Saves the groups' positions and frees what all of them have settled, in one commit. */
  checkpoint(): void {
    clearTimeout(this.#checkpointTimer);
    this.#checkpointTimer = undefined;
    for (const group of this.groups.values()) if (group.unsaved) this.#save(group);
    this.#trimSettled();
  }

  close(): void {
    this.checkpoint();
    this.closed = true;
    for (const group of this.groups.values()) group.close();
    this.#stopWatching();
    this.metrics.dispose();
  }

  #open(name: string, lifetime: Lifetime, position: Position): Group {
    const group = new Group(this, name, lifetime, position);
    this.groups.set(name, group);
    return group;
  }

  #floor(): number {
    let floor = this.log.flushedEnd;
    for (const group of this.groups.values()) floor = Math.min(floor, group.progress.floor);
    return floor;
  }

  #oldest(): number {
    return this.log.read(this.#head, 1)[0]?.sequence ?? this.log.flushedEnd;
  }

  #keyOf(group: Group): string {
    return JSON.stringify([this.name, group.name]);
  }

  #save(group: Group): void {
    group.unsaved = false;
    if (group.lifetime === 'connection') return;
    this.context.groupRecords.put(this.#keyOf(group), group.record()).catch((error: unknown) => {
      const fields = { queue: this.name, group: group.name, cause: describeError(error) };
      this.context.warnings.warn('save', fields, 'cannot save the position of a group');
      group.changed();
    });
  }

  #trimSettled(): void {
    if (this.groups.size > 0) this.#trim(this.#floor());
  }

  #trim(before: number): void {
    if (before <= this.#head) return;
    this.#head = before;
    this.log.trim(before);
  }
}
