import type { PublishPacket } from '../../protocol/mqtt/publish-packet.ts';

/** No broker's window is smaller, so with fewer than this it had nothing more to send. */
const LEAST_WINDOW = 10;
const PAUSE_MS = 300;
const LONGEST_CATCH_UP_MS = 60_000;
const RETAINED_WITHIN_MS = 2000;

/** Tells the messages that a broker has kept, for an unknown time, from live ones. MQTT itself does not say. */
export class CatchUp {
  /** Until when messages may be from the queue of a resumed session. */
  #queuedUntil = 0;
  #queued = 0;
  #lastAt = 0;
  #subscribedAt = Number.NEGATIVE_INFINITY;
  #answered = false;

  connected(resumed: boolean): void {
    this.#queuedUntil = resumed ? performance.now() + LONGEST_CATCH_UP_MS : 0;
    this.#queued = 0;
    this.#answered = false;
  }

  /** A broker sends its queue, as far as its window allows, before it answers a subscription. */
  subscribed(): void {
    this.#subscribedAt = performance.now();
    this.#answered = true;
    if (this.#queued < LEAST_WINDOW) this.#queuedUntil = 0;
  }

  /** `liveFlags`: live messages keep their retain flag too. */
  wasKept({ retain, qos }: PublishPacket, liveFlags: boolean): boolean {
    if (!retain && this.#queuedUntil === 0) return false;
    const now = performance.now();
    if (now > this.#queuedUntil || (this.#answered && now - this.#lastAt > PAUSE_MS)) this.#queuedUntil = 0;
    if (this.#queuedUntil > 0 && qos > 0) {
      this.#queued++;
      this.#lastAt = now;
      return true;
    }
    return retain && (!liveFlags || !this.#answered || now - this.#subscribedAt < RETAINED_WITHIN_MS);
  }
}
