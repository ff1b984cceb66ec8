import { Fifo } from '../core/fifo.ts';
import type { Message } from '../core/message.ts';
import { firstAbove } from '../core/search.ts';
import { ignore } from '../core/waiting.ts';
import { countGarbage } from '../platform/buffer-garbage.ts';
import { encodeFrame, FramePage, type FrameSpace } from './encode.ts';
import { copyBytes, EventFrame, type FramePlace } from './frame.ts';
import { transient } from './transient.ts';

/** For each frame: its sequence number (8 bytes), length, payload offset (4 each) and body offset (1). */
const SLOT_BYTES = 17;
/** A write that lies within one segment needs no copy. */
const SEGMENT_BYTES = 512 * 1024;
const MIN_SEGMENTS = 16;
/** The copies for a reader or two should die young. A crowd shares one. */
const UNSHARED_READS = 2;

const slotAt = (buffer: Buffer, index: number): number => buffer.length - (index + 1) * SLOT_BYTES;

/** Frames from the front of a buffer and their slots from the back, so that a held event costs no object. */
class OpenSegment extends FramePage {
  count = 0;
  lastSequence = 0;
  /** Whether any of its frames has left the ring. Its buffer must then never change. */
  shown = false;
  #wasRead = false;

  /** What its frames and slots take. */
  get size(): number {
    return this.used + this.count * SLOT_BYTES;
  }

  get room(): number {
    return slotAt(this.buffer, this.count) - this.used;
  }

  addSlot({ sequence, length, payloadOffset, bodyOffset }: EventFrame): void {
    const slot = slotAt(this.buffer, this.count++);
    this.view.setFloat64(slot, sequence, true);
    this.view.setUint32(slot + 8, length, true);
    this.view.setUint32(slot + 12, payloadOffset, true);
    this.view.setUint8(slot + 16, bodyOffset);
    this.lastSequence = sequence;
  }

  frames(): readonly EventFrame[] {
    this.shown = this.#wasRead = true;
    return readSlots(this.buffer, this.label, this.count, framesReadFrom(this));
  }

  /** V8 would keep them, and so the buffer, through one more young collection, and then until a full one. */
  forgetFrames(): void {
    if (this.#wasRead) framesReadFrom(this).length = 0;
  }
}

const framesReadFrom = transient((_: OpenSegment): EventFrame[] => []);

/** Adds the frames that the list does not have yet. */
function readSlots(buffer: Buffer, label: Buffer, count: number, frames: EventFrame[]): EventFrame[] {
  while (frames.length < count) {
    const slot = slotAt(buffer, frames.length);
    const previous = frames.at(-1);
    const layout = {
      length: buffer.readUInt32LE(slot + 8),
      payloadOffset: buffer.readUInt32LE(slot + 12),
      bodyOffset: buffer.readUInt8(slot + 16),
    };
    const start = previous ? previous.start + previous.length : 0;
    frames.push(new EventFrame(label, buffer, start, buffer.readDoubleLE(slot), layout));
  }
  return frames;
}

/** The copy of a full segment. Its memory is used again once it is dropped, so only copies of it are handed out. */
class ClosedSegment {
  readonly size: number;
  readonly lastSequence: number;
  /** How many bytes of segments the ring had made when this one closed. */
  readonly end: number;
  readonly #memory: Buffer;
  readonly #label: Buffer;
  readonly #count: number;
  #reads = 0;

  constructor({ buffer, label, used, size, count, lastSequence }: OpenSegment, memory: Buffer, end: number) {
    buffer.copy(memory, 0, 0, used);
    buffer.copy(memory, used, slotAt(buffer, count - 1));
    this.size = size;
    this.lastSequence = lastSequence;
    this.end = end;
    this.#memory = memory;
    this.#label = label;
    this.#count = count;
  }

  frames(): readonly EventFrame[] {
    return this.#reads++ < UNSHARED_READS ? this.#copyFrames() : ClosedSegment.#sharedFrames(this);
  }

  copyOut(start: number, length: number, target: Buffer): void {
    copyBytes(this.#memory, start, length, target, 0);
  }

  /** Returns its memory. */
  drop(): Buffer {
    return this.#memory;
  }

  #copyFrames(): EventFrame[] {
    countGarbage(this.size);
    return readSlots(Buffer.from(this.#memory.subarray(0, this.size)), this.#label, this.#count, []);
  }

  static readonly #sharedFrames = transient((segment: ClosedSegment) => segment.#copyFrames());
}

export const indexAfter = (frames: readonly EventFrame[], after: number): number =>
  firstAbove(after, frames.length, (index) => (frames[index] as EventFrame).sequence);

/**
 * A stream's latest frames, within a number of bytes. It always holds the newest, however large.
 *
 * Frames are written into a buffer that is never written over once one has been handed out. Holding those for replay
 * would cost many full garbage collections, so a full one is copied into memory that the ring reuses and shows to nobody.
 */
export class Ring implements FrameSpace {
  readonly label: Buffer;
  /** Events up to this sequence number are not held. */
  lostThrough: number;
  bytes = 0;
  capacity: number;
  /** Called while the frames up to this sequence number can still be copied out. */
  beforeDrop: (through: number) => void = ignore;
  readonly #closed = new Fifo<ClosedSegment>();
  readonly #spares: Buffer[] = [];
  #open: OpenSegment | undefined;
  #closedBytes = 0;
  /** A reader takes a segment in several writes, and one copy serves them all. */
  #lastRead: { readonly segment: ClosedSegment; readonly frames: readonly EventFrame[] } | undefined;

  constructor(label: Buffer, capacity: number, createdAt: number) {
    this.label = label;
    this.capacity = capacity;
    this.lostThrough = createdAt;
  }

  append(message: Message, sequence: number): EventFrame {
    const frame = this.#add(message, sequence);
    (this.#open as OpenSegment).shown = true;
    return frame;
  }

  /** As `append`, when nobody is there to be given the frame. That leaves no garbage. */
  store(message: Message, sequence: number): FramePlace {
    const { start, length, bodyOffset, payloadOffset } = this.#add(message, sequence);
    return { sequence, start, length, bodyOffset, payloadOffset };
  }

  reserve(bytes: number): FramePage {
    const full = this.#open;
    if (full && full.room >= bytes) return full;
    if (full) this.#close(full);
    const usual = Math.min(SEGMENT_BYTES, Math.floor(this.capacity / MIN_SEGMENTS));
    const size = bytes > usual / 4 ? bytes + SLOT_BYTES : usual;
    const unseen = full && !full.shown && full.buffer.length === size ? full.buffer : undefined;
    if (!unseen) countGarbage(size);
    this.#open = new OpenSegment(this.label, unseen ?? Buffer.allocUnsafeSlow(size));
    this.bytes += size;
    return this.#open;
  }

  /** Some of the held frames, among them the first that comes after a sequence number. Empty if none does. */
  pageAfter(after: number): readonly EventFrame[] {
    const [closed, open] = [this.#closedAfter(after), this.#open];
    if (closed !== this.#lastRead?.segment) this.#lastRead = closed && { segment: closed, frames: closed.frames() };
    if (this.#lastRead) return this.#lastRead.frames;
    return open && open.lastSequence > after ? open.frames() : [];
  }

  /** Copies a frame that is still held, from the place that it was given. */
  copyOut(sequence: number, start: number, length: number, target: Buffer): void {
    const closed = this.#closedAfter(sequence - 1);
    if (closed) closed.copyOut(start, length, target);
    else copyBytes((this.#open as OpenSegment).buffer, start, length, target, 0);
  }

  /** About how much of the ring has been written since this sequence number. */
  bytesAfter(after: number): number {
    const segment = this.#closedAfter(after);
    return (this.#open?.used ?? 0) + (segment ? this.#closedBytes - segment.end + segment.size : 0);
  }

  #add(message: Message, sequence: number): EventFrame {
    const frame = encodeFrame(message, sequence, this);
    this.#open?.addSlot(frame);
    while (this.bytes > this.capacity && this.#closed.length > 0) this.#dropOldest();
    return frame;
  }

  #closedAfter(after: number): ClosedSegment | undefined {
    const closed = this.#closed;
    return closed.at(firstAbove(after, closed.length, (at) => (closed.at(at) as ClosedSegment).lastSequence));
  }

  #close(segment: OpenSegment): void {
    segment.forgetFrames();
    const { size } = segment;
    const index = this.#spares.findLastIndex(({ length }) => length >= size && length < 1.5 * size);
    // A little is added, so that the memory also fits a later segment that is slightly fuller.
    const memory =
      index < 0 ? Buffer.allocUnsafeSlow(size + (size >> 5)) : (this.#spares.splice(index, 1)[0] as Buffer);
    this.#closedBytes += size;
    this.#closed.push(new ClosedSegment(segment, memory, this.#closedBytes));
    this.bytes += memory.length - segment.buffer.length;
  }

  #dropOldest(): void {
    const segment = this.#closed.at(0) as ClosedSegment;
    this.beforeDrop(segment.lastSequence);
    this.#closed.shift();
    const [memory, spares] = [segment.drop(), this.#spares];
    if (segment === this.#lastRead?.segment) this.#lastRead = undefined;
    this.bytes -= memory.length;
    this.lostThrough = segment.lastSequence;
    spares.push(memory);
    while (spares.reduce((bytes, { length }) => bytes + length, 0) > this.capacity / 8) spares.shift();
  }
}
