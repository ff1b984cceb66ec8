import type { Command } from 'commander';
import { shortHash } from '../app/config-history.ts';
import { formatBytes, formatSeconds, printable } from '../core/display.ts';
import type { Part, Status } from '../features/admin/shapes.ts';
import { AdminClient, type GatewayOptions, withGatewayOptions } from './admin-client.ts';
import { type Cell, JSON_FLAG, type OutputOptions, print, table } from './output.ts';

function summary({ id, version, uptime_seconds, health, config, listeners, store, dlq }: Status): string {
  const origin = config.source === 'last_good' ? 'the last good one, not' : 'from';
  return table(
    [],
    [
      ['Gateway', `${id}, edgebridge ${version}, up ${formatSeconds(uptime_seconds)}`],
      ['Health', health.status],
      ['Config', `${shortHash(config.hash)}, ${origin} ${config.file}, applied ${config.applied_at}`],
      ...Object.entries(listeners).map(([name, address], index) => [index ? '' : 'Listening', `${name} ${address}`]),
      [
        'Store',
        `${store.state}, ${formatBytes(store.file_bytes)} in ${store.directory}, ${formatBytes(store.free_bytes)} free`,
      ],
      ['Dead letters', `${dlq.count} (${formatBytes(dlq.bytes)})`],
    ],
  );
}

function describeOutbox({ bytes, max_bytes, seconds_left, filling }: NonNullable<Part['outbox']>): string {
  const left = filling && seconds_left ? `, full in ${formatSeconds(seconds_left)}` : '';
  return `${formatBytes(bytes)} of ${formatBytes(max_bytes)}${left}`;
}

function section(headings: string[], rows: Cell[][]): string {
  return rows.length > 0 ? table(headings, rows) : '';
}

function render(status: Status): string {
  const { health, parts, streams } = status;
  return [
    summary(status),
    health.causes.map(({ message }) => `! ${message.split('\n').map(printable).join('\n  ')}`).join('\n'),
    parts
      .flatMap(({ kind, id, state, cause }) =>
        state === 'up' && cause ? printable(`note: ${kind} ${id}: ${cause}`) : [],
      )
      .join('\n'),
    section(
      ['PART', 'ID', 'TRANSPORT', 'STATE', 'MESSAGES', 'WAITING', 'OUTBOX'],
      parts.map(({ kind, id, transport, state, counters, backlog, outbox }) => {
        return [
          kind,
          id,
          transport,
          state,
          counters[`${kind}_messages_total`],
          backlog,
          outbox && describeOutbox(outbox),
        ];
      }),
    ),
    section(
      ['STREAM', 'PATH', 'READERS', 'ACCESS'],
      streams.map(({ id, path, clients, open }) => [id, path, clients, open ? 'open' : 'key']),
    ),
  ]
    .filter(Boolean)
    .join('\n\n');
}

export function register(program: Command): void {
  withGatewayOptions(program.command('status'))
    .description("show a running gateway's health, config, links, streams and stores")
    .option('--dismiss', 'first clear the warnings about messages that did not fit, and about removed receivers')
    .option(...JSON_FLAG)
    .action(async (options: GatewayOptions & OutputOptions & { dismiss?: boolean }) => {
      const client = await AdminClient.connect(options);
      if (options.dismiss) await client.json('POST', '/api/v1/admin/delivery/dismiss');
      print(options, await client.json<Status>('GET', '/api/v1/admin/status'), render);
    });
}
