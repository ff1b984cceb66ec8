import { readFile } from 'node:fs/promises';
import { text } from 'node:stream/consumers';
import type { Command } from 'commander';
import { deviceInstructions } from '../broker/instructions.ts';
import { USERS_PATH, type UserAdmin } from '../broker/logins/user-admin.ts';
import type { AddedUser, ImportResult, RuleChanges, UserView } from '../broker/shapes.ts';
import { describeError, OperatorError } from '../core/errors.ts';
import { notUtf8 } from '../platform/configured-file.ts';
import { AdminClient, type GatewayOptions, NotRunningError, withGatewayOptions } from './admin-client.ts';
import { JSON_FLAG, type OutputOptions, print, table } from './output.ts';

interface Options extends GatewayOptions, OutputOptions, RuleChanges {
  topic?: string[];
  replace?: boolean;
  acl?: string;
  passwordless?: boolean;
  generatePassword?: boolean;
  password?: string;
  passwordStdin?: boolean;
}

function remoteUserAdmin(client: AdminClient): UserAdmin {
  const { listeners } = client;
  if (listeners.http && !Object.keys(listeners).some((name) => /^(mqtt|ws|amqp)/.test(name))) {
    throw new OperatorError('the embedded broker is off: add a `broker:` section to the config');
  }
  const pathOf = (name: string): string => `${USERS_PATH}/${encodeURIComponent(name)}`;
  return {
    list: () => client.json('GET', USERS_PATH),
    add: (user) => client.json('POST', USERS_PATH, user),
    change: (name, changes) => client.json('PUT', pathOf(name), changes),
    import: (request) => client.json('POST', `${USERS_PATH}/import`, request),
    remove: (name) => client.json('DELETE', pathOf(name)),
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

/** An empty filter stands for an empty list, as in `--deny ''`. */
function rulesOf({ topic, publish, subscribe, deny }: Options): RuleChanges {
  const withTopics = (own: string[] | undefined): string[] | undefined =>
    (topic ? [...topic, ...(own ?? [])] : own)?.filter(Boolean);
  return { publish: withTopics(publish), subscribe: withTopics(subscribe), deny: deny?.filter(Boolean) };
}

async function passwordOf({ password, passwordStdin }: Options): Promise<string | undefined> {
  return passwordStdin ? (await text(process.stdin)).replace(/\r?\n$/, '') : password;
}

const filterList = (filters: string[]): string => filters.join(', ') || 'nothing';

function renderAdded(user: AddedUser): string {
  const { name, password, publish, subscribe, deny, settings } = user;
  const rows = [
    ['Host', settings?.host],
    ['Port', settings?.port],
    ['TLS port', settings?.tls_port],
    ['User', name],
    ['Password', password],
    ['May publish', filterList(publish)],
    ['May subscribe', filterList(subscribe)],
    ['Denied', deny.join(', ') || undefined],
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
  const rows = users.map(({ name, publish, subscribe, deny }) => [name, ...[publish, subscribe, deny].map(filterList)]);
  const columns = users.some(({ deny }) => deny.length > 0) ? 4 : 3;
  const shown = (row: string[]): string[] => row.slice(0, columns);
  return table(shown(['USER', 'PUBLISH', 'SUBSCRIBE', 'DENY']), rows.map(shown));
}

function renderImport({ imported, skipped, notes }: ImportResult): string {
  const left = skipped.length > 0 ? [`Left as they were (--replace overwrites them): ${skipped.join(', ')}`] : [];
  return [`Users imported: ${imported.length}.`, ...left, ...notes.map((note) => `Note: ${note}`)].join('\n');
}

async function readImportFile(kind: string, file: string | undefined): Promise<string | undefined> {
  if (file === undefined) return undefined;
  try {
    const bytes = await readFile(file);
    if (bytes.includes(0)) throw notUtf8(file);
    return new TextDecoder().decode(bytes);
  } catch (error) {
    throw new OperatorError(`cannot read the ${kind}: ${describeError(error)}`, { exitCode: 2 });
  }
}

async function add(name: string, options: Options): Promise<void> {
  const user = { name, password: await passwordOf(options), ...rulesOf(options), replace: options.replace };
  await run(options, (admin) => admin.add(user), renderAdded);
}

async function change(name: string, options: Options): Promise<void> {
  const changes = {
    password: await passwordOf(options),
    generate_password: options.generatePassword,
    ...rulesOf(options),
  };
  if (Object.values(changes).every((value) => value === undefined))
    throw new OperatorError('say what to change: a password, or topics', { exitCode: 2 });
  await run(options, (admin) => admin.change(name, changes), renderAdded);
}

async function importFiles(file: string | undefined, options: Options): Promise<void> {
  const { acl, passwordless, replace } = options;
  if (file === undefined && acl === undefined)
    throw new OperatorError('name a password file, or an ACL file with --acl', { exitCode: 2 });
  const files = { text: await readImportFile('password file', file), acl: await readImportFile('ACL file', acl) };
  await run(options, (admin) => admin.import({ ...files, passwordless, replace, ...rulesOf(options) }), renderImport);
}

export function register(program: Command): void {
  const user = program.command('user').description("manage the embedded broker's logins, whether or not it is running");
  const command = (usage: string, description: string): Command =>
    withGatewayOptions(user.command(usage).description(description)).option(...JSON_FLAG);
  const collect = (filter: string, earlier: string[] = []): string[] => [...earlier, filter];
  const withRules = (bare: Command): Command =>
    bare
      .option('--topic <filter>', 'may publish and subscribe here; %u is the user name, %c the client id', collect)
      .option('--publish <filter>', 'may publish here', collect)
      .option('--subscribe <filter>', 'may subscribe here', collect)
      .option('--deny <filter>', 'may do neither here, whatever the other filters say', collect)
      .addHelpText('after', '\nEach filter option may be repeated.');
  const withPassword = (bare: Command): Command =>
    bare
      .option('--password <password>', 'use this password')
      .option('--password-stdin', 'read the password from standard input');
  const replace = ['--replace', 'overwrite a user of the same name, and disconnect its clients'] as const;

  withPassword(withRules(command('add <name>', 'add a login, by default with a generated password and the topics #')))
    .option(...replace)
    .action(add);
  withPassword(withRules(command('set <name>', "change a login's topics or password, and keep the rest")))
    .option('--generate-password', 'make a new password, and show it once')
    .action(change);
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
  withRules(command('import [file]', 'take over the logins of a mosquitto_passwd file, hashed or plain'))
    .option('--acl <file>', "take each user's topics from Mosquitto's ACL file")
    .option('--passwordless', 'also add the users that only the ACL file names, to log in by certificate')
    .option(...replace)
    .action(importFiles);
}
