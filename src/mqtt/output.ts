import type { Duplex } from 'node:stream';
import type { Frame } from './frame.ts';
import { PUBREL } from './packet-types.ts';

const WRITE_AT_BYTES = 48 * 1024;
const FULL_AT_BYTES = 256 * 1024;
const SLAB_BYTES = 128 * 1024;
const ACK_BYTES = 4;

/** Every connection assembles its write here. The bytes are reused unless the socket has had to keep them. */
let slab = Buffer.allocUnsafeSlow(SLAB_BYTES);
let slabUsed = 0;
let due: Output[] = [];

function flushAll(): void {
  const outputs = due;
  due = [];
  for (const output of outputs) output.flushDue();
}

/** What one connection has to send. It leaves in one write for each turn of the event loop. */
export class Output {
  /** Waiting here, apart from what the socket holds. */
  bytes = 0;
  readonly #stream: Duplex;
  readonly #written: () => void;
  /** A frame and then its packet id, or a number that holds an acknowledgement's first byte and packet id. */
  #pieces: (Frame | number)[] = [];
  #copiedBytes = 0;
  #scheduled = false;
  #backedUp = false;

  /** `drained` is called when a socket that could not take a write has caught up. */
  constructor(stream: Duplex, drained: () => void) {
    this.#stream = stream;
    this.#written = (): void => {
      if (!this.#backedUp || stream.writableLength > 0) return;
      this.#backedUp = false;
      this.flush();
      drained();
    };
  }

  get full(): boolean {
    return this.bytes >= FULL_AT_BYTES;
  }

  frame(frame: Frame, packetId: number): void {
    this.#pieces.push(frame, packetId);
    this.#added(frame.size, frame.head.length);
  }

  /** A successful PUBACK, PUBREC or PUBREL, which is the same four bytes in every version. */
  acknowledgement(type: number, packetId: number): void {
    this.#pieces.push((type << 20) | (type === PUBREL ? 2 << 16 : 0) | packetId);
    this.#added(ACK_BYTES, ACK_BYTES);
  }

  flushDue(): void {
    this.#scheduled = false;
    this.flush();
  }

  flush(): void {
    if (!this.#backedUp) this.#write();
  }

  end(): void {
    this.#write();
    this.#stream.end();
  }

  #added(bytes: number, copiedBytes: number): void {
    this.bytes += bytes;
    this.#copiedBytes += copiedBytes;
    if (this.bytes >= WRITE_AT_BYTES) this.flush();
    else if (!this.#scheduled) {
      this.#scheduled = true;
      if (due.push(this) === 1) setImmediate(flushAll);
    }
  }

  #write(): void {
    const pieces = this.#pieces;
    const size = this.#copiedBytes;
    if (size === 0) return;
    const several = this.bytes > size;
    this.#pieces = [];
    this.bytes = 0;
    this.#copiedBytes = 0;
    const stream = this.#stream;
    if (!stream.writable) return;
    if (slabUsed + size > slab.length) {
      slab = Buffer.allocUnsafeSlow(Math.max(size, SLAB_BYTES));
      slabUsed = 0;
    }
    const target = slab;
    let start = slabUsed;
    let at = start;
    if (several) stream.cork();
    for (let index = 0; index < pieces.length; index++) {
      const piece = pieces[index] as Frame | number;
      if (typeof piece === 'number') {
        target[at] = piece >> 16;
        target[at + 1] = 2;
        target[at + 2] = piece >> 8;
        target[at + 3] = piece;
        at += ACK_BYTES;
        continue;
      }
      const packetId = pieces[++index] as number;
      target.set(piece.head, at);
      if (piece.idOffset > 0) {
        target[at + piece.idOffset] = packetId >> 8;
        target[at + piece.idOffset + 1] = packetId;
      }
      at += piece.head.length;
      if (!piece.payload) continue;
      stream.write(target.subarray(start, at));
      stream.write(piece.payload, this.#written);
      start = at;
    }
    if (at > start) stream.write(target.subarray(start, at), this.#written);
    if (several) stream.uncork();
    this.#backedUp = stream.writableLength > 0;
    if (this.#backedUp) slabUsed = at;
  }
}
