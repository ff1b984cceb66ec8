import type { Channel, ConsumeMessage } from 'amqplib';
import { SUBJECT_HEADER } from '../../core/identity.ts';
import type { Message } from '../../core/message.ts';
import { fromAmqp091 } from '../../protocol/amqp/amqp091.ts';
import type { Feed } from '../feed.ts';
import type { Prefetch } from '../prefetch.ts';
import type { Attempt } from '../redialer.ts';
import type { ReceiverConfig } from '../spec.ts';
import { type Amqp091Connection, bindChannel } from './connection.ts';
import { clipLargeBodies } from './internals.ts';
import type { Amqp091ReceiverOptions, Amqp091Topic } from './spec.ts';

export type ConsumerConfig = ReceiverConfig<Amqp091ReceiverOptions, Amqp091Topic>;

async function declare(
  connection: Amqp091Connection,
  channel: Channel,
  { topic: queue, options }: Amqp091Topic,
): Promise<void> {
  if (!options.subscription) return;
  const { exchange, exchange_type, routing_key, durable, auto_delete, queue_arguments } = options.subscription;
  const lifetime = { durable, autoDelete: auto_delete };
  await connection.ensure(
    (scratch) => scratch.checkQueue(queue),
    (scratch) => scratch.assertQueue(queue, { ...lifetime, arguments: queue_arguments }),
  );
  if (!exchange) return;
  await connection.ensure(
    (scratch) => scratch.checkExchange(exchange),
    (scratch) => scratch.assertExchange(exchange, exchange_type, lifetime),
  );
  await channel.bindQueue(queue, exchange, routing_key ?? queue);
}

function read({ fields, properties, content }: ConsumeMessage, queue: string): Message {
  const { [SUBJECT_HEADER]: subject, ...headers } = properties.headers ?? {};
  const named = typeof subject === 'string' && subject;
  return fromAmqp091({ ...properties, headers }, content, named || fields.routingKey || queue);
}

/** Opens a channel, declares what the receiver's topics ask for, and consumes into a feed. */
export async function consume(
  { options: { receiver }, topics }: ConsumerConfig,
  connection: Amqp091Connection,
  attempt: Attempt,
  prefetch: Prefetch,
): Promise<Feed<ConsumeMessage>> {
  const channel = await connection.model.createChannel();
  bindChannel(channel, attempt);
  const isClipped = clipLargeBodies(channel, receiver.max_payload_bytes);
  const { count, feed } = prefetch.open<ConsumeMessage>(attempt, {
    accept: (delivery) => channel.ack(delivery),
    discard: (delivery) => channel.reject(delivery, false),
    refuse: (delivery) => channel.nack(delivery),
  });
  for (const topic of topics) await declare(connection, channel, topic);
  await channel.prefetch(count);
  const queues = new Set(receiver.queue_name ? [receiver.queue_name] : topics.map(({ topic }) => topic));
  for (const [index, queue] of [...queues].entries()) {
    const onDelivery = (delivery: ConsumeMessage | null): void => {
      if (!delivery) attempt.fail(`the broker cancelled the consumer of ${queue}, as it does when a queue is deleted`);
      else if (isClipped(delivery.properties))
        feed.pushOversized(delivery, read(delivery, queue), receiver.max_payload_bytes);
      else feed.push(delivery, read(delivery, queue));
    };
    // Two consumers of one channel cannot share a tag.
    const consumerTag = index === 0 ? receiver.consumer_tag : undefined;
    await channel.consume(queue, onDelivery, { consumerTag, exclusive: receiver.exclusive });
  }
  return feed;
}
