import type { HttpResponse, us_socket_context_t, WebSocket, WebSocketBehavior } from '@trufflesuite/uws-js-unofficial';
import type { BodyWriter, ExchangeWatcher, RequestHead } from './engine.ts';
import { WRITE_BYTES } from './open-response.ts';
import { GOING_AWAY, MAX_INCOMING_BYTES, messagesOf } from './websocket-messages.ts';

interface UserData {
  readonly writer: UwsWebSocket;
}

export const WEBSOCKET_BEHAVIOUR: WebSocketBehavior<UserData> = {
  maxPayloadLength: MAX_INCOMING_BYTES,
  // Heartbeats and `write_timeout` find a dead peer.
  idleTimeout: 0,
  sendPingsAutomatically: false,
  // Only the answers to a frozen peer's pings can come to this much. uWS would then drop messages unless told to close.
  maxBackpressure: 2 * WRITE_BYTES,
  closeOnBackpressureLimit: 1,
  open: (socket) => socket.getUserData().writer.opened(socket),
  // If a large send from within this callback is taken only in part, uWS never sends the rest.
  drain(socket) {
    const { writer } = socket.getUserData();
    setImmediate(() => writer.watcher?.writable());
  },
  close: (socket) => socket.getUserData().writer.closed(),
};

export class UwsWebSocket implements BodyWriter {
  watcher: ExchangeWatcher | undefined;
  #socket: WebSocket<UserData> | undefined;
  #midMessage = false;

  static accept(
    response: HttpResponse,
    { headers }: RequestHead,
    context: us_socket_context_t,
  ): BodyWriter | undefined {
    const writer = new UwsWebSocket();
    const { 'sec-websocket-key': key = '', 'sec-websocket-protocol': protocol = '' } = headers;
    response.cork(() => response.upgrade({ writer }, key, protocol, '', context));
    return writer.over ? undefined : writer;
  }

  get over(): boolean {
    return this.#socket === undefined;
  }

  get full(): boolean {
    return this.#socket === undefined || this.#socket.getBufferedAmount() > 0;
  }

  opened(socket: WebSocket<UserData>): void {
    this.#socket = socket;
  }

  closed(): void {
    if (!this.#socket) return;
    this.#socket = undefined;
    this.watcher?.closed();
  }

  write(chunk: Buffer): boolean {
    const { parts, unfinished } = messagesOf(chunk);
    this.#socket?.cork(() => {
      for (let index = 0; index < parts.length; index++) {
        this.#send(parts[index] as Buffer, !unfinished || index < parts.length - 1);
      }
    });
    return !this.full;
  }

  end(): void {
    const socket = this.#socket;
    this.#socket = undefined;
    socket?.end(GOING_AWAY);
  }

  abort(): void {
    this.#socket?.close();
  }

  #send(part: Buffer, last: boolean): void {
    if (this.#midMessage) {
      if (last) this.#socket?.sendLastFragment(part);
      else this.#socket?.sendFragment(part);
    } else if (last) this.#socket?.send(part);
    else this.#socket?.sendFirstFragment(part);
    this.#midMessage = !last;
  }
}
