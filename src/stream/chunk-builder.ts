import { countGarbage } from '../platform/buffer-garbage.ts';
import { copyBytes } from './frame.ts';

/** Below this, a loop copies faster than a view can be made. */
const SHORT_BYTES = 32;
/** From this size, a further write costs less than a copy does. */
const LONG_BYTES = 64 * 1024;

interface ByteSpan {
  readonly buffer: Buffer;
  readonly start: number;
  length: number;
}

/** Joins pieces of buffers into few chunks. Neighbours in one buffer need no copy. */
export class ChunkBuilder {
  readonly #chunks: Buffer[] = [];
  #spans: ByteSpan[] = [];
  #last: ByteSpan | undefined;

  append(buffer: Buffer, start = 0, length = buffer.length): void {
    const last = this.#last;
    if (last?.buffer === buffer && last.start + last.length === start) {
      last.length += length;
      return;
    }
    if (last && last.length >= LONG_BYTES) this.finish();
    this.#last = { buffer, start, length };
    this.#spans.push(this.#last);
  }

  /** Adds a chunk of its own, which is not copied. */
  appendWhole(chunk: Buffer): void {
    this.finish().push(chunk);
  }

  finish(): Buffer[] {
    const spans = this.#spans;
    const long = this.#last && this.#last.length >= LONG_BYTES ? spans.splice(-1) : [];
    for (const part of [spans, long]) if (part.length > 0) this.#chunks.push(join(part));
    this.#spans = [];
    this.#last = undefined;
    return this.#chunks;
  }
}

function join(spans: readonly ByteSpan[]): Buffer {
  const [first] = spans as [ByteSpan];
  if (spans.length === 1) return first.buffer.subarray(first.start, first.start + first.length);
  const chunk = Buffer.allocUnsafe(spans.reduce((bytes, { length }) => bytes + length, 0));
  let at = 0;
  for (const { buffer, start, length } of spans) {
    if (length >= SHORT_BYTES) copyBytes(buffer, start, length, chunk, at);
    else for (let index = 0; index < length; index++) chunk[at + index] = buffer[start + index] as number;
    at += length;
  }
  countGarbage(chunk.length);
  return chunk;
}
