import { randomUUID } from 'node:crypto';
import { describeError } from '../../core/errors.ts';
import type { Group } from '../group.ts';
import type { Lease, LeaseHolder } from '../lease.ts';
import type { Member } from '../member.ts';
import { DEFAULT_GROUP, QUEUE_PREFIX, queueNameOf } from '../names.ts';
import type { QueuedMessage } from '../stored.ts';
import { defs, type Fields } from './codec.ts';
import { deliverEncoder, deliveryProperties, type MethodEncoder, writeContent } from './content.ts';
import type { ChannelContext } from './context.ts';
import { REPLY_TO, ReplyConsumer } from './direct-reply.ts';
import { Fault } from './fault.ts';

const MAX_CONSUMERS = 256;
/** What a prefetch count of 0, "no limit", comes to. */
const DEFAULT_PREFETCH = 1000;
/** A delivery that timed out keeps its tag until the client answers it. */
const MAX_UNANSWERED = 20_000;

/** The consuming half of a channel: its consumers, and the deliveries that the client has yet to answer. */
export class Consuming {
  readonly #channel: ChannelContext;
  readonly #consumers = new Map<string, Member>();
  /** For basic.get. */
  readonly #getters = new Map<Group, Member>();
  readonly #unanswered = new Map<number, Lease>();
  #replies: ReplyConsumer | undefined;
  #lastTag = 0;
  #prefetch = 0;
  #channelPrefetch = 0;
  #getNeedsAck = false;

  constructor(channel: ChannelContext) {
    this.#channel = channel;
  }

  /** Where direct replies to this channel go, if it consumes them. */
  get replyAddress(): string | undefined {
    return this.#replies?.address;
  }

  /** As in RabbitMQ: the count is for each later consumer, or with `global` for the channel as a whole. */
  qos({ prefetchSize, prefetchCount, global }: Fields): void {
    if (prefetchSize !== 0) throw new Fault('NOT_IMPLEMENTED', 'a prefetch size in bytes');
    if (global) this.#channelPrefetch = prefetchCount;
    else this.#prefetch = prefetchCount;
    this.wake();
  }

  /** Returns the consumer's tag. */
  consume({ queue, consumerTag, noAck, exclusive, arguments: options }: Fields): string {
    const tag = consumerTag || `amq.ctag-${randomUUID()}`;
    const group = options['x-consumer-group'] ?? DEFAULT_GROUP;
    if (this.#consumers.has(tag) || this.#replies?.tag === tag)
      throw new Fault('NOT_ALLOWED', `the consumer tag "${tag}" is in use`);
    if (queue === REPLY_TO) return this.#consumeReplies(tag, noAck);
    if (exclusive) throw new Fault('NOT_IMPLEMENTED', 'exclusive consumers');
    if (this.#consumers.size >= MAX_CONSUMERS)
      throw new Fault('RESOURCE_ERROR', `a channel has at most ${MAX_CONSUMERS} consumers`);
    if (typeof group !== 'string') throw new Fault('PRECONDITION_FAILED', 'x-consumer-group must be a string');
    const prefetch = this.#prefetch || DEFAULT_PREFETCH;
    const joined = this.#group(queue, group);
    const encode = deliverEncoder(this.#channel.id, tag, joined.queue.topic);
    const member = joined.join({
      name: tag,
      protocol: 'amqp091',
      hasRoom: (held) => held < prefetch && this.#hasRoom(),
      deliver: (lease, stored) => this.#send(lease, stored, !noAck, encode),
    });
    this.#consumers.set(tag, member);
    return tag;
  }

  cancel(tag: string): void {
    if (this.#replies?.tag === tag) this.#stopReplies();
    this.#consumers.get(tag)?.cancel();
    this.#consumers.delete(tag);
  }

  get({ queue, noAck }: Fields): void {
    const group = this.#group(queue, DEFAULT_GROUP);
    const encode: MethodEncoder = (deliveryTag, { redelivered }) => {
      const fields = {
        deliveryTag,
        redelivered,
        exchange: '',
        routingKey: group.queue.topic,
        messageCount: group.waiting,
      };
      return defs.encodeMethod(defs.BasicGetOk, this.#channel.id, fields);
    };
    const getter =
      this.#getters.get(group) ??
      group.pullingMember({
        name: 'basic.get',
        protocol: 'amqp091',
        hasRoom: () => false,
        deliver: (lease, stored) => this.#send(lease, stored, this.#getNeedsAck, encode),
      });
    this.#getters.set(group, getter);
    this.#getNeedsAck = !noAck;
    const tagBefore = this.#lastTag;
    while (this.#lastTag === tagBefore && this.#unanswered.size < MAX_UNANSWERED && group.pull(getter));
    if (this.#lastTag === tagBefore) this.#channel.send(defs.BasicGetEmpty, {});
  }

  /** Settles one delivery or, with `multiple`, all up to it. A tag of 0 then means all. */
  answer({ deliveryTag, multiple }: Pick<Fields, 'deliveryTag' | 'multiple'>, settle: (lease: Lease) => void): void {
    const lease = this.#unanswered.get(deliveryTag);
    if (!lease && !(multiple && deliveryTag === 0)) {
      throw new Fault('PRECONDITION_FAILED', `unknown delivery tag ${deliveryTag}`);
    }
    if (this.#channelPrefetch > 0 || this.#unanswered.size >= MAX_UNANSWERED) this.wake();
    if (lease && !multiple) {
      this.#unanswered.delete(deliveryTag);
      settle(lease);
      return;
    }
    for (const [tag, earlier] of this.#unanswered) {
      if (lease && tag > deliveryTag) break;
      this.#unanswered.delete(tag);
      settle(earlier);
    }
  }

  wake(): void {
    for (const member of this.#consumers.values()) member.wake();
  }

  close(): void {
    this.#stopReplies();
    const members = new Set<LeaseHolder>([...this.#consumers.values(), ...this.#getters.values()]);
    for (const { member } of this.#unanswered.values()) members.add(member);
    for (const member of members) member.leave();
    this.#consumers.clear();
    this.#getters.clear();
    this.#unanswered.clear();
  }

  #consumeReplies(tag: string, noAck: boolean): string {
    if (!noAck) throw new Fault('PRECONDITION_FAILED', `a consumer of ${REPLY_TO} must set no-ack`);
    if (this.#replies) throw new Fault('PRECONDITION_FAILED', `this channel already consumes ${REPLY_TO}`);
    this.#replies = new ReplyConsumer(this.#channel, tag, () => ++this.#lastTag);
    return tag;
  }

  #stopReplies(): void {
    this.#replies?.close();
    this.#replies = undefined;
  }

  #group(address: string, group: string): Group {
    const { login, catalog } = this.#channel.connection;
    const name = queueNameOf(address || this.#channel.lastDeclared);
    if (!login.maySubscribe(QUEUE_PREFIX + name)) {
      throw new Fault('ACCESS_REFUSED', `this login may not consume ${QUEUE_PREFIX}${name}`);
    }
    return catalog.queue(name).group(group);
  }

  #hasRoom(): boolean {
    return (
      this.#unanswered.size < (this.#channelPrefetch || MAX_UNANSWERED) && !this.#channel.connection.peer.congested
    );
  }

  #send(lease: Lease, stored: QueuedMessage, needsAck: boolean, encode: MethodEncoder): void {
    const deliveryTag = this.#lastTag + 1;
    try {
      const properties = deliveryProperties(stored, lease.count - 1);
      writeContent(this.#channel.connection, encode(deliveryTag, lease), properties, stored.message.payload);
    } catch (error) {
      lease.reject(`cannot be sent over AMQP 0.9.1: ${describeError(error)}`);
      return;
    }
    this.#lastTag = deliveryTag;
    if (needsAck) this.#unanswered.set(deliveryTag, lease);
    else lease.ack();
  }
}
