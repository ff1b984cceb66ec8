import type { Duplex } from 'node:stream';
import { arrivingTogether } from '../../core/burst.ts';
import { viewOf } from '../../core/bytes.ts';
import { Refusal } from '../../core/refusal.ts';
import { readInto } from '../../platform/socket-internals.ts';
import { INCOMPLETE, readVarint, varintSize } from './varint.ts';

/** A packet up to this size never waits for room. */
export const SMALL_READ_BYTES = 4096;
const LARGE_READ_BYTES = 64 * 1024;
/** For packets of some kilobytes, of which a large read would bring only a few. */
const WIDE_READ_BYTES = 256 * 1024;
const TLS_RECORD_BYTES = 16 * 1024;
/** A shorter remainder is cheaper to copy than to fetch with a read of its own. */
const OWN_READ_BYTES = 32 * 1024;

/** Every socket reads into this, and is done with it before the next one does. */
const SHARED = Buffer.allocUnsafeSlow(WIDE_READ_BYTES);
const SHARED_VIEW = new DataView(SHARED.buffer);
const SHARED_START = SHARED.subarray(0, SMALL_READ_BYTES);
const SHARED_LARGE = SHARED.subarray(0, LARGE_READ_BYTES);

/** As large as Node's own pool, so a payload that is kept holds on to no more than it otherwise would. */
const BLOCK_BYTES = 8192;
const LARGEST_IN_BLOCK = 1024;
/** A read that brought many small packets is copied a block at a time, and their payloads are views of the blocks. */
const block = { bytes: new ArrayBuffer(0), start: 0, end: 0, readEnd: 0 };

export interface PacketSink {
  /** The largest packet of this type that may come next. It may throw a Refusal. */
  limit(type: number): number;
  /** The packet is `buffer[start, end)`, and its fixed header ends at `body`. Keep bytes only through `ownBytes`. */
  packet(buffer: Buffer, start: number, body: number, end: number): void;
  /** If present, it gets the start of a packet that is over the limit, and the rest is skipped. */
  clipped?(head: Buffer, body: number): void;
  /** Whether a large packet that spans reads may have its memory now. After a no, call `retry`. */
  reserve?(bytes: number): boolean;
  /** That packet is whole. */
  release?(): void;
}

export interface ReadListener {
  /** `full`: the socket probably has more. Return false to keep the next read small. */
  afterRead(full: boolean): boolean;
  failed(error: unknown): void;
}

/** Part of what a sink was given, which stays valid after the call. */
export function ownBytes(buffer: Buffer, start: number, end: number): Buffer {
  if (buffer !== SHARED) return buffer.subarray(start, end);
  if (end > block.end && end - start <= LARGEST_IN_BLOCK && block.readEnd - start >= 2 * LARGEST_IN_BLOCK) {
    block.start = start;
    block.end = Math.min(start + BLOCK_BYTES, block.readEnd);
    block.bytes = SHARED.buffer.slice(start, block.end);
  }
  if (start >= block.start && end <= block.end) return Buffer.from(block.bytes, start - block.start, end - start);
  const copy = Buffer.allocUnsafe(end - start);
  SHARED.copy(copy, 0, start, end);
  return copy;
}

/** For reading what a sink was given, during the call. */
export function packetView(buffer: Buffer): DataView {
  return buffer === SHARED ? SHARED_VIEW : viewOf(buffer);
}

/** Cuts a byte stream into packets. A size is judged from the header alone. */
export class PacketReader {
  /** How much has come of a packet that spans reads. */
  filled = 0;
  readonly #sink: PacketSink;
  /** Bytes that could not be dealt with yet: half a header, or packets that wait for room. */
  #unread: Buffer[] = [];
  #partial: Buffer | undefined;
  #partialBody = 0;
  #excess = 0;
  #lastSize = 0;
  #holding = false;
  #stopped = false;

  constructor(sink: PacketSink) {
    this.#sink = sink;
  }

  /** Feeds itself from the stream. Small reads bound what an unwelcome client can bring in, and grow for a busy one. */
  listen(stream: Duplex, listener: ReadListener): void {
    // TLS hands over whole records, however small the buffer.
    const secure = 'encrypted' in stream;
    let large = false;
    const take = (bytes: number, buffer: Buffer): void => {
      const shared = buffer === SHARED || buffer === SHARED_LARGE || buffer === SHARED_START;
      block.end = 0;
      block.readEnd = bytes;
      try {
        if (shared) this.read(SHARED, bytes);
        else this.#grow(bytes);
      } catch (error) {
        listener.failed(error);
      }
      const full = shared && bytes >= (secure ? TLS_RECORD_BYTES : buffer.length);
      large = listener.afterRead(full) && full;
    };
    const next = (): Buffer => {
      const missing = this.#partial ? this.#partial.length - this.filled : 0;
      if (missing >= OWN_READ_BYTES) return (this.#partial as Buffer).subarray(this.filled);
      if (large && this.#lastSize > SMALL_READ_BYTES && this.#lastSize < LARGE_READ_BYTES) return SHARED;
      return large || secure || missing >= SMALL_READ_BYTES ? SHARED_LARGE : SHARED_START;
    };
    // A WebSocket comes this way, and so does whatever a socket had read before now.
    stream.on('data', (chunk: Buffer) => {
      try {
        this.read(chunk);
      } catch (error) {
        listener.failed(error);
      }
      listener.afterRead(chunk.length >= LARGE_READ_BYTES);
    });
    readInto(stream, next, take);
  }

  /** Throws a Refusal, after which the stream cannot be read further. */
  read(chunk: Buffer, length = chunk.length): void {
    if (this.#stopped) return;
    if (this.#unread.length > 0) {
      this.#unread.push(Buffer.from(chunk.subarray(0, length)));
      if (!this.#holding) this.retry();
      return;
    }
    let taken = 0;
    if (this.#partial) {
      taken = chunk.copy(this.#partial, this.filled, 0, length);
      this.#grow(taken);
      if (this.#partial) return;
    }
    const skipped = Math.min(this.#excess, length - taken);
    this.#excess -= skipped;
    arrivingTogether(() => this.#split(chunk, taken + skipped, length));
  }

  /** Leaves what has been read uncut until `retry`. Small packets take far more memory apart than together. */
  hold(): void {
    this.#holding = true;
  }

  retry(): void {
    this.#holding = false;
    const parts = this.#unread;
    if (parts.length === 0) return;
    this.#unread = [];
    const unread = parts.length === 1 ? (parts[0] as Buffer) : Buffer.concat(parts);
    this.#split(unread, 0, unread.length);
  }

  /** Whatever still comes is thrown away. */
  stop(): void {
    this.#stopped = true;
    this.#partial = undefined;
    this.#unread = [];
  }

  #grow(bytes: number): void {
    const partial = this.#partial;
    this.filled += bytes;
    if (!partial || this.filled < partial.length) return;
    this.#partial = undefined;
    if (partial.length > SMALL_READ_BYTES) this.#sink.release?.();
    if (this.#excess > 0) this.#sink.clipped?.(partial, this.#partialBody);
    else this.#sink.packet(partial, 0, this.#partialBody, partial.length);
  }

  #split(buffer: Buffer, from: number, to: number): void {
    const sink = this.#sink;
    for (let start = from; start < to && !this.#stopped; ) {
      const limit = sink.limit((buffer[start] as number) >> 4);
      const length = readVarint(buffer, start + 1, to);
      const body = start + 1 + varintSize(length);
      const size = body - start + length;
      if (size > limit && !sink.clipped) {
        throw new Refusal('packet_too_large', `a packet of ${size} bytes is over the limit of ${limit}`);
      }
      const kept = Math.min(size, limit);
      const here = start + kept <= to;
      if (
        length === INCOMPLETE ||
        this.#holding ||
        (!here && kept > SMALL_READ_BYTES && sink.reserve?.(kept) === false)
      ) {
        const rest = buffer.subarray(start, to);
        this.#unread = [buffer === SHARED ? Buffer.from(rest) : rest];
        return;
      }
      this.#lastSize = size;
      if (!here) {
        this.#partial = Buffer.allocUnsafe(kept);
        this.#partialBody = body - start;
        this.filled = buffer.copy(this.#partial, 0, start, to);
        this.#excess = size - kept;
        return;
      }
      if (size === kept) sink.packet(buffer, start, body, start + size);
      else {
        sink.clipped?.(ownBytes(buffer, start, start + kept), body - start);
        this.#excess = Math.max(0, start + size - to);
      }
      start += size;
    }
  }
}
