import type { ConfirmChannel, Message as Returned } from 'amqplib';
import type { Pending } from '../../core/contracts.ts';
import { describeError, OutageError, RejectedError } from '../../core/errors.ts';
import { SUBJECT_HEADER } from '../../core/identity.ts';
import type { Message } from '../../core/message.ts';
import { isShortString, MAX_SHORT_STRING_BYTES, toAmqp091Properties } from '../../protocol/amqp/amqp091.ts';
import { refusesRoutingKey, sizeLimitIn } from '../amqp/rabbitmq.ts';
import type { Attempt } from '../redialer.ts';
import type { SendingSide } from '../remote-sender.ts';
import { Unconfirmed } from '../unconfirmed.ts';
import { type Amqp091Connection, bindChannel } from './connection.ts';
import type { Amqp091SenderOptions } from './spec.ts';

interface UnconfirmedPublish {
  readonly messageId: string | undefined;
  readonly routingKey: string;
  readonly bytes: number;
}

/** A channel in confirm mode. */
export class Amqp091Publisher implements SendingSide {
  readonly window = 2000;
  readonly #options: Amqp091SenderOptions['sender'];
  readonly #channel: ConfirmChannel;
  readonly #unconfirmed: Unconfirmed<UnconfirmedPublish>;

  private constructor(options: Amqp091SenderOptions['sender'], channel: ConfirmChannel, attempt: Attempt) {
    this.#options = options;
    this.#channel = channel;
    channel.on('error', (error) => this.#rejectCulprits(error.message));
    channel.on('return', (returned) => this.#rejectReturned(returned));
    bindChannel(channel, attempt);
    this.#unconfirmed = new Unconfirmed(attempt, options.timeout);
  }

  static async open(
    { sender, publisher }: Amqp091SenderOptions,
    connection: Amqp091Connection,
    attempt: Attempt,
  ): Promise<Amqp091Publisher> {
    if (connection.blocked) throw new Error(connection.blocked);
    if (sender.exchange) {
      const { exchange_type, durable, auto_delete, exchange_arguments } = publisher;
      const settings = { durable, autoDelete: auto_delete, arguments: exchange_arguments };
      await connection.ensure(
        (channel) => channel.checkExchange(sender.exchange),
        (channel) => channel.assertExchange(sender.exchange, exchange_type, settings),
      );
    }
    const opened = new Amqp091Publisher(sender, await connection.model.createConfirmChannel(), attempt);
    const onBlocked = (): void => attempt.fail(connection.blocked);
    connection.model.on('blocked', onBlocked);
    attempt.onEnd(() => connection.model.off('blocked', onBlocked));
    return opened;
  }

  send(message: Message, address: string): Promise<void> {
    const { exchange, routing_key, delivery_mode, mandatory, allow_unroutable_drop } = this.#options;
    const routingKey = address || routing_key;
    if (!isShortString(routingKey)) {
      throw new RejectedError('INVALID_TOPIC', `a routing key has at most ${MAX_SHORT_STRING_BYTES} bytes`);
    }
    const properties = toAmqp091Properties(message);
    properties.headers[SUBJECT_HEADER] = message.subject;
    const publication = { messageId: properties.messageId, routingKey, bytes: message.payload.length };
    const settings = Object.assign(properties, {
      persistent: delivery_mode === 'persistent',
      mandatory: mandatory ?? !allow_unroutable_drop,
    });
    try {
      this.#channel.publish(exchange, routingKey, message.payload, settings, (error) =>
        // A negative confirm means a full or failing queue, which says nothing against the message.
        this.#unconfirmed.settle(publication, error ? new OutageError(`not confirmed: ${error.message}`) : undefined),
      );
    } catch (error) {
      if (error instanceof RangeError) throw new RejectedError('PAYLOAD_TOO_LARGE', 'the headers pass 64 KiB');
      throw new OutageError(describeError(error));
    }
    return this.#unconfirmed.add(publication);
  }

  drained(): Pending {
    return this.#unconfirmed.drained();
  }

  /** The broker returns an unroutable message before it confirms it, and returns come in order. */
  #rejectReturned({ fields, properties, content }: Returned): void {
    for (const publication of this.#unconfirmed.keys()) {
      const { messageId, routingKey, bytes } = publication;
      if (messageId !== properties.messageId || routingKey !== fields.routingKey || bytes !== content.length) continue;
      const reason = `no queue takes the routing key "${routingKey}" from exchange "${fields.exchange}"`;
      this.#unconfirmed.settle(publication, new RejectedError('UNROUTABLE', reason));
      return;
    }
  }

  /** RabbitMQ answers a message that it will never take by closing the channel. Sent again, it would close every one. */
  #rejectCulprits(reason: string): void {
    const maxBytes = sizeLimitIn(reason);
    for (const publication of this.#unconfirmed.keys()) {
      if (publication.bytes > maxBytes) {
        this.#unconfirmed.settle(publication, new RejectedError('PAYLOAD_TOO_LARGE', reason));
      } else if (refusesRoutingKey(reason, publication.routingKey)) {
        this.#unconfirmed.settle(publication, new RejectedError('NOT_AUTHORIZED', reason));
      }
    }
  }
}
