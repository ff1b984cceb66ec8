import { type Deferred, deferred } from '../core/waiting.ts';
import type { Parcel } from './parcel.ts';

export interface Terms {
  /** How long it may wait for a sender that is down before it becomes a dead letter. */
  readonly patience: number;
  /** For a stored parcel: false once it has been purged or dropped. */
  readonly stillWanted?: () => boolean;
}

/** A parcel in a courier's hands. */
export class Job {
  readonly parcel: Parcel;
  readonly terms: Terms;
  readonly since: number = performance.now();
  readonly done: Deferred = deferred();
  /** `waiting` for an outage to end; `resting` between tries of its own. */
  state: 'sending' | 'waiting' | 'resting' | 'over' = 'waiting';
  /** When the current try began, or when the rest ends. */
  at: number = this.since;
  tries = 0;
  failures = 0;
  deadLetterId: string | undefined;

  constructor(parcel: Parcel, terms: Terms) {
    this.parcel = parcel;
    this.terms = terms;
  }

  get stored(): boolean {
    return this.terms.patience === Number.POSITIVE_INFINITY;
  }

  /** Undefined if there is no `replay_budget`: it bounds only stored parcels, and only when it is written. */
  get budgetSpent(): boolean | undefined {
    const budget = this.stored ? this.parcel.policy.replay_budget : undefined;
    return budget === undefined ? undefined : performance.now() - this.since >= budget;
  }
}
