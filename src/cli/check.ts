import type { Command } from 'commander';
import { usualConfigFile } from '../app/locations.ts';
import { ConfigError } from '../config/problems.ts';
import { OperatorError } from '../core/errors.ts';
import { loadWithoutSecrets } from './config-file.ts';
import { JSON_FLAG, print } from './output.ts';

const count = (items: readonly unknown[], noun: string): string =>
  `${items.length} ${noun}${items.length === 1 ? '' : 's'}`;

export function register(program: Command): void {
  program
    .command('check')
    .description('validate a config without opening a socket, store or secret')
    .argument('[file]', 'the config file', usualConfigFile())
    .option(...JSON_FLAG)
    .action(async (file: string, options: { json?: boolean }) => {
      try {
        const { receivers, senders, routing } = await loadWithoutSecrets(file);
        const flows = routing.routes.filter(({ flow }) => flow);
        const summary = (
          flows.length > 0
            ? [count(flows, 'flow'), count(receivers, 'source'), count(senders, 'destination')]
            : [count(receivers, 'receiver'), count(routing.routes, 'route'), count(senders, 'sender')]
        ).join(', ');
        print(options, { valid: true, problems: [] }, () => `${file} is valid: ${summary}`);
      } catch (error) {
        if (!options.json || !(error instanceof OperatorError)) throw error;
        const problems = error instanceof ConfigError ? error.problems : [{ file, message: error.message }];
        print(options, { valid: false, problems }, () => '');
        process.exitCode = error.exitCode;
      }
    });
}
