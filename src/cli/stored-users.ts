import { existsSync, lchownSync, readdirSync, statSync } from 'node:fs';
import { join } from 'node:path';
import pino from 'pino';
import { localUserAdmin, type UserAdmin } from '../broker/logins/user-admin.ts';
import { Users } from '../broker/logins/users.ts';
import { OperatorError, StoreFullError } from '../core/errors.ts';
import { Metrics } from '../core/metrics.ts';
import { InstanceLock } from '../operate/instance-lock.ts';
import { type LocationOptions, lastStateDir, locateStopped } from '../operate/locations.ts';
import { Store } from '../store/store.ts';
import { loadWithoutSecrets } from './config-file.ts';

/** Under sudo, what the store creates would be closed to the gateway's own user. */
function giveToOwner(stateDir: string): void {
  const { uid, gid } = statSync(stateDir);
  if (process.getuid?.() !== 0 || uid === 0) return;
  for (const name of readdirSync(stateDir)) lchownSync(join(stateDir, name), uid, gid);
}

/** Works on the logins in the store of a gateway that is not running, and keeps one from starting meanwhile. */
export async function withStoredUsers<T>(options: LocationOptions, use: (admin: UserAdmin) => Promise<T>): Promise<T> {
  const location = locateStopped(options);
  const config = await loadWithoutSecrets(location.configFile).catch((error: unknown) => {
    // With a broken file the gateway runs its last good config, on the state that it had.
    if (!location.fixedStateDir && !existsSync(lastStateDir(location))) throw error;
  });
  const stateDir = location.fixedStateDir ?? config?.bridge.state_dir ?? lastStateDir(location);
  const lock = new InstanceLock();
  const unusable = await lock.acquireIfWritable(stateDir);
  if (!existsSync(stateDir)) throw new OperatorError(`cannot use the state folder ${stateDir}: ${unusable}`);
  const store = await Store.open(stateDir, { log: pino({ level: 'warn' }, process.stderr), metrics: new Metrics() });
  try {
    const { state, cause } = store.status();
    if (state === 'unavailable') throw new OperatorError(`cannot open the store in ${stateDir}: ${cause}`);
    const { listen, tls_listen } = config?.broker ?? {};
    return await use(localUserAdmin(new Users(store), () => ({ mqtt: listen, mqtts: tls_listen })));
  } catch (error) {
    throw error instanceof StoreFullError ? new OperatorError(`nothing was changed: ${error.message}`) : error;
  } finally {
    await store.close();
    lock.release();
    if (!unusable) giveToOwner(stateDir);
  }
}
