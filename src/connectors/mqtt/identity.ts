import { hostname } from 'node:os';
import { RUN_ID } from '../../core/message.ts';
import { brokerName, brokerUrls } from './broker-url.ts';
import type { MqttSessionConfig } from './config.ts';

/** What a broker files a session under. */
export interface Identity {
  broker: string;
  clientId: string;
}

export function identityOf({ options: { session } }: MqttSessionConfig): Identity {
  const suffix = session.client_id_suffix && (session.client_id_suffix === 'nonce' ? RUN_ID : hostname());
  return {
    broker: brokerUrls(session).map(brokerName).join(),
    clientId: suffix ? `${session.client_id}-${suffix}` : session.client_id,
  };
}
