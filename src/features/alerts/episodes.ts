import { steadyNow } from '../../core/clock.ts';
import { wallClockConfirmed, wallNow } from '../../core/wall-clock.ts';
import type { AlertChange, FiringAlert } from '../alert-access.ts';
import type { Verdict } from './rule.ts';
import { beganProvisionally, beginningOf, type Episode, episodeFrom, type Track } from './track.ts';
import type { TrackStore } from './track-store.ts';
import { firingText, resolvedText } from './wording.ts';

const LONGEST_TIMER_MS = 86_400_000;
const PAUSED_MS = 250;

export interface EpisodeContext {
  readonly store: TrackStore;
  /** Called in the tick in which the change is stored. `provisional`: its `since` moves if the clock is set. */
  tell(change: AlertChange, provisional: boolean): void;
  /** While it is false, sensors cannot be heard, so time alone fires nothing. */
  listening(): boolean;
}

/** Takes tracks from calm through waiting to firing and back, and keeps the time for that on the steady clock. */
export class Episodes {
  readonly firing = new Set<Track>();
  readonly #context: EpisodeContext;
  #ripe: Track[] = [];

  constructor(context: EpisodeContext) {
    this.#context = context;
  }

  /** `lateTime` is the reading's own time, if it came late. */
  judge(track: Track, verdict: Verdict, lateTime?: number): void {
    const { episode } = track;
    if (verdict === 'bad') {
      if (episode) return;
      const startedAt = steadyNow();
      track.episode = lateTime === undefined ? episodeFrom(startedAt) : { startedAt, began: [lateTime], late: true };
      if (!track.rule.config.for) this.#fire(track);
      this.changed(track);
    } else if (episode && (verdict === 'good' || !episode.firing)) {
      this.end(track, undefined, lateTime);
    }
  }

  /**
   * A backlog drains faster than it was taken, so the time between its readings counts towards `for`. Both must be late:
   * a sender whose clock is set would otherwise fire it.
   */
  catchUp(track: Track, lateTime: number): void {
    const { episode } = track;
    if (!episode?.late || episode.firing) return;
    const now = steadyNow();
    const lasted = lateTime - episode.began[0];
    episode.startedAt = Math.min(episode.startedAt, now - lasted);
    if (lasted < (track.rule.config.for ?? 0)) {
      this.schedule(track);
      return;
    }
    this.#fire(track);
    this.changed(track);
  }

  /** `text` replaces the usual words of a recovery. */
  end(track: Track, text?: string, endedAt?: number): void {
    const firing = track.episode?.firing;
    track.episode = undefined;
    this.changed(track);
    if (!firing) return;
    this.firing.delete(track);
    const message = text ?? resolvedText(track, firing.message);
    const change = this.#change(track, 'resolved', endedAt ?? wallNow(), message);
    this.#context.tell(change, endedAt === undefined && !wallClockConfirmed());
  }

  changed(track: Track): void {
    this.#context.store.save(track);
    this.schedule(track);
  }

  /** A timer that rings early is set again, so a reading that only puts the time off need not call this. */
  schedule(track: Track): void {
    if (track.episode?.firing) this.firing.add(track);
    const { dueAt } = track;
    if (dueAt !== undefined && !(track.timer && track.timerAt <= dueAt)) this.#ringAt(track, dueAt);
  }

  /** It is no longer watched, and says nothing more. */
  release(track: Track): void {
    clearTimeout(track.timer);
    track.dropped = true;
    this.firing.delete(track);
  }

  view(track: Track): FiringAlert {
    const episode = track.episode as Required<Episode>;
    const { message, acknowledged, snoozedUntil = 0 } = episode.firing;
    const snoozed = Math.ceil(snoozedUntil - steadyNow());
    return {
      ...this.#change(track, 'firing', beginningOf(episode), message),
      field: track.rule.config.field,
      acknowledged,
      snoozed_ms: snoozed > 0 ? snoozed : undefined,
    };
  }

  #change(track: Track, state: AlertChange['state'], since: number, message: string): AlertChange {
    return { alert: track.rule.config.id, subject: track.subject, state, value: track.plainValue, since, message };
  }

  #fire(track: Track): void {
    const now = steadyNow();
    track.episode ??= episodeFrom(track.quietSince ?? track.heardAt);
    const { episode } = track;
    const reminds = episode.firing !== undefined;
    const message = firingText(track, now - episode.startedAt);
    episode.firing = { message, toldAt: now };
    const change = this.#change(track, 'firing', beginningOf(episode), reminds ? `Still: ${message}` : message);
    this.#context.tell(reminds ? { ...change, reminder: true } : change, beganProvisionally(episode));
  }

  #ringAt(track: Track, time: number): void {
    clearTimeout(track.timer);
    track.timerAt = time;
    const delay = Math.min(Math.max(Math.ceil(time - steadyNow()), 1), LONGEST_TIMER_MS);
    track.timer = setTimeout(this.#ring, delay, track).unref();
  }

  /** After a stall, timers run before sockets are read. The readings that wait there get their turn first. */
  readonly #ring = (track: Track): void => {
    track.timer = undefined;
    if (this.#ripe.push(track) === 1) setImmediate(() => this.#reviewRipe());
  };

  #reviewRipe(): void {
    const ripe = this.#ripe;
    const now = steadyNow();
    const listening = this.#context.listening();
    this.#ripe = [];
    for (const track of ripe) {
      const { dueAt, dropped } = track;
      if (dropped || dueAt === undefined) continue;
      if (dueAt > now) this.schedule(track);
      else if (!listening) this.#ringAt(track, now + PAUSED_MS);
      else {
        this.#fire(track);
        this.changed(track);
      }
    }
  }
}
