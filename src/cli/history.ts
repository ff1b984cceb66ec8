import { pipeline } from 'node:stream/promises';
import { type Command, Option } from 'commander';
import { describeError, OperatorError } from '../core/errors.ts';
import { parseTime } from '../core/time.ts';
import { ADMIN } from '../http/api-paths.ts';
import { errorCode, stageFile } from '../platform/files.ts';
import { AdminClient, type GatewayOptions, RefusedError, withGatewayOptions } from './admin-client.ts';
import type { ImportOptions } from './history/csv-file.ts';
import { JSON_FLAG, type OutputOptions, print, table } from './output.ts';
import { progressBar } from './progress.ts';

type Selection = Partial<Record<'topic' | 'subject' | 'field' | 'since' | 'until' | 'step', string>>;
type Options = GatewayOptions & OutputOptions & Selection;

interface Listed {
  subject: string;
  field: string;
  first: number | null;
  last: number | null;
  count: number;
}

function given(selection: Selection): Record<string, string> {
  // An unset shell variable must not widen a deletion.
  if (Object.values(selection).includes('')) throw new OperatorError('a filter cannot be empty', { exitCode: 2 });
  return Object.fromEntries(Object.entries(selection).filter(([, value]) => value !== undefined));
}

async function connect(options: GatewayOptions): Promise<AdminClient> {
  const client = await AdminClient.connect(options);
  await client.json('GET', '/api/v1/series?limit=1&extents=false').catch((error: unknown) => {
    const isOff = error instanceof RefusedError && error.message === 'no such path';
    throw isOff ? new OperatorError('history is off; add "history: {}" to bridge.yaml') : error;
  });
  return client;
}

function listSeries(client: AdminClient, { topic, subject, field }: Selection): Promise<{ series: Listed[] }> {
  return client.json('GET', `/api/v1/series?limit=100000&${new URLSearchParams(given({ topic, subject, field }))}`);
}

function renderList({ series }: { series: Listed[] }): string {
  const time = (at: number | null): string | null =>
    at === null ? null : `${new Date(at).toISOString().slice(0, 19)}Z`;
  const rows = series.map(({ subject, field, first, last, count }) => [subject, field, time(first), time(last), count]);
  return rows.length === 0 ? 'No series.' : table(['SUBJECT', 'FIELD', 'FIRST', 'LAST', 'READINGS'], rows);
}

/** About how many rows an export has, if each series reports evenly. */
function expectedRows(series: readonly Listed[], { since = '0', until }: Selection): number {
  const [from = 0, to = Number.POSITIVE_INFINITY] = [
    parseTime(since),
    until === undefined ? undefined : parseTime(until),
  ];
  return series.reduce((sum, { first, last, count }) => {
    const overlap = Math.min(to, last ?? 0) - Math.max(from, first ?? 0) + 1;
    return sum + (count * Math.max(0, overlap)) / ((last ?? 0) - (first ?? 0) + 1);
  }, 0);
}

async function exportTo(file: string | undefined, options: Options): Promise<void> {
  const { topic, subject, field, since, until, step } = options;
  const client = await connect(options);
  const showsProgress = step === undefined && (file !== undefined || !process.stdout.isTTY);
  const expected = showsProgress ? expectedRows((await listSeries(client, options)).series, options) : 0;
  const query = new URLSearchParams({ ...given({ topic, subject, field, since, until, step }), format: 'csv' });
  const response = await client.open('GET', `/api/v1/readings?${query}`);
  const progress = progressBar('Exporting');
  async function* counted(): AsyncGenerator<Buffer> {
    let rows = 0;
    for await (const chunk of response as AsyncIterable<Buffer>) {
      for (let at = chunk.indexOf(10); at >= 0; at = chunk.indexOf(10, at + 1)) rows++;
      if (showsProgress) progress.show(rows / expected);
      yield chunk;
    }
  }
  try {
    if (file) await (await stageFile(file, counted())).commit();
    else await pipeline(counted(), process.stdout);
  } catch (error) {
    if (errorCode(error) !== 'EPIPE') throw new OperatorError(`the export is incomplete: ${describeError(error)}`);
  } finally {
    progress.end();
  }
}

async function importFrom(path: string, options: Options & ImportOptions): Promise<void> {
  const [{ CsvFile }, { importFile }] = await Promise.all([
    import('./history/csv-file.ts'),
    import('./history/import.ts'),
  ]);
  const file = await CsvFile.open(path, options);
  const readings = await importFile(await connect(options), file);
  print(options, { readings }, () => `Imported ${readings} readings.`);
}

async function remove(options: Options & { all?: boolean }): Promise<void> {
  const { subject, field, since, until, all } = options;
  if ([options.topic, subject, all].filter((way) => way !== undefined).length !== 1) {
    throw new OperatorError('give either --topic, --subject or --all', { exitCode: 2 });
  }
  const body = given({ topic: all ? '#' : options.topic, subject, field, since, until });
  const client = await connect(options);
  const result = await client.json<{ series: number; readings: number }>('POST', `${ADMIN}/history/delete`, body);
  print(options, result, ({ series, readings }) => `Deleted ${readings} readings of ${series} series.`);
}

function withSeries(command: Command): Command {
  return command
    .option('--topic <filter>', 'only subjects that match this MQTT filter')
    .option('--subject <subject>', 'only this exact subject')
    .option('--field <path>', 'only this field, such as $.celsius');
}

function withSpan(command: Command): Command {
  return withSeries(command)
    .option('--since <time>', 'only since this RFC 3339 time, or this long ago (2h)')
    .option('--until <time>', 'only until this time, or this long ago');
}

export function register(program: Command): void {
  const history = program.command('history').description('list, export, import and delete stored readings');
  const subcommand = (usage: string, description: string): Command =>
    withGatewayOptions(history.command(usage).description(description));

  withSeries(subcommand('list', 'list the series, with the span and number of their readings'))
    .option(...JSON_FLAG)
    .action(async (options: Options) => print(options, await listSeries(await connect(options), options), renderList));

  withSpan(subcommand('export [file]', 'write readings as CSV'))
    .option('--step <span>', 'the lowest, highest and mean of each such span, such as 1h')
    .action(exportTo);

  subcommand('import <file>', 'add the readings of a CSV file')
    .option('--subject <subject>', 'for a file with no subject column')
    .option('--field <path>', 'for a file with a value column and no field column')
    .option('--zone <name>', 'for times that name none: UTC, local, or a name such as Europe/Berlin')
    .addOption(new Option('--dates <order>', 'for dates such as 03/04/2027').choices(['dmy', 'mdy']))
    .option('--seconds', 'times that are numbers count seconds since 1970, and not milliseconds')
    .option(...JSON_FLAG)
    .action(importFrom);

  withSpan(subcommand('delete', 'delete series, or a span of their readings, for good'))
    .option('--all', 'every series')
    .option(...JSON_FLAG)
    .action(remove);
}
