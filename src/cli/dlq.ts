import { isUtf8 } from 'node:buffer';
import { pipeline } from 'node:stream/promises';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Command } from 'commander';
import { printable } from '../core/display.ts';
import { describeError, OperatorError } from '../core/errors.ts';
import { MAX_DEAD_LETTER_IDS } from '../core/limits.ts';
import type {
  DeadLetterPage,
  DeadLetterSummary,
  DeadLetterView,
  RedriveProgress,
  RedriveResult,
} from '../features/admin/shapes.ts';
import { errorCode, stageFile } from '../platform/files.ts';
import { AdminClient, type GatewayOptions, withGatewayOptions } from './admin-client.ts';
import { JSON_FLAG, type OutputOptions, print, table } from './output.ts';

const DLQ = '/api/v1/admin/dlq';
const JOB = `${DLQ}/redrive-job`;
const ERRORS_SHOWN = 20;
const PROGRESS_EVERY_MS = 250;

type Filter = Record<string, string>;
type Options = GatewayOptions &
  OutputOptions &
  Partial<
    Record<'route' | 'sender' | 'category' | 'code' | 'queue' | 'since' | 'before' | 'through' | 'toRoute', string>
  > & { all?: boolean; follow?: boolean; cancel?: boolean };

function withFilters(command: Command): Command {
  return command
    .option('--route <id>', 'only from this route')
    .option('--sender <id>', 'only for this sender')
    .option('--category <name>', 'only of this category, such as rejected or outage')
    .option('--code <code>', 'only with this error code')
    .option('--queue <name>', 'only from this queue')
    .option('--since <time>', 'only since this RFC 3339 time, or this long ago (2h)')
    .option('--before <time>', 'only before this time, or this long ago')
    .option('--through <id>', 'only up to this id, as summary and export print it');
}

function filterOf({ route, sender, category, code, queue, since, before, through }: Options): Filter {
  const filter = { route_id: route, sender_id: sender, category, error_code: code, queue, since, before, through };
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
    m.category === 'queue' ? `queue ${m.extra_info?.queue}` : m.route_id,
    m.category === 'queue' ? `group ${m.extra_info?.group}` : m.sender_id || '-',
    m.error_code,
    m.subject,
    m.reason,
  ]);
  const listing = table(['ID', 'FAILED', 'ROUTE', 'SENDER', 'CODE', 'SUBJECT', 'REASON'], rows);
  return has_more ? `${listing}\nThere are more: --offset ${offset + messages.length}` : listing;
}

function fetchSummary(client: AdminClient, filter: Filter): Promise<DeadLetterSummary> {
  return client.json('GET', `${DLQ}/summary?${new URLSearchParams(filter)}`);
}

const exactlyThese = (through: string): string =>
  `To act on exactly these, add --through ${through} to the same filters.`;

function renderSummary({ count, through, kinds }: DeadLetterSummary): string {
  if (count === 0) return 'No dead letters.';
  const rows = kinds.map((kind) => [kind.count, kind.queue || kind.route_id, kind.sender_id || '-', kind.error_code]);
  return `${table(['COUNT', 'FROM', 'SENDER', 'CODE'], rows)}\n${count} in all. ${exactlyThese(through)}`;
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
  const { count, through } = await fetchSummary(client, filterOf(options));
  const lines = await client.open('GET', `${DLQ}/export?${new URLSearchParams({ ...filterOf(options), through })}`);
  try {
    if (file) await (await stageFile(file, lines, { private: true })).commit();
    else await pipeline(lines, process.stdout);
  } catch (error) {
    if (errorCode(error) !== 'EPIPE') throw new OperatorError(`the export is incomplete: ${describeError(error)}`);
  }
  if (file && count > 0) console.log(`Exported ${count}. ${exactlyThese(through)}`);
}

async function redriveIds(client: AdminClient, ids: string[], to_route: string | undefined): Promise<RedriveResult> {
  const total: RedriveResult = { redriven: 0, failed: 0, errors: [] };
  for (const batch of batches(ids)) {
    const result = await client.json<RedriveResult>('POST', `${DLQ}/redrive`, { ids: batch, to_route });
    total.redriven += result.redriven;
    total.failed += result.failed;
    total.errors.push(...result.errors);
  }
  return total;
}

/** The job runs on the gateway, so it goes on if this command is interrupted. */
async function followJob(client: AdminClient, method: string, body?: object): Promise<RedriveProgress> {
  const ask = async (how: string, what?: object): Promise<RedriveProgress | null> =>
    (await client.json<{ job: RedriveProgress | null }>(how, JOB, what)).job;
  let job = await ask(method, body);
  if (!job) throw new OperatorError('no redrive has run since the gateway started');
  for (let pause = 10; job.state === 'running'; pause = Math.min(pause * 2, PROGRESS_EVERY_MS)) {
    if (process.stderr.isTTY) process.stderr.write(`${job.redriven + job.failed} of ${job.total}\r`);
    await sleep(pause);
    const next = await ask('GET');
    if (next?.id !== job.id) throw new OperatorError('the gateway no longer knows this redrive; what is left is kept');
    job = next;
  }
  if (process.stderr.isTTY) process.stderr.clearLine(0);
  return job;
}

async function redrive(ids: string[], options: Options): Promise<RedriveResult & Partial<RedriveProgress>> {
  const { follow, cancel, toRoute } = options;
  if (!follow && !cancel) requireOneSelection(ids, options);
  const client = await AdminClient.connect(options);
  if (follow || cancel) return followJob(client, cancel ? 'DELETE' : 'GET');
  if (ids.length > 0) return redriveIds(client, ids, toRoute);
  return followJob(client, 'POST', { ...filterOf(options), to_route: toRoute });
}

function renderRedrive({ redriven, failed, errors, state }: RedriveResult & Partial<RedriveProgress>): string {
  const end = state === 'cancelled' ? ' It was cancelled, and the rest are kept.' : '';
  if (failed === 0) return `Redrove ${redriven}.${end}`;
  const rows = errors.slice(0, ERRORS_SHOWN).map(({ id, error }) => [id, error]);
  if (failed > ERRORS_SHOWN) rows.push(['…', '--json lists more']);
  return `${table(['ID', 'ERROR'], rows)}\nRedrove ${redriven}; ${failed} failed.${end}`;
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

  withFilters(subcommand('summary', 'count dead letters by route, sender and code'))
    .option(...JSON_FLAG)
    .action(async (options: Options) => {
      print(options, await fetchSummary(await AdminClient.connect(options), filterOf(options)), renderSummary);
    });

  subcommand('collect <sender>', 'make dead letters of the outbox of a sender that the config no longer has')
    .option(...JSON_FLAG)
    .action(async (sender_id: string, options: Options) => {
      const client = await AdminClient.connect(options);
      const reply = await client.json<{ collected: number }>('POST', `${DLQ}/collect`, { sender_id });
      print(options, reply, ({ collected }) => `${collected} messages are now dead letters.`);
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
    .option('--to-route <id>', 'the route to send them by, if their own is gone')
    .option('--follow', 'only watch the redrive that is running')
    .option('--cancel', 'end the redrive that is running')
    .option(...JSON_FLAG)
    .action(async (ids: string[], options: Options) => {
      const result = await redrive(ids, options);
      print(options, result, renderRedrive);
      if (result.failed > 0 || (result.state === 'cancelled' && !options.cancel)) process.exitCode = 1;
    });

  withFilters(subcommand('purge [ids...]', 'delete dead letters for good'))
    .option('--all', 'every dead letter')
    .option(...JSON_FLAG)
    .action(async (ids: string[], options: Options) => {
      requireOneSelection(ids, options);
      print(options, await purge(ids, options), ({ deleted }) => `Deleted ${deleted}.`);
    });
}
