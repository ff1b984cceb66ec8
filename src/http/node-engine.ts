import { once } from 'node:events';
import {
  createServer as createHttpServer,
  type IncomingMessage,
  type OutgoingHttpHeaders,
  type ServerResponse,
} from 'node:http';
import type { Http2ServerRequest, Http2ServerResponse } from 'node:http2';
import type { AddressInfo, Server, Socket } from 'node:net';
import type { Writable } from 'node:stream';
import type { Address } from '../core/address.ts';
import { ignore } from '../core/waiting.ts';
import { acceptBareLineFeeds } from './bare-line-feeds.ts';
import type {
  Certificate,
  Engine,
  Exchange,
  ExchangeWatcher,
  Handler,
  HeaderValues,
  HttpListener,
  RequestHead,
} from './engine.ts';
import { MAX_HEAD_BYTES } from './engine.ts';

type NodeRequest = IncomingMessage | Http2ServerRequest;
type NodeResponse = ServerResponse | Http2ServerResponse;

const NO_BYTES = Buffer.alloc(0);
/** Node's own 5 minutes are too few for a system update over a poor link. */
const LONGEST_REQUEST_MS = 4 * 3_600_000;
/** Proxies write the scheme and host before the path (RFC 9112, section 3.2.2), and so do some modems. */
const SCHEME_AND_HOST = /^https?:\/\/[^/?]*\/?/i;
/** Small devices leave out Host even under HTTP/1.1. */
const HTTP1_OPTIONS = { maxHeaderSize: MAX_HEAD_BYTES, requireHostHeader: false, requestTimeout: LONGEST_REQUEST_MS };
const MAX_HTTP2_STREAMS = 256;
/** Past this Node refuses a connection's new streams. `writeLimit` keeps what frozen ones hold well below it. */
const MAX_SESSION_MEGABYTES = 64;
const HANDSHAKE_MS = 10_000;
const IDLE_SESSION_MS = 120_000;

const CRLF = '\r\n';

/** Node keeps a chunk until it is sent, so it needs a copy. One copy serves every reader of the same chunk. */
class ChunkCopy {
  /** With HTTP/1.1's framing, and without. */
  framed: Buffer = NO_BYTES;
  bare: Buffer = NO_BYTES;
  #chunk: Buffer = NO_BYTES;
  #memory: Buffer = NO_BYTES;

  of(chunk: Buffer): this {
    if (chunk === this.#chunk) return this;
    const size = chunk.length.toString(16) + CRLF;
    const end = size.length + chunk.length;
    // A small chunk that a slow peer holds must not keep a large buffer alive.
    if (this.#memory.length < end + CRLF.length || this.#memory.length > 4 * end)
      this.#memory = Buffer.allocUnsafe(end + CRLF.length);
    this.#memory.write(size, 'latin1');
    this.#memory.set(chunk, size.length);
    this.#memory.write(CRLF, end, 'latin1');
    this.#chunk = chunk;
    this.framed = this.#memory.subarray(0, end + CRLF.length);
    this.bare = this.#memory.subarray(size.length, end);
    return this;
  }

  /** Node still holds this copy, so the next needs other memory. */
  held(): void {
    this.#memory = NO_BYTES;
  }
}

const copy = new ChunkCopy();

class NodeExchange implements Exchange {
  over = false;
  watcher: ExchangeWatcher | undefined;
  readonly #request: NodeRequest;
  readonly #response: NodeResponse;
  readonly #awaitsContinue: boolean;
  readonly #drained = (): void => this.watcher?.writable();
  /** Set while a chunked HTTP/1.1 body is being written. */
  #socket: Socket | undefined;
  #remoteAddress: string | undefined;

  /** A client that sent `Expect: 100-continue` is asked for its body only once the request has been admitted. */
  constructor(request: NodeRequest, response: NodeResponse, awaitsContinue: boolean) {
    this.#awaitsContinue = awaitsContinue;
    this.#request = request;
    this.#response = response;
    response.on('error', ignore);
    response.on('close', () => this.#closed());
  }

  get remoteAddress(): string {
    this.#remoteAddress ??= this.over ? '' : this.#request.socket.remoteAddress?.replace(/^::ffff:(?=\d+\.)/, '');
    return this.#remoteAddress ?? '';
  }

  readBody(take: (chunk: Buffer, last: boolean) => void): void {
    if (this.#awaitsContinue) this.#response.writeContinue();
    this.#request.on('data', (chunk: Buffer) => take(chunk, false));
    // HTTP/2 also ends the body of a request that was reset half way.
    this.#request.on('end', () => this.#request.aborted || take(NO_BYTES, true));
  }

  pauseBody(paused: boolean): void {
    if (paused && !this.over) this.#request.pause();
    else this.#request.resume();
  }

  respond(status: number, headers: HeaderValues, body?: string | Buffer): void {
    if (this.over) return;
    this.over = true;
    const all: OutgoingHttpHeaders = { ...headers };
    if (body !== undefined) all['Content-Length'] = Buffer.byteLength(body);
    if (this.#request.httpVersionMajor > 1) delete all.Connection;
    this.#response.writeHead(status, all);
    this.#response.end(body ?? NO_BYTES);
    this.#request.resume();
  }

  begin(status: number, headers: HeaderValues): void {
    if (this.over) return;
    const response = this.#response.writeHead(status, headers);
    response.on('drain', this.#drained);
    // The socket is null while this response waits behind another on the same connection.
    if (!('chunkedEncoding' in response && response.chunkedEncoding && response.socket)) return;
    response.flushHeaders();
    this.#socket = response.socket.on('drain', this.#drained);
  }

  write(chunk: Buffer): boolean {
    if (this.over) return false;
    const socket = this.#socket;
    // The response's own `write` makes four pieces of each chunk and holds them until the next tick.
    const room = socket ? socket.write(copy.of(chunk).framed) : (this.#response as Writable).write(copy.of(chunk).bare);
    if (socket?.writableLength === 0) return true;
    copy.held();
    return room;
  }

  end(): void {
    if (this.over) return;
    this.over = true;
    this.#socket?.off('drain', this.#drained);
    this.#response.end();
  }

  abort(): void {
    if (this.over) return;
    this.#response.destroy(new Error('aborted'));
    this.#closed();
  }

  #closed(): void {
    if (this.over) return;
    this.over = true;
    this.watcher?.closed();
  }
}

function readHead(request: NodeRequest, secure: boolean): RequestHead {
  const { url = '/' } = request;
  const target = url.startsWith('/') ? url : url.replace(SCHEME_AND_HOST, '/');
  const mark = target.includes('?') ? target.indexOf('?') : target.length;
  const headers = request.headers as Record<string, string | undefined>;
  headers.host ??= headers[':authority'];
  return {
    method: request.method ?? 'GET',
    path: target.slice(0, mark),
    query: target.slice(mark + 1),
    headers,
    secure,
  };
}

async function createServer(handler: Handler, certificate: Certificate | undefined): Promise<Server> {
  const serve = (request: NodeRequest, response: NodeResponse, awaitsContinue = false): void =>
    handler(readHead(request, certificate !== undefined), new NodeExchange(request, response, awaitsContinue));
  const server = certificate ? await secureServer(certificate) : acceptBareLineFeeds(createHttpServer(HTTP1_OPTIONS));
  return server.on('request', serve).on('checkContinue', (request, response) => serve(request, response, true));
}

async function secureServer(certificate: Certificate): Promise<Server> {
  const { createSecureServer } = await import('node:http2');
  const settings = { maxConcurrentStreams: MAX_HTTP2_STREAMS };
  const options = {
    ...certificate,
    allowHTTP1: true,
    noDelay: true,
    handshakeTimeout: HANDSHAKE_MS,
    settings,
    maxSessionMemory: MAX_SESSION_MEGABYTES,
  };
  // The HTTP/1.1 half of this server takes its settings from these properties, and from no option.
  return Object.assign(createSecureServer(options), HTTP1_OPTIONS).on('session', (session) => {
    // Closing waits for open streams, so this ends only sessions that nobody uses.
    session.setTimeout(IDLE_SESSION_MS, () => session.close());
  });
}

async function listen(address: Address, handler: Handler, certificate?: Certificate): Promise<HttpListener> {
  const server = await createServer(handler, certificate);
  const sockets = new Set<Socket>();
  server.on('connection', (socket) => {
    sockets.add(socket);
    socket.on('close', () => sockets.delete(socket));
  });
  await once(server.listen(address), 'listening');
  // A failed accept, for want of file descriptors, loses that connection alone.
  server.on('error', ignore);
  return {
    address: { host: address.host, port: (server.address() as AddressInfo).port },
    close: () => server.close(),
    disconnect: () => {
      for (const socket of sockets) socket.destroy();
    },
  };
}

export const nodeEngine: Engine = { name: 'node', listen };
