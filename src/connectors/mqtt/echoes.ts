import { createHash } from 'node:crypto';
import { steadyNow } from '../../core/clock.ts';
import type { Message } from '../../core/message.ts';
import type { UplinkPublish } from './publication.ts';
import { TRAIL_HEADER } from './trail.ts';

const MAX_EXPECTED = 20_000;
const EXPECT_FOR_MS = 60_000;

interface Expected {
  marks: string;
  count: number;
  until: number;
}

export interface Subscriber {
  /** As `brokerName` gives it. */
  readonly broker: string | undefined;
  readonly speaksV5: boolean;
  wants(topic: string): boolean;
}

export function contentHash(topic: string, payload: Buffer): string {
  return createHash('sha256').update(topic).update('\0').update(payload).digest('base64url');
}

/**
 * A loop ends because a message carries a trail of the routes that have published it. MQTT 3.1.1 cannot carry that, so a session
 * remembers what the gateway has published into its subscriptions, and knows each message again by its content.
 */
export class Echoes {
  /** Every session's, since one may publish what another on the same broker receives. */
  static readonly #listening = new Set<Echoes>();
  readonly #subscriber: Subscriber;
  readonly #expected = new Map<string, Expected>();

  constructor(subscriber: Subscriber) {
    this.#subscriber = subscriber;
  }

  /** Whether a publish would come back to any session of this gateway. */
  static wouldHear(broker: string | undefined, topic: string): boolean {
    for (const echoes of Echoes.#listening)
      if (echoes.#subscriber.broker === broker && echoes.#subscriber.wants(topic)) return true;
    return false;
  }

  static published(
    broker: string | undefined,
    withProperties: boolean,
    { message, topic, marks }: UplinkPublish,
  ): void {
    if (marks === undefined) return;
    for (const echoes of Echoes.#listening) {
      const subscriber = echoes.#subscriber;
      if (subscriber.broker !== broker || (withProperties && subscriber.speaksV5)) continue;
      if (subscriber.wants(topic)) echoes.#expect(contentHash(topic, message.payload), marks);
    }
  }

  start(): void {
    Echoes.#listening.add(this);
  }

  stop(): void {
    Echoes.#listening.delete(this);
  }

  /** The message, with its trail back if it is one of ours. */
  recognise(message: Message): Message {
    if (this.#expected.size === 0) return message;
    this.#forgetOld();
    const hash = contentHash(message.subject, message.payload);
    const expected = this.#expected.get(hash);
    if (!expected) return message;
    if (--expected.count === 0) this.#expected.delete(hash);
    return message.with({ headers: { ...message.headers, [TRAIL_HEADER]: expected.marks } });
  }

  #expect(hash: string, marks: string): void {
    this.#forgetOld();
    const earlier = this.#expected.get(hash);
    this.#expected.delete(hash);
    this.#expected.set(hash, { marks, count: (earlier?.count ?? 0) + 1, until: steadyNow() + EXPECT_FOR_MS });
  }

  #forgetOld(): void {
    const now = steadyNow();
    for (const [hash, { until }] of this.#expected) {
      if (until > now && this.#expected.size <= MAX_EXPECTED) return;
      this.#expected.delete(hash);
    }
  }
}
