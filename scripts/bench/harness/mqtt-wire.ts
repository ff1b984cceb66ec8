import { once } from 'node:events';
import { connect } from 'node:net';
import type { Duplex } from 'node:stream';
import { connect as connectTls } from 'node:tls';
import { generate, type IConnectPacket } from 'mqtt-packet';
import { createWebSocketStream, WebSocket } from 'ws';
import { Output } from '../../../src/protocol/mqtt/output.ts';
import { PacketReader } from '../../../src/protocol/mqtt/packet-reader.ts';
import { FAILURE, PUBACK, PUBCOMP, PUBLISH, PUBREC, PUBREL, SUBACK } from '../../../src/protocol/mqtt/packet-types.ts';
import { readUint16 } from '../../../src/protocol/mqtt/publish-packet.ts';

export interface MqttLogin extends Pick<IConnectPacket, 'protocolVersion' | 'username' | 'password' | 'clean'> {
  port: number;
  clientId?: string;
  /** Connects by TLS and trusts this certificate. */
  ca?: string | Buffer;
  websocket?: boolean;
}

/** Enough of a packet to find its id. */
const HEAD_BYTES = 512;

let clients = 0;

export function connectPacket({ port: _, ca: __, websocket: ___, ...login }: MqttLogin): Buffer {
  const clientId = `bench-${++clients}`;
  return generate({ cmd: 'connect', protocolVersion: 4, keepalive: 600, clean: true, clientId, ...login });
}

function dial({ port, ca, websocket }: MqttLogin): Duplex {
  const host = '127.0.0.1';
  if (websocket)
    return createWebSocketStream(new WebSocket(`ws://${host}:${port}`, 'mqtt', { perMessageDeflate: false }));
  return (ca ? connectTls({ host, port, ca, servername: 'localhost' }) : connect(port, host)).setNoDelay(true);
}

/** A connection on loopback whose CONNECT has been accepted. */
export async function openMqtt(login: MqttLogin): Promise<Duplex> {
  const socket = dial(login);
  socket.write(connectPacket(login));
  const [connack] = (await once(socket, 'data')) as [Buffer];
  if (connack[3] !== 0) throw new Error(`the broker refused the connection with code ${connack[3]}`);
  return socket.on('error', () => {});
}

/** Answers every handshake on a connection and counts what comes, cheaply enough that the load is not the limit. */
export class Counter {
  messages = 0;
  /** Of its own publishes. */
  acknowledged = 0;
  subscribed = 0;
  onRead: () => void = () => {};
  readonly socket: Duplex;

  static async subscribe(login: MqttLogin, filters: string[], qos: 0 | 1 | 2): Promise<Counter> {
    const counter = new Counter(await openMqtt(login));
    const subscriptions = filters.map((topic) => ({ topic, qos }));
    counter.socket.write(generate({ cmd: 'subscribe', messageId: 1, subscriptions }, login));
    await counter.until(() => counter.subscribed > 0);
    return counter;
  }

  constructor(socket: Duplex) {
    this.socket = socket;
    const output = new Output(socket, () => {});
    const packet = (buffer: Buffer, start: number, body: number, end: number): void => {
      const first = buffer[start] as number;
      const type = first >> 4;
      output.cork();
      if (type === PUBLISH) {
        this.messages++;
        if (first & 6)
          output.acknowledgement(first & 2 ? PUBACK : PUBREC, readUint16(buffer, body + 2 + readUint16(buffer, body)));
      } else if (end - body > 2 && (buffer[type === SUBACK ? end - 1 : body + 2] as number) >= FAILURE) {
        throw new Error(`the broker refused something: ${buffer.toString('hex', start, start + 8)}`);
      } else if (type === PUBREC || type === PUBREL)
        output.acknowledgement(type === PUBREC ? PUBREL : PUBCOMP, readUint16(buffer, body));
      else if (type === SUBACK) this.subscribed++;
      else this.acknowledged++;
    };
    const clipped = (head: Buffer, body: number): void => packet(head, 0, body, head.length);
    new PacketReader({ limit: () => HEAD_BYTES, packet, clipped }).listen(socket, {
      afterRead: () => {
        output.uncork();
        this.onRead();
        return true;
      },
      failed: (error) => {
        throw error;
      },
    });
  }

  /** Rejects if the connection closes first. */
  until(reached: () => boolean): Promise<void> {
    return new Promise((resolve, reject) => {
      this.socket.once('close', () => reject(new Error('the broker closed the connection')));
      this.onRead = () => reached() && resolve();
      this.onRead();
    });
  }

  close(): void {
    this.socket.destroy();
  }
}

/** Returns a function that takes chunks, and calls back with each packet's first byte and the bounds of its body. */
export function packetSplitter(
  onPacket: (first: number, bytes: Buffer, start: number, end: number) => void,
): (chunk: Buffer) => void {
  let rest: Buffer | undefined;
  return (chunk) => {
    const bytes = rest ? Buffer.concat([rest, chunk]) : chunk;
    let at = 0;
    while (at < bytes.length) {
      let start = at + 1;
      let length = 0;
      let more = true;
      for (let shift = 0; more && start < bytes.length; shift += 7) {
        const byte = bytes[start++] as number;
        length |= (byte & 127) << shift;
        more = byte > 127;
      }
      if (more || start + length > bytes.length) break;
      onPacket(bytes[at] as number, bytes, start, start + length);
      at = start + length;
    }
    rest = at < bytes.length ? Buffer.from(bytes.subarray(at)) : undefined;
  };
}
