import { resolve } from 'node:path';
import type { Command } from 'commander';
import { withStoppedStore } from '../app/stopped-store.ts';
import { localUserAdmin } from '../broker/logins/user-admin.ts';
import { Users } from '../broker/logins/users.ts';
import { type Migration, migrate } from '../config/mosquitto/migrate.ts';
import { printable } from '../core/display.ts';
import { OperatorError } from '../core/errors.ts';
import { fetchRetained, storeRetained } from './copy-retained.ts';
import { type BrokerLogin, parseBrokerFlag } from './mqtt-client.ts';

interface Options extends BrokerLogin {
  stateDir?: string;
  root?: string;
  retainedFrom?: string;
}

/** Returns what to tell the user. */
async function fillState(stateDir: string, { logins }: Migration, options: Options): Promise<string[]> {
  const { retainedFrom } = options;
  const retained = retainedFrom && (await fetchRetained(parseBrokerFlag('--retained-from', retainedFrom), options));
  return withStoppedStore(resolve(stateDir), async (store) => {
    const users = logins && (await localUserAdmin(new Users(store), () => ({})).import(logins));
    return [
      ...(users ? [...users.notes, `Users imported: ${users.imported.length}.`] : []),
      ...(users?.skipped.length ? [`These exist already, and were left as they are: ${users.skipped.join(', ')}`] : []),
      ...(retained ? await storeRetained(store, retained) : []),
    ];
  });
}

export function register(program: Command): void {
  program
    .command('migrate')
    .description('print the bridge.yaml that equals a mosquitto.conf, and name each line that is left behind')
    .argument('[file]', "Mosquitto's config", '/etc/mosquitto/mosquitto.conf')
    .option('--state-dir <folder>', 'import the logins and their ACL into the state folder of a stopped gateway')
    .option('--root <folder>', 'where the absolute paths in the file start, if it was copied from another machine')
    .option('--retained-from <broker>', 'also copy the retained messages of this running broker: HOST:PORT or a URL')
    .option('--username <name>', 'the login at that broker')
    .option('--password <password>', 'its password (default: $EDGEBRIDGE_MQTT_PASSWORD)')
    .action(async (file: string, options: Options) => {
      const { stateDir, root, retainedFrom } = options;
      if (retainedFrom && !stateDir) throw new OperatorError('--retained-from needs --state-dir', { exitCode: 2 });
      const migration = await migrate(file, { root, importing: Boolean(stateDir) });
      const done = stateDir ? await fillState(stateDir, migration, options) : [];
      process.stdout.write(migration.yaml);
      for (const note of new Set([...migration.notes, ...done])) console.error(printable(note));
    });
}
