import { WRITE_BYTES, writeLimit } from '../http/open-response.ts';
import { copyBytes, type Frame } from './frame.ts';

/** A snapshot event has no id: a reader that loses the connection half way must not resume from there. */
const SNAPSHOT_HEAD = Buffer.from('event: snapshot\ndata: {');

/** Frames joined for one write. It is filled, sent to any number of readers and filled again, all in one turn. */
export class Batch {
  readonly frames: Frame[] = [];
  multiplexed = false;
  /** A large last frame, or the rest of it, which is not copied. */
  large: Buffer | undefined;
  #scratch = Buffer.allocUnsafeSlow(WRITE_BYTES);
  #limit = WRITE_BYTES;
  #size = 0;
  #bytes: Buffer | undefined;
  // Neighbours in a ring are copied together.
  #runBuffer: Buffer | undefined;
  #runStart = 0;
  #runLength = 0;

  reset(multiplexed: boolean, limit = writeLimit()): void {
    this.#limit = limit;
    this.multiplexed = multiplexed;
    this.frames.length = this.#size = this.#runLength = 0;
    this.large = this.#bytes = this.#runBuffer = undefined;
  }

  /** False if the batch has no room for it. An empty batch takes any frame. */
  add(frame: Frame, asSnapshot = false): boolean {
    const label = this.multiplexed ? frame.label : undefined;
    const size = this.#size + frame.length + (label?.length ?? 0);
    if (this.frames.length > 0 && (size > this.#limit || this.large)) return false;
    this.frames.push(frame);
    const { buffer, start, length, bodyOffset } = frame;
    const asItIs = !asSnapshot && !label;
    if (asSnapshot) this.#append(SNAPSHOT_HEAD, 0, SNAPSHOT_HEAD.length);
    else if (label) this.#append(buffer, start, bodyOffset);
    if (label) this.#append(label, 0, label.length);
    const skipped = asItIs ? 0 : bodyOffset;
    if (frame.large) this.large = buffer.subarray(start + skipped, start + length);
    else this.#append(buffer, start + skipped, length - skipped);
    return true;
  }

  /** Whether readers have frozen since it was filled, so that no more of them should be left holding this much. */
  get tooLarge(): boolean {
    return this.frames.length > 1 && this.#size > writeLimit();
  }

  get bytes(): Buffer {
    if (!this.#bytes) {
      this.#copyRun();
      this.#bytes = this.#scratch.subarray(0, this.#size);
    }
    return this.#bytes;
  }

  #append(buffer: Buffer, start: number, length: number): void {
    if (buffer !== this.#runBuffer || start !== this.#runStart + this.#runLength) {
      this.#copyRun();
      this.#runBuffer = buffer;
      this.#runStart = start;
    }
    this.#runLength += length;
    this.#size += length;
  }

  #copyRun(): void {
    // Only a sender with an id of many kilobytes needs this.
    if (this.#size > this.#scratch.length) this.#scratch = Buffer.concat([this.#scratch], this.#size);
    if (this.#runBuffer) {
      copyBytes(this.#runBuffer, this.#runStart, this.#runLength, this.#scratch, this.#size - this.#runLength);
    }
    this.#runLength = 0;
  }
}

/** The one batch that flushes and catching up share. Neither can interrupt the other. */
export const batch = new Batch();
