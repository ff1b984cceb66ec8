import type { Command } from 'commander';
import { shortHash } from '../app/config-history.ts';
import { readConfigFile } from '../config/read-file.ts';
import { OperatorError } from '../core/errors.ts';
import type { ConfigState, ShownProblem } from '../features/admin/shapes.ts';
import { AdminClient, type GatewayOptions, RefusedError, withGatewayOptions } from './admin-client.ts';
import { JSON_FLAG, type OutputOptions, print } from './output.ts';

type Options = GatewayOptions & OutputOptions & { rollback?: boolean };

/** The gateway's message names its own bridge.yaml, but the lines are those of the file that was sent. */
function pointingAt(file: string, error: unknown): unknown {
  const { problems } = (error instanceof RefusedError ? error.reply : {}) as { problems?: ShownProblem[] };
  if (!problems) return error;
  const lines = problems.map(({ line, column, message }) => `${file}${line ? `:${line}:${column}` : ''}: ${message}`);
  return new OperatorError(`refused, and the running config stays:\n${lines.join('\n')}`, { exitCode: 2 });
}

async function apply(file: string, options: Options): Promise<ConfigState> {
  const config = await readConfigFile(file);
  const client = await AdminClient.connect(options);
  return client.json<ConfigState>('PUT', '/api/v1/admin/config', config).catch((error: unknown) => {
    throw pointingAt(file, error);
  });
}

async function rollBack(options: Options): Promise<ConfigState> {
  return (await AdminClient.connect(options)).json('POST', '/api/v1/admin/config/rollback');
}

export function register(program: Command): void {
  withGatewayOptions(program.command('apply'))
    .description("make a file the running gateway's config, or go back to the one before")
    .argument('[file]', 'the new config; - reads standard input')
    .option('--rollback', 'go back to the config that ran before this one')
    .option(...JSON_FLAG)
    .action(async (file: string | undefined, options: Options) => {
      if (Boolean(file) === Boolean(options.rollback)) {
        throw new OperatorError('give either a file or --rollback', { exitCode: 2 });
      }
      const state = await (file ? apply(file, options) : rollBack(options));
      print(options, state, () => `Config ${shortHash(state.hash)} is running, and saved as ${state.file}.`);
    });
}
