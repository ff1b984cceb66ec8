import { Agent, type IncomingHttpHeaders, type IncomingMessage, type RequestOptions, request } from 'node:http';
import { urlToHttpOptions } from 'node:url';
import type { TlsOptions } from '../tls.ts';
import type { WebhookHeaders } from './headers.ts';

/** How much of an answer is kept, to say why a request was refused. */
const KEPT_BYTES = 1024;
/** Past this, the connection is closed rather than read to its end. */
const MAX_ANSWER_BYTES = 1 << 20;
/** Routers forget an idle connection without a word. A server's own Keep-Alive hint shortens this. */
const IDLE_MS = 55_000;

export interface WebhookRequest {
  path: string;
  headers: WebhookHeaders;
  body: Buffer | undefined;
}

export interface WebhookReply {
  status: number;
  headers: IncomingHttpHeaders;
  text: string;
}

/** The server took the connection, so it or the link may be merely slow. */
export class TooSlowError extends Error {}

/** The status decides, so an answer that breaks off still counts. */
function readAnswer(response: IncomingMessage): Promise<WebhookReply> {
  let text = '';
  let bytes = 0;
  response.on('data', (chunk: Buffer) => {
    if (bytes < KEPT_BYTES) text += chunk.toString('utf8', 0, KEPT_BYTES - bytes);
    bytes += chunk.length;
    if (bytes > MAX_ANSWER_BYTES) response.destroy();
  });
  return new Promise((resolve) => {
    response.on('close', () => resolve({ status: response.statusCode ?? 0, headers: response.headers, text }));
  });
}

/** Requests to one server, over a connection that is kept open. It follows no redirect. */
export class Client {
  readonly #options: RequestOptions;
  readonly #agent: Agent;
  readonly #timeout: number;
  #closed = false;

  static async create(url: URL, method: string, timeout: number, tls: TlsOptions): Promise<Client> {
    const pool = { keepAlive: true, timeout: IDLE_MS, noDelay: true };
    const agent =
      url.protocol === 'https:' ? new (await import('node:https')).Agent({ ...pool, ...tls }) : new Agent(pool);
    const { protocol, hostname, port, auth } = urlToHttpOptions(url);
    return new Client({ protocol, hostname, port, auth, method }, agent, timeout);
  }

  private constructor(options: RequestOptions, agent: Agent, timeout: number) {
    this.#options = options;
    this.#agent = agent;
    this.#timeout = timeout;
  }

  /** Rejects if no answer comes. */
  send(wanted: WebhookRequest): Promise<WebhookReply> {
    const { path, headers, body } = wanted;
    return new Promise((resolve, reject) => {
      const length = body && { 'content-length': body.length };
      const sending = request({ ...this.#options, agent: this.#agent, path, headers: { ...headers, ...length } });
      const timer = setTimeout(() => {
        const Failure = sending.socket?.connecting === false ? TooSlowError : Error;
        sending.destroy(new Failure(`no answer within ${this.#timeout} ms`));
      }, this.#timeout);
      let answered = false;
      sending.on('close', () => clearTimeout(timer));
      sending.on('response', (response) => {
        answered = true;
        resolve(readAnswer(response));
      });
      sending.on('error', (error: NodeJS.ErrnoException) => {
        if (answered) return;
        // The server closed the idle connection just as it was taken.
        const stale = sending.reusedSocket && !this.#closed && (error.code === 'ECONNRESET' || error.code === 'EPIPE');
        if (stale) resolve(this.send(wanted));
        else reject(error);
      });
      sending.end(body);
    });
  }

  close(): void {
    this.#closed = true;
    this.#agent.destroy();
  }
}
