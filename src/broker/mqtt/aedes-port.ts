import { Writable } from 'node:stream';

export interface PortOwner {
  /** Whole packets from aedes. */
  reply(bytes: Buffer): void;
  /** Aedes has finished with its packet. */
  progress(): void;
  closed(): void;
}

/**
 * What aedes takes for the client's socket. It carries one packet at a time. Aedes reads again only when it has
 * finished with that one, which is how the connection keeps its own packets in order with it.
 */
export class AedesPort extends Writable {
  /** Aedes has a packet that it has not finished with. */
  busy = false;
  /** Aedes also reads once in the middle of a CONNECT. */
  connecting = false;
  readonly #owner: PortOwner;
  #packet: Buffer | null = null;

  constructor(owner: PortOwner) {
    super();
    this.#owner = owner;
  }

  feed(packet: Buffer): void {
    this.#packet = packet;
    this.busy = true;
    this.emit('readable');
  }

  read(): Buffer | null {
    if (this.destroyed) return null;
    const packet = this.#packet;
    this.#packet = null;
    if (packet || this.connecting) return packet;
    this.busy = false;
    this.#owner.progress();
    return null;
  }

  // mqtt-packet corks the stream while it writes the pieces of a packet.
  override _writev(chunks: { chunk: Buffer }[], done: () => void): void {
    this.#owner.reply(Buffer.concat(chunks.map(({ chunk }) => chunk)));
    done();
  }

  override _destroy(_error: Error | null, done: () => void): void {
    this.#owner.closed();
    done();
  }
}
