import type { Sender } from '../../core/contracts.ts';
import { queueNameOf } from '../../queue/names.ts';
import type { Connector, PartContext } from '../connector.ts';
import type { ReceiverConfig, SenderConfig } from '../spec.ts';
import { QueueReceiver } from './receiver.ts';
import type { QueueReceiverOptions, QueueSenderOptions } from './spec.ts';

function createSender({ options }: SenderConfig<QueueSenderOptions>, { queues, link }: PartContext): Sender {
  return {
    start: () => link.up(),
    send: (message, address, routeId) =>
      queues.catalog
        .queue(address === '' ? (options.queue ?? '') : queueNameOf(address))
        .publish(message.with({ via: [...message.via, routeId] })),
    stop: async () => {},
  };
}

export const connector: Connector = {
  createSender,
  createReceiver: (config: ReceiverConfig<QueueReceiverOptions>, context: PartContext) =>
    new QueueReceiver(config, context),
};
