import { createHash } from 'node:crypto';
import { hostname } from 'node:os';
import type { Message } from '../../core/message.ts';
import type { Identity } from './identity.ts';

/** A user property with one mark for each route, on any gateway, that has published the message. */
export const TRAIL_HEADER = 'x-bridge.via';
const MARK_LENGTH = 8;
/** Any publisher can set the header. One that is not ours, or is over a hundred marks long, is started afresh. */
const WELL_FORMED = /^[\w -]{1,900}$/;

/** Ends loops: no route publishes a message twice, and none returns one to where it came from. */
export class Trail {
  readonly #identity: Identity;
  readonly #marks = new Map<string, string>();

  constructor(identity: Identity) {
    this.#identity = identity;
  }

  /** Notes the broker and topic that a message came from. The note stays within this gateway. */
  withOrigin(message: Message): Message {
    return message.with({ via: [this.#origin(message.subject)] });
  }

  /** Whether it came from this very topic and has since been through the embedded broker, as in a two-way bridge. */
  wouldReturn({ via }: Message, topic: string): boolean {
    return via.length > 1 && via[0] === this.#origin(topic);
  }

  /** The header's next value, or undefined if the message has come round to this route again. */
  extend({ headers }: Message, routeId: string): string | undefined {
    const mark = this.#markOf(routeId);
    const trail = headers[TRAIL_HEADER];
    if (!trail) return mark;
    if (trail.includes(mark)) return undefined;
    return WELL_FORMED.test(trail) ? `${trail} ${mark}` : mark;
  }

  #origin(topic: string): string {
    return `${this.#identity.broker} ${topic}`;
  }

  #markOf(routeId: string): string {
    let mark = this.#marks.get(routeId);
    if (mark === undefined) {
      const source = JSON.stringify([hostname(), this.#identity, routeId]);
      mark = createHash('sha256').update(source).digest('base64url').slice(0, MARK_LENGTH);
      this.#marks.set(routeId, mark);
    }
    return mark;
  }
}
