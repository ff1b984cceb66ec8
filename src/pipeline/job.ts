import type { Pending } from '../core/contracts.ts';
import { type Deferred, deferred } from '../core/waiting.ts';
import type { Outgoing } from './outgoing.ts';

/** A message in the hands of a RetryingSender. */
export abstract class Job {
  readonly outgoing: Outgoing;
  /** How long it may wait for a sender that is down before it becomes a dead letter. */
  readonly patience: number;
  readonly since: number;
  /** `waiting` for an outage to end; `backing-off` between tries of its own. */
  state: 'sending' | 'waiting' | 'backing-off' | 'over' = 'waiting';
  /** When the current try began, or when the back-off ends. */
  at: number;
  tries = 0;
  failures = 0;
  /** Set if it was dead-lettered while a send was still unanswered. Removes that dead letter. */
  retract: (() => void) | undefined;

  constructor(outgoing: Outgoing, patience: number, now: number) {
    this.outgoing = outgoing;
    this.patience = patience;
    this.since = now;
    this.at = now;
  }

  get stored(): boolean {
    return this.patience === Number.POSITIVE_INFINITY;
  }

  /** Undefined if there is no `replay_budget`: it bounds only stored messages, and only when it is written. */
  get budgetSpent(): boolean | undefined {
    const budget = this.stored ? this.outgoing.policy.replay_budget : undefined;
    return budget === undefined ? undefined : performance.now() - this.since >= budget;
  }

  /** False once it has been purged or dropped. */
  abstract get wanted(): boolean;

  /** It is delivered or given up on once `outcome` is done. If that rejects, its source or store keeps it. */
  abstract end(outcome: Pending): void;
}

/** A message whose source is waiting for its acknowledgement. */
export class HeldJob extends Job {
  readonly done: Deferred = deferred();

  get wanted(): boolean {
    return true;
  }

  end(outcome: Pending): void {
    if (outcome) outcome.then(this.done.resolve, this.done.reject);
    else this.done.resolve();
  }
}
