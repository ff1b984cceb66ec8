import { Writable } from 'node:stream';

/** Keeps a flood of small packets from holding the event loop. */
const PACKETS_PER_BATCH = 256;

export interface PortOwner {
  /** Whole packets from aedes. */
  reply(bytes: Buffer): void;
  /** Aedes has finished with a batch. */
  progress(): void;
  closed(): void;
}

/**
 * What aedes takes for the client's socket. It carries every packet but PUBLISH and PUBACK. Aedes reads again only
 * when it has finished with what it read before, which is how the connection keeps the two kinds in order.
 */
export class AedesPort extends Writable {
  /** Aedes has packets that it has not finished with. */
  busy = false;
  /** Aedes also reads once in the middle of a CONNECT. */
  connecting = false;
  readonly #owner: PortOwner;
  readonly #packets: Buffer[] = [];

  constructor(owner: PortOwner) {
    super();
    this.#owner = owner;
  }

  get congested(): boolean {
    return this.#packets.length >= PACKETS_PER_BATCH;
  }

  feed(packet: Buffer): void {
    this.#packets.push(packet);
    if (this.busy) return;
    this.busy = true;
    this.emit('readable');
  }

  read(): Buffer | null {
    if (this.destroyed) return null;
    const batch = this.#packets.splice(0);
    if (batch.length > 0) return batch.length === 1 ? (batch[0] as Buffer) : Buffer.concat(batch);
    if (this.connecting) return null;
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
