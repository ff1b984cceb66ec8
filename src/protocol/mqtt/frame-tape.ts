import type { EncodedPacket } from './encoded-packet.ts';

const CHUNK_BYTES = 64 * 1024;

/**
 * Packets laid end to end, for all the connections that send them. One that sends several in a row writes them straight
 * from here, so the work for each is the same however long the packet. Bytes are written once and never reused.
 */
export class FrameTape {
  /** Where the latest packet lies. */
  chunk: Buffer = Buffer.alloc(0);
  start = 0;
  end = 0;

  /** The packet must have no packet id, and no payload apart. */
  append({ head }: EncodedPacket): void {
    if (this.end + head.length > this.chunk.length) {
      this.chunk = Buffer.allocUnsafeSlow(Math.max(CHUNK_BYTES, head.length));
      this.end = 0;
    }
    this.start = this.end;
    this.end += head.length;
    this.chunk.set(head, this.start);
  }
}
