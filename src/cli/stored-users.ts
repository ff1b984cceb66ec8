import { existsSync } from 'node:fs';
import { type LocationOptions, lastStateDir, locateStopped } from '../app/locations.ts';
import { withStoppedStore } from '../app/stopped-store.ts';
import { localUserAdmin, type UserAdmin } from '../broker/logins/user-admin.ts';
import { Users } from '../broker/logins/users.ts';
import { OperatorError, StoreFullError } from '../core/errors.ts';
import { loadWithoutSecrets } from './config-file.ts';

/** Works on the logins in the store of a gateway that is not running, and keeps one from starting meanwhile. */
export async function withStoredUsers<T>(options: LocationOptions, use: (admin: UserAdmin) => Promise<T>): Promise<T> {
  const location = locateStopped(options);
  const config = await loadWithoutSecrets(location.configFile).catch((error: unknown) => {
    // With a broken file the gateway runs its last good config, on the state that it had.
    if (!location.fixedStateDir && !existsSync(lastStateDir(location))) throw error;
  });
  const stateDir = location.fixedStateDir ?? config?.bridge.state_dir ?? lastStateDir(location);
  const { listen, tls_listen } = config?.broker ?? {};
  const addresses = { mqtt: listen, mqtts: tls_listen };
  return withStoppedStore(stateDir, (store) => use(localUserAdmin(new Users(store), () => addresses))).catch(
    (error: unknown) => {
      throw error instanceof StoreFullError ? new OperatorError(`nothing was changed: ${error.message}`) : error;
    },
  );
}
