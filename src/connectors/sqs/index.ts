import type { Receiver, Sender } from '../../core/contracts.ts';
import type { Connector, PartContext } from '../connector.ts';
import { backoffOf } from '../reconnect.ts';
import { type Attempt, Redialer } from '../redialer.ts';
import { remoteSender } from '../remote-sender.ts';
import type { ReceiverConfig, SenderConfig } from '../spec.ts';
import { SqsBatcher } from './batcher.ts';
import { createClient, errorCode, openQueue } from './queue.ts';
import { SqsReceiver } from './receiver.ts';
import type { SqsReceiverOptions, SqsSenderOptions } from './spec.ts';

async function openBatcher(options: SqsSenderOptions, context: PartContext, attempt: Attempt): Promise<SqsBatcher> {
  const queue = await openQueue(options, context, attempt);
  await queue
    .call(options.init_timeout, (sqs, ending) =>
      sqs.getQueueAttributes({ QueueUrl: queue.url, AttributeNames: ['QueueArn'] }, ending),
    )
    .catch((error) => {
      // This only asks whether the queue can be reached, and a login that may do nothing but send is a good one.
      if (!errorCode(error).startsWith('AccessDenied')) throw error;
    });
  return new SqsBatcher(queue, options, attempt);
}

async function createSender({ options }: SenderConfig<SqsSenderOptions>, context: PartContext): Promise<Sender> {
  await createClient(options, context.configDir);
  const timing = {
    backoff: backoffOf(options),
    connectTimeout: options.init_timeout,
  };
  const redialer = new Redialer(context.link, timing, (attempt) => openBatcher(options, context, attempt));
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
