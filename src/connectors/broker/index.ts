import type { EmbeddedBroker } from '../../broker/embedded-broker.ts';
import type { Connector } from '../connector.ts';
import { BrokerReceiver } from './receiver.ts';
import { BrokerSender } from './sender.ts';

export function brokerConnector(broker: Pick<EmbeddedBroker, 'exchange' | 'publish'>): Connector {
  return {
    createReceiver: (config, { link }) => new BrokerReceiver(config, broker.exchange, link),
    createSender: (config, { link }) => new BrokerSender(config, broker, link),
  };
}
