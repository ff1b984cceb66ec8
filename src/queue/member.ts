import type { QueuePolicy } from './context.ts';
import type { Offer } from './group-progress.ts';
import { type Entry, Lease, type LeaseHolder, type Outcomes } from './lease.ts';
import type { QueuedMessage } from './stored.ts';

/** What a front end gives the core for each of its consumers. */
export interface Consumer {
  /** As status shows it: a client id, a consumer tag or a link name. */
  readonly name: string;
  readonly protocol: string;
  /** It runs in this process and always answers, so it has no visibility timeout. */
  readonly trusted?: boolean;
  /** Whether it can take one more, given how many it holds. Call `Member.wake` when this turns true unprompted. */
  hasRoom(held: number): boolean;
  deliver(lease: Lease, stored: QueuedMessage): void;
}

/** A group, as its members see it. */
export interface MemberGroup extends Outcomes {
  readonly policy: QueuePolicy;
  inFlight: number;
  wake(): void;
  pull(member: Member): boolean;
  remove(member: Member): void;
}

/**
 * A consumer's place in a group, with the deliveries that it holds. Clients prefetch, so a delivery that waits in line
 * behind another has not been tried: its clock has not started, and taking it back is not a failure.
 */
export class Member implements LeaseHolder {
  readonly group: MemberGroup;
  readonly consumer: Consumer;
  held = 0;
  retired = false;
  /** It answered nothing for a whole timeout, so other members are served first until this time or its next answer. */
  stalledUntil = 0;
  #oldest: Lease | undefined;
  #newest: Lease | undefined;
  #cancelled = false;
  #given = 0;
  #newestAnswered = 0;
  #answeredAt = Number.NEGATIVE_INFINITY;
  #advancedAt = 0;
  #timer: NodeJS.Timeout | undefined;
  /** The latest run of nacks. If a cancel follows, all but the first were only the library handing back its prefetch. */
  #nackRun: { givenByThen: number; followers: Entry[] } | undefined;

  constructor(group: MemberGroup, consumer: Consumer) {
    this.group = group;
    this.consumer = consumer;
  }

  wake(): void {
    this.group.wake();
  }

  /** Takes nothing more. What it holds can still be settled. */
  retire(): void {
    this.retired = true;
    this.group.remove(this);
  }

  /** Retires at the client's wish. Libraries nack all that they prefetched as they cancel, which is no failure. */
  cancel(): void {
    for (const entry of this.#nackRun?.followers ?? []) entry.failures--;
    this.#nackRun = undefined;
    this.#cancelled = true;
    this.retire();
  }

  nacked({ entry, ordinal }: Lease, reason: string): void {
    if (this.#cancelled) {
      this.group.retry([], [entry], reason);
      return;
    }
    if (this.#nackRun && ordinal <= this.#nackRun.givenByThen) this.#nackRun.followers.push(entry);
    else this.#nackRun = { givenByThen: this.#given, followers: [] };
    this.group.retry([entry], [], reason);
  }

  /** Takes nothing more and gives back what it holds. */
  leave(): void {
    this.retire();
    clearTimeout(this.#timer);
    this.#timer = undefined;
    this.#takeBack([...this.#leases()], 'the consumer disconnected');
  }

  give({ entry, stored }: Offer): void {
    const lease = new Lease(this, entry, ++this.#given);
    lease.older = this.#newest;
    if (this.#newest) this.#newest.newer = lease;
    else this.#oldest = lease;
    this.#newest = lease;
    this.held++;
    this.group.inFlight++;
    if (!this.#timer) this.#watch();
    this.consumer.deliver(lease, stored);
  }

  /** Notes the client's answer, and says whether the message is still this member's to settle. */
  answer(lease: Lease): boolean {
    this.#answeredAt = performance.now();
    this.stalledUntil = 0;
    this.wake();
    const { open, entry } = lease;
    // A late answer also ends the second delivery of the same message to this member.
    const current = open && entry.lease ? entry.lease : lease;
    if (current === this.#oldest) this.#advancedAt = this.#answeredAt;
    if (lease.ordinal > this.#newestAnswered) this.#newestAnswered = lease.ordinal;
    this.#unlink(current);
    return open;
  }

  *#leases(): Generator<Lease> {
    for (let lease = this.#oldest; lease; lease = lease.newer) yield lease;
  }

  #unlink(lease: Lease): void {
    if (!lease.held) return;
    const { older, newer } = lease;
    if (older) older.newer = newer;
    else this.#oldest = newer;
    if (newer) newer.older = older;
    else this.#newest = older;
    lease.older = undefined;
    lease.newer = undefined;
    lease.held = false;
    this.held--;
    this.group.inFlight--;
  }

  #wasTried(lease: Lease): boolean {
    return !this.consumer.trusted && (lease === this.#oldest || lease.ordinal < this.#newestAnswered);
  }

  #takeBack(leases: Lease[], reason: string): void {
    const failed: Entry[] = [];
    const untried: Entry[] = [];
    for (const lease of leases) (this.#wasTried(lease) ? failed : untried).push(lease.entry);
    for (const lease of leases) this.#unlink(lease);
    this.group.retry(failed, untried, reason);
  }

  #timeLeft(oldest: Lease): number {
    return Math.max(oldest.givenAt, this.#advancedAt) + this.group.policy.visibility_timeout - performance.now();
  }

  #watch(): void {
    this.#timer = undefined;
    if (!this.#oldest || this.consumer.trusted) return;
    this.#timer = setTimeout(() => this.#expire(), Math.ceil(this.#timeLeft(this.#oldest))).unref();
  }

  #expire(): void {
    if (this.#oldest && this.#timeLeft(this.#oldest) <= 0) {
      const now = performance.now();
      const timeout = this.group.policy.visibility_timeout;
      const stalled = now - this.#answeredAt >= timeout;
      const overdue = [...this.#leases()].filter(
        (lease) => lease.givenAt + timeout <= now && (stalled || this.#wasTried(lease)),
      );
      if (stalled) this.stalledUntil = now + timeout + this.group.policy.max_retry_delay;
      else this.#advancedAt = now;
      this.#takeBack(overdue, `not settled within ${timeout} ms`);
    }
    this.#watch();
  }
}
