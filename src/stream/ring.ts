import { Fifo } from '../core/fifo.ts';
import type { Message } from '../core/message.ts';
import { firstAbove } from '../core/search.ts';
import { encodeFrame, type FrameSpace } from './encode.ts';
import { Frame, isPinned } from './frame.ts';
import { transient } from './transient.ts';

/** For each frame: its sequence number (8 bytes), length, payload offset (4 each) and body offset (1). */
const SLOT_BYTES = 17;
const SEGMENT_BYTES = 64 * 1024;
const MIN_SEGMENTS = 8;

/** Frames from the front of a buffer and their slots from the back, so that a held event costs no object. */
class Segment {
  readonly buffer: Buffer;
  readonly label: Buffer;
  readonly #slots: DataView;
  used = 0;
  count = 0;
  lastSequence = 0;

  constructor(buffer: Buffer, label: Buffer) {
    this.buffer = buffer;
    this.label = label;
    this.#slots = new DataView(buffer.buffer);
  }

  get room(): number {
    return this.#slotAt(this.count) - this.used;
  }

  add(frame: Frame): void {
    const slot = this.#slotAt(this.count++);
    this.#slots.setFloat64(slot, frame.sequence, true);
    this.#slots.setUint32(slot + 8, frame.length, true);
    this.#slots.setUint32(slot + 12, frame.payloadOffset, true);
    this.#slots.setUint8(slot + 16, frame.bodyOffset);
    this.used += frame.length;
    this.lastSequence = frame.sequence;
  }

  /** Adds the frames that the list does not have yet. */
  complete(frames: Frame[]): Frame[] {
    while (frames.length < this.count) {
      const slot = this.#slotAt(frames.length);
      const previous = frames.at(-1);
      const start = previous ? previous.start + previous.length : 0;
      const frame = new Frame(this.label, this.buffer, start, this.#slots.getFloat64(slot, true));
      frame.length = this.#slots.getUint32(slot + 8, true);
      frame.payloadOffset = this.#slots.getUint32(slot + 12, true);
      frame.bodyOffset = this.#slots.getUint8(slot + 16);
      frames.push(frame);
    }
    return frames;
  }

  #slotAt(index: number): number {
    return this.buffer.length - (index + 1) * SLOT_BYTES;
  }
}

const framesOf = transient((_: Segment): Frame[] => []);

export const indexAfter = (frames: readonly Frame[], after: number): number =>
  firstAbove(after, frames.length, (index) => (frames[index] as Frame).sequence);

/** A stream's latest frames, within a number of bytes. It always holds the newest, however large. */
export class Ring implements FrameSpace {
  /** Events up to this sequence number are not held. */
  lostThrough: number;
  bytes = 0;
  capacity: number;
  readonly #label: Buffer;
  readonly #segments = new Fifo<Segment>();
  #newest: Segment | undefined;
  /** A busy stream writes into the buffers that it dropped last: each 64 MB of new ones costs a full collection. */
  readonly #spares: Buffer[] = [];

  constructor(label: Buffer, capacity: number, createdAt: number) {
    this.#label = label;
    this.capacity = capacity;
    this.lostThrough = createdAt;
  }

  /** Frames that this drops stay readable until the next call. */
  append(message: Message, sequence: number): Frame {
    const frame = encodeFrame(message, sequence, this);
    this.#newest?.add(frame);
    while (this.bytes > this.capacity && this.#segments.length > 1) {
      const { buffer, lastSequence } = this.#segments.shift() as Segment;
      this.bytes -= buffer.length;
      this.lostThrough = lastSequence;
      if (!isPinned(buffer)) this.#keepSpare(buffer);
    }
    return frame;
  }

  reserve(bytes: number, sequence: number): Frame {
    if (!this.#newest || this.#newest.room < bytes) {
      const buffer = this.#bufferOf(Math.max(this.#segmentBytes, bytes + SLOT_BYTES));
      this.#newest = new Segment(buffer, this.#label);
      this.#segments.push(this.#newest);
      this.bytes += buffer.length;
    }
    return new Frame(this.#label, this.#newest.buffer, this.#newest.used, sequence);
  }

  /** Some of the held frames, among them the first that comes after a sequence number. Empty if none does. */
  pageAfter(after: number): readonly Frame[] {
    const segments = this.#segments;
    const segment = segments.at(firstAbove(after, segments.length, (at) => (segments.at(at) as Segment).lastSequence));
    return segment ? segment.complete(framesOf(segment)) : [];
  }

  #keepSpare(buffer: Buffer): void {
    const spares = this.#spares;
    spares.push(buffer);
    while (spares.reduce((bytes, { length }) => bytes + length, 0) > this.capacity / MIN_SEGMENTS) spares.shift();
  }

  #bufferOf(size: number): Buffer {
    const index = this.#spares.findLastIndex(({ length }) => length >= size && length < 2 * size);
    return index < 0 ? Buffer.allocUnsafeSlow(size) : (this.#spares.splice(index, 1)[0] as Buffer);
  }

  get #segmentBytes(): number {
    return Math.min(SEGMENT_BYTES, Math.floor(this.capacity / MIN_SEGMENTS));
  }
}
