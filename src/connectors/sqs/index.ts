import type { Receiver, Sender } from '../../core/contracts.ts';
import { BatchLimit } from '../batch-limit.ts';
import type { Connector, PartContext } from '../connector.ts';
import { backoffOf } from '../reconnect.ts';
import { type Attempt, Redialer } from '../redialer.ts';
import { remoteSender } from '../remote-sender.ts';
import type { ReceiverConfig, SenderConfig } from '../spec.ts';
import { SqsBatcher } from './batcher.ts';
import { MAX_MESSAGE_BYTES } from './limits.ts';
import { createClient, errorCode, openQueue, type SqsQueue } from './queue.ts';
import { SqsReceiver } from './receiver.ts';
import type { SqsReceiverOptions, SqsSenderOptions } from './spec.ts';

async function reachQueue(options: SqsSenderOptions, context: PartContext, attempt: Attempt): Promise<SqsQueue> {
  const queue = await openQueue(options, context, attempt);
  await queue
    .call(options.init_timeout, (sqs, ending) =>
      sqs.getQueueAttributes({ QueueUrl: queue.url, AttributeNames: ['QueueArn'] }, ending),
    )
    .catch((error) => {
      // This only asks whether the queue can be reached, and a login that may do nothing but send is a good one.
      if (!errorCode(error).startsWith('AccessDenied')) throw error;
    });
  return queue;
}

async function createSender({ options }: SenderConfig<SqsSenderOptions>, context: PartContext): Promise<Sender> {
  await createClient(options, context.configDir);
  const timing = {
    backoff: backoffOf(options),
    connectTimeout: options.init_timeout,
  };
  const limit = new BatchLimit(MAX_MESSAGE_BYTES);
  const redialer = new Redialer(
    context.link,
    timing,
    async (attempt) => new SqsBatcher(await reachQueue(options, context, attempt), options, attempt, limit),
  );
  return remoteSender(redialer);
}

async function createReceiver(
  { options }: ReceiverConfig<SqsReceiverOptions>,
  context: PartContext,
): Promise<Receiver> {
  await createClient(options, context.configDir);
  return new SqsReceiver(options, context);
}

export const connector: Connector = { createReceiver, createSender };
