import { type Command, InvalidArgumentError, Option } from 'commander';
import { shortHash } from '../app/config-history.ts';
import { formatSeconds } from '../core/display.ts';
import { parseDuration } from '../core/duration.ts';
import { OperatorError } from '../core/errors.ts';
import { formatPublicKey } from '../features/fleet/keys.ts';
import { notesOn } from '../features/fleet/progress.ts';
import type { Site } from '../features/fleet/shapes.ts';
import { ORDER_KINDS, siteTopic } from '../features/fleet/topics.ts';
import { CentreLink, type CentreOptions } from './fleet/centre-link.ts';
import { pushConfig, pushUpdate } from './fleet/sending.ts';
import { createSigningKey, readSigningKey } from './fleet/signing-key.ts';
import { JSON_FLAG, type OutputOptions, print, table } from './output.ts';

/** Node fires a longer timer at once. */
const LONGEST_WAIT_MS = 24 * 8.64e7;

function renderSites(sites: Site[]): string {
  if (sites.length === 0) return 'No site has reported to this broker, or this login may not read fleet/+/status.';
  const ago = (time: string): string => `${formatSeconds(Math.max(0, Date.now() - Date.parse(time)) / 1000)} ago`;
  const rows = sites.map((site) => [
    site.name,
    site.online ? site.health : 'offline',
    site.version,
    site.config && shortHash(site.config),
    site.backlog,
    site.online ? 'now' : site.last_seen && ago(site.last_seen),
    notesOn(site).join('; '),
  ]);
  const online = sites.filter((site) => site.online).length;
  const headings = ['SITE', 'HEALTH', 'VERSION', 'CONFIG', 'BACKLOG', 'SEEN', 'NOTES'];
  return `${table(headings, rows)}\n\n${online} of ${sites.length} online`;
}

async function list(options: CentreOptions & OutputOptions): Promise<void> {
  const centre = await CentreLink.open(options);
  centre.close();
  print(options, { sites: centre.sites.all() }, ({ sites }) => renderSites(sites));
}

async function forget(name: string, options: CentreOptions): Promise<void> {
  const centre = await CentreLink.open(options);
  try {
    const site = centre.sites.get(name);
    if (site?.online) throw new OperatorError(`${name} is online; switch it off, or remove its fleet section, first`);
    if (!site) throw new OperatorError(`no site of that name has reported to this broker`);
    const topics = [...ORDER_KINDS, 'report', 'status'] as const;
    await Promise.all(topics.map((leaf) => centre.retain(siteTopic(name, leaf), Buffer.alloc(0))));
    console.log(`Forgot ${name}. Remove its login at the broker too.`);
  } finally {
    centre.close();
  }
}

function durationOption(flags: string, description: string, usual: string): Option {
  return new Option(flags, description).default(parseDuration(usual), usual).argParser((text) => {
    const milliseconds = text === '0' ? 0 : parseDuration(text);
    if (milliseconds !== undefined && milliseconds <= LONGEST_WAIT_MS) return milliseconds;
    throw new InvalidArgumentError('Expected a duration of up to 24d, such as 30s or 10m.');
  });
}

function parseCount(text: string): number {
  if (/^[1-9]\d{0,5}$/.test(text)) return Number(text);
  throw new InvalidArgumentError('Expected a whole number, at least 1.');
}

function withBroker(command: Command): Command {
  return command
    .requiredOption('--broker <url>', "the centre's broker, such as mqtts://central.example.com")
    .option('--username <name>', 'the login at that broker')
    .option('--password <password>', 'its password (default: $EDGEBRIDGE_MQTT_PASSWORD)')
    .option('--ca-file <file>', "the authority that signed the broker's certificate")
    .option('--cert-file <file>', 'a client certificate')
    .option('--key-file <file>', "that certificate's key");
}

function withRollout(command: Command, timeout: string): Command {
  return withBroker(command)
    .requiredOption('--signing-key <file>', 'the private key that `fleet keygen` wrote')
    .option('--site <name...>', 'the sites, in the order given; * in a name stands for any text')
    .option('--all', 'every site that has reported')
    .option('--at-once <count>', 'how many sites at a time, once the first has confirmed', parseCount, 5)
    .addOption(durationOption('--timeout <duration>', 'how long each site may take', timeout))
    .addOption(durationOption('--offline-wait <duration>', 'how long to wait for sites that are off', '1m'))
    .option(...JSON_FLAG);
}

export function register(program: Command): void {
  const fleet = program.command('fleet').description('see and update many sites through their central broker');
  fleet
    .command('keygen')
    .description('write a private key for signing pushes, and print its public key')
    .argument('<file>', 'where to write it')
    .action(async (file: string) => console.log(formatPublicKey(await createSigningKey(file))));
  fleet
    .command('pubkey')
    .description('print the public key of a private one')
    .argument('<file>', 'the private key')
    .action(async (file: string) => console.log(formatPublicKey(await readSigningKey(file))));
  withBroker(fleet.command('list'))
    .description("show each site's health, version, config and backlog")
    .option(...JSON_FLAG)
    .action(list);
  withRollout(fleet.command('push'), '5m')
    .description('sign a config, send it to sites a few at a time, and stop at the first failure')
    .argument('<file>', 'the new bridge.yaml')
    .option('--overwrite', 'replace a config even if it was edited on the box')
    .action(pushConfig);
  withRollout(fleet.command('update'), '2h')
    .description('have sites fetch and install a system bundle, a few at a time')
    .argument('<url>', 'where the sites fetch it')
    .option('--bundle <file>', 'a copy of it here, so that this command need not fetch it')
    .option('--allow-older', 'install it even if it is older than the running system')
    .action(pushUpdate);
  withBroker(fleet.command('forget'))
    .description('remove a site that is gone from the list, with any order that waits for it')
    .argument('<site>', 'its name')
    .action(forget);
}
