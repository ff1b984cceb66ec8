import type { HttpConfig } from '../http/config.ts';
import type { BrokerConfig } from './config.ts';

export interface BrokerSettings {
  readonly broker: BrokerConfig;
  readonly http: HttpConfig;
  readonly configDir: string;
}
