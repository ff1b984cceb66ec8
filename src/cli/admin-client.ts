import { once } from 'node:events';
import type { IncomingMessage } from 'node:http';
import { Readable } from 'node:stream';
import { text } from 'node:stream/consumers';
import type { Command } from 'commander';
import { findGateway } from '../app/find-gateway.ts';
import type { LocationOptions } from '../app/locations.ts';
import { describeError, OperatorError } from '../core/errors.ts';
import { ignore } from '../core/waiting.ts';
import { errorCode } from '../platform/files.ts';

export interface GatewayOptions extends LocationOptions {
  url?: string | undefined;
  key?: string | undefined;
}

export interface RequestOptions {
  headers?: Record<string, string>;
  body?: Buffer | string | Readable | undefined;
  signal?: AbortSignal | undefined;
}

export class NotRunningError extends OperatorError {
  override readonly name = 'NotRunningError';
}

/** The gateway answered, and said no. */
export class RefusedError extends OperatorError {
  override readonly name = 'RefusedError';
  readonly status: number;
  readonly reply: object;

  constructor(status: number, body: string) {
    const reply = parseReply(body);
    const cause = reply.error ?? `the gateway answered ${status}`;
    const advice = status === 401 ? '; give the admin key with --key or $EDGEBRIDGE_KEY' : '';
    super(cause + advice, { exitCode: status === 400 || status === 422 ? 2 : 1 });
    this.status = status;
    this.reply = reply;
  }
}

function parseReply(body: string): { error?: string } {
  try {
    return JSON.parse(body) ?? {};
  } catch {
    return {};
  }
}

export function withLocationOptions(command: Command): Command {
  return command
    .option('-c, --config <file>', "the gateway's config (default: ./bridge.yaml, then the installed service)")
    .option('--state-dir <dir>', "the gateway's state folder, if it was started with this flag");
}

export function withGatewayOptions(command: Command): Command {
  return withLocationOptions(command)
    .option('--url <url>', 'a gateway elsewhere, such as http://shed.local:8080')
    .option('--key <key>', 'its admin key (default: $EDGEBRIDGE_KEY)');
}

function parseUrl(url: string): URL {
  if (/^https?:\/\//.test(url) && URL.canParse(url)) return new URL(url);
  throw new OperatorError(`--url: expected an address such as http://shed.local:8080, not "${url}"`, { exitCode: 2 });
}

/** How a command calls a running gateway. */
export class AdminClient {
  readonly url: URL;
  /** `http`, `mqtt` and so on, as HOST:PORT. Empty for a gateway named by `--url`. */
  readonly listeners: Readonly<Record<string, string>>;
  readonly #key: string | undefined;
  readonly #local: boolean;

  private constructor(url: string, key: string | undefined, listeners?: Record<string, string>) {
    this.url = parseUrl(url);
    this.listeners = listeners ?? {};
    // As read from a file, it may end in a line break.
    this.#key = key?.trim();
    this.#local = listeners !== undefined;
  }

  static async connect(options: GatewayOptions): Promise<AdminClient> {
    if (options.url) return new AdminClient(options.url, options.key ?? process.env.EDGEBRIDGE_KEY);
    const access = await findGateway(options);
    if (access) return new AdminClient(access.adminUrl, options.key ?? access.key, access.listeners);
    throw new NotRunningError(
      'no gateway is running here; start one, or point to it with --config, --state-dir or --url',
    );
  }

  /** Resolves with a successful response, whose body is still to be read. `path` may be a whole URL on this gateway. */
  async open(method: string, path: string, { headers, body, signal }: RequestOptions = {}): Promise<IncomingMessage> {
    const url = new URL(path, this.url);
    const { request } = await (url.protocol === 'https:' ? import('node:https') : import('node:http'));
    const outgoing = request(url, {
      method,
      headers: { ...(this.#key && { 'x-api-key': this.#key }), ...headers },
      agent: false,
      signal,
      // The certificate carries the box's public name, and this connection never leaves the box.
      rejectUnauthorized: !this.#local,
    });
    if (body instanceof Readable) {
      body.on('error', (error) => outgoing.destroy(error)).pipe(outgoing);
      // A refusal may come, and the connection close, before the whole body has gone.
      outgoing.on('error', ignore).once('response', () => body.destroy());
    } else outgoing.end(body);
    const [response] = (await once(outgoing, 'response').catch((error: unknown) => {
      if (errorCode(error) === 'ECONNREFUSED') throw new NotRunningError(`no gateway is running at ${url.origin}`);
      throw new OperatorError(`cannot reach ${url.origin}: ${describeError(error)}`);
    })) as [IncomingMessage];
    const status = response.statusCode ?? 0;
    if (status >= 300) throw new RefusedError(status, await text(response));
    return response;
  }

  /** A Buffer is sent as it is, and any other body as JSON. */
  async json<T>(method: string, path: string, body?: unknown, signal?: AbortSignal): Promise<T> {
    const options: RequestOptions =
      body === undefined || Buffer.isBuffer(body)
        ? { body }
        : { body: JSON.stringify(body), headers: { 'content-type': 'application/json' } };
    const response = await this.open(method, path, { ...options, signal });
    try {
      return JSON.parse((await text(response)) || 'null') as T;
    } catch (error) {
      throw new OperatorError(`no usable answer from ${this.url.origin}: ${describeError(error)}`);
    }
  }
}
