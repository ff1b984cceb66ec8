import * as z from 'zod';
import { byteSize, choice, duration } from '../core/fields.ts';
import { groupName, queueName } from './name-schemas.ts';

const visibilityTimeout = duration({ min: 10 }).describe(
  'How long a consumer may work on a message before it is delivered again.',
);
const maxDeliveries = z.int().min(1).describe('The failed delivery that makes a message a dead letter.');
const retryDelay = duration({ min: 0 }).describe('The wait after a first failed delivery. It doubles each time.');
const maxRetryDelay = duration({ min: 0 }).describe('The longest wait between two deliveries of a message.');
const maxBytes = byteSize({ min: 1024 }).describe('The most that one queue stores.');
const onFull = choice('refuse', 'drop_oldest').describe(
  'What a full queue does: refuse the publisher, or drop its oldest messages.',
);

const declaredQueue = z.strictObject({
  name: queueName.describe('The name, with or without `$queue/`.'),
  groups: z
    .array(groupName)
    .default([])
    .describe('Groups that exist from the start, so that messages wait for consumers that have yet to connect.'),
  visibility_timeout: visibilityTimeout.optional(),
  max_deliveries: maxDeliveries.optional(),
  retry_delay: retryDelay.optional(),
  max_retry_delay: maxRetryDelay.optional(),
  max_bytes: maxBytes.optional(),
  on_full: onFull.optional(),
});

export const queuesSchema = z
  .strictObject({
    visibility_timeout: visibilityTimeout.prefault('30s'),
    max_deliveries: maxDeliveries.default(5),
    retry_delay: retryDelay.prefault('1s'),
    max_retry_delay: maxRetryDelay.prefault('1m'),
    max_bytes: maxBytes.prefault('512MiB'),
    on_full: onFull.default('refuse'),
    max_total_bytes: byteSize({ min: 1024 }).prefault('2GiB').describe('The most that all queues store together.'),
    max_queues: z.int().min(1).default(1000).describe('Clients cannot create a queue past this number.'),
    max_groups: z.int().min(1).default(100).describe('Clients cannot create a group past this number on one queue.'),
    declare: z
      .array(declaredQueue)
      .superRefine((queues, context) => {
        const seen = new Set<string>();
        for (const [index, { name }] of queues.entries()) {
          const message = `the queue "${name}" is declared twice`;
          if (seen.has(name)) context.addIssue({ code: 'custom', path: [index, 'name'], message });
          seen.add(name);
        }
      })
      .default([])
      .describe('Queues with settings or groups of their own. Any other queue is created on first use.'),
  })
  .prefault({})
  .describe('Durable queues with consumer groups.');

export type QueuesConfig = z.output<typeof queuesSchema>;
