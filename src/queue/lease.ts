/** A message that a group has read and not settled. The message itself stays on disk. */
export class Entry {
  readonly sequence: number;
  key: string | undefined;
  deliveries = 0;
  failures = 0;
  settled = false;
  /** It is on its way to the dead letters. */
  withdrawn = false;
  /** The latest delivery, even after it was taken back. */
  lease: Lease | undefined;
  /** It waits until an earlier message with its key is settled. */
  behindItsKey = false;
  /** The next message with the same key. */
  successor: Entry | undefined;
  timer: NodeJS.Timeout | undefined;

  constructor(sequence: number) {
    this.sequence = sequence;
  }
}

/** What a group does with the outcome of a delivery. */
export interface Outcomes {
  /** Messages before this were stored by an earlier run, which may have delivered them. */
  readonly uncertainBefore: number;
  acknowledge(entry: Entry): void;
  deadLetter(entry: Entry, code: string, reason: string): void;
  retry(failed: Entry[], untried: Entry[], reason: string): void;
}

/** A group's member, as its leases see it. */
export interface LeaseHolder {
  readonly consumer: { readonly name: string; readonly protocol: string };
  readonly group: Outcomes;
  answer(lease: Lease): boolean;
  nacked(lease: Lease, reason: string): void;
  leave(): void;
}

/** One delivery of one message. One that has timed out can still be settled, until another member is given it. */
export class Lease {
  readonly member: LeaseHolder;
  readonly entry: Entry;
  readonly ordinal: number;
  readonly givenAt: number = performance.now();
  /** Counted from 1. */
  readonly count: number;
  held = true;
  older: Lease | undefined;
  newer: Lease | undefined;

  constructor(member: LeaseHolder, entry: Entry, ordinal: number) {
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
    if (this.member.answer(this)) this.member.group.deadLetter(this.entry, 'rejected', reason);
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
