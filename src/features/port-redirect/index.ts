import { once } from 'node:events';
import { createServer, type IncomingMessage } from 'node:http';
import { isLoopback, parseAddress } from '../../core/address.ts';
import { onCommit } from '../../core/contracts.ts';
import { ignore } from '../../core/waiting.ts';
import { type Listener, Listeners } from '../../platform/listeners.ts';
import type { Feature } from '../feature.ts';
import type { Services } from '../services.ts';

const MAX_CONNECTIONS = 64;
const SILENCE_MS = 10_000;

/** Sends a browser that names no port to the console. The port is given up whenever the config wants it. */
export function create({ http, monitor }: Pick<Services, 'http' | 'monitor'>): Feature {
  const address = { host: '0.0.0.0', port: Number(process.env.EDGEBRIDGE_REDIRECT_PORT) };
  const listeners = new Listeners();

  function consolePort(): number | undefined {
    const { admin, http: main = '' } = monitor.listeners();
    const served = parseAddress(admin ?? main);
    return served && !isLoopback(served.host) ? served.port : undefined;
  }

  function locationFor({ headers: { host }, url = '' }: IncomingMessage): string | undefined {
    const asked = `${http.secure ? 'https' : 'http'}://${host}${url}`;
    if (!host || !url.startsWith('/') || !URL.canParse(asked)) return undefined;
    return Object.assign(new URL(asked), { port: consolePort() }).href;
  }

  async function open(): Promise<Listener> {
    const server = createServer((request, response) => {
      const location = locationFor(request);
      response.writeHead(location ? 307 : 400, { connection: 'close', ...(location && { location }) }).end();
    });
    server.maxConnections = MAX_CONNECTIONS;
    server.timeout = SILENCE_MS;
    await once(server.listen(address), 'listening');
    server.on('error', ignore);
    return { address, close: () => server.close() };
  }

  async function listenIfFree(): Promise<void> {
    if (consolePort() === undefined) return listeners.close();
    // Asked for as port 0, it takes the port from no other listener. They can still take it from this one.
    const wanted = { name: 'redirect', address: { ...address, port: 0 }, open };
    (await listeners.prepare([wanted]).catch(ignore))?.commit();
  }

  return {
    prepare: async () => ({ ...onCommit(ignore), afterCommit: listenIfFree }),
    stop: async () => listeners.close(),
  };
}
