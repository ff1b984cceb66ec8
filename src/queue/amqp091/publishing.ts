import { Acknowledger } from '../../core/acknowledger.ts';
import type { Pending } from '../../core/contracts.ts';
import { StoreFullError } from '../../core/errors.ts';
import { SMALL_READ_BYTES } from '../amqp/peer.ts';
import { QUEUE_PREFIX, queueNameOf } from '../names.ts';
import { defs, type Fields } from './codec.ts';
import { type ContentHeader, readContentHeader, toStored, withReplyAddress } from './content.ts';
import type { ChannelContext } from './context.ts';
import { findReplyConsumer, isReplyAddress, REPLY_TO } from './direct-reply.ts';
import { Fault } from './fault.ts';

/** Publishes that were read together and share a commit, so that one confirm answers them all. */
interface Batch {
  /** Direct replies are not stored. */
  readonly stored: Pending;
  readonly first: number;
  last: number;
}

const isLarge = ({ bodySize }: ContentHeader): boolean => bodySize > SMALL_READ_BYTES;

/** The publishing half of a channel: puts each message together from its frames, stores it and confirms it. */
export class Publishing {
  readonly #channel: ChannelContext;
  readonly #replyAddress: () => string | undefined;
  readonly #acknowledger: Acknowledger<Batch>;
  #confirming = false;
  #published = 0;
  #batch: Batch | undefined;
  /** The last routing key that was allowed, and the queue that it names. A reply address names none. */
  #target: { routingKey: string; queue: string | undefined } | undefined;
  #expected: 'method' | 'header' | 'body' = 'method';
  #header: ContentHeader | undefined;
  /** Only for a body of several frames. */
  #body: Buffer | undefined;
  #received = 0;

  constructor(channel: ChannelContext, replyAddress: () => string | undefined) {
    const { store } = channel.connection.catalog.context;
    this.#channel = channel;
    this.#replyAddress = replyAddress;
    this.#acknowledger = new Acknowledger<Batch>(
      (batch, error) => this.#answer(batch, error),
      () => store.hurry(),
    );
  }

  get midMessage(): boolean {
    return this.#expected !== 'method';
  }

  confirm(): void {
    this.#confirming = true;
    this.#batch = undefined;
  }

  begin({ exchange, routingKey, immediate }: Fields): void {
    if (immediate) throw new Fault('NOT_IMPLEMENTED', 'immediate=true');
    if (exchange !== '') throw new Fault('NOT_FOUND', `no exchange "${exchange}": only the default exchange exists`);
    if (routingKey !== this.#target?.routingKey) {
      const queue = isReplyAddress(routingKey) ? undefined : queueNameOf(routingKey);
      if (queue !== undefined && !this.#channel.connection.login.mayPublish(QUEUE_PREFIX + queue)) {
        throw new Fault('ACCESS_REFUSED', `this login may not publish to ${QUEUE_PREFIX}${queue}`);
      }
      this.#target = { routingKey, queue };
    }
    this.#expected = 'header';
  }

  header(payload: Buffer): void {
    if (this.#expected !== 'header') throw new Fault('UNEXPECTED_FRAME', 'a content header must follow basic.publish');
    const { maxMessageBytes, login } = this.#channel.connection;
    const header = this.#addressed(readContentHeader(Buffer.from(payload)));
    const { userId } = header.properties;
    if (header.bodySize > maxMessageBytes) {
      const limit = `${maxMessageBytes} (broker.max_packet_size)`;
      throw new Fault('PRECONDITION_FAILED', `the message has ${header.bodySize} bytes, and the most is ${limit}`);
    }
    // Consumers rely on the server to have checked this property.
    if (userId !== undefined && userId !== login.name) {
      throw new Fault('PRECONDITION_FAILED', `the user_id property "${userId}" is not the name of this login`);
    }
    if (isLarge(header)) this.#channel.connection.assembling(header.bodySize);
    this.#header = header;
    this.#expected = 'body';
    if (header.bodySize === 0) this.#complete(header, Buffer.alloc(0));
  }

  body(part: Buffer): void {
    const header = this.#header;
    if (!header) throw new Fault('UNEXPECTED_FRAME', 'a content body must follow a content header');
    if (this.#received + part.length > header.bodySize) {
      throw new Fault('FRAME_ERROR', `the body is longer than the ${header.bodySize} bytes that its header gave`);
    }
    if (part.length === header.bodySize) {
      this.#complete(header, part);
      return;
    }
    this.#body ??= Buffer.allocUnsafe(header.bodySize);
    this.#received += part.copy(this.#body, this.#received);
    if (this.#received === header.bodySize) this.#complete(header, this.#body);
  }

  /** Drops a message that is half read. Pending until everything before it has been answered. */
  finish(): Pending {
    this.#reset();
    const idle = this.#acknowledger.idle();
    if (idle) this.#channel.connection.catalog.context.store.hurry();
    return idle;
  }

  /** A request for a direct reply gets its channel's own address. */
  #addressed(header: ContentHeader): ContentHeader {
    if (header.properties.replyTo !== REPLY_TO) return header;
    const address = this.#replyAddress();
    if (!address)
      throw new Fault('PRECONDITION_FAILED', `consume ${REPLY_TO} on this channel before asking for replies`);
    return withReplyAddress(header, address);
  }

  #reset(): void {
    if (this.#header && isLarge(this.#header)) this.#channel.connection.assembling(-this.#header.bodySize);
    this.#expected = 'method';
    this.#header = undefined;
    this.#body = undefined;
    this.#received = 0;
  }

  #complete(header: ContentHeader, body: Buffer): void {
    const { routingKey = '', queue } = this.#target ?? {};
    this.#reset();
    // As in RabbitMQ, a reply whose requester has gone is confirmed and dropped.
    if (queue === undefined) findReplyConsumer(routingKey)?.deliver(header.encoded, body);
    this.#confirmAfter(queue === undefined ? undefined : this.#store(queue, header, body));
    this.#channel.connection.pass.published++;
  }

  #store(queueName: string, header: ContentHeader, body: Buffer): Promise<void> {
    const { catalog, peer } = this.#channel.connection;
    const queue = catalog.queue(queueName);
    const { message, note } = toStored(header, body, queue.topic);
    let stored: Promise<void>;
    try {
      stored = queue.publish(message, note);
    } catch (error) {
      if (!(error instanceof StoreFullError)) throw error;
      stored = Promise.reject(error);
    }
    peer.storing(body.length + header.encoded.length, stored);
    return stored;
  }

  #confirmAfter(stored: Pending): void {
    const tag = this.#confirming ? ++this.#published : 0;
    if (stored && this.#batch?.stored === stored) {
      this.#batch.last = tag;
      return;
    }
    // The batch ends with this read, so that the flush pacer sees when the publisher is still sending.
    if (!this.#batch) process.nextTick(() => this.#endBatch());
    this.#batch = { stored, first: tag, last: tag };
    this.#acknowledger.push(this.#batch, stored);
  }

  #endBatch(): void {
    this.#batch = undefined;
  }

  #answer({ first, last }: Batch, error: Error | undefined): void {
    if (last > 0) {
      const fields = { deliveryTag: last, multiple: last > first, requeue: false };
      this.#channel.send(error ? defs.BasicNack : defs.BasicAck, fields);
    } else if (error) {
      // With no confirms, closing the channel is the only way to tell the publisher.
      this.#channel.fail(Fault.from(error), defs.BasicPublish);
    }
  }
}
