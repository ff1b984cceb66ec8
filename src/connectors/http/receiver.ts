import { createHash } from 'node:crypto';
import type { Inlet, Pending, Receiver } from '../../core/contracts.ts';
import { describeError } from '../../core/errors.ts';
import type { Link } from '../../core/link.ts';
import { Message, type MessageInit } from '../../core/message.ts';
import { ignore, settledOrAborted } from '../../core/waiting.ts';
import { type Endpoint, HttpError, type Reply, type Request } from '../../http/endpoint.ts';
import { isForwarded } from '../../http/origins.ts';
import type { Serving } from '../connector.ts';
import { readMessage } from './formats.ts';
import { receiverPath } from './paths.ts';
import type { HttpReceiverConfig } from './spec.ts';

const MAX_KEY_LENGTH = 256;
/** Requests that wait for room in the routes' window hold their bodies, so only so many may. */
const MAX_WAITING_BYTES = 16 * 1024 * 1024;
const BYTES_PER_REQUEST = 4096;

const ACCEPTED: Reply = { json: { status: 'accepted' } };
const REPEATED: Reply = { ...ACCEPTED, headers: { 'Idempotent-Replayed': 'true' } };

const unavailable = (cause: string): HttpError => new HttpError(503, cause, { 'Retry-After': '1' });

interface KeyedAttempt {
  readonly fingerprint: string;
  delivery: Pending;
}

/** Takes messages by POST, and answers once each is delivered or stored. */
export class HttpReceiver implements Receiver, Serving {
  readonly endpoints: readonly Endpoint[];
  readonly #config: HttpReceiverConfig;
  readonly #link: Link;
  /** By Idempotency-Key, oldest first. */
  readonly #attempts = new Map<string, KeyedAttempt>();
  readonly #deliveries = new Set<Promise<void>>();
  #inlet: Inlet | undefined;
  #waitingBytes = 0;

  constructor(config: HttpReceiverConfig, key: string | undefined, link: Link) {
    this.#config = config;
    this.#link = link;
    const { format, max_body_size } = config.options;
    // The config was accepted only because the listener is on loopback, which a proxy gets around.
    const localOnly = key === undefined && !config.options.public;
    const post: Endpoint = {
      method: 'POST',
      path: receiverPath(config),
      access: { key },
      summary: `Publishes a message to the receiver ${config.id}.`,
      query: format === 'envelope' ? {} : { subject: "The message's subject. The default is the receiver's id." },
      maxBodyBytes: max_body_size,
      handle: (request) => {
        if (localOnly && isForwarded(request.header) && request.caller.refusal('admin'))
          throw new HttpError(
            403,
            'through a proxy, this path needs an api_key, or public: true to let anyone publish',
          );
        return this.#handle(request);
      },
    };
    this.endpoints = format === 'form' ? [post, { ...post, method: 'GET', publishes: true }] : [post];
  }

  start(inlet: Inlet): void {
    this.#inlet = inlet;
    this.#link.up();
  }

  async stop(deadline: AbortSignal, retired: boolean): Promise<void> {
    this.#inlet = undefined;
    // After a reload the inlet lives on, and finishes what it was given.
    if (!retired) await settledOrAborted(Promise.allSettled(this.#deliveries), deadline);
  }

  #handle(request: Request): Reply | Promise<Reply> {
    const { id, options } = this.#config;
    const init = readMessage(request, options.format, id);
    const key = options.dedup_window > 0 ? request.header('idempotency-key') : undefined;
    if (!key) return this.#answer(this.#deliver(init), ACCEPTED);

    if (key.length > MAX_KEY_LENGTH)
      throw new HttpError(400, `Idempotency-Key is longer than ${MAX_KEY_LENGTH} characters`);
    const fingerprint = createHash('sha256').update(`${init.subject}\0`).update(init.payload).digest('base64');
    const earlier = this.#attempts.get(key);
    if (!earlier) return this.#answer(this.#remember(key, { fingerprint, delivery: this.#deliver(init) }), ACCEPTED);
    if (earlier.fingerprint === fingerprint) return this.#answer(earlier.delivery, REPEATED);
    throw new HttpError(422, 'this Idempotency-Key was used for a different message');
  }

  /** A failed attempt is forgotten, so that the publisher's retry goes through. */
  #remember(key: string, attempt: KeyedAttempt): Pending {
    this.#attempts.set(key, attempt);
    if (this.#attempts.size > this.#config.options.dedup_window) {
      this.#attempts.delete(this.#attempts.keys().next().value as string);
    }
    attempt.delivery?.then(
      () => {
        attempt.delivery = undefined;
      },
      () => this.#attempts.get(key) === attempt && this.#attempts.delete(key),
    );
    return attempt.delivery;
  }

  #deliver(init: MessageInit): Pending {
    const inlet = this.#inlet;
    if (!inlet) throw unavailable('the receiver is not running');
    const mustWait = this.#waitingBytes > 0 || inlet.room() !== undefined;
    if (mustWait && this.#waitingBytes >= MAX_WAITING_BYTES) throw unavailable('too many messages are waiting');
    const delivery = mustWait ? this.#deliverWhenRoom(inlet, new Message(init)) : inlet.deliver(new Message(init));
    if (delivery) {
      this.#deliveries.add(delivery);
      delivery.catch(ignore).then(() => this.#deliveries.delete(delivery));
    }
    return delivery;
  }

  async #deliverWhenRoom(inlet: Inlet, message: Message): Promise<void> {
    const bytes = BYTES_PER_REQUEST + message.payload.length;
    this.#waitingBytes += bytes;
    do await inlet.room();
    while (inlet.room());
    this.#waitingBytes -= bytes;
    return inlet.deliver(message);
  }

  #answer(delivery: Pending, reply: Reply): Reply | Promise<Reply> {
    if (!delivery) return reply;
    return new Promise((resolve, reject) => {
      const late = (): void => reject(new HttpError(504, 'the message is not delivered yet, and may still be'));
      const timer = setTimeout(late, this.#config.options.max_dispatch_duration);
      delivery
        .then(() => resolve(reply))
        .catch((error: unknown) => reject(unavailable(describeError(error))))
        .finally(() => clearTimeout(timer));
    });
  }
}
