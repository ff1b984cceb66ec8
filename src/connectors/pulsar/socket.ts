import type { ClientRequestArgs, IncomingMessage } from 'node:http';
import WebSocket from 'ws';
import { deferred } from '../../core/waiting.ts';
import { coalesceWrites } from '../coalesce-writes.ts';
import { readCredentials } from '../credentials.ts';
import { backoffOf } from '../reconnect.ts';
import type { Attempt, DialTiming } from '../redialer.ts';
import { loadTls, type TlsOptions } from '../tls.ts';
import { clipLargeMessages } from './frame-clipper.ts';
import { readRefusal } from './refusal.ts';
import type { ServerOptions } from './spec.ts';

/** All of a frame but its payload. */
const METADATA_BYTES = 2 ** 20;
const CLOSE_TIMEOUT_MS = 2000;

export interface PulsarServer {
  /** With no slash at its end. */
  readonly url: string;
  readonly token: string | undefined;
  readonly tls: TlsOptions;
  readonly keepAlive: number;
}

/** Read again for each connection, so that a replaced token or certificate takes effect. */
export async function loadServer(options: ServerOptions, configDir: string): Promise<PulsarServer> {
  const stored = await readCredentials(options.credentials_uri, configDir);
  return {
    url: options.server.replace(/\/+$/, ''),
    token: options.auth_token ?? stored.password?.trim(),
    tls: await loadTls(options.tls, configDir, stored),
    keepAlive: options.keep_alive,
  };
}

export function timing(options: ServerOptions): DialTiming {
  return {
    backoff: backoffOf(options),
    connectTimeout: options.connect_timeout,
  };
}

export interface SocketEvents {
  frame(json: unknown): void;
  /** Offered what is not JSON. Returns whether it is the start of a message that was too large. */
  clipped?(start: Buffer): boolean;
  /** Called once, unless the attempt has ended first. `code` is the WebSocket close code, if there was one. */
  lost(error: Error, code?: number): void;
}

/** A WebSocket that carries JSON, notices a dead link, and ends with its attempt. */
export class PulsarSocket {
  readonly #opening = deferred();
  readonly #closed = deferred();
  readonly #socket: WebSocket;
  #events: SocketEvents | undefined;
  #heard = true;
  #pinger: NodeJS.Timeout | undefined;
  /** Stays pending if the socket is lost first. */
  readonly opened: Promise<void> = this.#opening.promise;

  constructor(server: PulsarServer, path: string, events: SocketEvents, maxPayloadBytes = 0) {
    const maxFrameBytes = Math.ceil((maxPayloadBytes * 4) / 3) + METADATA_BYTES;
    this.#events = events;
    this.#socket = new WebSocket(server.url + path, {
      ...(server.tls as ClientRequestArgs),
      headers: { accept: 'application/json', ...(server.token && { authorization: `Bearer ${server.token}` }) },
      perMessageDeflate: false,
      maxPayload: maxFrameBytes,
    });
    this.#socket.on('upgrade', ({ socket }) => {
      this.#socket.once('open', () => {
        clipLargeMessages(socket, maxFrameBytes);
        this.#watch(socket, server.keepAlive);
      });
    });
    this.#socket.on('unexpected-response', (_request, response) =>
      readRefusal(response).then((refusal) => this.#lose(refusal)),
    );
    this.#socket.on('error', (error) => this.#lose(error));
    this.#socket.on('message', (data) => this.#read(data as Buffer));
    this.#socket.on('close', (code, reason) => {
      this.#lose(new Error(`the connection was closed (${`${code} ${reason}`.trim()})`), code);
      this.#closed.resolve();
    });
  }

  send(json: string): void {
    this.#socket.send(json);
  }

  /** Closes in good order, so that the last acknowledgements arrive. */
  async close(): Promise<void> {
    this.#silence();
    this.#socket.close();
    const timer = setTimeout(() => this.#socket.terminate(), CLOSE_TIMEOUT_MS);
    await this.#closed.promise;
    clearTimeout(timer);
  }

  #watch(connection: IncomingMessage['socket'], interval: number): void {
    coalesceWrites(connection);
    // Any bytes count, since a pong can wait behind a large message on a slow link.
    connection.on('data', () => {
      this.#heard = true;
    });
    this.#pinger = setInterval(() => {
      if (!this.#heard) return this.#lose(new Error('the broker went silent'));
      this.#heard = false;
      this.#socket.ping();
    }, interval).unref();
    this.#opening.resolve();
  }

  #read(data: Buffer): void {
    try {
      this.#events?.frame(JSON.parse(data.toString()));
    } catch {
      if (this.#events?.clipped?.(data)) return;
      this.#lose(new Error("the server sent something that is not Pulsar's WebSocket API"));
    }
  }

  #lose(error: Error, code?: number): void {
    const events = this.#events;
    this.#silence();
    this.#socket.terminate();
    events?.lost(error, code);
  }

  #silence(): void {
    this.#events = undefined;
    clearInterval(this.#pinger);
  }
}

/** Resolves once the socket is open. It and the attempt end together. */
export async function openSocket(socket: PulsarSocket, attempt: Attempt): Promise<void> {
  attempt.onEnd(() => socket.close());
  await Promise.race([socket.opened, attempt.ended]);
}
