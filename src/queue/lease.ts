import type { Entry } from './group-progress.ts';
import type { Member } from './member.ts';

/** One delivery of one message. One that has timed out can still be settled, until another member is given it. */
export class Lease {
  readonly member: Member;
  readonly entry: Entry;
  readonly ordinal: number;
  readonly givenAt: number = performance.now();
  /** Counted from 1. */
  readonly count: number;
  held = true;
  older: Lease | undefined;
  newer: Lease | undefined;

  constructor(member: Member, entry: Entry, ordinal: number) {
    this.member = member;
    this.entry = entry;
    this.ordinal = ordinal;
    this.count = ++entry.deliveries;
    entry.lease = this;
  }

  get redelivered(): boolean {
    return this.count > 1 || this.entry.sequence < this.member.group.uncertainBefore;
  }

  /** False once the message is settled or another member has been given it. */
  get open(): boolean {
    const { settled, withdrawn, lease } = this.entry;
    return !settled && !withdrawn && lease?.member === this.member;
  }

  ack(): void {
    if (this.member.answer(this)) this.member.group.acknowledge(this.entry);
  }

  reject(reason: string): void {
    if (this.member.answer(this)) this.member.group.bury(this.entry, 'rejected', reason);
  }

  nack(reason: string): void {
    // A nack of a delivery that has timed out must not count that failure twice.
    if (this.held && this.member.answer(this)) this.member.nacked(this, reason);
  }

  /** Hands the message back untried. */
  release(): void {
    if (this.held && this.member.answer(this)) this.member.group.retry([], [this.entry], 'released');
  }
}
