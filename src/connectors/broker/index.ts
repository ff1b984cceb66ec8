import type { Connector } from '../connector.ts';
import { BrokerReceiver } from './receiver.ts';
import { BrokerSender } from './sender.ts';

export const connector: Connector = {
  createReceiver: (config, context) => new BrokerReceiver(config, context),
  createSender: (config, context) => new BrokerSender(config, context),
};
