import { TopicTree } from '../../match/topic.ts';
import type { Rule } from './rule.ts';
import { Track } from './track.ts';

export const MAX_TRACKS = 100_000;
export const MAX_SUBJECT_LENGTH = 1024;
const MAX_IGNORED = 20_000;
const SWEEP_EVERY_MS = 10_000;

function* chainFrom(first: Track | undefined): Generator<Track> {
  for (let track = first; track; track = track.next) yield track;
}

/** Finds the tracks of a subject with one look-up, however many alerts there are. */
export class Subjects {
  readonly #filters = new TopicTree<Rule>();
  readonly #watched = new Map<string, Track>();
  readonly #ignored = new Set<string>();
  #refused: { subject: string; needs: number } | undefined;
  #count = 0;
  #sweptAt = Number.NEGATIVE_INFINITY;

  constructor(rules: Iterable<Rule>) {
    for (const rule of rules) if (rule.config.topic !== undefined) this.#filters.add(rule.config.topic, rule);
  }

  /** The latest subject that a limit kept from being watched, until there is room for it. */
  get refused(): string | undefined {
    if (this.#refused && this.#hasRoom(this.#refused.needs)) this.#refused = undefined;
    return this.#refused?.subject;
  }

  *tracks(): Generator<Track> {
    for (const first of this.#watched.values()) yield* chainFrom(first);
  }

  /** The first of its tracks, which leads to the others. */
  of(subject: string): Track | undefined {
    return this.#watched.get(subject) ?? (this.#ignored.has(subject) ? undefined : this.#admit(subject));
  }

  /** Undefined if the alert does not watch this subject. */
  trackOf(rule: Rule, subject: string): Track | undefined {
    return [...chainFrom(this.of(subject))].find((track) => track.rule === rule);
  }

  /** Puts a track from before a reload in its place. Returns whether it has one. */
  adopt(track: Track): boolean {
    const tracks = [...chainFrom(this.of(track.subject))];
    const place = tracks.findIndex(({ rule }) => rule === track.rule);
    if (place < 0) return false;
    const before = tracks[place - 1];
    track.next = tracks[place + 1];
    if (before) before.next = track;
    else this.#watched.set(track.subject, track);
    return true;
  }

  #admit(subject: string): Track | undefined {
    const rules = this.#filters.match(subject);
    const tooLong = subject.length > MAX_SUBJECT_LENGTH;
    if (rules.length === 0) {
      if (this.#ignored.size >= MAX_IGNORED) this.#ignored.clear();
      if (!tooLong) this.#ignored.add(subject);
      return undefined;
    }
    if (tooLong || !this.#hasRoom(rules.length)) {
      this.#refused = { subject: subject.slice(0, 200), needs: tooLong ? Number.POSITIVE_INFINITY : rules.length };
      return undefined;
    }
    const tracks = rules.map((rule) => new Track(rule, subject));
    for (const [index, track] of tracks.entries()) track.next = tracks[index + 1];
    this.#watched.set(subject, tracks[0] as Track);
    this.#count += tracks.length;
    return tracks[0];
  }

  #hasRoom(tracks: number): boolean {
    if (tracks <= MAX_TRACKS && this.#count + tracks > MAX_TRACKS) this.#sweep();
    return this.#count + tracks <= MAX_TRACKS;
  }

  #sweep(): void {
    if (performance.now() - this.#sweptAt < SWEEP_EVERY_MS) return;
    this.#sweptAt = performance.now();
    for (const [subject, first] of this.#watched) {
      const tracks = [...chainFrom(first)];
      if (!tracks.every(({ idle, forgotten }) => idle || forgotten)) continue;
      this.#watched.delete(subject);
      this.#count -= tracks.length;
    }
  }
}
