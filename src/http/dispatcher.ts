import type { Logger } from 'pino';
import { StoreFullError } from '../core/errors.ts';
import type { Counter, Metrics } from '../core/metrics.ts';
import { throttled } from '../platform/log.ts';
import type { AccessControl } from './access.ts';
import { Bodies } from './bodies.ts';
import { type Caller, type Endpoint, HttpError, type Reply, type Request } from './endpoint.ts';
import type { Exchange, HeaderValues, RequestHead } from './engine.ts';
import type { OpenResponse } from './open-response.ts';
import type { Match } from './path-table.ts';
import { errorReply, type ReplyTarget, sendReply } from './replies.ts';

const DEFAULT_MAX_BODY_BYTES = 64 * 1024;
const MAX_TARGET_BYTES = 32 * 1024;
const NO_BYTES = Buffer.alloc(0);
const COMMON_HEADERS = { 'X-Content-Type-Options': 'nosniff' };
const PREFLIGHT_HEADERS = {
  'Access-Control-Allow-Headers':
    'Authorization, Cache-Control, Content-Type, Idempotency-Key, Last-Event-ID, X-API-Key',
  'Access-Control-Max-Age': '600',
};

const methodsOf = (matches: readonly Match[]): string =>
  [...new Set(matches.map(({ endpoint }) => endpoint.method))].join(', ');

class IncomingRequest implements Request {
  readonly method: string;
  readonly path: string;
  readonly params: Match['params'];
  readonly query: URLSearchParams;
  readonly secure: boolean;
  readonly caller: Caller;
  readonly body: Buffer;
  readonly header: Request['header'];
  readonly #exchange: Exchange;

  constructor(
    head: RequestHead,
    exchange: Exchange,
    match: Match,
    query: URLSearchParams,
    caller: Caller,
    body: Buffer,
  ) {
    this.method = match.endpoint.method;
    this.path = head.path;
    this.params = match.params;
    this.query = query;
    this.secure = head.secure;
    this.caller = caller;
    this.body = body;
    this.header = (name) => head.headers[name];
    this.#exchange = exchange;
  }

  get remoteAddress(): string {
    return this.#exchange.remoteAddress;
  }
}

/** Takes a request from an engine through the access rules to its endpoint, and the reply back. */
export class Dispatcher {
  /** The responses that are still being written. */
  readonly responses = new Set<OpenResponse>();
  /** The handlers that have not answered yet. */
  readonly unanswered = new Set<Promise<void>>();
  readonly #access: AccessControl;
  readonly #log: ReturnType<typeof throttled>;
  readonly #bodies = new Bodies();
  readonly #requests: Counter;
  readonly #denied: Counter;

  constructor(accessControl: AccessControl, log: Logger, metrics: Metrics) {
    this.#access = accessControl;
    this.#log = throttled(log);
    this.#requests = metrics.counter('http_requests_total', 'HTTP requests received.');
    this.#denied = metrics.counter('http_denied_total', 'HTTP requests refused for their key, Origin or Host.');
  }

  dispatch(head: RequestHead, exchange: Exchange, find: (path: string) => readonly Match[]): void {
    this.#requests.value++;
    const to: ReplyTarget = { exchange, headOnly: head.method === 'HEAD', headers: this.#headersFor(head) };
    try {
      if (head.path.length + head.query.length > MAX_TARGET_BYTES) {
        throw new HttpError(414, `the URL is longer than the limit of ${MAX_TARGET_BYTES} bytes`);
      }
      this.#route(head, find(head.path), to);
    } catch (error) {
      this.#fail(error, head, to);
    }
  }

  #headersFor({ headers: { origin } }: RequestHead): HeaderValues {
    const origins = this.#access.http?.cors_origins;
    if (!origins?.length) return COMMON_HEADERS;
    if (origin === undefined || !origins.includes(origin)) return { ...COMMON_HEADERS, Vary: 'Origin' };
    const cors = { 'Access-Control-Allow-Origin': origin, 'Access-Control-Expose-Headers': 'Retry-After' };
    return { ...COMMON_HEADERS, ...cors, Vary: 'Origin' };
  }

  #route(head: RequestHead, matches: readonly Match[], to: ReplyTarget): void {
    if (matches.length === 0) throw new HttpError(404, 'no such path');
    if (head.method === 'OPTIONS' && 'Access-Control-Allow-Origin' in to.headers) {
      const headers = { ...PREFLIGHT_HEADERS, 'Access-Control-Allow-Methods': methodsOf(matches) };
      sendReply({ status: 204, headers }, to, this.responses);
      return;
    }
    const query = new URLSearchParams(head.query);
    const caller = this.#access.identify(head, query);
    const method = to.headOnly ? 'GET' : head.method;
    const match = matches.find(({ endpoint }) => endpoint.method === method);
    if (!match) {
      const allowed = methodsOf(matches);
      throw caller.refusal('open') ?? new HttpError(405, `this path takes ${allowed}`, { Allow: allowed });
    }
    const { endpoint } = match;
    const refusal = caller.refusal(endpoint.access);
    if (refusal) throw refusal;

    const answer = (body: Buffer | HttpError): void => {
      if (body instanceof HttpError) this.#fail(body, head, to);
      else this.#answer(endpoint, new IncomingRequest(head, to.exchange, match, query, caller, body), head, to);
    };
    if (method === 'GET') answer(NO_BYTES);
    else this.#bodies.read(head, to.exchange, endpoint.maxBodyBytes ?? DEFAULT_MAX_BODY_BYTES, answer);
  }

  #answer(endpoint: Endpoint, request: Request, head: RequestHead, to: ReplyTarget): void {
    try {
      const reply = endpoint.handle(request);
      if (!(reply instanceof Promise)) {
        sendReply(reply, to, this.responses);
        return;
      }
      const answered: Promise<void> = reply
        .then((late) => sendReply(late, to, this.responses))
        .catch((error: unknown) => this.#fail(error, head, to))
        .finally(() => this.unanswered.delete(answered));
      this.unanswered.add(answered);
    } catch (error) {
      this.#fail(error, head, to);
    }
  }

  /** Logs the path and never the query, which may hold a key. */
  #fail(error: unknown, { method, path }: RequestHead, to: ReplyTarget): void {
    let reply: Reply;
    if (error instanceof HttpError) {
      reply = errorReply(error);
      if (error.status === 401 || error.status === 403) {
        this.#denied.value++;
        const from = to.exchange.remoteAddress;
        this.#log.warn(`denied ${error.status}`, { method, path, from, cause: error.message }, 'HTTP request denied');
      }
    } else if (error instanceof StoreFullError) {
      reply = errorReply(new HttpError(503, error.message, { 'Retry-After': '5' }));
    } else {
      this.#log.warn('failed', { method, path, err: error }, 'HTTP request failed');
      reply = errorReply(new HttpError(500, 'internal error; the log has the cause'));
    }
    if (to.exchange.watcher && this.responses.has(to.exchange.watcher as OpenResponse)) to.exchange.abort();
    else sendReply(reply, to, this.responses);
  }
}
