import type { Logger } from 'pino';
import { seedManagedSubscriptions } from '../connectors/mqtt/managed-subscriptions.ts';
import { OperatorError, StoreFullError } from '../core/errors.ts';
import { Metrics } from '../core/metrics.ts';
import { Store } from '../store/store.ts';
import { ConfigFile } from './config-file.ts';
import { InstanceLock } from './instance-lock.ts';
import type { Location } from './locations.ts';

/** Each seed is `ID` or `ID=FILTER,FILTER`: what a session already holds at its broker. */
export async function seedSessions(location: Location, seeds: readonly string[], log: Logger): Promise<void> {
  const file = new ConfigFile(location);
  const { bridge, sessions } = (await file.parse(await file.read())).config;
  const lock = new InstanceLock();
  await lock.acquireIfWritable(bridge.state_dir);
  const store = await Store.open(bridge.state_dir, { log, metrics: new Metrics() });
  try {
    for (const seed of seeds) {
      const [id, ...rest] = seed.split('=');
      const session = sessions.find((candidate) => candidate.id === id);
      if (!session)
        throw new OperatorError(`cannot seed session "${id}": the config has none of that id`, { exitCode: 2 });
      const filters = rest.join('=').split(',').filter(Boolean);
      await seedManagedSubscriptions(store, session, filters);
      log.info({ session: id, filters }, 'seeded managed subscriptions');
    }
  } catch (error) {
    throw error instanceof StoreFullError ? new OperatorError(`cannot seed: ${error.message}`) : error;
  } finally {
    await store.close();
    lock.release();
  }
}
