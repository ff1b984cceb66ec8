import { once } from 'node:events';
import { createServer, type IncomingHttpHeaders, type IncomingMessage, type ServerResponse } from 'node:http';
import { createServer as createTlsServer, type ServerOptions } from 'node:https';
import type { AddressInfo } from 'node:net';
import { buffer } from 'node:stream/consumers';
import { gunzipSync } from 'node:zlib';
import { cleanUp } from '../support/scratch.ts';
import { waitFor } from '../support/wait.ts';

export interface Received {
  method: string;
  path: string;
  headers: IncomingHttpHeaders;
  body: string;
  clientPort: number;
  at: number;
}

/** An HTTP server on loopback that keeps each request. It answers 200 unless `answer` returns something. */
export async function startReceiver(
  answer: (request: Received, response: ServerResponse) => unknown = () => undefined,
  tls?: ServerOptions,
) {
  const requests: Received[] = [];
  const handle = async (incoming: IncomingMessage, response: ServerResponse) => {
    const { method = '', url: path = '', headers, socket } = incoming;
    const bytes = await buffer(incoming);
    const body = String(headers['content-encoding'] === 'gzip' ? gunzipSync(bytes) : bytes);
    const request = { method, path, headers, body, clientPort: socket.remotePort ?? 0, at: performance.now() };
    requests.push(request);
    if (!answer(request, response)) response.end();
  };
  const server = (tls ? createTlsServer(tls, handle) : createServer(handle)).listen(0, '127.0.0.1');
  server.keepAliveTimeout = 60_000;
  await once(server, 'listening');
  cleanUp(() => server.close().closeAllConnections());
  return {
    url: `${tls ? 'https' : 'http'}://127.0.0.1:${(server.address() as AddressInfo).port}`,
    requests,
    waitForRequests: (count: number) =>
      waitFor(() => requests.length >= count && requests, `${count} requests`) as Promise<Received[]>,
  };
}
