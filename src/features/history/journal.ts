// What has come since the last checkpoint, flushed every few seconds. One LMDB commit would write a page for each series,
// and this writes a page or two for all. Two files take turns and are written over in place, which costs the file system
// no bookkeeping.
import { constants } from 'node:fs';
import { type FileHandle, open, rm } from 'node:fs/promises';
import { dirname } from 'node:path';
import { deflateRawSync, inflateRawSync } from 'node:zlib';
import { SerialQueue } from '../../core/serial-queue.ts';
import { countGarbage } from '../../platform/buffer-garbage.ts';
import { OWNER_ONLY, tryReadFile } from '../../platform/files.ts';
import type { Stored } from '../../readings/series.ts';
import { allocateRecord, withChecksum, withoutChecksum } from '../../store/records.ts';
import { fileBytes } from './file.ts';
import { ByteReader, ByteWriter } from './format/bytes.ts';
import { RowReader, RowWriter } from './format/row-coder.ts';

/** Each frame has pages of its own, so a torn write cannot harm another. */
const PAGE_BYTES = 4096;
const PADDING = Buffer.alloc(PAGE_BYTES);
/** A frame is a checksum, its length, its number, and its rows, deflated. */
const [LENGTH_AT, NUMBER_AT, ROWS_AT] = [4, 8, 14];
/** A larger frame belongs to a flood, which has no time to spare. */
const MAX_DEFLATED_BYTES = 64 << 10;
/** If the disk falls this far behind, frames are dropped. Their readings still wait for the next checkpoint. */
const MAX_WAITING_BYTES = 16 << 20;
const MAX_SPARE_BYTES = 1 << 20;

export const journalPaths = (file: string): string[] => [0, 1].map((turn) => `${file}-journal-${turn}`);

const inPages = (bytes: number): number => Math.ceil(bytes / PAGE_BYTES) * PAGE_BYTES;

export interface Frame {
  number: number;
  forEach(visit: (id: number, time: number, value: Stored, origin: number) => void): void;
}

function frameOf(number: number, rows: Buffer): Buffer {
  const worthIt = rows.length > PAGE_BYTES - 32 && rows.length <= MAX_DEFLATED_BYTES;
  // With room for all of it in one chunk, zlib makes no second copy.
  const deflated = deflateRawSync(rows, { level: worthIt ? 4 : 0, chunkSize: rows.length + 256 });
  countGarbage(3 * deflated.length);
  const body = allocateRecord(ROWS_AT - LENGTH_AT + deflated.length);
  body.writeUInt32BE(LENGTH_AT + body.length);
  body.writeUIntBE(number, NUMBER_AT - LENGTH_AT, 6);
  body.set(deflated, ROWS_AT - LENGTH_AT);
  return withChecksum(body);
}

function* framesIn(file: Buffer): Generator<Frame> {
  for (let at = 0; at + ROWS_AT <= file.length; ) {
    const length = file.readUInt32BE(at + LENGTH_AT);
    const frame = file.subarray(at, at + length);
    const sound = length > ROWS_AT && frame.length === length && withoutChecksum(frame);
    at += sound ? inPages(length) : PAGE_BYTES;
    if (!sound) continue;
    const forEach: Frame['forEach'] = (visit) => {
      const input = new ByteReader(inflateRawSync(frame.subarray(ROWS_AT)));
      for (let row = new RowReader(), id = 0; !input.done; ) {
        id += input.integer();
        const value = row.read(input);
        visit(id, row.time, value, row.origin);
      }
    };
    yield { number: frame.readUIntBE(NUMBER_AT, 6), forEach };
  }
}

export class Journal {
  /** The number of the last frame that was closed. */
  lastFrame = 0;
  readonly #files: { path: string; position: number; handle?: FileHandle | undefined }[];
  readonly #writes = new SerialQueue();
  readonly #rows = new ByteWriter(32 << 10);
  readonly #writer = new RowWriter(1);
  #lastId = 0;
  #turn = 0;
  #closed = new ByteWriter();
  /** Used again, since V8 frees a buffer that has waited for the disk only at a full collection. */
  #spare: ByteWriter | undefined;
  #unwrittenBytes = 0;

  constructor(file: string) {
    this.#files = journalPaths(file).map((path) => ({ path, position: inPages(fileBytes(path)) }));
  }

  /** What the next `flush` would write. */
  get waitingBytes(): number {
    return this.#closed.length + this.#rows.length;
  }

  /** How far the current file has been written. */
  get position(): number {
    return this.#files[this.#turn]?.position as number;
  }

  get diskBytes(): number {
    return this.#files.reduce((sum, { path }) => sum + fileBytes(path), 0);
  }

  /** What the last run left, oldest first, with frames of earlier turns among it. */
  async read(): Promise<Frame[]> {
    const files = await Promise.all(this.#files.map(({ path }) => tryReadFile(path)));
    return files.flatMap((file) => (file ? [...framesIn(file)] : [])).sort((a, b) => a.number - b.number);
  }

  add(id: number, time: number, value: Stored, origin: number): void {
    this.#rows.integer(id - this.#lastId);
    this.#lastId = id;
    this.#writer.write(this.#rows, 0, time, value, origin);
  }

  /** Later readings go into a frame with a higher number than the one that this returns. */
  closeFrame(): number {
    const rows = this.#rows.written;
    if (rows.length === 0) return this.lastFrame;
    this.lastFrame++;
    if (this.#unwrittenBytes < MAX_WAITING_BYTES) {
      const frame = frameOf(this.lastFrame, rows);
      this.#closed.append(frame);
      this.#closed.append(PADDING.subarray(0, inPages(frame.length) - frame.length));
      this.#unwrittenBytes += inPages(frame.length);
    }
    this.#rows.length = this.#lastId = 0;
    this.#writer.begin(0);
    return this.lastFrame;
  }

  /** Writes all that has come, once `first` has stored what it refers to. If either fails, those frames are given up. */
  flush(first: () => Promise<void>): Promise<void> {
    this.closeFrame();
    const frames = this.#closed;
    this.#closed = this.#spare ?? new ByteWriter();
    this.#spare = undefined;
    return this.#writes
      .run(async () => {
        await first();
        if (frames.length > 0) await this.#write(frames.written);
      })
      .finally(() => {
        this.#unwrittenBytes -= frames.length;
        frames.length = 0;
        if (frames.bytes.length <= MAX_SPARE_BYTES) this.#spare = frames;
      });
  }

  /** Goes on in the other file, all of whose frames must have been through a checkpoint. */
  turn(): void {
    this.#turn = 1 - this.#turn;
    (this.#files[this.#turn] as { position: number }).position = 0;
  }

  /** Deletes the files, unless a frame after this one has been closed. */
  removeThrough(frame: number): Promise<void> {
    return this.#writes.run(async () => {
      if (this.lastFrame > frame) return;
      await this.#close();
      for (const file of this.#files) {
        await rm(file.path, { force: true });
        file.position = 0;
      }
    });
  }

  close(): Promise<void> {
    return this.#writes.run(() => this.#close());
  }

  async #write(bytes: Buffer): Promise<void> {
    const file = this.#files[this.#turn];
    if (!file) return;
    const { position } = file;
    file.position += bytes.length;
    if (!file.handle) {
      file.handle = await open(file.path, constants.O_WRONLY | constants.O_CREAT | constants.O_DSYNC, OWNER_ONLY);
      const folder = await open(dirname(file.path));
      await folder.sync().finally(() => folder.close());
    }
    const { bytesWritten } = await file.handle.write(bytes, 0, bytes.length, position);
    if (bytesWritten < bytes.length) throw new Error('the disk is full');
  }

  async #close(): Promise<void> {
    for (const file of this.#files) {
      const { handle } = file;
      file.handle = undefined;
      await handle?.close();
    }
  }
}
