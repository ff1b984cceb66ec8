import { once } from 'node:events';
import { createServer as createHttpServer, type IncomingMessage } from 'node:http';
import type { AddressInfo, Server, Socket } from 'node:net';
import type { Address } from '../core/address.ts';
import { ignore } from '../core/waiting.ts';
import { acceptBareLineFeeds } from './bare-line-feeds.ts';
import {
  type Certificate,
  type HttpEngine,
  type HttpListener,
  MAX_HEAD_BYTES,
  type RequestHandler,
  type RequestHead,
} from './engine.ts';
import { NodeExchange, type NodeRequest, type NodeResponse } from './node-exchange.ts';

/** Node's own 5 minutes are too few for a system update over a poor link. */
const LONGEST_REQUEST_MS = 4 * 3_600_000;
/** Proxies write the scheme and host before the path (RFC 9112, section 3.2.2), and so do some modems. */
const SCHEME_AND_HOST = /^https?:\/\/[^/?]*\/?/i;
const HTTP1_OPTIONS = {
  maxHeaderSize: MAX_HEAD_BYTES,
  // Small devices leave out Host even under HTTP/1.1.
  requireHostHeader: false,
  requestTimeout: LONGEST_REQUEST_MS,
  shouldUpgradeCallback: asksForWebSocket,
};
const MAX_HTTP2_STREAMS = 256;
/** Past this Node refuses a connection's new streams. `writeLimit` keeps what frozen ones hold well below it. */
const MAX_SESSION_MEGABYTES = 64;
const HANDSHAKE_MS = 10_000;
const IDLE_SESSION_MS = 120_000;

function asksForWebSocket({ method, headers }: IncomingMessage): boolean {
  return method === 'GET' && headers.upgrade?.toLowerCase() === 'websocket';
}

function readHead(request: NodeRequest, secure: boolean): RequestHead {
  const { url = '/' } = request;
  const target = url.startsWith('/') ? url : url.replace(SCHEME_AND_HOST, '/');
  const mark = target.includes('?') ? target.indexOf('?') : target.length;
  const headers = request.headers as Record<string, string | undefined>;
  headers.host ??= headers[':authority'];
  return {
    method: request.method ?? 'GET',
    path: target.slice(0, mark),
    query: target.slice(mark + 1),
    headers,
    secure,
  };
}

async function createServer(handler: RequestHandler, certificate: Certificate | undefined): Promise<Server> {
  const serve = (request: NodeRequest, response: NodeResponse, awaitsContinue = false): void =>
    handler(readHead(request, certificate !== undefined), new NodeExchange(request, response, awaitsContinue));
  const server = certificate ? await secureServer(certificate) : acceptBareLineFeeds(createHttpServer(HTTP1_OPTIONS));
  const upgrade = async (request: IncomingMessage, socket: Socket, rest: Buffer): Promise<void> => {
    socket.on('error', ignore);
    if (asksForWebSocket(request)) {
      const { UpgradeExchange } = await import('./node-websocket.ts');
      handler(readHead(request, certificate !== undefined), new UpgradeExchange(request, socket, rest));
      return;
    }
    // Node 20 has no `shouldUpgradeCallback`, and lets go of the socket even for an offer that we decline, such as
    // Java's of HTTP/2. So it gets the socket and the request again.
    socket.unshift(Buffer.concat([headWithoutUpgrade(request), rest]));
    server.emit(certificate ? 'secureConnection' : 'connection', socket.off('error', ignore));
  };
  return server
    .on('request', serve)
    .on('checkContinue', (request, response) => serve(request, response, true))
    .on('upgrade', upgrade);
}

function headWithoutUpgrade({ method, url, httpVersion, rawHeaders }: IncomingMessage): Buffer {
  const fields = rawHeaders.flatMap((name, at) =>
    at % 2 === 1 || name.toLowerCase() === 'upgrade' ? [] : `${name}: ${rawHeaders[at + 1]}`,
  );
  return Buffer.from([`${method} ${url} HTTP/${httpVersion}`, ...fields, '', ''].join('\r\n'), 'latin1');
}

async function secureServer(certificate: Certificate): Promise<Server> {
  const { createSecureServer } = await import('node:http2');
  const settings = { maxConcurrentStreams: MAX_HTTP2_STREAMS };
  const options = {
    ...certificate,
    allowHTTP1: true,
    noDelay: true,
    handshakeTimeout: HANDSHAKE_MS,
    settings,
    maxSessionMemory: MAX_SESSION_MEGABYTES,
  };
  // The HTTP/1.1 half of this server takes its settings from these properties, and from no option.
  return Object.assign(createSecureServer(options), HTTP1_OPTIONS).on('session', (session) => {
    // Closing waits for open streams, so this ends only sessions that nobody uses.
    session.setTimeout(IDLE_SESSION_MS, () => session.close());
  });
}

async function listen(address: Address, handler: RequestHandler, certificate?: Certificate): Promise<HttpListener> {
  const server = await createServer(handler, certificate);
  const sockets = new Set<Socket>();
  server.on('connection', (socket) => {
    if (!sockets.has(socket)) sockets.add(socket.on('close', () => sockets.delete(socket)));
  });
  await once(server.listen(address), 'listening');
  // A failed accept, for want of file descriptors, loses that connection alone.
  server.on('error', ignore);
  return {
    address: { host: address.host, port: (server.address() as AddressInfo).port },
    close: () => server.close(),
    disconnect: () => {
      for (const socket of sockets) socket.destroy();
    },
  };
}

export const nodeEngine: HttpEngine = { name: 'node', listen };
