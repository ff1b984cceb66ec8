import * as z from 'zod';
import { byteSize, duration } from '../../core/fields.ts';
import { credentialsUri } from '../credentials-schema.ts';
import { reconnectFields } from '../reconnect-schema.ts';
import type { ReceiverConfig, Report, SenderConfig, TransportSpec } from '../spec.ts';
import { checkTls, expectsTls } from '../tls.ts';
import { tlsSchema } from '../tls-schema.ts';
import {
  GROUP_ID,
  MAX_BATCH_ENTRIES,
  MAX_DELAY_SECONDS,
  MAX_MESSAGE_BYTES,
  MAX_VISIBILITY_SECONDS,
  MAX_WAIT_SECONDS,
  QUEUE_NAME,
} from './limits.ts';
import { isFifo } from './queue-name.ts';

const httpUrl = (): z.ZodURL => z.url({ protocol: /^https?$/, error: 'expected an https:// or http:// URL' });

const queueFields = {
  queue_url: httpUrl().optional().describe('The URL of the queue. It wins over `queue_name`.'),
  queue_name: z
    .string()
    .regex(QUEUE_NAME, 'a queue name is up to 80 letters, digits, hyphens and underscores, and may end in .fifo')
    .optional()
    .describe('The name of the queue, whose URL is then looked up.'),
  region: z.string().min(1).optional().describe("The AWS region. Default: the one in `queue_url`, or the SDK's."),
  endpoint: httpUrl().optional().describe('Where to send requests. Default: the host of `queue_url`.'),
  profile: z.string().min(1).optional().describe('A profile in the AWS config and credentials files.'),
  access_key_id: z.string().min(1).optional().describe("An AWS access key. Default: the SDK's usual places."),
  secret_access_key: z.string().min(1).optional().describe('Its secret.'),
  credentials_uri: credentialsUri(),
  tls: tlsSchema,
  timeout: duration().prefault('30s').describe("How long one request may take, beyond a poll's own wait."),
  init_timeout: duration().prefault('30s').describe('How long finding the queue may take.'),
};

const receiverOptions = z.strictObject({
  ...queueFields,
  max_messages: z.int().min(1).max(MAX_BATCH_ENTRIES).default(10).describe('Messages to ask for in one poll.'),
  wait_time_seconds: z.int().min(1).max(MAX_WAIT_SECONDS).default(20).describe('How long a poll waits for a message.'),
  visibility_timeout: z
    .int()
    .min(1)
    .max(MAX_VISIBILITY_SECONDS)
    .default(30)
    .describe('Seconds for which a received message is hidden from other consumers.'),
  auto_extend: z.boolean().default(true).describe('Keep a message hidden for as long as its delivery takes.'),
  sns_unwrap: z.boolean().default(false).describe('Take the message out of an SNS notification.'),
  poll_backoff_initial: duration().prefault('1s').describe('The first wait after a failed poll.'),
  poll_backoff_max: duration().prefault('30s').describe('The longest wait after a failed poll.'),
  poll_backoff_multiplier: z.number().min(1).default(2).describe('How much each wait grows.'),
});

const senderOptions = z.strictObject({
  ...queueFields,
  delay_seconds: z.int().min(0).max(MAX_DELAY_SECONDS).default(0).describe("Hide new messages. 0: the queue's delay."),
  batch_size: z.int().min(1).max(MAX_BATCH_ENTRIES).default(10).describe('The most messages in one request.'),
  max_requests: z.int().min(1).max(64).default(16).describe('How many requests may be under way at once.'),
  ...reconnectFields('1s', '30s'),
  fifo: z.boolean().default(false).describe('Treat the queue as FIFO. A name that ends in `.fifo` implies it.'),
  message_group_id: z
    .string()
    .regex(GROUP_ID, 'a group id is up to 128 ASCII letters, digits and punctuation marks')
    .optional()
    .describe('The group of a message that has no `partition-key` header. Default on a FIFO queue: its subject.'),
  max_message_bytes: byteSize({ min: 1024, max: MAX_MESSAGE_BYTES })
    .prefault(MAX_MESSAGE_BYTES)
    .describe('Dead-letter a larger message, attributes included, without sending it.'),
});

export type QueueOptions = z.output<z.ZodObject<typeof queueFields>>;
export type SqsReceiverOptions = z.output<typeof receiverOptions>;
export type SqsSenderOptions = z.output<typeof senderOptions>;

function checkQueue(options: QueueOptions, report: Report): void {
  if (!options.queue_url && !options.queue_name) report(['options'], 'give queue_url or queue_name');
  if (!options.access_key_id !== !options.secret_access_key) {
    report(['options'], 'give access_key_id and secret_access_key together');
  }
  checkTls(options.tls, options.credentials_uri, report, ['options']);
  const key = options.endpoint ? 'endpoint' : 'queue_url';
  if (expectsTls(options.tls) && /^http:/i.test(options[key] ?? '')) {
    report(['options', key], 'the tls block would go unused: write https://');
  }
}

export const spec: TransportSpec = {
  receiver: {
    options: receiverOptions,
    whenFull: 'wait',
    check({ options }: ReceiverConfig<SqsReceiverOptions>, report): void {
      checkQueue(options, report);
      if (options.poll_backoff_max < options.poll_backoff_initial) {
        report(['options', 'poll_backoff_max'], 'must be at least poll_backoff_initial');
      }
    },
  },
  sender: {
    options: senderOptions,
    kind: 'remote',
    check({ options }: SenderConfig<SqsSenderOptions>, report): void {
      checkQueue(options, report);
      if (options.delay_seconds > 0 && (options.fifo || isFifo(options))) {
        report(['options', 'delay_seconds'], 'a FIFO queue takes no delay for each message; set one on the queue');
      }
    },
    checkAddress: (address) =>
      /\{.+\}/.test(address) ? 'an sqs sender writes to one queue, so its address takes no {placeholder}' : undefined,
  },
};
