import { randomBytes } from 'node:crypto';
import { hostname } from 'node:os';
import { RUN_ID } from '../../core/message.ts';
import { ignore } from '../../core/waiting.ts';
import type { Store } from '../../store/store.ts';
import { brokerName, brokerUrls } from './broker-url.ts';
import type { MqttSessionConfig } from './config.ts';

/** What a broker files a session under. */
export interface Identity {
  broker: string;
  clientId: string;
}

export type IdentityStore = Pick<Store, 'table' | 'hurry'>;

/** Made once a run, so that it holds even while the store takes no writes. */
let newGatewayId: string | undefined;

/** As `identityOf`, with the gateway's own id, which is made and stored when it is first needed. */
export async function loadIdentity(config: MqttSessionConfig, store: IdentityStore): Promise<Identity> {
  if (config.options.session.client_id_suffix !== 'gateway') return identityOf(config);
  const table = store.table<string>('gateway');
  const stored = table.get('id');
  if (stored !== undefined) return identityOf(config, stored);
  newGatewayId ??= randomBytes(5).toString('hex');
  const flushed = table.put('id', newGatewayId);
  store.hurry();
  await flushed.catch(ignore);
  return identityOf(config, newGatewayId);
}

export function identityOf({ options: { session } }: MqttSessionConfig, gateway = 'gateway'): Identity {
  const suffix = session.client_id_suffix && { gateway, nonce: RUN_ID, hostname: hostname() }[session.client_id_suffix];
  return {
    broker: brokerUrls(session).map(brokerName).join(),
    clientId: suffix ? `${session.client_id}-${suffix}` : session.client_id,
  };
}
