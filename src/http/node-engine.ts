import { once } from 'node:events';
import type { IncomingMessage, ServerResponse } from 'node:http';
import type { Http2ServerRequest, Http2ServerResponse } from 'node:http2';
import type { AddressInfo, Server, Socket } from 'node:net';
import type { Writable } from 'node:stream';
import type { Address } from '../core/address.ts';
import { ignore } from '../core/waiting.ts';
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

type NodeRequest = IncomingMessage | Http2ServerRequest;
type NodeResponse = ServerResponse | Http2ServerResponse;

const NO_BYTES = Buffer.alloc(0);
const MAX_HEADER_BYTES = 64 * 1024;
const MAX_HTTP2_STREAMS = 256;
const HANDSHAKE_MS = 10_000;
const IDLE_SESSION_MS = 120_000;

const CRLF = Buffer.from('\r\n');

// Node keeps a chunk until it is sent, so it needs a copy. One copy serves every reader of the same chunk.
let last: Record<'chunk' | 'framed' | 'copy', Buffer> = { chunk: NO_BYTES, framed: NO_BYTES, copy: NO_BYTES };

function copyOf(chunk: Buffer): typeof last {
  if (chunk === last.chunk) return last;
  const size = Buffer.from(`${chunk.length.toString(16)}\r\n`);
  const framed = Buffer.concat([size, chunk, CRLF]);
  last = { chunk, framed, copy: framed.subarray(size.length, -CRLF.length) };
  return last;
}

class NodeExchange implements Exchange {
  over = false;
  watcher: ExchangeWatcher | undefined;
  readonly #request: NodeRequest;
  readonly #response: NodeResponse;
  readonly #drained = (): void => this.watcher?.writable();
  /** Set while a chunked HTTP/1.1 body is being written. */
  #socket: Socket | undefined;

  constructor(request: NodeRequest, response: NodeResponse) {
    this.#request = request;
    this.#response = response;
    response.on('error', ignore);
    response.on('close', () => this.#closed());
  }

  readBody(take: (chunk: Buffer, last: boolean) => void): void {
    this.#request.on('data', (chunk: Buffer) => take(chunk, false));
    // HTTP/2 also ends the body of a request that was reset half way.
    this.#request.on('end', () => this.#request.aborted || take(NO_BYTES, true));
  }

  respond(status: number, headers: HeaderValues, body?: string | Buffer): void {
    if (this.over) return;
    this.over = true;
    const length = body === undefined ? {} : { 'Content-Length': Buffer.byteLength(body) };
    this.#response.writeHead(status, { ...headers, ...length });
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
    if (!socket) return (this.#response as Writable).write(copyOf(chunk).copy);
    // The response's own `write` makes four pieces of each chunk and holds them until the next tick.
    return socket.write(copyOf(chunk).framed) || socket.writableLength === 0;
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
  const target = request.url ?? '/';
  const mark = target.includes('?') ? target.indexOf('?') : target.length;
  const headers = request.headers as Record<string, string | undefined>;
  headers.host ??= headers[':authority'];
  return {
    method: request.method ?? 'GET',
    path: target.slice(0, mark),
    query: target.slice(mark + 1),
    headers,
    remoteAddress: request.socket.remoteAddress?.replace(/^::ffff:(?=\d+\.)/, '') ?? '',
    secure,
  };
}

async function createServer(handler: Handler, certificate: Certificate | undefined): Promise<Server> {
  const serve = (request: NodeRequest, response: NodeResponse): void =>
    handler(readHead(request, certificate !== undefined), new NodeExchange(request, response));
  if (!certificate) return (await import('node:http')).createServer({ maxHeaderSize: MAX_HEADER_BYTES }, serve);

  const { createSecureServer } = await import('node:http2');
  const settings = { maxConcurrentStreams: MAX_HTTP2_STREAMS };
  const options = { ...certificate, allowHTTP1: true, noDelay: true, handshakeTimeout: HANDSHAKE_MS, settings };
  return createSecureServer(options, serve).on('session', (session) => {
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
