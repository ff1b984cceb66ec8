import type { Socket } from 'node:net';
import type { Duplex } from 'node:stream';
import type { Address } from '../../core/address.ts';
import type { Change } from '../../core/contracts.ts';
import { Refusal } from '../../core/refusal.ts';
import type { HttpConfig } from '../../http/config.ts';
import { type Listener, Listeners, type WantedListener } from '../../platform/listeners.ts';
import type { Gate } from '../gate.ts';
import { streamListener } from '../listeners.ts';
import type { BrokerSettings } from '../settings.ts';
import type { ClientConnection } from './connection.ts';
import type { MqttServer } from './server.ts';

const KINDS = [
  { protocol: 'mqtt', key: 'listen', secure: false, websocket: false },
  { protocol: 'mqtts', key: 'tls_listen', secure: true, websocket: false },
  { protocol: 'ws', key: 'ws_listen', secure: false, websocket: true },
  { protocol: 'wss', key: 'wss_listen', secure: true, websocket: true },
] as const;

export type MqttProtocol = (typeof KINDS)[number]['protocol'];
type WebSockets = typeof import('./websocket.ts');

/** The four ways in for MQTT. */
export class MqttListeners {
  readonly #gate: Gate;
  readonly #server: MqttServer;
  readonly #listeners = new Listeners();
  /** Connections that came before the first config was in force. A publish now would find no routes. */
  readonly #early: { socket: Socket; accept(): void }[] = [];
  #http: HttpConfig | undefined;

  constructor(gate: Gate, server: MqttServer) {
    this.#gate = gate;
    this.#server = server;
  }

  get addresses(): Partial<Record<MqttProtocol, Address>> {
    const bound = KINDS.map(({ protocol, key }) => [protocol, this.#listeners.get(`broker.${key}`)?.address]);
    return Object.fromEntries(bound.filter(([, address]) => address));
  }

  async prepare({ broker, http, configDir }: BrokerSettings): Promise<Change> {
    const wanted: WantedListener<Listener>[] = [];
    for (const { protocol, key, secure, websocket } of KINDS) {
      const address = broker[key];
      if (!address) continue;
      const websockets = websocket ? await import('./websocket.ts') : undefined;
      wanted.push(
        await streamListener({
          name: `broker.${key}`,
          address,
          tls: secure ? broker.tls : undefined,
          configDir,
          accept: (socket) => this.#accept(socket, protocol, address, websockets),
          handshakeFailed: ({ remoteAddress = 'unknown' }, cause) => {
            const who = { client_id: undefined, user: undefined, protocol, address: remoteAddress };
            this.#gate.refusals.add(who, new Refusal('tls_failed', cause));
          },
        }),
      );
    }
    const change = await this.#listeners.prepare(wanted);
    return {
      commit: () => {
        change.commit();
        this.#http = http;
        for (const { accept } of this.#early.splice(0)) accept();
      },
      abort: () => {
        for (const { socket } of this.#early.splice(0)) socket.destroy();
        return change.abort();
      },
    };
  }

  close(): void {
    this.#listeners.close();
  }

  #accept(socket: Socket, protocol: MqttProtocol, listener: Address, websockets: WebSockets | undefined): void {
    const http = this.#http;
    if (socket.destroyed) return;
    if (!http) {
      this.#early.push({ socket, accept: () => this.#accept(socket, protocol, listener, websockets) });
      return;
    }
    let connection: ClientConnection | undefined;
    const close = (refusal: Refusal): void => void (connection?.close(refusal) ?? socket.destroy());
    const pass = this.#gate.admit({ protocol, listener, socket, close });
    if (!pass) return;
    const opened = (stream: Duplex): void => {
      connection = this.#server.serve(stream, pass);
    };
    if (websockets)
      websockets.upgrade(socket, {
        pass,
        http,
        intake: this.#server.intake,
        maxPacketBytes: this.#gate.maxPacketBytes,
        opened,
      });
    else opened(socket);
  }
}
