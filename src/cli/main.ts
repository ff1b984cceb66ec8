import { Command, CommanderError } from 'commander';
import packageJson from '../../package.json' with { type: 'json' };
import { OperatorError } from '../core/errors.ts';

type CommandModule = { register(program: Command): void };

/** Only the command that is called gets loaded, which keeps the gateway small. */
const COMMANDS: Record<string, () => Promise<CommandModule>> = {
  run: () => import('./run.ts'),
  init: () => import('./init.ts'),
  migrate: () => import('./migrate.ts'),
  check: () => import('./check.ts'),
  explain: () => import('./explain.ts'),
  simulate: () => import('./simulate.ts'),
  tail: () => import('./tail.ts'),
  status: () => import('./status.ts'),
  apply: () => import('./apply.ts'),
  history: () => import('./history.ts'),
  dlq: () => import('./dlq.ts'),
  queue: () => import('./queue.ts'),
  user: () => import('./user.ts'),
  backup: () => import('./backup.ts'),
  restore: () => import('./restore.ts'),
  restart: () => import('./restart.ts'),
  update: () => import('./update.ts'),
  fleet: () => import('./fleet.ts'),
};
const GOBRIDGE_FLAG = /^-(config|seed-managed-subscriptions)(=|$)/;
const PROGRAM_FLAGS = ['-h', '--help', '-V', '--version'];

async function runCommand(given: readonly string[]): Promise<void> {
  const args = given.map((arg) => (GOBRIDGE_FLAG.test(arg) ? `-${arg}` : arg));
  const [first = '--'] = args;
  if (first.startsWith('-') && !PROGRAM_FLAGS.includes(first)) args.unshift('run');

  const program = new Command('edgebridge')
    .description('An edge gateway: MQTT in, rules, Server-Sent Events out. With no command it runs the gateway.')
    .version(packageJson.version)
    .showHelpAfterError('(add --help for usage)')
    .exitOverride();
  const commands = Object.entries(COMMANDS);
  const called = commands.filter(([name]) => name === args[0]);
  for (const [, load] of called.length > 0 ? called : commands) (await load()).register(program);
  await program.parseAsync(args, { from: 'user' });
}

export async function main(): Promise<void> {
  try {
    await runCommand(process.argv.slice(2));
  } catch (error) {
    if (error instanceof CommanderError) process.exit(error.exitCode === 0 ? 0 : 2);
    if (!(error instanceof OperatorError)) throw error;
    process.stderr.write(`${error.message}\n`, () => process.exit(error.exitCode));
  }
}
