import type { Sender } from '../../core/contracts.ts';
import type { QueueCatalog } from '../../queue/catalog.ts';
import { queueNameOf } from '../../queue/names.ts';
import type { Connector, PartContext } from '../connector.ts';
import type { ReceiverConfig, SenderConfig } from '../spec.ts';
import { QueueReceiver } from './receiver.ts';
import type { QueueReceiverOptions, QueueSenderOptions } from './spec.ts';

function createSender(
  { options }: SenderConfig<QueueSenderOptions>,
  catalog: () => QueueCatalog,
  { link }: PartContext,
): Sender {
  return {
    start: () => link.up(),
    send: (message, address, routeId) =>
      catalog()
        .queue(address === '' ? (options.queue ?? '') : queueNameOf(address))
        .publish(message.with({ via: [...message.via, routeId] })),
    stop: async () => {},
  };
}

export function queueConnector(catalog: () => QueueCatalog): Connector {
  return {
    createSender: (config: SenderConfig<QueueSenderOptions>, context: PartContext) =>
      createSender(config, catalog, context),
    createReceiver: (config: ReceiverConfig<QueueReceiverOptions>, context: PartContext) =>
      new QueueReceiver(config, catalog, context),
  };
}
