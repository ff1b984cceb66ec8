import { createReadStream, existsSync } from 'node:fs';
import { stat } from 'node:fs/promises';
import { join } from 'node:path';
import { Readable } from 'node:stream';
import { finished } from 'node:stream/promises';
import type { Command } from 'commander';
import { backupName, unpackBackup } from '../app/backup/format.ts';
import { historyPath } from '../app/config-history.ts';
import { lastStateDir, locateStopped } from '../app/locations.ts';
import { formatBytes } from '../core/display.ts';
import { describeError, OperatorError } from '../core/errors.ts';
import { stageFile, tryReadFile } from '../platform/files.ts';
import { AdminClient, type GatewayOptions, NotRunningError, withGatewayOptions } from './admin-client.ts';
import { JSON_FLAG, type OutputOptions, print } from './output.ts';

type Options = GatewayOptions & OutputOptions & { history: boolean };

async function backupOfStopped(options: Options): Promise<Readable> {
  const location = locateStopped(options);
  const { configFile } = location;
  const stateDir = lastStateDir(location);
  const config = await tryReadFile(historyPath(stateDir, configFile, 'good'));
  if (!config) throw new OperatorError(`nothing to back up: ${configFile} has never run with the state in ${stateDir}`);
  const { createBackup, takeSnapshot } = await import('../app/backup/create.ts');
  const { withStoppedStore } = await import('../app/stopped-store.ts');
  const { STORE_FILE } = await import('../store/store-files.ts');
  // The file alone would lack what a crash left in the journal.
  const snapshot = existsSync(join(stateDir, STORE_FILE))
    ? await withStoppedStore(stateDir, (store) => takeSnapshot(store, options))
    : {};
  return createBackup({ configFile, config, stateDir }, snapshot);
}

async function fetchBackup(options: Options): Promise<Readable> {
  try {
    return await (await AdminClient.connect(options)).open('GET', `/api/v1/admin/backup?history=${options.history}`);
  } catch (error) {
    if (error instanceof NotRunningError && !options.url) return backupOfStopped(options);
    throw error;
  }
}

/** Reads the new file back before it takes its name: a backup that cannot be restored is worse than none. */
async function save(backup: Readable, file: string): Promise<string[]> {
  const staged = await stageFile(file, backup, { private: true });
  try {
    const { header, data } = await unpackBackup(createReadStream(staged.path));
    await finished(Readable.from(data).resume());
    await staged.commit();
    return header.left_out;
  } catch (error) {
    await staged.abort();
    throw error;
  }
}

export function register(program: Command): void {
  withGatewayOptions(program.command('backup'))
    .description('save the config, keys, logins, stored messages and history as one file')
    .argument('[file]', 'where to write it', backupName('edgebridge'))
    .option('--no-history', 'leave history out')
    .option(...JSON_FLAG)
    .action(async (file: string, options: Options) => {
      const left_out = await save(await fetchBackup(options), file).catch((error: unknown) => {
        throw new OperatorError(`cannot write the backup ${file}: ${describeError(error)}`);
      });
      print(options, { file, bytes: (await stat(file)).size, left_out }, ({ bytes }) =>
        [
          `Wrote ${file} (${formatBytes(bytes)}). It holds every key, so keep it private.`,
          ...left_out.map((path) => `Not included, being unreadable or outside the config's folder: ${path}`),
        ].join('\n'),
      );
    });
}
