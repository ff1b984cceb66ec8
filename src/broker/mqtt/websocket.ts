import { createServer, type IncomingMessage } from 'node:http';
import type { Socket } from 'node:net';
import type { Duplex } from 'node:stream';
import { WebSocketServer } from 'ws';
import { Refusal } from '../../core/refusal.ts';
import { ignore } from '../../core/waiting.ts';
import type { HttpConfig } from '../../http/config.ts';
import { isForwarded, isHostAllowed, isOriginAllowed } from '../../http/origins.ts';
import type { Pass } from '../gate.ts';
import { halfSent, type Intake } from './intake.ts';
import { WebSocketStream } from './websocket-stream.ts';

/** A client may put several packets in one frame. */
const FRAME_ALLOWANCE_BYTES = 256 * 1024;

export interface Upgrade {
  readonly pass: Pass;
  readonly http: HttpConfig;
  readonly intake: Intake;
  readonly maxPacketBytes: number;
  opened(stream: Duplex): void;
}

/** A page gets in only from an origin that the config names, or from the box itself under one of its own names. */
function pageProblem(http: HttpConfig, { headers: { origin, host } }: IncomingMessage): string | undefined {
  if (origin === undefined || http.cors_origins.includes(origin)) return undefined;
  if (!isOriginAllowed(http, origin, host)) return `pages from ${origin} may not connect; add it to http.cors_origins`;
  return isHostAllowed(http, host)
    ? undefined
    : `pages may not use the host name ${host}; add it to http.allowed_hosts`;
}

const upgrades = new WeakMap<Duplex, Upgrade>();

const server = createServer((_request, response) => {
  response.writeHead(426, { Upgrade: 'websocket', Connection: 'close' }).end('This port serves MQTT over WebSocket.\n');
});

server.on('upgrade', (request, socket, head) => {
  const { pass, http, intake, maxPacketBytes, opened } = upgrades.get(socket) as Upgrade;
  const problem = pageProblem(http, request);
  if (problem) {
    pass.refuse(new Refusal('bad_origin', problem));
    socket.end('HTTP/1.1 403 Forbidden\r\nConnection: close\r\nContent-Length: 0\r\n\r\n', () => socket.destroy());
    return;
  }
  pass.forwarded = isForwarded((name) => request.headers[name]?.toString());
  const largestFrame = maxPacketBytes + FRAME_ALLOWANCE_BYTES;
  const websockets = new WebSocketServer({
    noServer: true,
    clientTracking: false,
    maxPayload: largestFrame,
    handleProtocols: (offered) => ['mqtt', 'mqttv3.1'].find((name) => offered.has(name)) ?? false,
  });
  websockets.handleUpgrade(request, socket, head, (websocket) => {
    websocket.on('error', (error: NodeJS.ErrnoException) => {
      const tooLarge = error.code === 'WS_ERR_UNSUPPORTED_MESSAGE_LENGTH';
      pass.refuse(new Refusal(tooLarge ? 'packet_too_large' : 'malformed_packet', error.message));
    });
    const stalled = (): void => pass.expel(halfSent());
    opened(new WebSocketStream(websocket, socket, { intake, largestFrame, stalled }).on('error', ignore));
  });
});

/** Answers the HTTP handshake on a socket that the gate has admitted. */
export function upgrade(socket: Socket, wanted: Upgrade): void {
  upgrades.set(socket, wanted);
  server.emit('connection', socket);
}
