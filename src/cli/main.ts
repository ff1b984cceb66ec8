#!/usr/bin/env -S MALLOC_ARENA_MAX=1 node --max-semi-space-size=4 --v8-pool-size=0
// These can be set only before Node starts. docs/architecture.md says what each one saves.
import { Command, CommanderError } from 'commander';
import packageJson from '../../package.json' with { type: 'json' };
import { OperatorError } from '../core/errors.ts';

type CommandModule = { register(program: Command): void };

/** Only the command that is called gets loaded, which keeps the gateway small. */
const COMMANDS = [
  'run',
  'init',
  'migrate',
  'check',
  'explain',
  'simulate',
  'tail',
  'status',
  'apply',
  'history',
  'dlq',
  'queue',
  'user',
  'backup',
  'restore',
  'restart',
  'update',
  'fleet',
];
const GOBRIDGE_FLAG = /^-(config|seed-managed-subscriptions)(=|$)/;
const PROGRAM_FLAGS = ['-h', '--help', '-V', '--version'];

async function main(given: readonly string[]): Promise<void> {
  const args = given.map((arg) => (GOBRIDGE_FLAG.test(arg) ? `-${arg}` : arg));
  const [first = '--'] = args;
  if (first.startsWith('-') && !PROGRAM_FLAGS.includes(first)) args.unshift('run');

  const program = new Command('edgebridge')
    .description('An edge gateway: MQTT in, rules, Server-Sent Events out. With no command it runs the gateway.')
    .version(packageJson.version)
    .showHelpAfterError('(add --help for usage)')
    .exitOverride();
  const called = COMMANDS.filter((name) => name === args[0]);
  for (const name of called.length > 0 ? called : COMMANDS) {
    const command: CommandModule = await import(`./${name}.ts`);
    command.register(program);
  }
  await program.parseAsync(args, { from: 'user' });
}

try {
  await main(process.argv.slice(2));
} catch (error) {
  if (error instanceof CommanderError) process.exit(error.exitCode === 0 ? 0 : 2);
  if (!(error instanceof OperatorError)) throw error;
  process.stderr.write(`${error.message}\n`, () => process.exit(error.exitCode));
}
