// The only file that uses aedes, and only through its documented hooks. Aedes reads and checks each CONNECT, and answers
// a bad one. It goes no further: it acknowledges messages before they are stored, and its CONNACK would deny shared
// subscriptions and any session without subscriptions.
import { EventEmitter } from 'node:events';
import type { Duplex } from 'node:stream';
import { Aedes, type Client, type ConnectPacket } from 'aedes';
import { writeToStream } from 'mqtt-packet';
import { describeError } from '../../core/errors.ts';
import { Refusal } from '../../core/refusal.ts';
import type { BadConnect, ConnectRequest, Handshake } from '../mqtt/handshake.ts';
import { acceptance, refusalOf } from './connack.ts';
import { checkRequest, checkVersion, tidyVersion31 } from './connect-checks.ts';

const NEVER_EXPIRES = 0xffff_ffff;

/** What aedes takes for the client's socket. It carries the CONNECT in, and a refusing CONNACK out. */
class HandshakeStream extends EventEmitter {
  readonly bytes: Buffer;
  readonly finish: (outcome: ConnectRequest | BadConnect) => void;
  packet: ConnectPacket | undefined;
  #unread = true;
  readonly #written: Buffer[] = [];

  constructor(bytes: Buffer, finish: HandshakeStream['finish']) {
    super();
    this.bytes = bytes;
    this.finish = finish;
  }

  read(): Buffer | null {
    const bytes = this.#unread ? this.bytes : null;
    this.#unread = false;
    return bytes;
  }

  write(piece: Buffer): boolean {
    this.#written.push(piece);
    return true;
  }

  destroy(): void {}

  fail(error: unknown): void {
    const refusal = new Refusal(this.packet ? 'protocol_error' : 'malformed_packet', describeError(error));
    this.finish({ refusal, connack: this.#written.length > 0 ? Buffer.concat(this.#written) : undefined });
  }
}

function requestOf(packet: ConnectPacket & { bridgeMode?: boolean }, clientId: string): ConnectRequest {
  const { protocolVersion: version = 4, clean = true, keepalive = 0, properties = {} } = packet;
  return {
    version,
    bridge: packet.bridgeMode === true && version < 5,
    clientId,
    idAssigned: packet.clientId === '',
    cleanStart: clean,
    keepaliveSeconds: keepalive,
    sessionExpirySeconds: version === 5 || clean ? (properties.sessionExpiryInterval ?? 0) : NEVER_EXPIRES,
    username: packet.username,
    password: packet.password,
    will: packet.will,
    properties,
  };
}

const streamOf = (client: Client): HandshakeStream => client.conn as unknown as HandshakeStream;

export function aedesHandshake(): Handshake {
  // The cache is 65,536 buffers, made at the first write.
  writeToStream.cacheNumbers = false;
  const aedes = new Aedes({
    maxClientsIdLength: 65_535,
    preConnect(client, packet, proceed) {
      streamOf(client).packet = packet;
      proceed(null, true);
    },
    // It is never answered. Aedes has no timer or record of the client at this point, so the client is simply garbage.
    authenticate(client) {
      const { packet, bytes, finish } = streamOf(client);
      const request = requestOf(packet as ConnectPacket, client.id);
      finish(checkRequest(request, bytes) ?? request);
    },
  });
  aedes.on('connectionError', (client, error) => streamOf(client).fail(error));
  return {
    read: (packet, body) =>
      new Promise((resolve) => {
        const unsupported = checkVersion(packet, body);
        if (unsupported) return resolve(unsupported);
        tidyVersion31(packet, body);
        const stream = new HandshakeStream(packet, resolve);
        aedes.handle(stream as unknown as Duplex);
        stream.emit('readable');
      }),
    accept: acceptance,
    refuse: ({ version }, refusal) => refusalOf(version, refusal),
  };
}
