import { Duplex } from 'node:stream';
import { PacketClipper } from './packet-clipper.ts';

/** The socket as MQTT.js sees it: no packet is over the limit, and what it writes in pieces leaves in one write. */
export class Wire extends Duplex {
  /** Set whenever bytes arrive. */
  heard = false;
  readonly #socket: Duplex;

  constructor(socket: Duplex, maxPacketBytes: number) {
    super();
    this.#socket = socket;
    const clipper = new PacketClipper(maxPacketBytes);
    socket.on('data', (chunk: Buffer) => {
      this.heard = true;
      const clipped = clipper.clip(chunk);
      if (clipped.length > 0 && !this.push(clipped)) socket.pause();
    });
    socket.on('error', (error) => this.destroy(error));
    // A last packet, such as a refusal, is still on its way to the parser.
    for (const event of ['end', 'close']) socket.on(event, () => setImmediate(() => this.destroy()));
  }

  override _read(): void {
    this.#socket.resume();
  }

  override _writev(chunks: { chunk: Buffer }[], done: (error?: Error | null) => void): void {
    this.#socket.write(Buffer.concat(chunks.map(({ chunk }) => chunk)), done);
  }

  override _write(chunk: Buffer, _: unknown, done: (error?: Error | null) => void): void {
    this.#socket.write(chunk, done);
  }

  override _final(done: () => void): void {
    this.#socket.end(done);
  }

  override _destroy(error: Error | null, done: (error: Error | null) => void): void {
    this.#socket.destroy();
    done(error);
  }
}
