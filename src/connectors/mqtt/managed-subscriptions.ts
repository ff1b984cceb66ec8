import { OperatorError } from '../../core/errors.ts';
import type { SessionConfig } from '../spec.ts';
import type { MqttSessionConfig } from './config.ts';
import { type Identity, type IdentityStore, loadIdentity } from './identity.ts';
import { subscribeProblem } from './topics.ts';

interface Entry extends Identity {
  filters: string[];
}

/** Every filter that a broker may hold for one session. MQTT has no way to ask, so the gateway has to remember. */
export interface FilterLedger {
  read(): string[];
  write(filters: Iterable<string>): Promise<void>;
}

export function openLedger(store: IdentityStore, identity: Identity): FilterLedger {
  const table = store.table<Entry>('mqtt-subscriptions');
  const key = JSON.stringify([identity.broker, identity.clientId]);
  return {
    read: () => table.get(key)?.filters ?? [],
    write: (filters) => {
      const flushed = table.put(key, { ...identity, filters: [...filters] });
      store.hurry();
      return flushed;
    },
  };
}

/** Records filters that another program subscribed under this session's client id, so that unwanted ones get removed. */
export async function seedManagedSubscriptions(
  store: IdentityStore,
  session: SessionConfig,
  filters: readonly string[],
): Promise<void> {
  const fail = (problem: string): never => {
    throw new OperatorError(`cannot seed session "${session.id}": ${problem}`, { exitCode: 2 });
  };
  if (session.transport !== 'mqtt') fail('it is not an mqtt session');
  if (session.session_mode === 'ephemeral') fail('it is ephemeral, so the broker keeps no subscriptions for it');
  for (const filter of filters) {
    const problem = subscribeProblem(filter);
    if (problem) fail(`${JSON.stringify(filter)} is ${problem}`);
  }
  const ledger = openLedger(store, await loadIdentity(session as MqttSessionConfig, store));
  await ledger.write(new Set([...ledger.read(), ...filters]));
}
