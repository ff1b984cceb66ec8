import { randomBytes } from 'node:crypto';
import { constants, write } from 'node:fs';
import { type FileHandle, open, readFile, rm } from 'node:fs/promises';
import { dirname } from 'node:path';
import { promisify } from 'node:util';
import { crc32 } from 'node:zlib';
import { ignore } from '../core/waiting.ts';
import type { Change } from './overlay.ts';

/** Each frame has pages of its own, so that a write torn by a power cut cannot harm the one before it. */
const PAGE_BYTES = 4096;
const JOURNAL_BYTES = 1 << 20;
/** A larger commit gains little from the journal, and would be written twice. */
const MAX_FRAME_BYTES = 128 << 10;
const ID_BYTES = 8;
/** The file's id, then the lap's. */
const MARK_BYTES = 2 * ID_BYTES;
/** A frame is the mark, the CRC-32 of the rest, the length of the changes, and the changes. */
const CHECKSUM_AT = MARK_BYTES;
const LENGTH_AT = CHECKSUM_AT + 4;
const CHANGES_AT = LENGTH_AT + 4;
/** A change is the lengths of its key and value, then both. A removal's value is empty, which no sealed one is. */
const LENGTHS_BYTES = 6;

/** Quicker than a FileHandle's, on the path of every small commit. */
const writeAt = promisify(write);

export const journalPathOf = (store: string): string => `${store}-journal`;

const inPages = (bytes: number): number => Math.ceil(bytes / PAGE_BYTES) * PAGE_BYTES;

function encodeFrame(mark: Buffer, changes: readonly Change[], bytes: number): Buffer {
  const frame = Buffer.allocUnsafeSlow(inPages(bytes)).fill(0, bytes);
  let at = CHANGES_AT;
  for (const { key, value } of changes) {
    at = frame.writeUInt32BE(value?.length ?? 0, frame.writeUInt16BE(key.length, at));
    at += frame.write(key, at, 'latin1');
    if (value) frame.set(value, at);
    at += value?.length ?? 0;
  }
  frame.set(mark);
  frame.writeUInt32BE(bytes - CHANGES_AT, LENGTH_AT);
  frame.writeUInt32BE(crc32(frame.subarray(LENGTH_AT, bytes)), CHECKSUM_AT);
  return frame;
}

/** The length of the whole and sound frame of this lap that the bytes start with, or else 0. */
function frameLength(bytes: Buffer, mark: Buffer): number {
  if (bytes.length < CHANGES_AT || !mark.equals(bytes.subarray(0, MARK_BYTES))) return 0;
  const length = CHANGES_AT + bytes.readUInt32BE(LENGTH_AT);
  return bytes.readUInt32BE(CHECKSUM_AT) === crc32(bytes.subarray(LENGTH_AT, length)) ? length : 0;
}

function decodeFrame(frame: Buffer): Change[] {
  const changes: Change[] = [];
  for (let at = CHANGES_AT, end = at + frame.readUInt32BE(LENGTH_AT); at < end; ) {
    const valueAt = at + LENGTHS_BYTES + frame.readUInt16BE(at);
    const key = frame.toString('latin1', at + LENGTHS_BYTES, valueAt);
    at = valueAt + frame.readUInt32BE(at + 2);
    changes.push({ key, value: at > valueAt ? frame.subarray(valueAt, at) : undefined });
  }
  return changes;
}

/**
 * A file of fixed size in which a small commit costs one page and one flush, where LMDB takes six and two. Its first page
 * is its id. Frames follow, and count only if they carry the mark that LMDB holds: a new mark starts a new lap.
 */
export class Journal {
  readonly #path: string;
  #id: Buffer | undefined;
  #file: FileHandle | undefined;
  #mark: Buffer | undefined;
  #position = PAGE_BYTES;

  constructor(store: string) {
    this.#path = journalPathOf(store);
  }

  /** The changes of a lap that a crash ended. A torn last frame is no damage: it was never acknowledged. */
  async replay(mark: Buffer): Promise<{ changes: Change[]; damage: string | undefined }> {
    const bytes = await readFile(this.#path).catch((error: NodeJS.ErrnoException) => {
      if (error.code !== 'ENOENT' && error.code !== 'EIO') throw error;
      return Buffer.alloc(0);
    });
    const id = mark.subarray(0, ID_BYTES);
    let damage: string | undefined;
    if (bytes.length !== JOURNAL_BYTES) damage = 'it is missing, unreadable or cut short';
    else if (!id.equals(bytes.subarray(0, ID_BYTES))) damage = 'it is overwritten, or belongs to another store';
    else this.#id = id;
    const frames: Change[][] = [];
    for (let at = PAGE_BYTES, expectedAt = at; at < bytes.length; ) {
      const length = frameLength(bytes.subarray(at), mark);
      if (length > 0) {
        if (at !== expectedAt) damage ??= 'a commit in it fails its checksum';
        frames.push(decodeFrame(bytes.subarray(at)));
        expectedAt = at + inPages(length);
      }
      at += inPages(length || 1);
    }
    return { changes: frames.flat(), damage };
  }

  /** A mark for the next lap, or nothing if the disk has no room for the file. */
  async nextMark(): Promise<Buffer | undefined> {
    try {
      this.#id ??= await this.#create();
      this.#file ??= await open(this.#path, constants.O_WRONLY | constants.O_DSYNC);
      return Buffer.concat([this.#id, randomBytes(ID_BYTES)]);
    } catch {
      return undefined;
    }
  }

  /** Starts the lap whose mark LMDB has flushed. With none, the journal takes nothing. */
  setLap(mark: Buffer | undefined): void {
    this.#mark = mark;
    this.#position = PAGE_BYTES;
  }

  /** Resolves after the flush, to the changes in the frame's own memory; or to nothing, if they did not go in. */
  async append(changes: readonly Change[]): Promise<Change[] | undefined> {
    let bytes = CHANGES_AT;
    for (const { key, value } of changes) bytes += LENGTHS_BYTES + key.length + (value?.length ?? 0);
    if (!this.#mark || !this.#file || bytes > Math.min(MAX_FRAME_BYTES, JOURNAL_BYTES - this.#position))
      return undefined;
    const frame = encodeFrame(this.#mark, changes, bytes);
    const written = await writeAt(this.#file.fd, frame, 0, frame.length, this.#position).catch(ignore);
    if (written?.bytesWritten !== frame.length) return undefined;
    this.#position += frame.length;
    return decodeFrame(frame);
  }

  async close(): Promise<void> {
    const file = this.#file;
    this.#file = undefined;
    await file?.close().catch(ignore);
  }

  /** Only once LMDB holds no mark. */
  remove(): Promise<void> {
    return rm(this.#path, { force: true });
  }

  /** Written whole beforehand, so that a commit never has to flush the file system's own records too. */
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
