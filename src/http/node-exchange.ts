import type { IncomingMessage, OutgoingHttpHeaders, ServerResponse } from 'node:http';
import type { Http2ServerRequest, Http2ServerResponse } from 'node:http2';
import type { Socket } from 'node:net';
import type { Writable } from 'node:stream';
import { memoize } from '../core/memoize.ts';
import { ignore } from '../core/waiting.ts';
import type { ExchangeWatcher, HeaderValues, HttpExchange } from './engine.ts';

export type NodeRequest = IncomingMessage | Http2ServerRequest;
export type NodeResponse = ServerResponse | Http2ServerResponse;

const NO_BYTES = Buffer.alloc(0);
const CRLF = Buffer.from('\r\n');
const LINGER_MS = 5000;

/** Node holds a chunk until it is sent. A slow peer must not keep a far larger buffer alive that way. */
const needsCopy = (chunk: Buffer): boolean => chunk.length < chunk.buffer.byteLength / 4 || chunk.length < 16 * 1024;

const sizeLine = (chunk: Buffer): Buffer => Buffer.from(`${chunk.length.toString(16)}\r\n`, 'latin1');
const withChunkFraming = memoize((chunk: Buffer): Buffer => Buffer.concat([sizeLine(chunk), chunk, CRLF]));
const copyOf = memoize((chunk: Buffer): Buffer => Buffer.from(chunk));

/** The response's own `write` makes four pieces of each chunk, and holds them until the next tick. */
function writeChunk(socket: Socket, chunk: Buffer): void {
  if (needsCopy(chunk)) {
    socket.write(withChunkFraming(chunk));
    return;
  }
  socket.cork();
  for (const piece of [sizeLine(chunk), chunk, CRLF]) socket.write(piece);
  socket.uncork();
}

export const addressOf = ({ socket }: NodeRequest): string | undefined =>
  socket.remoteAddress?.replace(/^::ffff:(?=\d+\.)/, '');

/** `write` says false for any large chunk, even one that the kernel took at once. */
export const isFull = (socket: Socket): boolean => socket.writableNeedDrain && socket.writableLength > 0;

export class NodeExchange implements HttpExchange {
  over = false;
  full = false;
  watcher: ExchangeWatcher | undefined;
  readonly #request: NodeRequest;
  readonly #response: NodeResponse;
  readonly #awaitsContinue: boolean;
  readonly #drained = (): void => {
    this.full = false;
    this.watcher?.writable();
  };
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
    this.#remoteAddress ??= this.over ? '' : addressOf(this.#request);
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
    if (this.#closesOnUnreadBody()) this.#endAfterRequest(body ?? NO_BYTES);
    else this.#response.end(body ?? NO_BYTES);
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
    if (this.#socket) {
      writeChunk(this.#socket, chunk);
      this.full = isFull(this.#socket);
    } else {
      this.full = !(this.#response as Writable).write(needsCopy(chunk) ? copyOf(chunk) : chunk);
    }
    return !this.full;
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

  #closesOnUnreadBody(): boolean {
    const response = this.#response;
    return !this.#request.complete && 'shouldKeepAlive' in response && !response.shouldKeepAlive;
  }

  /** Closing on unread bytes resets the connection, and the sender may then never see the reply (RFC 9112, section 9.6). */
  #endAfterRequest(body: string | Buffer): void {
    const response = this.#response as ServerResponse;
    response.write(body);
    const end = (): void => void response.end();
    const patience = setTimeout(end, LINGER_MS).unref();
    this.#request.once('end', end);
    response.once('close', () => clearTimeout(patience));
  }

  #closed(): void {
    if (this.over) return;
    this.over = true;
    this.watcher?.closed();
  }
}
