import { randomBytes } from 'node:crypto';
import { constants, write } from 'node:fs';
import { type FileHandle, open, readFile, rm } from 'node:fs/promises';
import { dirname } from 'node:path';
import { setTimeout } from 'node:timers/promises';
import { promisify } from 'node:util';
import { crc32 } from 'node:zlib';
import { ignore } from '../core/waiting.ts';
import type { KeyChange } from './overlay.ts';
import { withChecksum, withoutChecksum } from './records.ts';

/** Each frame has pages of its own, so that a write torn by a power cut cannot harm the one before it. */
const PAGE_BYTES = 4096;
const JOURNAL_BYTES = 1 << 20;
/** A larger commit gains little from the journal, and would be written twice. */
const MAX_FRAME_BYTES = 128 << 10;
const ID_BYTES = 8;
/** A generation is named by the file's id, the number of the LMDB commit that starts it, and 4 random bytes. */
const GENERATION_BYTES = ID_BYTES + 8;
/** After its id, the first page holds a generation and how far that had been flushed, under a checksum. */
const END_MARK_BYTES = 4 + GENERATION_BYTES + 4;
const END_MARK_INTERVAL_MS = 10;
/** A frame is the generation, the CRC-32 of the rest, the length of the changes, and the changes. */
const CHECKSUM_AT = GENERATION_BYTES;
const LENGTH_AT = CHECKSUM_AT + 4;
const CHANGES_AT = LENGTH_AT + 4;
/** A change is the lengths of its key and value, then both. An empty value means a removal. */
const LENGTHS_BYTES = 6;

/** Quicker than a FileHandle's, on the path of every small commit. */
const writeAt = promisify(write);

export const journalPathOf = (store: string): string => `${store}-journal`;

const inPages = (bytes: number): number => Math.ceil(bytes / PAGE_BYTES) * PAGE_BYTES;

function encodeFrame(generation: Buffer, changes: readonly KeyChange[], bytes: number): Buffer {
  const frame = Buffer.allocUnsafeSlow(inPages(bytes)).fill(0, bytes);
  let at = CHANGES_AT;
  for (const { key, value } of changes) {
    at = frame.writeUInt32BE(value?.length ?? 0, frame.writeUInt16BE(key.length, at));
    at += frame.write(key, at, 'latin1');
    if (value) frame.set(value, at);
    at += value?.length ?? 0;
  }
  frame.set(generation);
  frame.writeUInt32BE(bytes - CHANGES_AT, LENGTH_AT);
  frame.writeUInt32BE(crc32(frame.subarray(LENGTH_AT, bytes)), CHECKSUM_AT);
  return frame;
}

/** The length of the frame at the start of `bytes`, or 0 unless it is intact and of this generation. */
function frameLength(bytes: Buffer, generation: Buffer): number {
  if (bytes.length < CHANGES_AT || !generation.equals(bytes.subarray(0, GENERATION_BYTES))) return 0;
  const length = CHANGES_AT + bytes.readUInt32BE(LENGTH_AT);
  return bytes.readUInt32BE(CHECKSUM_AT) === crc32(bytes.subarray(LENGTH_AT, length)) ? length : 0;
}

function decodeFrame(frame: Buffer): KeyChange[] {
  const changes: KeyChange[] = [];
  for (let at = CHANGES_AT, end = at + frame.readUInt32BE(LENGTH_AT); at < end; ) {
    const valueAt = at + LENGTHS_BYTES + frame.readUInt16BE(at);
    const key = frame.toString('latin1', at + LENGTHS_BYTES, valueAt);
    at = valueAt + frame.readUInt32BE(at + 2);
    changes.push({ key, value: at > valueAt ? frame.subarray(valueAt, at) : undefined });
  }
  return changes;
}

function readJournal(path: string): Promise<Buffer> {
  return readFile(path).catch((error: NodeJS.ErrnoException) => {
    if (error.code !== 'ENOENT' && error.code !== 'EIO') throw error;
    return Buffer.alloc(0);
  });
}

function markedEnd(journal: Buffer, generation: Buffer): number {
  const mark = withoutChecksum(journal.subarray(ID_BYTES, ID_BYTES + END_MARK_BYTES));
  return mark && generation.equals(mark.subarray(0, GENERATION_BYTES)) ? mark.readUInt32BE(GENERATION_BYTES) : 0;
}

/** For a store that has lost its record of the generation: the one that this LMDB commit started, if it has frames. */
export async function findGeneration(store: string, transaction: number | undefined): Promise<Buffer | undefined> {
  const firstFrame = (await readJournal(journalPathOf(store))).subarray(PAGE_BYTES);
  const generation = firstFrame.subarray(0, GENERATION_BYTES);
  if (frameLength(firstFrame, generation) === 0) return undefined;
  return transaction === undefined || generation.readUInt32BE(ID_BYTES) === transaction >>> 0 ? generation : undefined;
}

/**
 * A write-ahead log of fixed size. A small commit costs one page and one flush here, against six and two in LMDB.
 * The first page holds the file's id, and frames follow. Each checkpoint stores a new generation in LMDB, and frames of
 * any other generation are ignored, so the file is reused without being erased.
 */
export class StoreJournal {
  readonly #path: string;
  #id: Buffer | undefined;
  #file: FileHandle | undefined;
  /** For the end mark. */
  #unflushedFile: FileHandle | undefined;
  #markingEnd = false;
  #generation: Buffer | undefined;
  #position = PAGE_BYTES;

  constructor(store: string) {
    this.#path = journalPathOf(store);
  }

  /** The changes that a crash left in the file. A torn last frame is no damage: it was never acknowledged. */
  async replay(generation: Buffer): Promise<{ changes: KeyChange[]; damage: string | undefined }> {
    const bytes = await readJournal(this.#path);
    const id = generation.subarray(0, ID_BYTES);
    let damage: string | undefined;
    if (bytes.length !== JOURNAL_BYTES) damage = 'the journal is missing, unreadable or cut short';
    else if (!id.equals(bytes.subarray(0, ID_BYTES)))
      damage = 'the journal is overwritten, or belongs to another store';
    else this.#id = id;
    const frames: KeyChange[][] = [];
    let expectedAt = PAGE_BYTES;
    for (let at = PAGE_BYTES; at < bytes.length; ) {
      const length = frameLength(bytes.subarray(at), generation);
      if (length > 0) {
        if (at !== expectedAt) damage ??= 'a commit in the journal is damaged';
        frames.push(decodeFrame(bytes.subarray(at)));
        expectedAt = at + inPages(length);
      }
      at += inPages(length || 1);
    }
    if (expectedAt < markedEnd(bytes, generation)) damage ??= 'the last commits in the journal are damaged';
    return { changes: frames.flat(), damage };
  }

  /** The generation for this LMDB commit to start, or nothing if the disk has no room for the file. */
  async newGeneration(transaction: number): Promise<Buffer | undefined> {
    try {
      this.#id ??= await this.#create();
      this.#file ??= await open(this.#path, constants.O_WRONLY | constants.O_DSYNC);
      this.#unflushedFile ??= await open(this.#path, constants.O_WRONLY);
      const generation = Buffer.concat([this.#id, randomBytes(GENERATION_BYTES - ID_BYTES)]);
      generation.writeUInt32BE(transaction >>> 0, ID_BYTES);
      return generation;
    } catch {
      return undefined;
    }
  }

  /** Call once LMDB has flushed the generation. With none, `append` declines every commit. */
  startGeneration(generation: Buffer | undefined): void {
    this.#generation = generation;
    this.#position = PAGE_BYTES;
  }

  /** Resolves after the flush to a compact copy of the changes, or to nothing if they were not written. */
  async append(changes: readonly KeyChange[]): Promise<KeyChange[] | undefined> {
    let bytes = CHANGES_AT;
    for (const { key, value } of changes) bytes += LENGTHS_BYTES + key.length + (value?.length ?? 0);
    if (!this.#generation || !this.#file || bytes > Math.min(MAX_FRAME_BYTES, JOURNAL_BYTES - this.#position))
      return undefined;
    const frame = encodeFrame(this.#generation, changes, bytes);
    const written = await writeAt(this.#file.fd, frame, 0, frame.length, this.#position).catch(ignore);
    if (written?.bytesWritten !== frame.length) return undefined;
    this.#position += frame.length;
    if (!this.#markingEnd) void this.#markEnd();
    return decodeFrame(frame);
  }

  async close(): Promise<void> {
    const files = [this.#file, this.#unflushedFile];
    this.#file = this.#unflushedFile = undefined;
    await Promise.allSettled(files.map((file) => file?.close()));
  }

  /** Safe only once LMDB holds no generation. */
  remove(): Promise<void> {
    return rm(this.#path, { force: true });
  }

  /**
   * Tells a last frame that was damaged later from one that a power cut tore. The mark follows the flush, so it is never
   * ahead. It is not flushed itself, which would double the cost of a commit; the kernel writes it within half a minute.
   */
  async #markEnd(): Promise<void> {
    this.#markingEnd = true;
    let marked = Buffer.alloc(0);
    while (this.#generation && this.#unflushedFile) {
      const mark = Buffer.concat([this.#generation], GENERATION_BYTES + 4);
      mark.writeUInt32BE(this.#position, GENERATION_BYTES);
      if (mark.equals(marked)) break;
      marked = mark;
      await this.#unflushedFile.write(withChecksum(mark), 0, END_MARK_BYTES, ID_BYTES).catch(ignore);
      await setTimeout(END_MARK_INTERVAL_MS);
    }
    this.#markingEnd = false;
  }

  /** The file is filled in advance, so that a commit never has to flush file system metadata. */
  async #create(): Promise<Buffer> {
    const id = randomBytes(ID_BYTES);
    await this.remove();
    const file = await open(this.#path, 'wx', 0o600);
    try {
      // By the page, or the kernel may cache it in larger pieces and dirty a whole one for each frame.
      const page = Buffer.alloc(PAGE_BYTES);
      for (let at = 0; at < JOURNAL_BYTES; at += PAGE_BYTES) await file.appendFile(page);
      await file.write(id, 0, ID_BYTES, 0);
      await file.sync();
      const folder = await open(dirname(this.#path));
      await folder.sync().finally(() => folder.close());
      return id;
    } catch (error) {
      await this.remove();
      throw error;
    } finally {
      await file.close();
    }
  }
}
