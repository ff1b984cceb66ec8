import type { Layout, Values } from '../../match/readings.ts';
import { TopicTree } from '../../match/topic.ts';
import type { Rule } from './rule.ts';
import { Track } from './track.ts';

export const MAX_TRACKS = 100_000;
export const MAX_SUBJECT_LENGTH = 1024;
const MAX_IGNORED = 20_000;
const SWEEP_EVERY_MS = 10_000;

/** A subject that some alert watches. */
export interface Watched {
  layout: Layout | undefined;
  readonly values: Values;
  tracks: Track[];
  /** The time of its latest retained message. */
  retainedAt: number;
}

/** Finds the tracks of a subject with one look-up, however many alerts there are. */
export class Subjects {
  /** The latest subject that a limit kept from being watched. */
  refused: string | undefined;
  readonly #filters = new TopicTree<Rule>();
  readonly #watched = new Map<string, Watched>();
  readonly #ignored = new Set<string>();
  #count = 0;
  #sweptAt = Number.NEGATIVE_INFINITY;

  constructor(rules: Iterable<Rule>) {
    for (const rule of rules) if (rule.config.topic !== undefined) this.#filters.add(rule.config.topic, rule);
  }

  *tracks(): Generator<Track> {
    for (const { tracks } of this.#watched.values()) yield* tracks;
  }

  of(subject: string): Watched | undefined {
    return this.#watched.get(subject) ?? (this.#ignored.has(subject) ? undefined : this.#admit(subject));
  }

  /** Undefined if the alert does not watch this subject. */
  trackOf(rule: Rule, subject: string): Track | undefined {
    return this.of(subject)?.tracks.find((track) => track.rule === rule);
  }

  /** Puts a track from before a reload in its place. Returns whether it has one. */
  adopt(track: Track): boolean {
    const tracks = this.of(track.subject)?.tracks ?? [];
    const place = tracks.findIndex(({ rule }) => rule === track.rule);
    if (place >= 0) tracks[place] = track;
    return place >= 0;
  }

  #admit(subject: string): Watched | undefined {
    const rules = this.#filters.match(subject);
    const tooLong = subject.length > MAX_SUBJECT_LENGTH;
    if (rules.length === 0) {
      if (this.#ignored.size >= MAX_IGNORED) this.#ignored.clear();
      if (!tooLong) this.#ignored.add(subject);
      return undefined;
    }
    if (this.#count + rules.length > MAX_TRACKS) this.#sweep();
    if (tooLong || this.#count + rules.length > MAX_TRACKS) {
      this.refused = subject.slice(0, 200);
      return undefined;
    }
    const tracks = rules.map((rule) => new Track(rule, subject));
    const watched: Watched = { layout: undefined, values: [], tracks, retainedAt: Number.POSITIVE_INFINITY };
    this.#watched.set(subject, watched);
    this.#count += tracks.length;
    return watched;
  }

  #sweep(): void {
    if (performance.now() - this.#sweptAt < SWEEP_EVERY_MS) return;
    this.#sweptAt = performance.now();
    for (const [subject, { tracks }] of this.#watched) {
      if (!tracks.every(({ idle }) => idle)) continue;
      this.#watched.delete(subject);
      this.#count -= tracks.length;
    }
  }
}
