import { lookup } from 'node:dns/promises';
import { once } from 'node:events';
import { STATUS_CODES } from 'node:http';
import { createServer } from 'node:net';
import type { HttpRequest, HttpResponse, TemplatedApp, us_listen_socket } from '@trufflesuite/uws-js-unofficial';
import type { Address } from '../core/address.ts';
import type {
  ExchangeWatcher,
  HeaderValues,
  HttpEngine,
  HttpExchange,
  HttpListener,
  RequestHandler,
  RequestHead,
} from './engine.ts';
import type { Uws } from './uws-binary.ts';
import { UwsWebSocket, WEBSOCKET_BEHAVIOUR } from './uws-websocket.ts';

/** Without it uWS sets SO_REUSEPORT, and a second gateway would silently share the port. */
const LISTEN_EXCLUSIVE_PORT = 1;

/** What the published types leave out. */
interface App extends TemplatedApp {
  close(): void;
}
type Listen = (host: string, port: number, options: number, done: (socket: us_listen_socket | false) => void) => void;

// A write must be made inside a `cork` callback. These spare a closure for each reader on each flush.
let corkedResponse: HttpResponse;
let corkedChunk: Buffer | undefined;
let corkedWriteLeft = false;
function writeCorked(): void {
  corkedWriteLeft = corkedResponse.write(corkedChunk as Buffer);
}

class UwsExchange implements HttpExchange {
  over = false;
  readonly full = undefined;
  upgrade: HttpExchange['upgrade'];
  watcher: ExchangeWatcher | undefined;
  readonly #response: HttpResponse;
  #remoteAddress: string | undefined;
  #paused = false;

  constructor(response: HttpResponse) {
    this.#response = response;
    response.onAborted(() => {
      this.over = true;
      this.watcher?.closed();
    });
  }

  get remoteAddress(): string {
    this.#remoteAddress ??= this.over ? '' : remoteAddress(this.#response);
    return this.#remoteAddress;
  }

  readBody(take: (chunk: Buffer, last: boolean) => void): void {
    this.#response.onData((chunk, last) => take(Buffer.from(chunk), last));
  }

  pauseBody(paused: boolean): void {
    if (this.over || paused === this.#paused) return;
    this.#paused = paused;
    if (paused) this.#response.pause();
    else this.#response.resume();
  }

  respond(status: number, headers: HeaderValues, body?: string | Buffer): void {
    const close = headers.Connection === 'close';
    this.pauseBody(false);
    this.#finish(() => {
      this.#writeHead(status, headers);
      if (body === undefined) this.#response.endWithoutBody(undefined, close);
      else this.#response.end(body, close);
    });
  }

  begin(status: number, headers: HeaderValues): void {
    if (this.over) return;
    this.#response.cork(() => this.#writeHead(status, headers));
    this.#watchWritable();
  }

  write(chunk: Buffer): boolean {
    if (this.over) return false;
    corkedResponse = this.#response;
    corkedChunk = chunk;
    this.#response.cork(writeCorked);
    corkedChunk = undefined;
    return corkedWriteLeft;
  }

  end(): void {
    this.#finish(() => this.#response.end());
  }

  abort(): void {
    if (!this.over) this.#response.close();
  }

  #watchWritable(): void {
    this.#response.onWritable(() => {
      this.watcher?.writable();
      return true;
    });
  }

  #finish(write: () => void): void {
    if (this.over) return;
    this.over = true;
    this.#response.cork(write);
  }

  #writeHead(status: number, headers: HeaderValues): void {
    this.#response.writeStatus(`${status} ${STATUS_CODES[status] ?? ''}`);
    // uWS writes Connection itself.
    for (const name in headers) if (name !== 'Connection') this.#response.writeHeader(name, headers[name] as string);
  }
}

function remoteAddress(response: HttpResponse): string {
  const bytes = Buffer.from(response.getRemoteAddress());
  if (bytes.length === 4) return bytes.join('.');
  const text = Buffer.from(response.getRemoteAddressAsText()).toString();
  return text.startsWith('0000:0000:0000:0000:0000:ffff:') ? bytes.subarray(12).join('.') : shortIpv6(text);
}

const shortIpv6 = (text: string): string => text && new URL(`http://[${text}]`).hostname.slice(1, -1);

function readHead(request: HttpRequest): RequestHead {
  const headers: Record<string, string> = Object.create(null);
  request.forEach((name, value) => {
    headers[name] = name in headers ? `${headers[name]}${name === 'cookie' ? ';' : ','} ${value}` : value;
  });
  return {
    method: request.getCaseSensitiveMethod(),
    path: request.getUrl(),
    query: request.getQuery() ?? '',
    headers,
    secure: false,
  };
}

/** uWS does not say why it could not listen, so Node is asked to try. */
async function whyNot(address: Address): Promise<unknown> {
  const probe = createServer().listen(address);
  try {
    await once(probe, 'listening');
    probe.close();
    return new Error('uWebSockets.js could not open the socket');
  } catch (error) {
    return error;
  }
}

async function listen(uws: Uws, { host, port }: Address, handler: RequestHandler): Promise<HttpListener> {
  const { address: ip } = await lookup(host);
  const app = uws.App() as App;
  app.any('/*', (response, request) => handler(readHead(request), new UwsExchange(response)));
  app.ws('/*', {
    ...WEBSOCKET_BEHAVIOUR,
    upgrade(response, request, context) {
      const [head, exchange] = [readHead(request), new UwsExchange(response)];
      exchange.upgrade = () => {
        if (exchange.over) return undefined;
        exchange.over = true;
        return UwsWebSocket.accept(response, head, context);
      };
      handler(head, exchange);
    },
  });
  const bind = (wanted: number): Promise<us_listen_socket | false> =>
    new Promise((resolve) => (app.listen as unknown as Listen).call(app, ip, wanted, LISTEN_EXCLUSIVE_PORT, resolve));
  let socket = await bind(port);
  if (socket && port === 0) {
    // For port 0 uWS leaves out SO_REUSEADDR, and the port could not be had again for a minute after a restart.
    const chosen = uws.us_socket_local_port(socket);
    uws.us_listen_socket_close(socket);
    socket = (await bind(chosen)) || (await bind(0));
  }
  if (!socket) throw await whyNot({ host: ip, port });
  return {
    address: { host, port: uws.us_socket_local_port(socket) },
    close: () => {
      // Closing twice would free the socket twice.
      if (socket) uws.us_listen_socket_close(socket);
      socket = false;
    },
    disconnect: () => app.close(),
  };
}

export function uwsEngine(uws: Uws): HttpEngine {
  return { name: 'uws', listen: (address, handler) => listen(uws, address, handler) };
}
