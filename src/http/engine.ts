import type { Address } from '../core/address.ts';
import type { Listener } from '../platform/listeners.ts';

/** A request's line and headers together. */
export const MAX_HEAD_BYTES = 64 * 1024;

export type HeaderValues = Readonly<Record<string, string>>;

export interface RequestHead {
  /** In upper case. */
  readonly method: string;
  /** As sent: not decoded. */
  readonly path: string;
  /** As sent, without the question mark. */
  readonly query: string;
  /** Names are in lower case. */
  readonly headers: Readonly<Record<string, string | undefined>>;
  readonly secure: boolean;
}

export interface ExchangeWatcher {
  /** The peer has taken some of what the engine held. */
  writable(): void;
  /** The peer has gone, or `abort` was called. */
  closed(): void;
}

/** Where a long response goes. Every method is harmless once it is over. */
export interface BodyWriter {
  readonly over: boolean;
  /** Whether the engine still holds too much of what was written. Undefined if only another write can tell. */
  readonly full: boolean | undefined;
  watcher: ExchangeWatcher | undefined;
  /**
   * Takes the whole chunk, and returns false if it is now full. Chunks never change, so whatever is made from one,
   * such as its compressed form, is made once for all the responses that it is written to.
   */
  write(chunk: Buffer): boolean;
  end(): void;
  abort(): void;
}

/** One request's body and its response. */
export interface HttpExchange extends BodyWriter {
  /** Looked up when first read, and empty if the exchange is over by then. */
  readonly remoteAddress: string;
  /** Call it before the handler returns. A chunk is valid only during the callback. */
  readBody(take: (chunk: Buffer, last: boolean) => void): void;
  /** Stops or resumes the calls of `take`, but for what has already been read. */
  pauseBody(paused: boolean): void;
  /** The whole response. With no body, it has no Content-Length either. `Connection: close` is obeyed. */
  respond(status: number, headers: HeaderValues, body?: string | Buffer): void;
  /** The head of a response whose body follows by `write`. It may not leave before the first of those. */
  begin(status: number, headers: HeaderValues): void;
  /**
   * Present if the request asks for a WebSocket. It ends the exchange, and gives a writer that sends each line as one
   * text message, or undefined if the handshake failed.
   */
  readonly upgrade?: (() => BodyWriter | undefined) | undefined;
}

export interface Certificate {
  readonly cert: string;
  readonly key: string;
}

export type RequestHandler = (head: RequestHead, exchange: HttpExchange) => void;

export interface HttpListener extends Listener {
  /** Drops every connection that it has accepted. Call it after `close`. */
  disconnect(): void;
}

/** An engine only moves bytes. All behaviour sits above it. */
export interface HttpEngine {
  readonly name: 'uws' | 'node';
  listen(address: Address, handler: RequestHandler, certificate?: Certificate): Promise<HttpListener>;
}
