// RabbitMQ's direct reply-to: https://www.rabbitmq.com/docs/direct-reply-to. Replies are never stored.
import { randomUUID } from 'node:crypto';
import { describeError } from '../../core/errors.ts';
import { defs } from './codec.ts';
import { writeContent } from './content.ts';
import type { ChannelContext } from './context.ts';

/** What a requester consumes from, and gives as `reply_to`. */
export const REPLY_TO = 'amq.rabbitmq.reply-to';
/** Replies are dropped while this much waits to be sent to their requester. */
const MAX_UNSENT_BYTES = 8 << 20;

/** By address. An address cannot be guessed, so knowing one is the right to reply to it. */
const consumers = new Map<string, ReplyConsumer>();

export const isReplyAddress = (name: string): boolean => name.startsWith(`${REPLY_TO}.`);

export const findReplyConsumer = (address: string): ReplyConsumer | undefined => consumers.get(address);

/** One channel's consumer of replies, under an address of its own. */
export class ReplyConsumer {
  readonly address = `${REPLY_TO}.${randomUUID()}`;
  readonly tag: string;
  readonly #channel: ChannelContext;
  readonly #nextDeliveryTag: () => number;

  constructor(channel: ChannelContext, tag: string, nextDeliveryTag: () => number) {
    this.tag = tag;
    this.#channel = channel;
    this.#nextDeliveryTag = nextDeliveryTag;
    consumers.set(this.address, this);
  }

  deliver(properties: Buffer, body: Buffer): void {
    const { id, connection } = this.#channel;
    try {
      if (connection.peer.unsentBytes >= MAX_UNSENT_BYTES) throw new Error('its requester is not reading');
      const fields = {
        consumerTag: this.tag,
        deliveryTag: this.#nextDeliveryTag(),
        exchange: '',
        routingKey: this.address,
      };
      // The body may lie in the buffer that the next read overwrites.
      writeContent(connection, defs.encodeMethod(defs.BasicDeliver, id, fields), properties, Buffer.from(body));
    } catch (error) {
      connection.catalog.context.warnings.warn('reply', { cause: describeError(error) }, 'dropped a direct reply');
    }
  }

  close(): void {
    consumers.delete(this.address);
  }
}
