import { readFile } from 'node:fs/promises';
import { text } from 'node:stream/consumers';
import type { Command } from 'commander';
import { deviceInstructions } from '../broker/instructions.ts';
import { USERS_PATH, type UserAdmin } from '../broker/logins/user-admin.ts';
import type { ImportOptions } from '../broker/logins/users.ts';
import type { AddedUser, ImportResult, UserView } from '../broker/shapes.ts';
import { describeError, OperatorError } from '../core/errors.ts';
import { AdminClient, type GatewayOptions, NotRunningError, withGatewayOptions } from './admin-client.ts';
import { JSON_FLAG, type OutputOptions, print, table } from './output.ts';

interface Options extends GatewayOptions, OutputOptions, ImportOptions {
  topic?: string[];
  password?: string;
  passwordStdin?: boolean;
}

function remoteUserAdmin(client: AdminClient): UserAdmin {
  if (client.listeners.http && !client.listeners.mqtt) {
    throw new OperatorError('the embedded broker is off: add a `broker:` section to the config');
  }
  return {
    list: () => client.json('GET', USERS_PATH),
    add: (user) => client.json('POST', USERS_PATH, user),
    import: (request) => client.json('POST', `${USERS_PATH}/import`, request),
    remove: (name) => client.json('DELETE', `${USERS_PATH}/${encodeURIComponent(name)}`),
  };
}

async function run<T>(
  options: Options,
  use: (admin: UserAdmin) => Promise<T>,
  render: (reply: T) => string,
): Promise<void> {
  const onRunning = async (): Promise<T> => use(remoteUserAdmin(await AdminClient.connect(options)));
  const reply = await onRunning().catch(async (error: unknown) => {
    if (!(error instanceof NotRunningError) || options.url) throw error;
    const { withStoredUsers } = await import('./stored-users.ts');
    return withStoredUsers(options, use);
  });
  print(options, reply, render);
}

function rulesOf({ topic, publish, subscribe, replace }: Options): ImportOptions {
  const withTopics = (own: string[] | undefined): string[] | undefined => (topic ? [...topic, ...(own ?? [])] : own);
  return { publish: withTopics(publish), subscribe: withTopics(subscribe), replace };
}

const filterList = (filters: string[]): string => filters.join(', ') || 'nothing';

function renderAdded(user: AddedUser): string {
  const { name, password, publish, subscribe, settings } = user;
  const rows = [
    ['Host', settings?.host],
    ['Port', settings?.port],
    ['TLS port', settings?.tls_port],
    ['User', name],
    ['Password', password],
    ['May publish', filterList(publish)],
    ['May subscribe', filterList(subscribe)],
  ].filter(([, value]) => value !== undefined);
  const notes = [
    password && 'The password is not stored, and cannot be shown again.',
    settings?.loopback_only && 'The broker listens on loopback only. For devices, set broker.listen to 0.0.0.0:1883.',
  ].filter(Boolean);
  const pastes = deviceInstructions(user).map(({ title, text }) => `${title}:\n${text}`);
  return [table([], rows), notes.join('\n'), ...pastes].filter(Boolean).join('\n\n');
}

function renderUsers({ users }: { users: UserView[] }): string {
  if (users.length === 0) return 'There are no users.';
  const rows = users.map(({ name, publish, subscribe }) => [name, filterList(publish), filterList(subscribe)]);
  return table(['USER', 'PUBLISH', 'SUBSCRIBE'], rows);
}

function renderImport({ imported, skipped }: ImportResult): string {
  const left = skipped.length > 0 ? `\nLeft as they were (--replace overwrites them): ${skipped.join(', ')}` : '';
  return `Users imported: ${imported.length}.${left}`;
}

async function readPasswordFile(file: string): Promise<string> {
  const bytes = await readFile(file).catch((error: unknown) => {
    throw new OperatorError(`cannot read the password file: ${describeError(error)}`, { exitCode: 2 });
  });
  return new TextDecoder().decode(bytes);
}

export function register(program: Command): void {
  const user = program.command('user').description("manage the embedded broker's logins, whether or not it is running");
  const command = (usage: string, description: string): Command =>
    withGatewayOptions(user.command(usage).description(description)).option(...JSON_FLAG);
  const collect = (filter: string, earlier: string[] = []): string[] => [...earlier, filter];
  const withRules = (bare: Command): Command =>
    bare
      .option('--topic <filter>', 'may publish and subscribe here (repeatable; default: #)', collect)
      .option('--publish <filter>', 'may publish here (repeatable)', collect)
      .option('--subscribe <filter>', 'may subscribe here (repeatable)', collect)
      .option('--replace', 'overwrite a user of the same name, and disconnect its clients');

  withRules(command('add <name>', 'add a login, and print the settings to paste into a device'))
    .option('--password <password>', 'use this password (default: a generated one)')
    .option('--password-stdin', 'read the password from standard input')
    .action(async (name: string, options: Options) => {
      const password = options.passwordStdin ? (await text(process.stdin)).replace(/\r?\n$/, '') : options.password;
      await run(options, (admin) => admin.add({ name, password, ...rulesOf(options) }), renderAdded);
    });
  command('remove <name>', 'remove a login, and disconnect its clients').action((name: string, options: Options) =>
    run(
      options,
      (admin) => admin.remove(name),
      () => `Removed ${name}.`,
    ),
  );
  command('list', 'every login and what it may do').action((options: Options) =>
    run(options, (admin) => admin.list(), renderUsers),
  );
  withRules(command('import <file>', 'take over the logins of a mosquitto_passwd file')).action(
    async (file: string, options: Options) => {
      const request = { text: await readPasswordFile(file), ...rulesOf(options) };
      await run(options, (admin) => admin.import(request), renderImport);
    },
  );
}
