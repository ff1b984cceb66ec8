import { once } from 'node:events';
import type { IncomingMessage } from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';
import { type Command, InvalidArgumentError } from 'commander';
import { printable } from '../core/display.ts';
import { describeError, OperatorError } from '../core/errors.ts';
import { rawMembers } from '../core/json-syntax.ts';
import { type ServerEvent, ServerEventParser } from '../core/server-events.ts';
import type { Status } from '../features/admin/shapes.ts';
import { AdminClient, type GatewayOptions, RefusedError, withGatewayOptions } from './admin-client.ts';
import { JSON_FLAG, type OutputOptions } from './output.ts';

interface TailOptions extends GatewayOptions, OutputOptions {
  topic?: string[];
  pattern?: string;
  snapshot?: boolean;
  throttle?: string;
  group?: string;
  count?: number;
}

const RETRY_MS = 1000;
/** Silence for this many heartbeat intervals means that the link is dead. */
const PATIENCE = 2.5;

const isUrl = (target: string): boolean => /^https?:\/\//.test(target);
const note = (text: string): void => console.error(printable(text));

function parseCount(text: string): number {
  if (/^[1-9]\d*$/.test(text)) return Number(text);
  throw new InvalidArgumentError('Expected a whole number above 0.');
}

async function streamUrl(client: AdminClient, targets: string[], options: TailOptions): Promise<URL> {
  const place = targets.find((target) => target.startsWith('/') || isUrl(target));
  if (place && targets.length > 1) throw new OperatorError('give one path or URL, or several ids', { exitCode: 2 });
  const url = new URL(place ?? '/events', client.url);
  const everyId = async (): Promise<string[]> =>
    (await client.json<Status>('GET', '/api/v1/admin/status')).streams.map(({ id }) => id);
  const ids = place ? [] : targets.length > 0 ? targets : await everyId();
  if (!place && ids.length === 0) throw new OperatorError('this gateway has no streams');
  const { topic, pattern: q, snapshot, throttle, group } = options;
  const parameters = { stream: ids, topic, q, snapshot: snapshot ? '1' : undefined, throttle, group, ready: '1' };
  for (const [name, values] of Object.entries(parameters)) {
    for (const value of [values ?? []].flat()) url.searchParams.append(name, value);
  }
  return url;
}

let lastClock = { second: Number.NaN, text: '' };

/** Formatting a date takes longer than all the rest of a line. */
function clockTime(milliseconds: number): string {
  const second = Math.floor(milliseconds / 1000);
  if (second !== lastClock.second) lastClock = { second, text: new Date(milliseconds).toTimeString().slice(0, 8) };
  return lastClock.text;
}

/** The payload is shown as it was sent, so that numbers keep their digits. */
function describe(data: string, fromSnapshot: boolean): string {
  const { ts, stream, subject, encoding } = JSON.parse(data);
  const payload = rawMembers(Buffer.from(data))?.get('payload');
  const notes = [encoding === 'base64' && '(base64)', fromSnapshot && '(snapshot)'];
  return printable([clockTime(ts), stream, subject, payload, ...notes].filter(Boolean).join('  '));
}

/** Prints one stream across any number of connections, resuming each time from the last event. */
class Tail {
  readonly #options: TailOptions;
  #left: number;
  #lastId: string | undefined;
  #state: 'starting' | 'connected' | 'live' | 'lost' = 'starting';

  constructor(options: TailOptions) {
    this.#options = options;
    this.#left = options.count ?? Number.POSITIVE_INFINITY;
  }

  async follow(client: AdminClient, url: URL): Promise<void> {
    while (this.#left > 0) {
      try {
        const headers = { accept: 'text/event-stream', ...(this.#lastId && { 'last-event-id': this.#lastId }) };
        await this.#read(await client.open('GET', url.href, { headers }), url);
      } catch (error) {
        if (this.#state === 'starting' || error instanceof RefusedError) throw error;
        if (this.#state !== 'lost') note(`lost the stream (${describeError(error)}); reconnecting`);
        this.#state = 'lost';
        await sleep(RETRY_MS);
      }
    }
  }

  async #read(response: IncomingMessage, url: URL): Promise<void> {
    if (response.headers['content-type'] !== 'text/event-stream') {
      throw new OperatorError(`${url.origin}${url.pathname} is not a stream`, { exitCode: 2 });
    }
    if (this.#state === 'starting') this.#state = 'connected';
    response.socket.on('timeout', () => response.destroy(new Error('no heartbeat came')));
    const parser = new ServerEventParser();
    for await (const chunk of response.setEncoding('utf8')) {
      let lines = '';
      try {
        for (const event of parser.take(chunk)) if (this.#left > 0) lines += this.#take(event, response, url);
      } finally {
        if (!process.stdout.write(lines)) await once(process.stdout, 'drain');
      }
      if (this.#left === 0) return;
    }
    throw new Error('the gateway closed it');
  }

  /** Returns what to print for an event. */
  #take({ id, event, data = '' }: ServerEvent, response: IncomingMessage, url: URL): string {
    this.#lastId = id ?? this.#lastId;
    if (event === 'busy') throw new Error(JSON.parse(data).reason);
    if (event === 'gap') note(`some messages were missed: ${data}`);
    if (event === 'heartbeat') {
      if (this.#state !== 'live') note(`reading ${url.origin}${url.pathname}`);
      this.#state = 'live';
      response.socket.setTimeout(JSON.parse(data).interval_ms * PATIENCE);
    }
    if (event !== 'message' && event !== 'snapshot') return '';
    this.#left--;
    return `${this.#options.json ? data : describe(data, event === 'snapshot')}\n`;
  }
}

async function tail(targets: string[], options: TailOptions): Promise<void> {
  process.stdout.on('error', (error: NodeJS.ErrnoException) => {
    // As when the output goes to `head`.
    if (error.code === 'EPIPE') process.exit(0);
    note(`cannot write the output: ${error.message}`);
    process.exit(1);
  });
  const client = await AdminClient.connect({ ...options, url: targets.find(isUrl) ?? options.url });
  await new Tail(options).follow(client, await streamUrl(client, targets, options));
}

export function register(program: Command): void {
  withGatewayOptions(program.command('tail'))
    .description('print streams as they happen, until Ctrl-C')
    .argument('[stream...]', 'sender ids, or one path or URL such as /events/temperature (default: every stream)')
    .option('-t, --topic <filter>', 'only these subjects; repeatable', (one, all: string[] = []) => [...all, one])
    .option('-q, --pattern <json>', 'only payloads that match this pattern')
    .option('--snapshot', 'first the latest message of each subject')
    .option('--throttle <duration>', 'at most one message for each subject in this time')
    .option('--group <name>', 'take turns with equal readers in this group')
    .option('-n, --count <number>', 'stop after this many messages', parseCount)
    .option(...JSON_FLAG)
    .action(tail);
}
