import type { Logger } from 'pino';
import type { Link } from '../../core/link.ts';
import { isQueuing } from '../pace.ts';

const HELD_UP_MS = 2000;
const MOSQUITTO_DEFAULT = 20;

/** Tells the operator when a broker's Receive Maximum, and not the link, holds a backlog up. Only they can raise it. */
export class BrokerWindow {
  readonly #link: Link;
  readonly #log: Logger;
  #quickestMs = Number.POSITIVE_INFINITY;
  #flightMs = 0;
  #heldSince: number | undefined;
  #logged = false;

  constructor(link: Link, log: Logger) {
    this.#link = link;
    this.#log = log;
  }

  /** From the write of a message to its answer. */
  answered(afterMs: number): void {
    this.#flightMs = afterMs;
    this.#quickestMs = Math.min(this.#quickestMs, afterMs);
  }

  /** Messages wait because `size` are in flight. */
  holdsUp(size: number, now: number): void {
    this.#heldSince ??= now;
    if (this.#link.advice || now - this.#heldSince < HELD_UP_MS || isQueuing(this.#flightMs, this.#quickestMs)) return;
    const cure =
      size === MOSQUITTO_DEFAULT
        ? 'if it is Mosquitto, set max_inflight_messages 5000 in its mosquitto.conf'
        : 'raise that limit if the broker allows it';
    const advice = `the broker takes only ${size} messages at a time (its Receive Maximum), which holds a backlog up: ${cure}`;
    this.#link.advice = advice;
    if (!this.#logged) this.#log.warn(advice);
    this.#logged = true;
  }

  /** Nothing waits for it. */
  clear(): void {
    this.#heldSince = this.#link.advice = undefined;
  }

  reset(): void {
    this.clear();
    this.#quickestMs = Number.POSITIVE_INFINITY;
  }
}
