import type { Logger } from 'pino';
import { seedManagedSubscriptions } from '../connectors/mqtt/managed-subscriptions.ts';
import { OperatorError, StoreFullError } from '../core/errors.ts';
import type { ConfigFile } from './config-file.ts';
import { withStoppedStore } from './stopped-store.ts';

/** Each seed is `ID` or `ID=FILTER,FILTER`: what a session already holds at its broker. */
export async function seedSessions(file: ConfigFile, seeds: readonly string[], log: Logger): Promise<void> {
  const { bridge, sessions } = (await file.parse(await file.read())).config;
  await withStoppedStore(bridge.state_dir, async (store) => {
    for (const seed of seeds) {
      const [id, ...rest] = seed.split('=');
      const session = sessions.find((candidate) => candidate.id === id);
      if (!session)
        throw new OperatorError(`cannot seed session "${id}": the config has none of that id`, { exitCode: 2 });
      const filters = rest.join('=').split(',').filter(Boolean);
      await seedManagedSubscriptions(store, session, filters);
      log.info({ session: id, filters }, 'seeded managed subscriptions');
    }
  }).catch((error: unknown) => {
    throw error instanceof StoreFullError ? new OperatorError(`cannot seed: ${error.message}`) : error;
  });
}
