import * as z from 'zod';
import { choice, duration } from '../../core/fields.ts';
import { isShortString, MAX_SHORT_STRING_BYTES } from '../../protocol/amqp/amqp091.ts';
import { BROKER_URL_HINT, parseBrokerUrl } from '../amqp/broker-url.ts';
import { sessionFields } from '../amqp/session-schema.ts';
import { credentialsUri } from '../credentials-schema.ts';
import { maxPayloadBytes } from '../oversized-schema.ts';
import type { ReceiverConfig, SessionConfig, TransportSpec } from '../spec.ts';
import { checkTls } from '../tls.ts';

const TOO_LONG = `must be at most ${MAX_SHORT_STRING_BYTES} bytes`;
const name = (): z.ZodString => z.string().refine(isShortString, TOO_LONG);
const table = (description: string): z.ZodOptional<z.ZodType<Record<string, string | number | boolean>>> =>
  z
    .record(name(), z.union([z.string(), z.number(), z.boolean()]))
    .optional()
    .describe(description);

const exchangeType = name()
  .toLowerCase()
  .regex(/^(direct|topic|fanout|headers|x-.+)$/, "expected direct, topic, fanout, headers or a plugin's x- type")
  .default('direct')
  .describe('The type of the exchange, if it has to be created.');

const sessionOptions = z.strictObject({
  credentials_uri: credentialsUri(),
  session: z
    .strictObject({
      broker_url: z
        .string()
        .refine((url) => parseBrokerUrl(url) !== undefined, BROKER_URL_HINT)
        .describe('`amqp://HOST:PORT/VHOST`, or `amqps://…` for TLS.'),
      vhost: name().optional().describe("The virtual host. It wins over the URL's path. Default: `/`."),
      heartbeat: duration({ min: 1000, max: 65_535_000 })
        .prefault('10s')
        .describe('The heartbeat interval, by which a dead link is noticed.'),
      ...sessionFields,
    })
    .describe('The connection.'),
});

const receiverOptions = z.strictObject({
  receiver: z
    .strictObject({
      queue_name: name().min(1).optional().describe('The queue to consume. Default: the queues that `topics` names.'),
      consumer_tag: name().min(1).optional().describe('The name of the consumer. Default: chosen by the broker.'),
      exclusive: z.boolean().default(false).describe("Be the queue's only consumer."),
      max_payload_bytes: maxPayloadBytes('16MiB'),
      prefetch_count: z
        .int()
        .min(0)
        .max(65_535)
        .default(0)
        .describe("How many messages may be unacknowledged. 0: the route's `max_in_flight`."),
    })
    .prefault({})
    .describe('The consumer.'),
});

const topic = z.strictObject({
  topic: name().min(1).describe('The name of a queue.'),
  options: z
    .strictObject({
      subscription: z
        .strictObject({
          exchange: name().optional().describe('An exchange to bind the queue to.'),
          exchange_type: exchangeType,
          routing_key: name().optional().describe("The key of the binding. Default: the queue's name."),
          durable: z.boolean().default(true).describe('Whether the queue and exchange outlive a broker restart.'),
          auto_delete: z.boolean().default(false).describe('Whether the broker deletes them once they are unused.'),
          queue_arguments: table('Arguments of the queue, such as `x-queue-type: quorum`.'),
        })
        .optional()
        .describe('Present: the queue and its exchange are created if missing, and bound, on every connection.'),
    })
    .prefault({})
    .describe('What to declare.'),
});

const senderOptions = z.strictObject({
  sender: z
    .strictObject({
      exchange: name().default('').describe('The exchange. With none, the routing key is the name of a queue.'),
      routing_key: name().default('').describe('The routing key for a binding with no `address`.'),
      delivery_mode: choice('persistent', 'transient')
        .prefault('persistent')
        .describe('Whether the broker writes messages to its disk.'),
      timeout: duration().prefault('30s').describe('How long the broker may confirm nothing before it counts as down.'),
      mandatory: z
        .boolean()
        .optional()
        .describe('Dead-letter a message that reaches no queue. Default: true, unless `allow_unroutable_drop` is.'),
      allow_unroutable_drop: z
        .boolean()
        .default(false)
        .describe('Let the broker drop a message that reaches no queue.'),
    })
    .refine((sender) => sender.mandatory !== false || sender.allow_unroutable_drop, {
      path: ['mandatory'],
      error: 'the broker would drop messages that reach no queue; if that is meant, set allow_unroutable_drop: true',
    })
    .prefault({})
    .describe('How to publish.'),
  publisher: z
    .strictObject({
      exchange_type: exchangeType,
      durable: z.boolean().default(true).describe('Whether the exchange outlives a broker restart.'),
      auto_delete: z.boolean().default(false).describe('Whether the broker deletes it when its last binding goes.'),
      exchange_arguments: table('Arguments of the exchange, such as `alternate-exchange`.'),
    })
    .prefault({})
    .describe('How `sender.exchange` is created if it is missing.'),
});

export type Amqp091SessionOptions = z.output<typeof sessionOptions>;
export type Amqp091ReceiverOptions = z.output<typeof receiverOptions>;
export type Amqp091Topic = z.output<typeof topic>;
export type Amqp091SenderOptions = z.output<typeof senderOptions>;

export const spec: TransportSpec = {
  session: {
    options: sessionOptions,
    check: ({ options }: SessionConfig<Amqp091SessionOptions>, report) =>
      checkTls(options.session.tls, options.credentials_uri, report, ['options', 'session']),
  },
  receiver: {
    options: receiverOptions,
    topic,
    whenFull: 'wait',
    check({ options, topics }: ReceiverConfig<Amqp091ReceiverOptions, Amqp091Topic>, report): void {
      if (options.receiver.queue_name !== undefined || topics.length > 0) return;
      report([], 'name the queue to consume in options.receiver.queue_name or in topics');
    },
  },
  sender: {
    options: senderOptions,
    kind: 'remote',
    checkAddress: (address) => (isShortString(address) ? undefined : `a routing key ${TOO_LONG}`),
  },
};
