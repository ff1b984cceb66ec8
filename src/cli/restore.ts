import { open } from 'node:fs/promises';
import type { Command } from 'commander';
import type { Restored } from '../app/backup/restore.ts';
import { type LocationOptions, locateStopped } from '../app/locations.ts';
import { describeError, OperatorError } from '../core/errors.ts';
import { withLocationOptions } from './admin-client.ts';
import { JSON_FLAG, type OutputOptions, print } from './output.ts';

function render({ config, state_dir, created_at, replaced, missing }: Restored): string {
  return [
    `Restored the backup of ${created_at} to ${config} and ${state_dir}.`,
    ...(replaced ? [`What was there before is in ${replaced}.`] : []),
    ...missing.map((path) => `The config needs ${path}, which is neither in the backup nor on this box.`),
    'Now start the gateway.',
  ].join('\n');
}

export function register(program: Command): void {
  withLocationOptions(program.command('restore'))
    .description("put a backup in place of a stopped gateway's config and state")
    .argument('<file>', 'a file written by `edgebridge backup`')
    .option(...JSON_FLAG)
    .action(async (file: string, options: LocationOptions & OutputOptions) => {
      const { restoreBackup } = await import('../app/backup/restore.ts');
      try {
        const backup = (await open(file)).createReadStream();
        print(options, await restoreBackup(backup, locateStopped(options)), render);
      } catch (error) {
        throw error instanceof OperatorError ? error : new OperatorError(`cannot restore: ${describeError(error)}`);
      }
    });
}
