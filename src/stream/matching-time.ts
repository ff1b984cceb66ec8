import type { Message } from '../core/message.ts';

const WINDOW_MS = 50;
const ALLOWANCE_MS = 20;

/** Limits the share of the process's time that goes on readers' patterns as messages arrive. */
export class MatchingTime {
  #windowEndsAt = 0;
  #usedMs = 0;
  /** When the match that is running began, or 0. */
  #matchingSince = 0;

  /** Call it before each match. True if the allowance is used up for now. */
  spent(message: Message): boolean {
    // Parsing is done once for everyone, and is no pattern's fault.
    message.json();
    const now = performance.now();
    if (this.#matchingSince > 0) this.#usedMs += now - this.#matchingSince;
    else if (now >= this.#windowEndsAt) this.#openWindow(now);
    this.#matchingSince = now;
    return this.#usedMs >= ALLOWANCE_MS;
  }

  /** Call it when a message has met every pattern. */
  messageDone(): void {
    if (this.#matchingSince > 0) this.#usedMs += performance.now() - this.#matchingSince;
    this.#matchingSince = 0;
  }

  #openWindow(now: number): void {
    this.#windowEndsAt = now + WINDOW_MS;
    this.#usedMs = 0;
  }
}
