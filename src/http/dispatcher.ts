import { Readable } from 'node:stream';
import type { Logger } from 'pino';
import { StoreFullError } from '../core/errors.ts';
import type { Counter, Metrics } from '../core/metrics.ts';
import { throttled } from '../platform/log.ts';
import { type AccessControl, isReadFromFile } from './access.ts';
import { Bodies } from './bodies.ts';
import { type Caller, type Endpoint, HttpError, type Reply, type Request } from './endpoint.ts';
import type { HeaderValues, HttpExchange, RequestHead } from './engine.ts';
import type { OpenResponse } from './open-response.ts';
import type { Match } from './path-table.ts';
import { errorReply, type ReplyTarget, sendReply } from './replies.ts';
import { BodyUpload } from './upload.ts';

const DEFAULT_MAX_BODY_BYTES = 64 * 1024;
const MAX_TARGET_BYTES = 32 * 1024;
const NO_BYTES = Buffer.alloc(0);
const COMMON_HEADERS = { 'X-Content-Type-Options': 'nosniff' };
const CLOSE = { Connection: 'close' };
const CORS_HEADERS = {
  // Some libraries, such as htmx, always send credentials. The console's cookie still counts only from our own pages.
  'Access-Control-Allow-Credentials': 'true',
  'Access-Control-Expose-Headers': 'Retry-After, X-Main-Port',
  Vary: 'Origin',
};

const methodsOf = (matches: readonly Match[]): string =>
  [...new Set(matches.map(({ endpoint }) => endpoint.method))].join(', ');

/** What one listener serves. */
export interface ServedPaths {
  find(path: string): readonly Match[];
  /** Set on the stream port, which takes no bodies: the port that serves everything. */
  mainPort(): number | undefined;
}

class IncomingRequest implements Request {
  readonly method: string;
  readonly path: string;
  readonly params: Match['params'];
  readonly query: URLSearchParams;
  readonly secure: boolean;
  readonly caller: Caller;
  readonly header: Request['header'];
  body: Buffer = NO_BYTES;
  streamed: Readable | undefined;
  readonly #exchange: HttpExchange;

  constructor(head: RequestHead, exchange: HttpExchange, match: Match, query: URLSearchParams, caller: Caller) {
    this.method = match.endpoint.method;
    this.path = head.path;
    this.params = match.params;
    this.query = query;
    this.secure = head.secure;
    this.caller = caller;
    this.header = (name) => head.headers[name];
    this.#exchange = exchange;
  }

  get remoteAddress(): string {
    return this.#exchange.remoteAddress;
  }

  get wantsWebSocket(): boolean {
    return this.#exchange.upgrade !== undefined;
  }

  get upload(): Readable {
    return this.streamed ?? Readable.from([this.body]);
  }
}

/** Where a body's end is in doubt, so is the start of the next request (RFC 9112, section 6.3). */
function framingProblem({ headers }: RequestHead): string | undefined {
  const length = headers['content-length'];
  if (length === undefined) return undefined;
  if (!/^\d+$/.test(length)) return 'Content-Length must be one number';
  return headers['transfer-encoding'] === undefined ? undefined : 'give Content-Length or Transfer-Encoding, not both';
}

const hasBody = ({ headers }: RequestHead): boolean =>
  Number(headers['content-length']) > 0 || headers['transfer-encoding'] !== undefined;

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

  dispatch(head: RequestHead, exchange: HttpExchange, site: ServedPaths): void {
    this.#requests.value++;
    const mainPort = site.mainPort();
    let to: ReplyTarget = { exchange, headOnly: head.method === 'HEAD', headers: this.#headersFor(head, mainPort) };
    const problem = framingProblem(head);
    if (problem) {
      // While this request is unanswered, uWS closes the connection rather than read another from it.
      setImmediate(() => this.#fail(new HttpError(400, problem, CLOSE), head, to));
      return;
    }
    try {
      if (head.path.length + head.query.length > MAX_TARGET_BYTES) {
        throw new HttpError(414, `the URL is longer than the limit of ${MAX_TARGET_BYTES} bytes`);
      }
      const matches = site.find(head.path);
      if (mainPort !== undefined && (matches.length === 0 || hasBody(head))) {
        const cause = `this port serves only what dashboards read, and takes no body; all else is on port ${mainPort}`;
        throw new HttpError(matches.length === 0 ? 404 : 405, cause, hasBody(head) ? CLOSE : {});
      }
      if (matches.some(({ endpoint }) => isReadFromFile(head, endpoint)))
        to = { ...to, headers: { ...to.headers, 'Access-Control-Allow-Origin': 'null', Vary: 'Origin' } };
      this.#route(head, matches, to);
    } catch (error) {
      this.#fail(error, head, to);
    }
  }

  #headersFor({ headers: { origin, host } }: RequestHead, mainPort: number | undefined): HeaderValues {
    const common = mainPort === undefined ? COMMON_HEADERS : { ...COMMON_HEADERS, 'X-Main-Port': String(mainPort) };
    if (origin !== undefined && this.#access.trusts(origin, host)) {
      return { ...common, ...CORS_HEADERS, 'Access-Control-Allow-Origin': origin };
    }
    return this.#access.http?.cors_origins.length ? { ...common, Vary: 'Origin' } : common;
  }

  #route(head: RequestHead, matches: readonly Match[], to: ReplyTarget): void {
    if (matches.length === 0) throw new HttpError(404, 'no such path');
    if (head.method === 'OPTIONS' && 'Access-Control-Allow-Origin' in to.headers) {
      const headers = {
        // The origin is trusted, and libraries add headers of their own, such as htmx's HX-Request.
        'Access-Control-Allow-Headers': head.headers['access-control-request-headers']?.replace(/[^ -~]/g, '') ?? '',
        'Access-Control-Allow-Methods': methodsOf(matches),
        'Access-Control-Max-Age': '600',
      };
      sendReply({ status: 204, headers }, to, this.responses);
      return;
    }
    const query = new URLSearchParams(head.query);
    const method = to.headOnly ? 'GET' : head.method;
    const match = matches.find(({ endpoint }) => endpoint.method === method && !(to.headOnly && endpoint.publishes));
    const caller = this.#access.identify(head, query, match?.endpoint);
    if (!match) {
      const allowed = methodsOf(matches);
      throw caller.refusal('open') ?? new HttpError(405, `this path takes ${allowed}`, { Allow: allowed });
    }
    const { endpoint } = match;
    const refusal = caller.refusal(endpoint.access);
    if (refusal) throw refusal;

    const request = new IncomingRequest(head, to.exchange, match, query, caller);
    const limit = endpoint.maxBodyBytes ?? DEFAULT_MAX_BODY_BYTES;
    if (endpoint.streamsBody) request.streamed = new BodyUpload(head, to.exchange, limit);
    if (endpoint.streamsBody || method === 'GET') {
      this.#answer(endpoint, request, head, to);
      return;
    }
    this.#bodies.read(head, to.exchange, limit, (body) => {
      if (body instanceof HttpError) this.#fail(body, head, to);
      else this.#answer(endpoint, Object.assign(request, { body }), head, to);
    });
  }

  #answer(endpoint: Endpoint, request: IncomingRequest, head: RequestHead, to: ReplyTarget): void {
    try {
      const reply = endpoint.handle(request);
      if (reply instanceof Promise) {
        const answered: Promise<void> = reply
          .then((late) => sendReply(late, to, this.responses))
          .catch((error: unknown) => this.#fail(error, head, to))
          .finally(() => {
            this.unanswered.delete(answered);
            request.streamed?.destroy();
          });
        this.unanswered.add(answered);
        return;
      }
      sendReply(reply, to, this.responses);
    } catch (error) {
      this.#fail(error, head, to);
    }
    request.streamed?.destroy();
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
    sendReply(reply, to, this.responses);
  }
}
