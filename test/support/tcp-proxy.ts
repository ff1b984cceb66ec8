import { once } from 'node:events';
import { type AddressInfo, connect, createServer, type Server, type Socket } from 'node:net';

type Side = 'client' | 'server';

/** A loopback link that can be broken in the ways that real ones break. */
export class TcpProxy {
  /** Milliseconds added in each direction: half the added round trip. */
  delay = 0;
  /** How many connections have been passed on to the server. */
  connections = 0;
  /** Bytes read from each side. */
  readonly bytesFrom = { client: 0, server: 0 };
  readonly #targetPort: number;
  readonly #server: Server;
  readonly #sockets = new Map<Socket, Side>();
  readonly #frozen = new Set<Side>();
  #cut = false;

  private constructor(targetPort: number) {
    this.#targetPort = targetPort;
    this.#server = createServer({ noDelay: true, allowHalfOpen: true }, (client) => this.#accept(client));
  }

  static async start(targetPort: number): Promise<TcpProxy> {
    const proxy = new TcpProxy(targetPort);
    await once(proxy.#server.listen(0, '127.0.0.1'), 'listening');
    return proxy;
  }

  get port(): number {
    return (this.#server.address() as AddressInfo).port;
  }

  /** Drops every connection, with whatever is in transit, and each new one until `restore`. */
  cut(): void {
    this.#cut = true;
    for (const socket of this.#sockets.keys()) socket.destroy();
  }

  /** Connections stay open and nothing passes, as when a cable is pulled. With a side, only what that side sends stops. */
  freeze(from?: Side): void {
    for (const side of from ? [from] : (['client', 'server'] as const)) this.#frozen.add(side);
    for (const [socket, side] of this.#sockets) if (this.#frozen.has(side)) socket.pause();
  }

  restore(): void {
    this.#cut = false;
    this.#frozen.clear();
    for (const socket of this.#sockets.keys()) socket.resume();
  }

  async close(): Promise<void> {
    this.cut();
    await new Promise((resolve) => this.#server.close(resolve));
  }

  #accept(client: Socket): void {
    if (this.#cut) {
      client.destroy();
      return;
    }
    this.connections++;
    const server = connect({ host: '127.0.0.1', port: this.#targetPort, noDelay: true, allowHalfOpen: true });
    this.#forward(client, server, 'client');
    this.#forward(server, client, 'server');
  }

  #forward(from: Socket, to: Socket, side: Side): void {
    const later = (step: () => void): void => {
      if (this.delay > 0) setTimeout(step, this.delay);
      else step();
    };
    this.#sockets.set(from, side);
    from.on('data', (chunk: Buffer) => {
      this.bytesFrom[side] += chunk.length;
      later(() => {
        if (to.writable && !to.write(chunk)) from.pause();
      });
    });
    to.on('drain', () => this.#frozen.has(side) || from.resume());
    from.on('end', () => later(() => to.end()));
    from.on('error', () => later(() => to.destroy()));
    from.on('close', () => this.#sockets.delete(from));
    if (this.#frozen.has(side)) from.pause();
  }
}
