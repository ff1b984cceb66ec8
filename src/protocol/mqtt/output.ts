import type { Duplex } from 'node:stream';
import { idleDescriptor, writeNow } from '../../platform/socket-internals.ts';
import { unsentOf, writeParts } from '../../platform/unsent-parts.ts';
import { type EncodedPacket, rawFrame } from './encoded-packet.ts';
import { keptBy, type TapeRun } from './frame-tape.ts';
import { PUBREL } from './packet-types.ts';

const WRITE_AT_BYTES = 48 * 1024;
/** Connections share what is on a tape, so more of it may wait, and it leaves in fewer writes. */
const WRITE_TAPE_AT_BYTES = 144 * 1024;
const SLAB_BYTES = 64 * 1024;
const ACK_BYTES = 4;
/** A shorter run of a tape is copied, rather than written apart and left to keep its whole chunk alive. */
const SHORTEST_SHARED_RUN = 8192;
const NOTHING = Buffer.alloc(0);
/**
 * Node polls again, ahead of every timer, as long as 1,024 sockets are ready. Clients that are answered at once would
 * keep that up, so after this many answers the rest wait for the end of the turn.
 */
const MOST_PROMPT_WRITES = 256;

/** A write that goes straight to the kernel is assembled here. */
const slab = Buffer.allocUnsafeSlow(SLAB_BYTES);
let due: Output[] = [];
let flushing = false;
let promptWrites = 0;

function flushSoon(): void {
  if (!flushing) setImmediate(flushAll);
  flushing = true;
}

function flushAll(): void {
  const outputs = due;
  due = [];
  flushing = false;
  promptWrites = 0;
  for (const output of outputs) output.flushDue();
  if (copies.size > 0) copies.clear();
}

/** The copies made in this turn. Connections tend to back up together, and then share them. */
const copies = new Map<Buffer, Buffer>();

/** Bytes that may wait for long. A small part of a tape would keep its whole chunk alive. */
function forWaiting(part: Buffer): Buffer {
  if (part.buffer.byteLength <= 2 * part.length) return part;
  const copy = copies.get(part) ?? Buffer.from(part);
  copies.set(part, copy);
  flushSoon();
  return copy;
}

/** A frame and then its packet id, or a number that holds an acknowledgement's first byte and packet id. */
type Piece = EncodedPacket | number;

export interface PacketTotals {
  packets: number;
  bytes: number;
}

/** What one connection has to send. It leaves in one write for each turn of the event loop. */
export class Output {
  queuedBytes = 0;
  readonly #stream: Duplex;
  readonly #written: () => void;
  readonly #totals: PacketTotals;
  /** Absent between writes. An empty list would grow old there, and V8 would keep all that is then put into it. */
  #pieces: Piece[] | undefined;
  #copiedBytes = 0;
  #frameBytes = 0;
  #tapeBytes = 0;
  /** The tape from `#runStart` to the end of this run follows the pieces. */
  #run: TapeRun | undefined;
  #runStart = 0;
  #corked = false;
  #due = false;
  /** What the stream has been given and has not yet sent. */
  #queued: Buffer[] | undefined;

  /** `drained` is called when a socket that could not take a write has caught up. */
  constructor(stream: Duplex, drained: () => void, totals: PacketTotals = { packets: 0, bytes: 0 }) {
    this.#totals = totals;
    this.#stream = stream;
    this.#written = (): void => {
      this.#queued = undefined;
      this.queuedBytes = 0;
      this.flush();
      drained();
    };
  }

  /** Waiting here, apart from what the socket holds. */
  get bytes(): number {
    return this.#frameBytes + this.#bytesOnTape();
  }

  get full(): boolean {
    return this.#frameBytes >= WRITE_AT_BYTES || this.#bytesOnTape() >= WRITE_TAPE_AT_BYTES;
  }

  /** Every buffer that it keeps alive. */
  *buffers(): Generator<ArrayBufferLike | Buffer> {
    for (const part of this.#queued ?? []) yield keptBy(part);
    for (const piece of this.#pieces ?? []) {
      if (typeof piece === 'number') continue;
      yield keptBy(piece.head);
      if (piece.payload) yield keptBy(piece.payload);
    }
  }

  frame(frame: EncodedPacket, packetId: number): void {
    this.leaveTape();
    this.#addFrame(frame, packetId);
    this.#added(frame.size, frame.head.length);
  }

  /** Sends a run, with whatever is added to it before this output sends anything else. */
  fromTape(run: TapeRun): void {
    const last = this.#run;
    if (last?.end === run.start && last.chunk === run.chunk) this.#totals.packets += last.packets;
    else {
      this.leaveTape();
      this.#runStart = run.start;
    }
    this.#run = run;
    this.#schedule();
  }

  /** Sends the run as it is now, and closes it. */
  leaveTape(): void {
    if (!this.#run) return;
    const onTape = this.#takeRun(this.#run);
    const bytes = this.#queued ? forWaiting(onTape) : onTape;
    if (bytes.length >= SHORTEST_SHARED_RUN) {
      this.#addFrame({ head: NOTHING, idOffset: 0, payload: bytes, size: bytes.length }, 0);
      this.#tapeBytes += bytes.length;
    } else {
      this.#addFrame(rawFrame(bytes), 0);
      this.#frameBytes += bytes.length;
      this.#copiedBytes += bytes.length;
    }
  }

  /** A successful PUBACK, PUBREC, PUBREL or PUBCOMP, which is the same four bytes in every version. */
  acknowledgement(type: number, packetId: number): void {
    this.leaveTape();
    this.#pieces ??= [];
    this.#pieces.push((type << 20) | (type === PUBREL ? 2 << 16 : 0) | packetId);
    this.#added(ACK_BYTES, ACK_BYTES);
  }

  /** The caller will `uncork` within this turn, so nothing need be scheduled. */
  cork(): void {
    this.#corked = true;
  }

  uncork(): void {
    this.#corked = false;
    if (this.bytes > 0 && ++promptWrites > MOST_PROMPT_WRITES) this.flushSoon();
    else this.flush();
  }

  /** In place of `uncork`, when more is likely to come within this turn. */
  flushSoon(): void {
    this.#corked = true;
    if (!this.#due) due.push(this);
    this.#due = true;
    flushSoon();
  }

  flushDue(): void {
    this.#due = false;
    this.#corked = false;
    this.flush();
  }

  flush(): void {
    if (this.#queued) this.leaveTape();
    else this.#write();
  }

  /** Returns whether the system already has every byte, so that the socket may be closed at once. */
  finish(): boolean {
    this.#write();
    return idleDescriptor(this.#stream) >= 0;
  }

  end(): void {
    this.#write();
    this.#stream.end();
  }

  #addFrame(frame: EncodedPacket, packetId: number): void {
    if (this.#pieces) this.#pieces.push(frame, packetId);
    else this.#pieces = [frame, packetId];
  }

  #takeRun(run: TapeRun): Buffer {
    this.#run = undefined;
    this.#totals.packets += run.packets;
    return run.bytesFrom(this.#runStart);
  }

  #bytesOnTape(): number {
    return this.#tapeBytes + (this.#run ? this.#run.end - this.#runStart : 0);
  }

  #added(bytes: number, copiedBytes: number): void {
    this.#totals.packets++;
    this.#frameBytes += bytes;
    this.#copiedBytes += copiedBytes;
    this.#schedule();
  }

  #schedule(): void {
    if (this.full) this.flush();
    else if (!this.#corked) this.flushSoon();
  }

  #write(): void {
    const { bytes } = this;
    if (bytes === 0) return;
    this.#totals.bytes += bytes;
    const stream = this.#stream;
    const descriptor = idleDescriptor(stream);
    const parts = this.#run && !this.#pieces ? this.#takeRun(this.#run) : this.#assemble(descriptor >= 0);
    if (!stream.writable) return;
    const written = descriptor < 0 ? 0 : writeNow(descriptor, parts, bytes);
    if (written === bytes) return;
    this.queuedBytes = bytes - written;
    const { unsent, skip } = unsentOf(
      Array.isArray(parts) ? parts : [parts === slab ? slab.subarray(0, bytes) : parts],
      written,
    );
    // The slab is about to be reused.
    this.#queued = unsent.map((part) => (part.buffer === slab.buffer ? Buffer.from(part) : forWaiting(part)));
    writeParts(stream, this.#queued, skip, this.#written);
  }

  /** Takes everything to write: as one buffer, which may be the whole slab, or in parts if some payloads lie apart. */
  #assemble(direct: boolean): Buffer | Buffer[] {
    this.leaveTape();
    const target = direct && this.#copiedBytes <= SLAB_BYTES ? slab : Buffer.allocUnsafe(this.#copiedBytes);
    const pieces = this.#pieces ?? [];
    this.#pieces = undefined;
    this.#frameBytes = 0;
    this.#copiedBytes = 0;
    this.#tapeBytes = 0;
    let parts: Buffer[] | undefined;
    let start = 0;
    let at = 0;
    for (let index = 0; index < pieces.length; index++) {
      const piece = pieces[index] as Piece;
      if (typeof piece === 'number') {
        target[at] = piece >> 16;
        target[at + 1] = 2;
        target[at + 2] = piece >> 8;
        target[at + 3] = piece;
        at += ACK_BYTES;
        continue;
      }
      const packetId = pieces[++index] as number;
      if (piece.head !== NOTHING) target.set(piece.head, at);
      if (piece.idOffset > 0) {
        target[at + piece.idOffset] = packetId >> 8;
        target[at + piece.idOffset + 1] = packetId;
      }
      at += piece.head.length;
      if (!piece.payload) continue;
      parts ??= [];
      if (at > start) parts.push(target.subarray(start, at));
      parts.push(piece.payload);
      start = at;
    }
    if (at > start) parts?.push(target.subarray(start, at));
    return parts ?? target;
  }
}
