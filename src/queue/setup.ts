import type { BrokerConfig } from '../broker/config.ts';
import type { EmbeddedBroker } from '../broker/embedded-broker.ts';
import type { QueuesConfig } from './config.ts';

export interface QueuesSetup {
  readonly queues: QueuesConfig;
  readonly broker: EmbeddedBroker | undefined;
  readonly brokerConfig: BrokerConfig | undefined;
  readonly configDir: string;
}
