import { once } from 'node:events';
import { connect, type Socket } from 'node:net';
import { connect as connectTls } from 'node:tls';
import { generate, type IConnectPacket } from 'mqtt-packet';

export interface MqttLogin extends Pick<IConnectPacket, 'protocolVersion' | 'username' | 'password' | 'clean'> {
  port: number;
  clientId?: string;
  /** Connects by TLS and trusts this certificate. */
  ca?: string | Buffer;
}

let clients = 0;

export function connectPacket({ port: _, ca: __, ...login }: MqttLogin): Buffer {
  return generate({
    cmd: 'connect',
    protocolVersion: 4,
    keepalive: 0,
    clean: true,
    clientId: `bench-${++clients}`,
    ...login,
  });
}

/** A socket on loopback whose CONNECT has been accepted. */
export async function openMqtt(login: MqttLogin): Promise<Socket> {
  const { port, ca } = login;
  const socket = ca ? connectTls({ host: '127.0.0.1', port, ca, servername: 'localhost' }) : connect(port, '127.0.0.1');
  socket.setNoDelay(true).write(connectPacket(login));
  const [connack] = (await once(socket, 'data')) as [Buffer];
  if (connack[3] !== 0) throw new Error(`the broker refused the connection with code ${connack[3]}`);
  return socket.on('error', () => {});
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
