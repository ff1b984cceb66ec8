import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { type AddressInfo, createServer, type Server, type Socket } from 'node:net';
import { resolve } from 'node:path';
import type { Address } from '../core/address.ts';
import { ignore } from '../core/waiting.ts';
import { checkCertificates } from '../platform/certificates.ts';
import { readConfiguredFile } from '../platform/configured-file.ts';
import type { Listener, WantedListener } from '../platform/listeners.ts';
import { limitUnsentBytes } from '../platform/unsent-limit.ts';
import type { BrokerTls } from './config.ts';

/** Every device comes back at once after a restart. */
const ACCEPT_BACKLOG = 4096;
const HANDSHAKE_TIMEOUT_MS = 20_000;
/** The gate counts a TLS connection only once its handshake is over. */
const MAX_HANDSHAKES = 1024;

export interface StreamListenerOptions {
  readonly name: string;
  readonly address: Address;
  readonly tls: BrokerTls | undefined;
  readonly configDir: string;
  accept(socket: Socket): void;
  handshakeFailed?(socket: Socket, cause: string): void;
}

interface ServerMaker {
  readonly variant: string;
  create(accept: (socket: Socket) => void): Server;
}

const PLAIN: ServerMaker = { variant: 'plain', create: (accept) => createServer({ noDelay: true }, accept) };

/**
 * V8 learns to allocate a socket's lists of listeners among its old objects. What they lead to would then outlive the
 * socket until a full collection, which adds a fifth to a short connection's time.
 */
function dropListeners(this: Socket): void {
  for (const event of ['data', 'end', 'close'])
    for (const listener of this.rawListeners(event).reverse()) this.off(event, listener as () => void);
}

async function tlsMaker(tls: BrokerTls, { configDir, handshakeFailed }: StreamListenerOptions): Promise<ServerMaker> {
  const read = (key: 'cert_file' | 'key_file' | 'client_ca_file'): Promise<string> | undefined =>
    tls[key] ? readConfiguredFile(`broker.tls.${key}`, resolve(configDir, tls[key])) : undefined;
  const material = { cert: await read('cert_file'), key: await read('key_file'), ca: await read('client_ca_file') };
  await checkCertificates(material, {
    cert: 'broker.tls.cert_file',
    key: 'broker.tls.key_file',
    ca: 'broker.tls.client_ca_file',
  });
  const { createServer: createTlsServer } = await import('node:tls');
  return {
    variant: createHash('sha256').update(JSON.stringify(material)).digest('hex'),
    create(accept) {
      let handshakes = 0;
      // The gate judges the certificate, so that a refusal can name the client.
      const options = { requestCert: material.ca !== undefined, rejectUnauthorized: false };
      const server = createTlsServer({
        ...material,
        ...options,
        handshakeTimeout: HANDSHAKE_TIMEOUT_MS,
        noDelay: true,
      });
      server.on('connection', (socket: Socket) => {
        if (++handshakes > MAX_HANDSHAKES) socket.destroy();
      });
      server.on('secureConnection', (socket) => {
        handshakes--;
        accept(socket);
      });
      server.on('tlsClientError', (error: Error & { reason?: string }, socket) => {
        handshakes--;
        handshakeFailed?.(socket, error.reason ?? error.message);
        socket.destroy();
      });
      return server;
    },
  };
}

/** A TCP or TLS listener. A renewed certificate makes a new one at the next reload, and open connections stay. */
export async function streamListener(options: StreamListenerOptions): Promise<WantedListener<Listener>> {
  const maker = options.tls ? await tlsMaker(options.tls, options) : PLAIN;
  const address = { host: options.address.host || '127.0.0.1', port: options.address.port };
  return {
    name: options.name,
    address,
    variant: maker.variant,
    async open() {
      const server = maker.create((socket) => options.accept(socket.on('error', ignore).on('close', dropListeners)));
      await once(server.listen({ ...address, backlog: ACCEPT_BACKLOG }), 'listening');
      // A failed accept, as when file descriptors run out, costs only that connection.
      server.on('error', ignore);
      const { port } = server.address() as AddressInfo;
      // The HTTP server warns if this machine cannot do it.
      await limitUnsentBytes(port).catch(ignore);
      return { address: { ...address, port }, close: () => server.close() };
    },
  };
}
