import { type IncomingMessage, STATUS_CODES } from 'node:http';
import type { Socket } from 'node:net';
import { type WebSocket, WebSocketServer } from 'ws';
import { memoize } from '../core/memoize.ts';
import { ignore } from '../core/waiting.ts';
import type { BodyWriter, ExchangeWatcher, HeaderValues, HttpExchange } from './engine.ts';
import { addressOf, isFull } from './node-exchange.ts';
import { GOING_AWAY, MAX_INCOMING_BYTES, messagesOf, type TextMessages } from './websocket-messages.ts';

// RFC 6455, section 5.2.
const FINAL = 0x80;
const TEXT = 1;
const CONTINUATION = 0;
const LONGEST_HEADER = 10;

const handshakes = new WebSocketServer({
  noServer: true,
  clientTracking: false,
  maxPayload: MAX_INCOMING_BYTES,
  autoPong: false,
});

function putLength(frames: Buffer, at: number, length: number): number {
  if (length < 126) return frames.writeUInt8(length, at);
  if (length <= 0xffff) return frames.writeUInt16BE(length, frames.writeUInt8(126, at));
  return frames.writeBigUInt64BE(BigInt(length), frames.writeUInt8(127, at));
}

/** The library frames each message for each peer. These frames are made once, and leave in one write. */
function framesOf({ parts, unfinished }: TextMessages, firstOpcode: number): Buffer {
  const frames = Buffer.allocUnsafe(parts.reduce((size, { length }) => size + LONGEST_HEADER + length, 0));
  let at = 0;
  parts.forEach((part, index) => {
    frames[at] = (unfinished && index === parts.length - 1 ? 0 : FINAL) | (index === 0 ? firstOpcode : TEXT);
    at = putLength(frames, at + 1, part.length);
    frames.set(part, at);
    at += part.length;
  });
  return frames.subarray(0, at);
}

const freshFrames = memoize((messages: TextMessages) => framesOf(messages, TEXT));
const continuingFrames = memoize((messages: TextMessages) => framesOf(messages, CONTINUATION));

/** Writes to a socket that Node's HTTP server has let go of. */
class SocketWriter implements BodyWriter {
  over = false;
  watcher: ExchangeWatcher | undefined;
  protected readonly socket: Socket;

  constructor(socket: Socket) {
    this.socket = socket;
    socket.on('drain', () => this.watcher?.writable()).on('close', () => this.#closed());
  }

  get full(): boolean {
    return this.over || isFull(this.socket);
  }

  write(chunk: Buffer): boolean {
    if (!this.over) this.socket.write(chunk);
    return !this.full;
  }

  end(): void {
    if (!this.over) this.socket.destroySoon();
    this.over = true;
  }

  abort(): void {
    if (!this.over) this.socket.destroy();
    this.#closed();
  }

  #closed(): void {
    if (this.over) return;
    this.over = true;
    this.watcher?.closed();
  }
}

class NodeWebSocket extends SocketWriter {
  readonly #webSocket: WebSocket;
  #midMessage = false;

  constructor(socket: Socket, webSocket: WebSocket) {
    super(socket);
    this.#webSocket = webSocket;
    // A peer that pings and never reads must not fill the memory with answers.
    webSocket.on('error', ignore).on('ping', (data) => this.full || webSocket.pong(data));
  }

  override write(chunk: Buffer): boolean {
    if (this.#webSocket.readyState !== this.#webSocket.OPEN) return false;
    const messages = messagesOf(chunk);
    const frames = this.#midMessage ? continuingFrames(messages) : freshFrames(messages);
    this.#midMessage = messages.unfinished;
    return super.write(frames);
  }

  override end(): void {
    if (!this.over) this.#webSocket.close(GOING_AWAY);
    this.over = true;
  }
}

/** A request for a WebSocket. Any other answer to it is the last on its connection. */
export class UpgradeExchange extends SocketWriter implements HttpExchange {
  readonly remoteAddress: string;
  readonly #request: IncomingMessage;
  readonly #rest: Buffer;

  constructor(request: IncomingMessage, socket: Socket, rest: Buffer) {
    super(socket);
    this.over = socket.destroyed;
    this.remoteAddress = addressOf(request) ?? '';
    this.#request = request;
    this.#rest = rest;
  }

  readBody(take: (chunk: Buffer, last: boolean) => void): void {
    take(Buffer.alloc(0), true);
  }

  pauseBody(): void {}

  respond(status: number, headers: HeaderValues, body?: string | Buffer): void {
    this.begin(status, body === undefined ? headers : { ...headers, 'Content-Length': `${Buffer.byteLength(body)}` });
    this.write(Buffer.from(body ?? ''));
    this.end();
  }

  begin(status: number, headers: HeaderValues): void {
    const fields = Object.entries({ ...headers, Connection: 'close' }).map(([name, value]) => `${name}: ${value}\r\n`);
    this.write(Buffer.from(`HTTP/1.1 ${status} ${STATUS_CODES[status] ?? ''}\r\n${fields.join('')}\r\n`));
  }

  upgrade(): BodyWriter | undefined {
    if (this.over) return undefined;
    this.over = true;
    let writer: BodyWriter | undefined;
    // It calls back at once, or refuses a malformed handshake itself.
    handshakes.handleUpgrade(this.#request, this.socket, this.#rest, (webSocket) => {
      writer = new NodeWebSocket(this.socket, webSocket);
    });
    return writer;
  }
}
