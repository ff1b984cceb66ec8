import { open } from 'node:fs/promises';
import type { Readable } from 'node:stream';
import { json } from 'node:stream/consumers';
import type { Command } from 'commander';
import type { Restored } from '../app/backup/restore.ts';
import { askHolder } from '../app/instance-lock.ts';
import { lastStateDir, locateStopped } from '../app/locations.ts';
import type { RestoreAccepted, RestoreOutcome } from '../app/maintenance-schemas.ts';
import { describeError, OperatorError } from '../core/errors.ts';
import { AdminClient, type GatewayOptions, RefusedError, withGatewayOptions } from './admin-client.ts';
import { JSON_FLAG, type OutputOptions, print } from './output.ts';
import { afterRestart } from './restart.ts';

const RESTORE_PATH = '/api/v1/admin/restore';

type Options = GatewayOptions & OutputOptions & { restart?: boolean };

function notes({ replaced, missing }: { replaced?: string | undefined; missing: string[] }): string[] {
  return [
    ...(replaced ? [`What was there before is in ${replaced}.`] : []),
    ...missing.map((path) => `The config needs ${path}, which is neither in the backup nor on this box.`),
  ];
}

async function restoreStopped(backup: Readable, options: Options): Promise<void> {
  const { restoreBackup } = await import('../app/backup/restore.ts');
  print(options, await restoreBackup(backup, locateStopped(options)), (restored: Restored) =>
    [
      `Restored the backup of ${restored.created_at} to ${restored.config} and ${restored.state_dir}.`,
      ...notes(restored),
      'Now start the gateway.',
    ].join('\n'),
  );
}

async function restoreRunning(body: Readable, options: Options): Promise<void> {
  const reply = await (await AdminClient.connect(options)).open('POST', RESTORE_PATH, { body });
  const accepted = (await json(reply)) as RestoreAccepted;
  const outcome = await afterRestart<Partial<RestoreOutcome>>(options, async (client) => {
    try {
      const { last } = await client.json<{ last: RestoreOutcome | null }>('GET', RESTORE_PATH);
      return last?.id === accepted.id ? last : undefined;
    } catch (error) {
      // The admin key is now the backup's. A restore that was undone would have kept ours.
      if (error instanceof RefusedError && error.status === 401) return { state: 'restored' };
      throw error;
    }
  });
  if (outcome.state === 'failed') {
    throw new OperatorError(`the gateway cannot start from this backup, and runs as before: ${outcome.error}`);
  }
  print(options, { ...accepted, ...outcome }, (restored) =>
    [`Restored the backup of ${restored.created_at}. The gateway runs with its keys.`, ...notes(restored)].join('\n'),
  );
}

export function register(program: Command): void {
  withGatewayOptions(program.command('restore'))
    .description("put a backup in place of a gateway's config and state")
    .argument('<file>', 'a file written by `edgebridge backup`')
    .option('--restart', 'restore into a running gateway, which restarts')
    .option(...JSON_FLAG)
    .action(async (file: string, options: Options) => {
      try {
        const running = options.url !== undefined || (await askHolder(lastStateDir(locateStopped(options))));
        if (running && !options.restart) {
          throw new OperatorError('the gateway is running; stop it first, or add --restart to restore into it');
        }
        await (running ? restoreRunning : restoreStopped)((await open(file)).createReadStream(), options);
      } catch (error) {
        throw error instanceof OperatorError ? error : new OperatorError(`cannot restore: ${describeError(error)}`);
      }
    });
}
