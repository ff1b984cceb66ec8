import { backoffDelay } from '../core/backoff.ts';
import { RejectedError } from '../core/errors.ts';
import type { Counter, Metrics } from '../core/metrics.ts';
import type { DurableLog } from '../store/store.ts';
import type { QueueContext, QueuePolicy } from './context.ts';
import { DeadLetterWriter } from './dead-letter-writer.ts';
import { GroupProgress, type Offer } from './group-progress.ts';
import type { Entry } from './lease.ts';
import { type Consumer, Member, type MemberGroup } from './member.ts';
import type { GroupRecord, Position, QueuedMessage } from './stored.ts';

const MAX_MEMBERS = 1000;
/** How much is handled before other work gets a turn. */
const TURN_MESSAGES = 512;
const TURN_BYTES = 4 << 20;

/** A named group stays until it is removed. One named by an MQTT client id ends with its session or connection. */
export type Lifetime = 'named' | 'session' | 'connection';

/** A queue, as its groups see it. */
export interface GroupQueue {
  readonly name: string;
  readonly topic: string;
  readonly context: QueueContext;
  readonly log: DurableLog;
  readonly metrics: Metrics;
  readonly policy: QueuePolicy;
  checkpointSoon(): void;
  removeGroup(group: Group): Promise<void>;
}

/** Shares one queue's messages among members, and decides what becomes of a delivery that fails. */
export class Group implements MemberGroup {
  readonly queue: GroupQueue;
  readonly name: string;
  readonly progress: GroupProgress;
  readonly members: Member[] = [];
  uncertainBefore = 0;
  lifetime: Lifetime;
  inFlight = 0;
  unsaved = false;
  readonly #metrics: Metrics;
  readonly #counters: Record<'acknowledged' | 'retried' | 'dead' | 'expired', Counter>;
  readonly #deadLetters: DeadLetterWriter;
  #turn = 0;
  #waking = false;
  /**
   * Messages with one key go out one at a time, so any wait after an acknowledgement slows them all. Once in each turn of
   * the event loop, the next one is therefore dispatched at once.
   */
  #earlyDispatch: 'unused' | 'due' | 'barred' = 'unused';
  #closed = false;

  constructor(queue: GroupQueue, name: string, lifetime: Lifetime, position: Position) {
    this.queue = queue;
    this.name = name;
    this.lifetime = lifetime;
    this.progress = new GroupProgress(queue.log, position);
    this.#deadLetters = new DeadLetterWriter(this, (entry, written) => {
      if (written) this.#counters.dead.value++;
      this.#settle(entry);
    });
    const metrics = queue.metrics.child({ group: name });
    metrics.gauge('queue_group_lag', 'Messages that the group has not settled.', () => this.progress.size);
    metrics.gauge('queue_group_in_flight', 'Messages that members hold.', () => this.inFlight);
    metrics.gauge('queue_group_members', 'Consumers in the group.', () => this.members.length);
    this.#counters = {
      acknowledged: metrics.counter('queue_acknowledged_total', 'Messages that the group acknowledged.'),
      retried: metrics.counter('queue_retried_total', 'Deliveries taken back to be made again.'),
      dead: metrics.counter('queue_dead_letters_total', 'Messages that the group gave up.'),
      expired: metrics.counter('queue_expired_total', 'Messages that expired before the group got to them.'),
    };
    this.#metrics = metrics;
  }

  get policy(): QueuePolicy {
    return this.queue.policy;
  }

  /** Messages that the group has not settled and no member holds. */
  get waiting(): number {
    return Math.max(0, this.progress.size - this.inFlight);
  }

  /** A redriven dead letter is for the group that gave it up, and no other. */
  isFor({ note }: QueuedMessage): boolean {
    return note?.group === undefined || note.group === this.name;
  }

  /** A member that takes messages only by `pull`. */
  pullingMember(consumer: Consumer): Member {
    return new Member(this, consumer);
  }

  /** Nothing is delivered before the next turn of the event loop. */
  join(consumer: Consumer): Member {
    if (this.members.length >= MAX_MEMBERS && !consumer.trusted) {
      throw new RejectedError('limit', `the group "${this.name}" already has ${MAX_MEMBERS} members`);
    }
    const member = new Member(this, consumer);
    this.members.push(member);
    this.#earlyDispatch = 'barred';
    this.wake();
    return member;
  }

  remove(member: Member): void {
    const index = this.members.indexOf(member);
    if (index >= 0) this.members.splice(index, 1);
    this.wake();
  }

  /** Delivers one message now, if there is one, whatever room the member has. */
  pull(member: Member): boolean {
    for (let offer = this.#next(); offer; offer = this.#next()) {
      if (offer === 'passed') continue;
      member.give(offer);
      return true;
    }
    return false;
  }

  wake(): void {
    if (this.#waking || this.members.length === 0) return;
    this.#waking = true;
    setImmediate(() => {
      this.#waking = false;
      // Some members answer as they are given a message.
      this.#earlyDispatch = 'barred';
      this.#dispatch();
      this.#earlyDispatch = 'unused';
    });
  }

  acknowledge(entry: Entry): void {
    const freesKey = entry.successor !== undefined;
    this.#counters.acknowledged.value++;
    this.#settle(entry);
    if (!freesKey || !this.#waking || this.#earlyDispatch !== 'unused') return;
    this.#earlyDispatch = 'due';
    process.nextTick(() => this.#earlyDispatch === 'due' && this.#dispatch());
  }

  /** Untried deliveries get the same delay as the failed ones, so that those taken back together keep their order. */
  retry(failed: Entry[], untried: Entry[], reason: string): void {
    if (this.#closed) return;
    const { max_deliveries, retry_delay, max_retry_delay } = this.policy;
    const again = untried.filter((entry) => !entry.settled);
    let failures = 1;
    for (const entry of failed) {
      if (entry.settled) continue;
      if (++entry.failures >= max_deliveries) {
        this.deadLetter(entry, 'max_deliveries', `${entry.failures} deliveries failed; the last: ${reason}`);
      } else {
        again.push(entry);
        failures = Math.max(failures, entry.failures);
      }
    }
    const backoff = { initial_interval: retry_delay, max_interval: max_retry_delay, multiplier: 2, jitter: 0 };
    const delay = backoffDelay(backoff, failures);
    for (const entry of again.sort((a, b) => a.sequence - b.sequence)) {
      this.#counters.retried.value++;
      entry.timer = setTimeout(() => this.#offerAgain(entry), delay).unref();
    }
    if (again.length > 0) this.changed();
    this.wake();
  }

  deadLetter(entry: Entry, code: string, reason: string): void {
    if (this.#closed || entry.settled) return;
    clearTimeout(entry.timer);
    entry.withdrawn = true;
    this.#deadLetters.add({ entry, code, reason });
  }

  skipTo(sequence: number): void {
    this.progress.skipTo(sequence);
    this.changed();
    this.wake();
  }

  changed(): void {
    if (this.unsaved || this.#closed) return;
    this.unsaved = true;
    this.queue.checkpointSoon();
  }

  record(): GroupRecord {
    const record = { queue: this.queue.name, group: this.name, ...this.progress.position() };
    return this.lifetime === 'session' ? { ...record, session: true } : record;
  }

  close(): void {
    this.#closed = true;
    this.progress.close();
    this.#deadLetters.close();
    this.#metrics.dispose();
  }

  #settle(entry: Entry): void {
    this.progress.settle(entry);
    this.changed();
    this.wake();
  }

  #offerAgain(entry: Entry): void {
    this.progress.offerAgain(entry);
    this.wake();
  }

  #next(): Offer | 'passed' | undefined {
    const offer = this.#closed ? undefined : this.progress.next();
    if (typeof offer !== 'object') return offer;
    if (offer.stored.message.expired) this.#counters.expired.value++;
    else if (this.isFor(offer.stored)) return offer;
    this.#settle(offer.entry);
    return 'passed';
  }

  #dispatch(): void {
    const now = performance.now();
    const responsive = this.members.filter((member) => member.stalledUntil <= now);
    const members = responsive.length > 0 ? responsive : [...this.members];
    let full = 0;
    const readUntil = this.progress.bytesRead + TURN_BYTES;
    for (let handled = 0; handled < TURN_MESSAGES && this.progress.bytesRead < readUntil; ) {
      const member = members[this.#turn % members.length];
      if (!member || full === members.length) return;
      if (!member.consumer.hasRoom(member.held)) {
        this.#turn++;
        full++;
        continue;
      }
      const offer = this.#next();
      if (!offer) return;
      handled++;
      if (offer === 'passed') continue;
      this.#turn++;
      full = 0;
      member.give(offer);
    }
    this.wake();
  }
}
