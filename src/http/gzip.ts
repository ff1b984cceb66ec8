// One gzip stream for each response, made of blocks that refer to nothing before them. So a chunk is compressed once
// for all its readers, whenever each joined, and no compression state passes from one reader or chunk to another.
import { constants, crc32, deflateRawSync } from 'node:zlib';
import { memoize } from '../core/memoize.ts';
import { TimeBudget } from '../core/time-budget.ts';
import { combineCrc32, shiftFor } from './crc32-combine.ts';
import type { BodyWriter, ExchangeWatcher } from './engine.ts';

/** Deflate, with no name or time, from an unknown system (RFC 1952, section 2.3). */
const HEADER = Buffer.from([0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 0xff]);
const LAST_BLOCK = Buffer.from([1, 0, 0, 0xff, 0xff]);
const MAX_STORED_BYTES = 0xffff;
/** Anything shorter fits in one packet as it is. */
const SMALLEST_COMPRESSED = 600;
/** With this many readers, the shorter writes save more time than compressing takes. */
const WIDELY_SHARED = 8;
const FAST = { level: constants.Z_BEST_SPEED, finishFlush: constants.Z_SYNC_FLUSH };
/** Up to this size, a widely shared chunk is worth zlib's default effort. */
const THOROUGH_BYTES = 32 * 1024;
const THOROUGH = { ...FAST, level: constants.Z_DEFAULT_COMPRESSION };

/** For chunks with few readers. Past it they go out uncompressed, so that compression never becomes the limit. */
const budget = new TimeBudget(0.2, 200);

export function acceptsGzip(acceptEncoding: string | undefined): boolean {
  const offer = /(?:^|,)\s*gzip\s*(?:;\s*q=([\d.]+)\s*)?(?:,|$)/i.exec(acceptEncoding ?? '');
  return offer !== null && Number(offer[1] ?? 1) > 0;
}

/** Uncompressed blocks (RFC 1951, section 3.2.4). The last is empty: Go's decoder hands nothing over before such a one. */
function stored(chunk: Buffer): Buffer {
  const blocks = Buffer.allocUnsafe(chunk.length + 5 * (Math.ceil(chunk.length / MAX_STORED_BYTES) + 1));
  for (let from = 0, at = 0; at < blocks.length; from += MAX_STORED_BYTES) {
    const length = Math.max(0, Math.min(MAX_STORED_BYTES, chunk.length - from));
    blocks[at] = 0;
    at = blocks.writeInt32LE(length | (~length << 16), at + 1);
    if (length > 0) blocks.set(length < chunk.length ? chunk.subarray(from, from + length) : chunk, at);
    at += length;
  }
  return blocks;
}

function deflated(chunk: Buffer, widelyShared: boolean): Buffer {
  if (chunk.length < SMALLEST_COMPRESSED) return stored(chunk);
  if (widelyShared) return deflateRawSync(chunk, chunk.length > THOROUGH_BYTES ? FAST : THOROUGH);
  const began = performance.now();
  if (budget.waitMs(began) > 0) return stored(chunk);
  const blocks = deflateRawSync(chunk, FAST);
  budget.charge(began);
  return blocks;
}

interface SharedChunk {
  readonly crc: number;
  readonly shift: number;
  readonly use: { readers: number };
  blocks: Buffer | undefined;
}

const share = (chunk: Buffer): SharedChunk => ({
  crc: crc32(chunk),
  shift: shiftFor(chunk.length),
  use: { readers: 0 },
  blocks: undefined,
});
const sharedLongChunk = memoize(share);
let latestShort: { readonly chunk: Buffer; readonly shared: SharedChunk } | undefined;

/** A short chunk goes to its readers one after another, and costs less to prepare again than to remember. */
function sharedChunkOf(chunk: Buffer): SharedChunk {
  if (chunk.length >= SMALLEST_COMPRESSED) return sharedLongChunk(chunk);
  if (latestShort?.chunk !== chunk) latestShort = { chunk, shared: share(chunk) };
  return latestShort.shared;
}

export class GzipWriter implements BodyWriter {
  readonly #inner: BodyWriter;
  #crc = 0;
  #length = 0;
  /** How many read its last long chunk, which is the best guess for its next. */
  #lastUse = { readers: 0 };

  constructor(inner: BodyWriter) {
    this.#inner = inner;
    inner.write(HEADER);
  }

  get over(): boolean {
    return this.#inner.over;
  }

  get full(): boolean | undefined {
    return this.#inner.full;
  }

  get watcher(): ExchangeWatcher | undefined {
    return this.#inner.watcher;
  }

  set watcher(watcher: ExchangeWatcher | undefined) {
    this.#inner.watcher = watcher;
  }

  write(chunk: Buffer): boolean {
    const shared = sharedChunkOf(chunk);
    shared.blocks ??= deflated(chunk, this.#lastUse.readers >= WIDELY_SHARED);
    shared.use.readers++;
    if (chunk.length >= SMALLEST_COMPRESSED) this.#lastUse = shared.use;
    this.#crc = combineCrc32(this.#crc, shared.crc, shared.shift);
    this.#length = (this.#length + chunk.length) | 0;
    return this.#inner.write(shared.blocks);
  }

  end(): void {
    const trailer = Buffer.concat([LAST_BLOCK], LAST_BLOCK.length + 8);
    trailer.writeInt32LE(this.#length, trailer.writeInt32LE(this.#crc, LAST_BLOCK.length));
    this.#inner.write(trailer);
    this.#inner.end();
  }

  abort(): void {
    this.#inner.abort();
  }
}
