import { firstReport, isSwitch, noteReport } from '../../core/cadence.ts';
import { steadyNow } from '../../core/clock.ts';
import type { Message } from '../../core/message.ts';
import { ALERT_TOPICS, type FiringAlert } from '../alert-access.ts';
import { type EpisodeContext, Episodes } from './episodes.ts';
import { hasOnlyFailures, isReplay, lateTimeOf, valueIn } from './reading.ts';
import { hasFailed, Rule } from './rule.ts';
import type { AlertConfig } from './spec.ts';
import { Subjects } from './subjects.ts';
import { Track, type TrackRow } from './track.ts';

/** After a start, sensors get this long to reconnect, however long they were quiet before. */
const GRACE_MS = 300_000;

export interface EngineContext extends EpisodeContext {
  /** It was firing, and the config no longer watches it. */
  removed(alert: string, subject: string): void;
}

/** Judges each reading against the alerts that watch its subject. */
export class Engine {
  readonly episodes: Episodes;
  rules = new Map<string, Rule>();
  subjects = new Subjects([]);
  /** The tracks of alerts on the gateway itself, by key. */
  troubles = new Map<string, Track>();
  readonly #context: EngineContext;
  #checkpoint: NodeJS.Timeout | undefined;

  constructor(context: EngineContext) {
    this.#context = context;
    this.episodes = new Episodes(context);
  }

  /** An alert keeps what it knows while its id, its kind and its field stay the same. */
  configure(alerts: readonly AlertConfig[]): void {
    const earlier = [...this.#tracks()];
    this.rules = new Map(alerts.map((config) => [config.id, new Rule(config)]));
    this.subjects = new Subjects(this.rules.values());
    this.troubles = new Map();
    for (const track of earlier) this.#carryOver(track);
    if (!this.#checkpoint) this.#restore();
    // A sensor that is named in full is missed even if it has never spoken.
    for (const rule of this.rules.values()) {
      const { topic = '#' } = rule.config;
      const track = rule.kind === 'silent_for' && !/[+#]/.test(topic) && this.subjects.trackOf(rule, topic);
      if (track) this.#expect(track);
    }
  }

  /** It runs in every publisher's call stack. `replayed`: the message only shows that its subject exists. */
  take(message: Message, replayed = false): void {
    if (message.deletes || (message.via.length > 0 && message.via.includes(ALERT_TOPICS))) return;
    for (let track = this.subjects.of(message.subject); track; track = track.next) {
      const old = replayed || (message.retained && isReplay(message, track));
      if (track.rule.kind === 'silent_for') this.#listen(track, message, old);
      else if (!replayed) this.#read(track, message, old);
    }
  }

  /** Newest first. */
  firing(): FiringAlert[] {
    return [...this.episodes.firing].map((track) => this.episodes.view(track)).sort((a, b) => b.since - a.since);
  }

  /** For a sensor that is gone for good. It is watched again once it speaks. */
  forget(track: Track): void {
    track.heardAt = -1;
    if (track.rule.kind === 'silent_for') track.forgotten = true;
    track.quietSince = track.value = undefined;
    this.episodes.end(track, `Resolved: ${track.rule.config.id}: ${track.subject} is no longer watched`);
  }

  stop(): void {
    clearTimeout(this.#checkpoint);
    this.#context.store.saveRefused();
    for (const track of this.#tracks()) this.episodes.release(track);
  }

  *#tracks(): Generator<Track> {
    yield* this.subjects.tracks();
    yield* this.troubles.values();
  }

  #read(track: Track, message: Message, old: boolean): void {
    const { rule } = track;
    const value = valueIn(message.payload, track);
    const verdict = rule.kind === 'match' ? rule.judgeMessage(message) : rule.judgeValue(value);
    if (verdict === undefined) return;
    track.hasRead = true;
    if (message.retained) {
      const before = track.retainedVerdict;
      track.retainedVerdict = verdict;
      if (verdict !== before) this.#context.store.save(track);
      // What a broker retains is news only if it has changed since we last saw it.
      if (old && (before ?? verdict) === verdict) return;
    }
    if (verdict !== 'bad' && !track.episode && typeof value === 'number') return;
    const lateTime = verdict === 'bad' || track.episode ? lateTimeOf(message) : undefined;
    if (lateTime !== undefined) this.episodes.catchUp(track, lateTime);
    track.value = hasFailed(value) ? null : (value ?? null);
    if (verdict === 'bad') track.quoted = rule.quote(message);
    else if (!track.episode) return;
    this.episodes.judge(track, verdict, lateTime);
  }

  #listen(track: Track, message: Message, old: boolean): void {
    const { rule, value: before } = track;
    const isWhole = rule.field === undefined;
    const value = isWhole && track.layout?.frame ? undefined : valueIn(message.payload, track);
    if (!isWhole && track.slot < 0) return;
    const failed = isWhole && value === undefined ? hasOnlyFailures(message.payload, track) : hasFailed(value);
    if (old || failed) {
      this.#expect(track);
      return;
    }
    // A whole number is stored with no allocation.
    const now = Math.ceil(steadyNow());
    let noteworthy = track.heardAt < 0 || track.quietSince !== undefined;
    track.heardAt = now;
    track.quietSince = track.forgotten = undefined;
    track.value = value ?? null;
    track.quoted = rule.quote(message);
    if (rule.learns) noteworthy = this.#learn(track, now, isSwitch(before, value)) || noteworthy;
    if (track.episode) this.episodes.end(track);
    else if (noteworthy) this.episodes.changed(track);
  }

  /** Returns whether the sensor's usual interval is now far from the stored one. */
  #learn(track: Track, now: number, switched: boolean): boolean {
    track.cadence ??= firstReport(now);
    noteReport(track.cadence, now, switched);
    this.episodes.schedule(track);
    const { every } = track.cadence;
    if (every <= track.savedEvery * 1.5 && every >= track.savedEvery / 1.5) return false;
    track.savedEvery = every;
    return true;
  }

  #expect(track: Track): void {
    if (track.heardAt >= 0 || track.forgotten) return;
    track.heardAt = Math.ceil(steadyNow());
    this.episodes.changed(track);
  }

  #place(track: Track): boolean {
    if (track.rule.kind !== 'gateway') return this.subjects.adopt(track);
    this.troubles.set(track.key, track);
    return true;
  }

  /** A raised limit resolves an alert at once. A lowered one waits for a new reading. */
  #resume(track: Track): void {
    const { episode, rule, value } = track;
    if (episode && ['above', 'below', 'equals'].includes(rule.kind))
      this.episodes.judge(track, rule.judgeValue(value) ?? 'bad');
    this.episodes.schedule(track);
  }

  #carryOver(track: Track): void {
    const { config, signature } = track.rule;
    const rule = this.rules.get(config.id);
    if (rule?.signature === signature) {
      track.rule = rule;
      if (this.#place(track)) {
        this.#resume(track);
        return;
      }
    }
    if (!track.idle) this.#discard(track.row);
    this.episodes.release(track);
  }

  #discard(row: TrackRow): void {
    this.#context.store.remove(row);
    if (row.episode?.firing) this.#context.removed(row.alert, row.subject);
  }

  #restore(): void {
    const now = Math.ceil(steadyNow());
    for (const row of this.#context.store.rows()) {
      const rule = this.rules.get(row.alert);
      const track = rule?.signature === row.signature && new Track(rule, row.subject);
      if (!track || !this.#place(track)) {
        this.#discard(row);
        continue;
      }
      const { value, episode, quoted, retainedVerdict, quietSince, forgotten, every = 0 } = row;
      Object.assign(track, { value, episode, quoted, retainedVerdict, quietSince, forgotten, savedEvery: every });
      if (every > 0) track.cadence = { ...firstReport(now), every };
      if (track.rule.kind === 'silent_for' && !forgotten)
        track.heardAt = Math.min(now, Math.max(quietSince ?? now, now + GRACE_MS - track.patience));
      this.#resume(track);
    }
    this.#checkpoint = setTimeout(() => this.#noteQuiet(now), GRACE_MS).unref();
  }

  /** Readings are not stored, so each start begins the wait afresh. Without this, daily restarts would hide a silence. */
  #noteQuiet(startedAt: number): void {
    for (const track of this.subjects.tracks()) {
      if (track.heardAt !== startedAt || track.episode || track.quietSince !== undefined) continue;
      track.quietSince = startedAt;
      this.#context.store.save(track);
    }
  }
}
