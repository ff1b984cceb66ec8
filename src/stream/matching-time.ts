import type { Message } from '../core/message.ts';
import type { Pattern } from '../match/pattern.ts';

const WINDOW_MS = 50;
/** Costly patterns stop first, so that they cannot use up the time of cheap ones. */
const COSTLY_ALLOWANCE_MS = 15;
const ALLOWANCE_MS = 30;
const CHEAP_STEPS = 64;
/** Slower than any board takes a step. Time beyond it was a pause, such as a garbage collection, and no pattern's. */
const MAX_STEP_MS = 0.0005;
/** Reading the clock costs as much as a cheap match, so it waits for this much work. */
export const STEPS_BETWEEN_CLOCKS = 1000;

export interface PatternUser {
  /** What its latest match took. */
  lastSteps: number;
}

/** Limits the share of the process's time that goes on readers' patterns as messages arrive. */
export class MatchingTime {
  #windowEndsAt = 0;
  #usedMs = 0;
  /** When the work that is not charged yet began, or undefined between messages. */
  #since: number | undefined;
  #steps = 0;

  /** `later` if there is no time for it now, and undefined if the pattern gave up. */
  match(pattern: Pattern, message: Message, matcher: PatternUser): boolean | undefined | 'later' {
    if (this.#since === undefined) this.#begin(message);
    if (this.#usedMs >= (matcher.lastSteps > CHEAP_STEPS ? COSTLY_ALLOWANCE_MS : ALLOWANCE_MS)) return 'later';
    const before = pattern.stepsTaken;
    const wanted = pattern.matches(message);
    matcher.lastSteps = 1 + pattern.stepsTaken - before;
    this.#steps += matcher.lastSteps;
    if (this.#steps >= STEPS_BETWEEN_CLOCKS) this.#charge();
    return wanted;
  }

  /** Call it when a message has met every pattern. */
  messageDone(): void {
    if (this.#steps > 0) this.#charge();
    this.#since = undefined;
  }

  #begin(message: Message): void {
    // Parsing is done once for everyone, and is no pattern's fault.
    message.json();
    this.#since = performance.now();
    if (this.#since < this.#windowEndsAt) return;
    this.#windowEndsAt = this.#since + WINDOW_MS;
    this.#usedMs = 0;
  }

  #charge(): void {
    const now = performance.now();
    this.#usedMs += Math.min(now - (this.#since ?? now), this.#steps * MAX_STEP_MS);
    this.#since = now;
    this.#steps = 0;
  }
}
