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
  /** The socket has room again. What the engine still holds may not leave until the next `write`. */
  writable(): void;
  /** The peer has gone, or `abort` was called. */
  closed(): void;
}

/** One request's body and its response. Every method is harmless once the exchange is over. */
export interface Exchange {
  readonly over: boolean;
  watcher: ExchangeWatcher | undefined;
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
   * Takes the whole chunk, whose memory the caller may then reuse through another Buffer object. False means that the
   * engine now holds some of it.
   */
  write(chunk: Buffer): boolean;
  end(): void;
  abort(): void;
}

export interface Certificate {
  readonly cert: string;
  readonly key: string;
}

export type Handler = (head: RequestHead, exchange: Exchange) => void;

export interface HttpListener extends Listener {
  /** Drops every connection that it has accepted. Call it after `close`. */
  disconnect(): void;
}

/** An engine only moves bytes. All behaviour sits above it. */
export interface Engine {
  readonly name: 'uws' | 'node';
  listen(address: Address, handler: Handler, certificate?: Certificate): Promise<HttpListener>;
}
