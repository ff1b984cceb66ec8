import { MAX_IN_FLIGHT } from './limits.ts';

const STRIKES = 3;

/**
 * Finds a message over which the broker closes the connection, which is all that MQTT 3.1.1 can do about one that is
 * too large, say. Left alone it would block an outbox for ever. A broker that closes over every message is having an
 * outage, so a message is blamed only when it fails alone on a connection that has just taken another.
 */
export class Suspects {
  /** By message id, how often each was the oldest one unacknowledged when the broker closed. */
  readonly #strikes = new Map<string, number>();
  #toSendSingly = 0;
  #connectionWorks = false;

  /** Whether messages must go one at a time, so that the next close can be put down to one. */
  get singly(): boolean {
    return this.#toSendSingly > 0;
  }

  /** Whether another message should go ahead of this one, to show that the broker takes any. */
  needsWitness(id: string): boolean {
    return !this.#connectionWorks && (this.#strikes.get(id) ?? 0) >= STRIKES - 1;
  }

  connected(): void {
    this.#connectionWorks = false;
  }

  acknowledged(id: string): void {
    this.#connectionWorks = true;
    if (this.#strikes.size > 0) this.#strikes.delete(id);
    if (this.#toSendSingly > 0) this.#toSendSingly--;
  }

  /** The broker closed with this many unacknowledged. Returns whether the oldest of them is to blame. */
  closedOver(oldestId: string, count: number): boolean {
    const strikes = (this.#strikes.get(oldestId) ?? 0) + 1;
    if (strikes >= STRIKES && count === 1 && this.#connectionWorks) {
      this.#strikes.delete(oldestId);
      this.#toSendSingly = 0;
      return true;
    }
    if (this.#strikes.size > MAX_IN_FLIGHT) this.#strikes.clear();
    this.#strikes.set(oldestId, strikes);
    // A close can overtake acknowledgements, so any of them may be at fault. Allow for one more try of it, after another message.
    if (strikes > 1) this.#toSendSingly = Math.max(this.#toSendSingly, count + 2);
    return false;
  }
}
