import { openAsBlob } from 'node:fs';
import { stat } from 'node:fs/promises';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Command } from 'commander';
import { formatBytes, printable } from '../core/display.ts';
import { describeError, OperatorError } from '../core/errors.ts';
import { describeRelease, describeUpdate, isUnderWay } from '../features/updates/progress.ts';
import { sendBundle } from '../features/updates/send-bundle.ts';
import type { Slot, Update, UpdateState, Upload } from '../features/updates/shapes.ts';
import { ADMIN } from '../http/api-paths.ts';
import { AdminClient, type GatewayOptions, RefusedError, withGatewayOptions } from './admin-client.ts';
import { JSON_FLAG, type OutputOptions, print, table } from './output.ts';
import { progressLine } from './progress.ts';

const POLL_MS = 1000;
const CALL_TIMEOUT_MS = 60_000;
/** Longer than a trial start can last. */
const SILENT_FOR_AT_MOST_MS = 30 * 60_000;

interface Options extends GatewayOptions, OutputOptions {
  allowOlder?: boolean;
}

/** A box that loses power or restarts leaves a connection open and silent. */
async function call<Reply>(client: AdminClient, method: string, path: string, body?: object): Promise<Reply> {
  const sent = body instanceof Blob ? Buffer.from(await body.arrayBuffer()) : body;
  return client.json(method, ADMIN + path, sent, AbortSignal.timeout(CALL_TIMEOUT_MS));
}

async function fetchState(client: AdminClient): Promise<UpdateState> {
  try {
    return await call(client, 'GET', '/update');
  } catch (error) {
    if (!(error instanceof RefusedError && error.status === 404)) throw error;
    throw new OperatorError(
      'only the appliance image takes system updates. Elsewhere, install the new package with apt',
    );
  }
}

async function openBundle(file: string): Promise<Blob> {
  try {
    if (!(await stat(file)).isFile()) throw new Error('it is not a file');
    return await openAsBlob(file);
  } catch (error) {
    throw new OperatorError(`cannot read ${file}: ${describeError(error)}`, { exitCode: 2 });
  }
}

/** Reports each state of the update, through the restart, until `isDone`. */
async function follow(client: AdminClient, requested: Update, isDone: (update: Update) => boolean): Promise<Update> {
  let heardAt = performance.now();
  for (let update = requested; ; await sleep(POLL_MS)) {
    try {
      const state = await call<UpdateState>(client, 'GET', '/update');
      if (state.update?.id === requested.id) [update, heardAt] = [state.update, performance.now()];
    } catch (error) {
      if (error instanceof RefusedError && error.status === 401) throw error;
    }
    if (isDone(update)) return update;
    if (performance.now() - heardAt > SILENT_FOR_AT_MOST_MS) {
      throw new OperatorError(`${client.url.origin} has not come back. Its last word: ${describeUpdate(update)}`);
    }
  }
}

async function install(client: AdminClient, bundle: Blob, options: Options): Promise<Update> {
  const progress = progressLine();
  const showUpload = ({ received, bytes }: Upload): void =>
    progress.show(
      `${Math.floor((10 * received) / bytes)}`,
      `Sending ${formatBytes(received)} of ${formatBytes(bytes)}`,
    );
  try {
    const { id } = await sendBundle(bundle, {
      call: (method, path, body) => call(client, method, path, body),
      isRefusal: (error) => error instanceof RefusedError || !(error instanceof OperatorError),
      onProgress: showUpload,
    });
    const request = { allow_older: options.allowOlder };
    const requested = await call<Update>(client, 'POST', `/update/uploads/${id}/install`, request);
    return await follow(client, requested, (update) => {
      // On the box itself, the restart ends this command.
      if (!isUnderWay(update) || (update.stage === 'restarting' && !options.url)) return true;
      progress.show(`${update.stage} ${Math.floor((update.percent ?? 0) / 10)}`, describeUpdate(update));
      return false;
    });
  } finally {
    progress.end();
  }
}

function withLog(text: string, log: string[] = []): string {
  return [text, ...log].map(printable).join('\n  ');
}

function renderUpdate(update: Update): string {
  const advice = update.older ? '. To install it all the same, add --allow-older' : '';
  return withLog(describeUpdate(update) + advice, update.log);
}

function renderState({ running, idle, update, last_crash }: UpdateState): string {
  const row = (label: string, { name, release }: Slot): string[] => [
    label,
    `slot ${name}`,
    release ? describeRelease(release) : 'empty',
  ];
  return [
    table([], [row('Running', running), row('Idle', idle)]),
    update && `${update.at}: ${renderUpdate(update)}`,
    last_crash && withLog(`${last_crash.noticed_at}: started after ${last_crash.cause}`, last_crash.log),
  ]
    .filter(Boolean)
    .join('\n\n');
}

export function register(program: Command): void {
  withGatewayOptions(program.command('update'))
    .description("install a system update on the appliance image, or show its systems and the last update's outcome")
    .argument('[file]', 'a signed bundle, such as edgebridge-1.0.0-arm64.raucb')
    .option('--allow-older', 'install it even if it is older than the running system')
    .option(...JSON_FLAG)
    .action(async (file: string | undefined, options: Options) => {
      const bundle = file === undefined ? undefined : await openBundle(file);
      const client = await AdminClient.connect(options);
      const state = await fetchState(client);
      if (!bundle) return print(options, state, renderState);
      const update = await install(client, bundle, options);
      print(options, update, renderUpdate);
      if (update.cause) process.exitCode = 1;
    });
}
