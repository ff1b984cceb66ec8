import rhea, { type AmqpError, type Delivery, type EventContext, type Sender } from 'rhea';
import type { Pending } from '../../core/contracts.ts';
import { OutageError, RejectedError } from '../../core/errors.ts';
import { Fifo } from '../../core/fifo.ts';
import type { Message } from '../../core/message.ts';
import { toAmqp10 } from '../../protocol/amqp/amqp10.ts';
import { sizeLimitIn } from '../amqp/rabbitmq.ts';
import type { Attempt } from '../redialer.ts';
import type { SendingSide } from '../remote-sender.ts';
import { Unconfirmed } from '../unconfirmed.ts';
import { type Amqp10Connection, describeCondition } from './connection.ts';
import { attached, terminus } from './link.ts';
import type { Amqp10SenderOptions } from './spec.ts';

const SEND_WINDOW = 2000;
const STANDARD_FORMAT = 0;

/** A full, busy or failing broker. One that gives no condition, as RabbitMQ does for a full queue, is taken for that. */
const PASSING = /^$|resource-limit-exceeded|resource-locked|internal-error|server-busy|timeout/;

function refusal(error: AmqpError | undefined): Error {
  const reason = describeCondition(error, 'the broker rejected the message and gave no reason');
  return PASSING.test(error?.condition ?? '') ? new OutageError(reason) : new RejectedError('REJECTED', reason);
}

/** By rhea's events. `settled` follows each of the others, and counts only if it comes alone. */
const OUTCOMES: Record<string, (delivery: Delivery) => Error | undefined> = {
  accepted: () => undefined,
  rejected: (delivery) => refusal(delivery.remote_state?.error),
  released: () => new Error('the broker released the message: it may have reached no queue'),
  settled: () => new Error('the broker settled the message with no outcome'),
};

interface Transfer {
  readonly encoded: Buffer;
  readonly payloadBytes: number;
}

/** A sending link. */
export class Amqp10Publisher implements SendingSide {
  readonly window: number = SEND_WINDOW;
  readonly #link: Sender;
  readonly #durable: boolean;
  readonly #unconfirmed: Unconfirmed<Transfer>;
  readonly #transfers = new Map<Delivery, Transfer>();
  /** What rhea has no room for yet. */
  readonly #waiting = new Fifo<Transfer>();

  private constructor(link: Sender, options: Amqp10SenderOptions['sender'], attempt: Attempt) {
    this.#link = link;
    this.#durable = options.durable;
    this.#unconfirmed = new Unconfirmed(attempt, options.timeout);
    attempt.onEnd(() => this.#waiting.drain());
    for (const [event, toError] of Object.entries(OUTCOMES)) {
      link.on(event, ({ delivery }: Required<EventContext>) => {
        const transfer = this.#transfers.get(delivery);
        if (!transfer) return;
        this.#transfers.delete(delivery);
        this.#unconfirmed.settle(transfer, toError(delivery));
      });
    }
    link.on('sendable', () => this.#pump());
    link.session.on('session_error', () => this.#rejectOversized(describeCondition(link.session.error, '')));
  }

  static async open(
    options: Amqp10SenderOptions['sender'],
    connection: Amqp10Connection,
    attempt: Attempt,
  ): Promise<Amqp10Publisher> {
    const session = connection.beginSession(attempt, SEND_WINDOW);
    const link = session.open_sender({ target: terminus(options), snd_settle_mode: 0 });
    await attached(link, attempt);
    return new Amqp10Publisher(link, options, attempt);
  }

  send(message: Message): Promise<void> {
    const source = toAmqp10(message);
    source.durable = this.#durable;
    const encoded = rhea.message.encode(source);
    const limit = this.#link.max_message_size;
    // No limit is 0, or a number so large that rhea leaves it as bytes.
    if (typeof limit === 'number' && limit > 0 && encoded.length > limit) {
      throw new RejectedError(
        'PAYLOAD_TOO_LARGE',
        `the message has ${encoded.length} bytes, and the broker takes ${limit}`,
      );
    }
    const transfer = { encoded, payloadBytes: message.payload.length };
    this.#waiting.push(transfer);
    this.#pump();
    return this.#unconfirmed.add(transfer);
  }

  drained(): Pending {
    return this.#unconfirmed.drained();
  }

  #pump(): void {
    while (this.#link.sendable()) {
      const next = this.#waiting.shift();
      if (!next) return;
      this.#transfers.set(this.#link.send(next.encoded, undefined, STANDARD_FORMAT), next);
    }
  }

  #rejectOversized(reason: string): void {
    const limit = sizeLimitIn(reason);
    for (const transfer of this.#unconfirmed.keys()) {
      if (transfer.payloadBytes > limit)
        this.#unconfirmed.settle(transfer, new RejectedError('PAYLOAD_TOO_LARGE', reason));
    }
  }
}
