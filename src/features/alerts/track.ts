import { type Cadence, silenceLimit } from '../../core/cadence.ts';
import { steadyNow } from '../../core/clock.ts';
import { clockMark, correctStoredTime, wallClockConfirmed, wallNow } from '../../core/wall-clock.ts';
import type { Layout, Value } from '../../match/readings.ts';
import type { AlertValue } from '../alert-access.ts';
import type { Rule, Verdict } from './rule.ts';

/** A stretch of trouble. Every time here but `began` is on the steady clock. */
export interface Episode {
  startedAt: number;
  /** On the wall clock, with its `clockMark` if that clock was not confirmed. */
  began: [time: number, mark?: string];
  /** It began with a late reading, and `began` is that reading's own time. */
  late?: true;
  /** Absent until it has lasted long enough. */
  firing?: {
    message: string;
    toldAt: number;
    acknowledged?: true;
    snoozedUntil?: number;
  };
}

export interface TrackRow {
  alert: string;
  subject: string;
  signature: string;
  value: AlertValue;
  episode: Episode | undefined;
  quoted: Record<string, string> | undefined;
  retainedVerdict: Verdict | undefined;
  quietSince: number | undefined;
  forgotten: true | undefined;
  every: number | undefined;
}

export function episodeFrom(startedAt: number): Episode {
  const time = Math.round(wallNow() - (steadyNow() - startedAt));
  return { startedAt, began: wallClockConfirmed() ? [time] : [time, clockMark()] };
}

export function beginningOf({ began: [time, mark] }: Episode): number {
  return mark === undefined ? time : correctStoredTime(time, mark).time;
}

/** Whether a step of the clock would still move its beginning. */
export function beganProvisionally({ began: [time, mark] }: Episode): boolean {
  return mark !== undefined && correctStoredTime(time, mark).provisional;
}

/** What one alert knows of one subject. The fields that every reading touches come first, to share a cache line. */
export class Track {
  rule: Rule;
  /** That of another alert on the same subject. */
  next: Track | undefined;
  /** The shape of the subject's latest payload, and where the alert's field is in that, or -1. */
  layout: Layout | undefined;
  slot = -1;
  hasRead = false;
  episode: Episode | undefined;
  /** The latest reading. A number within its limit is not kept, since nothing would ever show it. */
  value: Value | undefined;
  /** For silence: when the wait for the next reading began. Negative until the subject is known to be a sensor. */
  heardAt = -1;
  /** For silence: it has said nothing since this start of an earlier or the present run. */
  quietSince: number | undefined;
  /** For silence: only a new reading makes it a sensor again, and not its retained message. */
  forgotten: true | undefined;
  cadence: Cadence | undefined;
  readonly subject: string;
  quoted: Record<string, string> | undefined;
  /** The verdict on the latest message with the retain flag. */
  retainedVerdict: Verdict | undefined;
  /** That message's own time. */
  retainedAt: number | undefined;
  /** The interval that the store knows. */
  savedEvery = 0;
  timer: NodeJS.Timeout | undefined;
  timerAt = 0;
  dropped = false;

  constructor(rule: Rule, subject: string) {
    this.rule = rule;
    this.subject = subject;
  }

  get key(): string {
    return `${this.rule.config.id}/${this.subject}`;
  }

  /** Nothing would be lost with it. */
  get idle(): boolean {
    return this.dropped || (!this.episode && this.heardAt < 0 && !this.retainedVerdict && !this.forgotten);
  }

  /** JSON cannot hold a bigint, so that is its digits. */
  get plainValue(): AlertValue {
    return typeof this.value === 'bigint' ? String(this.value) : (this.value ?? null);
  }

  /** How long it may be silent. */
  get patience(): number {
    const { silent_for = 0, for: longer = 0 } = this.rule.config;
    return longer + (silent_for === 'auto' ? silenceLimit(this.cadence ?? { every: 0, onChange: false }) : silent_for);
  }

  /** When it fires or reminds, unless a reading comes first. */
  get dueAt(): number | undefined {
    const { episode, rule } = this;
    const { repeat, for: lasting = 0 } = rule.config;
    if (episode?.firing) {
      const { acknowledged, toldAt, snoozedUntil = 0 } = episode.firing;
      return repeat === undefined || acknowledged ? undefined : Math.max(toldAt + repeat, snoozedUntil);
    }
    if (episode) return episode.startedAt + lasting;
    return this.heardAt < 0 ? undefined : this.heardAt + this.patience;
  }

  get row(): TrackRow {
    const { rule, subject, plainValue: value, episode, quoted, retainedVerdict, quietSince, forgotten } = this;
    const state = { value, episode, quoted, retainedVerdict, quietSince, forgotten, every: this.cadence?.every };
    return { alert: rule.config.id, subject, signature: rule.signature, ...state };
  }
}
