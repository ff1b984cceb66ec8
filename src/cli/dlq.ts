import { isUtf8 } from 'node:buffer';
import { pipeline } from 'node:stream/promises';
import type { Command } from 'commander';
import { printable } from '../core/display.ts';
import { describeError, OperatorError } from '../core/errors.ts';
import { MAX_DEAD_LETTER_IDS } from '../core/limits.ts';
import type { DeadLetterPage, DeadLetterView, RedriveResult } from '../features/admin/shapes.ts';
import { errorCode, stageFile } from '../platform/files.ts';
import { AdminClient, type GatewayOptions, withGatewayOptions } from './admin-client.ts';
import { JSON_FLAG, type OutputOptions, print, table } from './output.ts';

const DLQ = '/api/v1/admin/dlq';
const ERRORS_SHOWN = 20;

type Filter = Record<string, string>;
type Options = GatewayOptions &
  OutputOptions &
  Partial<Record<'route' | 'sender' | 'category' | 'code' | 'since' | 'before', string>> & { all?: boolean };

function withFilters(command: Command): Command {
  return command
    .option('--route <id>', 'only from this route')
    .option('--sender <id>', 'only for this sender')
    .option('--category <name>', 'only of this category, such as rejected or outage')
    .option('--code <code>', 'only with this error code')
    .option('--since <time>', 'only since this RFC 3339 time, or this long ago (2h)')
    .option('--before <time>', 'only before this time, or this long ago');
}

function filterOf({ route, sender, category, code, since, before }: Options): Filter {
  const filter = { route_id: route, sender_id: sender, category, error_code: code, since, before };
  // An unset shell variable must not widen a purge.
  if (Object.values(filter).includes('')) throw new OperatorError('a filter cannot be empty', { exitCode: 2 });
  return Object.fromEntries(
    Object.entries(filter).filter((entry): entry is [string, string] => entry[1] !== undefined),
  );
}

/** Acting on everything has to be asked for by name. */
function requireOneSelection(ids: string[], options: Options): void {
  const ways = [ids.length > 0, Object.keys(filterOf(options)).length > 0, options.all].filter(Boolean);
  if (ways.length !== 1) throw new OperatorError('give either ids, filters or --all', { exitCode: 2 });
}

function* batches(ids: string[]): Generator<string[]> {
  for (let start = 0; start < ids.length; start += MAX_DEAD_LETTER_IDS)
    yield ids.slice(start, start + MAX_DEAD_LETTER_IDS);
}

function fetchPage(client: AdminClient, query: Filter): Promise<DeadLetterPage> {
  return client.json('GET', `${DLQ}/messages?${new URLSearchParams(query)}`);
}

function renderPage({ messages, offset, has_more }: DeadLetterPage): string {
  if (messages.length === 0) return 'No dead letters.';
  const rows = messages.map((m) => [
    m.id,
    m.failed_at,
    m.route_id,
    m.sender_id || '-',
    m.error_code,
    m.subject,
    m.reason,
  ]);
  const listing = table(['ID', 'FAILED', 'ROUTE', 'SENDER', 'CODE', 'SUBJECT', 'REASON'], rows);
  return has_more ? `${listing}\nThere are more: --offset ${offset + messages.length}` : listing;
}

function renderEntry({ payload = '', last_error: _sameAsReason, ...fields }: DeadLetterView): string {
  const rows = Object.entries(fields).map(([name, value]) => [
    name,
    typeof value === 'object' ? JSON.stringify(value) : String(value),
  ]);
  const bytes = Buffer.from(payload, 'base64');
  const shown = isUtf8(bytes) ? bytes.toString().split('\n').map(printable).join('\n') : `base64: ${payload}`;
  return `${table([], rows)}\n\n${shown}`;
}

async function exportTo(file: string | undefined, options: Options): Promise<void> {
  const client = await AdminClient.connect(options);
  const lines = await client.open('GET', `${DLQ}/export?${new URLSearchParams(filterOf(options))}`);
  try {
    if (file) await (await stageFile(file, lines, { private: true })).commit();
    else await pipeline(lines, process.stdout);
  } catch (error) {
    if (errorCode(error) !== 'EPIPE') throw new OperatorError(`the export is incomplete: ${describeError(error)}`);
  }
}

async function redrive(ids: string[], options: Options): Promise<RedriveResult> {
  const client = await AdminClient.connect(options);
  const total: RedriveResult = { redriven: 0, failed: 0, errors: [] };
  const send = async (batch: string[]): Promise<void> => {
    const { redriven, failed, errors } = await client.json<RedriveResult>('POST', `${DLQ}/redrive`, { ids: batch });
    total.redriven += redriven;
    total.failed += failed;
    total.errors.push(...errors);
  };
  for (const batch of batches(ids)) await send(batch);
  if (ids.length > 0) return total;

  // What fails stays at the front, so it is skipped. The count keeps entries that keep arriving from making this endless.
  const { count } = await client.json<{ count: number }>('GET', DLQ);
  while (total.redriven + total.failed < count) {
    const query = { ...filterOf(options), limit: String(MAX_DEAD_LETTER_IDS), offset: String(total.failed) };
    const { messages } = await fetchPage(client, query);
    if (messages.length === 0) break;
    await send(messages.map(({ id }) => id));
  }
  return total;
}

function renderRedrive({ redriven, failed, errors }: RedriveResult): string {
  if (failed === 0) return `Redrove ${redriven}.`;
  const rows = errors.slice(0, ERRORS_SHOWN).map(({ id, error }) => [id, error]);
  if (failed > ERRORS_SHOWN) rows.push(['…', '--json lists them all']);
  return `${table(['ID', 'ERROR'], rows)}\nRedrove ${redriven}; ${failed} failed.`;
}

async function purge(ids: string[], options: Options): Promise<{ deleted: number }> {
  const client = await AdminClient.connect(options);
  if (options.all) return client.json('POST', `${DLQ}/purge`, { confirm_purge_all: true });
  if (ids.length === 0) return client.json('POST', `${DLQ}/delete-by-filter`, filterOf(options));
  let deleted = 0;
  for (const batch of batches(ids)) {
    deleted += (await client.json<{ deleted: number }>('POST', `${DLQ}/delete`, { ids: batch })).deleted;
  }
  return { deleted };
}

export function register(program: Command): void {
  const dlq = program.command('dlq').description('list, show, export, redrive and purge dead letters');
  const subcommand = (usage: string, description: string): Command =>
    withGatewayOptions(dlq.command(usage).description(description));

  withFilters(subcommand('list', 'list dead letters, oldest first'))
    .option('--limit <count>', 'how many, up to 1000', '100')
    .option('--offset <count>', 'how many to skip', '0')
    .option(...JSON_FLAG)
    .action(async ({ limit, offset, ...options }: Options & { limit: string; offset: string }) => {
      const client = await AdminClient.connect(options);
      print(options, await fetchPage(client, { ...filterOf(options), limit, offset }), renderPage);
    });

  subcommand('show <id>', 'show one dead letter with its payload')
    .option(...JSON_FLAG)
    .action(async (id: string, options: Options) => {
      const client = await AdminClient.connect(options);
      print(
        options,
        await client.json<DeadLetterView>('GET', `${DLQ}/messages/${encodeURIComponent(id)}`),
        renderEntry,
      );
    });

  withFilters(subcommand('export [file]', 'write dead letters with their payloads as JSON lines')).action(exportTo);

  withFilters(subcommand('redrive [ids...]', 'send dead letters again, deleting each once it is delivered'))
    .option('--all', 'every dead letter')
    .option(...JSON_FLAG)
    .action(async (ids: string[], options: Options) => {
      requireOneSelection(ids, options);
      const result = await redrive(ids, options);
      print(options, result, renderRedrive);
      if (result.failed > 0) process.exitCode = 1;
    });

  withFilters(subcommand('purge [ids...]', 'delete dead letters for good'))
    .option('--all', 'every dead letter')
    .option(...JSON_FLAG)
    .action(async (ids: string[], options: Options) => {
      requireOneSelection(ids, options);
      print(options, await purge(ids, options), ({ deleted }) => `Deleted ${deleted}.`);
    });
}
