import { backoffDelay } from '../core/backoff.ts';
import type { Pending, Sender } from '../core/contracts.ts';
import { describeError, NoRoomError, OutageError, RejectedError, StoreFullError } from '../core/errors.ts';
import type { Link } from '../core/link.ts';
import type { Counter } from '../core/metrics.ts';
import { ignore } from '../core/waiting.ts';
import { HeldJob, type Job } from './job.ts';
import { type Cause, EXPIRED, type GiveUpServices, giveUp, type Outgoing } from './outgoing.ts';
import { withTrueSince } from './payload-times.ts';

const SWEEP_INTERVAL_MS = 100;
/** However little patience a message has, a send that is under way gets this long. */
const LEAST_ANSWER_MS = 1000;
const SENDER_REMOVED: Cause = {
  category: 'outage',
  code: 'SENDER_REMOVED',
  reason: 'the config no longer has this sender',
};

interface Outage {
  readonly since: number;
  cause: string;
  probes: number;
  probeAt: number;
}

/**
 * Gets messages to one sender, in order. In an outage it holds them and probes with the oldest. Each message ends
 * delivered or given up on, or else its promise rejects and the source keeps it.
 */
export class RetryingSender {
  readonly senderId: string;
  /** Called when an outage ends. */
  onRecovery: () => void = ignore;
  /** Its sender is gone, and the operator wants what waits for it as dead letters. */
  abandoned = false;
  readonly #services: GiveUpServices;
  readonly #sent: Counter;
  readonly #retries: Counter;
  readonly #jobs = new Set<Job>();
  #sender: Sender | undefined;
  #outage: Outage | undefined;
  #sweeper: NodeJS.Timeout | undefined;
  #lastDelivery = 0;
  #stopping = false;

  constructor(senderId: string, services: GiveUpServices) {
    const { metrics } = services;
    this.senderId = senderId;
    this.#services = services;
    this.#sent = metrics.counter('sender_messages_total', 'Messages that a sender has delivered.');
    this.#retries = metrics.counter('sender_retries_total', 'Sends that were tried again.');
  }

  get sender(): Sender | undefined {
    return this.#sender;
  }

  /** Why the sender is taking nothing, if it is not. */
  get outage(): string | undefined {
    return this.#outage?.cause;
  }

  get held(): number {
    return this.#jobs.size;
  }

  /** Those of them that are in no store. */
  get heldInMemory(): number {
    let count = 0;
    for (const job of this.#jobs) if (!job.stored) count++;
    return count;
  }

  /** With no sender, since the config no longer has it, stored messages stay stored and the rest become dead letters. */
  use(sender: Sender | undefined, link: Link | undefined): void {
    this.#sender = sender;
    if (sender) this.abandoned = false;
    link?.watch(() => link.state === 'up' && this.retryNow());
    this.retryNow();
  }

  /** Never throws. A sender that takes the message at once costs no job and no promise. */
  deliver(outgoing: Outgoing, patience: number): Pending {
    const sender = this.#outage || outgoing.message.expired ? undefined : this.#sender;
    const sending = sender && this.#send(sender, outgoing);
    if (sender && !sending) {
      this.#sent.value++;
      return undefined;
    }
    const job = new HeldJob(outgoing, patience, performance.now());
    if (sending) this.#follow(this.#track(job), sending);
    else this.take(job);
    return job.done.promise;
  }

  take(job: Job): void {
    this.#track(job);
    if (!this.#outage) this.#attempt(job, job.tries === 0);
    else if (this.#outOfPatience(job, job.since)) this.#spillImpatient(job.since);
  }

  /** The link is back, or the sender is new. */
  retryNow(): void {
    if (!this.#outage) return;
    this.#outage = undefined;
    for (const job of [...this.#jobs]) if (job.state === 'waiting' && !this.#outage) this.#attempt(job);
    this.onRecovery();
  }

  /** Makes dead letters of the unstored messages that wait for an outage, so that they hold up no stream. */
  spillWaiting(): void {
    if (!this.#outage) return;
    for (const job of this.#jobs) if (!job.stored) this.#spill(job);
  }

  /** From now on nothing waits for an outage to end. */
  beginStopping(): void {
    this.#stopping = true;
    this.#sweep();
  }

  /** Leaves what is still unsent with its source or its store. */
  close(): void {
    for (const job of this.#jobs) this.#finish(job, Promise.reject(new OutageError('the gateway is stopping')));
  }

  #track(job: Job): Job {
    job.state = 'waiting';
    this.#jobs.add(job);
    this.#sweeper ??= setInterval(() => this.#sweep(), SWEEP_INTERVAL_MS);
    return job;
  }

  #send(sender: Sender, { message, address, origin }: Outgoing): Pending {
    try {
      return sender.send(withTrueSince(message), address, origin.route_id);
    } catch (error) {
      return Promise.reject(error);
    }
  }

  /** A `fresh` job was made in this tick, so its time and its entry need no second look. */
  #attempt(job: Job, fresh = false): void {
    if (!fresh && !job.wanted) {
      this.#finish(job, undefined);
    } else if (!this.#sender) {
      this.#withoutSender(job);
    } else if (job.outgoing.message.expired) {
      this.#giveUp(job, EXPIRED);
    } else {
      if (job.tries > 0) this.#retries.value++;
      if (!fresh) job.at = performance.now();
      this.#follow(job, this.#send(this.#sender, job.outgoing) ?? Promise.resolve());
    }
  }

  #withoutSender(job: Job): void {
    if (this.abandoned) this.#giveUp(job, { ...SENDER_REMOVED, category: 'removed' });
    else if (!job.stored) this.#giveUp(job, SENDER_REMOVED);
    else {
      job.state = 'waiting';
      this.#noteOutage(job, SENDER_REMOVED.reason);
    }
  }

  #follow(job: Job, sending: Promise<void>): void {
    const thisTry = ++job.tries;
    job.state = 'sending';
    sending.then(
      () => this.#delivered(job),
      (error) => job.state === 'sending' && job.tries === thisTry && this.#failed(job, error),
    );
  }

  #delivered(job: Job): void {
    const { retract } = job;
    job.retract = undefined;
    this.#lastDelivery = performance.now();
    if (job.state !== 'over' || retract) this.#sent.value++;
    retract?.();
    const late = job.state !== 'sending';
    if (job.state !== 'over') this.#finish(job, undefined);
    if (this.#outage && (late || job.at >= this.#outage.since)) this.retryNow();
  }

  #failed(job: Job, error: unknown): void {
    const { policy } = job.outgoing;
    const reason = describeError(error);
    if (error instanceof OutageError) {
      job.state = 'waiting';
      this.#noteOutage(job, reason);
      return;
    }
    if (error instanceof StoreFullError) {
      // Sent again from its outbox, it would also reach again all that did have room.
      this.#finish(job, job.stored && error instanceof NoRoomError ? error.retry() : Promise.reject(error));
    } else if (error instanceof RejectedError) {
      this.#giveUp(job, { category: 'rejected', code: error.code, reason });
    } else if (++job.failures >= policy.max_replay_attempts && job.budgetSpent !== false) {
      this.#giveUp(job, { category: 'transient', code: 'RETRIES_EXHAUSTED', reason });
    } else {
      job.state = 'backing-off';
      job.at = performance.now() + backoffDelay(policy.backoff, job.failures);
      return;
    }
    // An answer about one message shows that the sender is there.
    if (this.#outage && job.at >= this.#outage.since) this.retryNow();
  }

  #noteOutage(job: Job, cause: string): void {
    const now = performance.now();
    this.#outage ??= { since: now, cause, probes: 0, probeAt: 0 };
    this.#outage.cause = cause;
    if (this.#outage.probeAt <= now)
      this.#outage.probeAt = now + backoffDelay(job.outgoing.policy.backoff, ++this.#outage.probes);
  }

  /** A sender that is working through a long line is slow, not silent. */
  #silence(job: Job, now: number): number {
    return now - Math.max(job.at, this.#lastDelivery);
  }

  #outOfPatience(job: Job, now: number): boolean {
    const { patience, since, state } = job;
    if (job.stored) return false;
    if (state === 'sending') return this.#silence(job, now) >= Math.max(patience, LEAST_ANSWER_MS);
    return this.#stopping || now - Math.min(since, this.#outage?.since ?? since) >= patience;
  }

  #review(job: Job, now: number, mayProbe: boolean): void {
    const { send_timeout, max_replay_attempts } = job.outgoing.policy;
    if (job.state === 'sending' && this.#silence(job, now) >= send_timeout) {
      this.#failed(job, new OutageError(`no answer within ${send_timeout} ms`));
    }
    if (this.#outOfPatience(job, now)) {
      this.#spill(job);
    } else if (job.state === 'waiting' && job.tries >= max_replay_attempts && job.budgetSpent === true) {
      this.#giveUp(job, { category: 'transient', code: 'RETRIES_EXHAUSTED', reason: this.outage ?? '' });
    } else if (job.state === 'backing-off' ? now >= job.at : job.state === 'waiting' && mayProbe) {
      this.#attempt(job);
    }
  }

  #sweep(): void {
    const now = performance.now();
    let probing = false;
    for (const job of this.#jobs) {
      this.#review(job, now, !probing && now >= (this.#outage?.probeAt ?? 0));
      probing ||= this.#outage !== undefined && job.state === 'sending' && job.at >= this.#outage.since;
    }
    if (this.#jobs.size > 0) return;
    // With nothing to probe with, the next message finds out.
    if (this.#outage && now < this.#outage.probeAt && !this.#stopping) return;
    clearInterval(this.#sweeper);
    this.#sweeper = undefined;
    this.retryNow();
  }

  /** Oldest first, so that the dead letters keep their order. */
  #spillImpatient(now: number): void {
    for (const job of this.#jobs) if (this.#outOfPatience(job, now)) this.#spill(job);
  }

  #spill(job: Job): void {
    const sending = job.state === 'sending';
    if (sending) this.#noteOutage(job, 'the sender is not answering');
    const stored = this.#giveUp(job, {
      category: 'outage',
      code: 'SENDER_UNAVAILABLE',
      reason: this.outage ?? 'the sender keeps failing',
    });
    if (!sending) return;
    const { deadLetters } = this.#services;
    const { lastId } = deadLetters;
    // If the sender was only slow, its dead letter must not be sent as well.
    job.retract = () => stored?.then(() => deadLetters.remove([lastId])).catch(ignore);
  }

  #giveUp(job: Job, cause: Cause): Pending {
    const outcome = giveUp(this.#services, job.outgoing, cause, this.senderId, job.tries);
    this.#finish(job, outcome);
    return outcome;
  }

  #finish(job: Job, outcome: Pending): void {
    job.state = 'over';
    this.#jobs.delete(job);
    job.end(outcome);
  }
}
