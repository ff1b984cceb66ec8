// Readings wait in memory for hours, at about two bytes each, so that a page of the card is seldom written twice.
import type { Stored } from '../../readings/series.ts';
import { ByteReader, ByteWriter } from './format/bytes.ts';
import { RowCoder } from './format/row-coder.ts';
import type { Rows } from './rows.ts';

/** A cell starts with the offset of the next one. */
const CELL_BYTES = 64;
const LINK_BYTES = 4;
const NONE = -1;
/** Memory that is never touched is never paid for. */
const ARENA_BYTES = 24 << 20;

const scratch = new ByteWriter();

/** One allocation in cells, so that thousands of growing lists leave no garbage. */
export class Arena {
  readonly bytes = Buffer.allocUnsafeSlow(ARENA_BYTES);
  usedBytes = 0;
  #untouched = 0;
  #free = NONE;

  /** A reading takes at most three new cells. */
  get hasRoom(): boolean {
    return this.usedBytes + 4 * CELL_BYTES <= ARENA_BYTES;
  }

  take(): number {
    this.usedBytes += CELL_BYTES;
    const cell = this.#free === NONE ? this.#untouched : this.#free;
    if (cell === this.#untouched) this.#untouched += CELL_BYTES;
    else this.#free = this.bytes.readInt32LE(cell);
    return cell;
  }

  giveBack(first: number, last: number, cells: number): void {
    this.bytes.writeInt32LE(this.#free, last);
    this.#free = first;
    this.usedBytes -= cells * CELL_BYTES;
  }
}

/** Readings of one series, as they came. */
export class Run {
  count = 0;
  earliest = Number.POSITIVE_INFINITY;
  latest = Number.NEGATIVE_INFINITY;
  /** Set once it takes no more: the number of the last journal frame that holds any of it. */
  through = 0;
  readonly #arena: Arena;
  readonly #coder = new RowCoder();
  readonly #firstCell: number;
  #cell: number;
  #cells = 1;
  #at: number;

  constructor(arena: Arena) {
    this.#arena = arena;
    this.#firstCell = this.#cell = arena.take();
    this.#at = this.#cell + LINK_BYTES;
  }

  add(time: number, value: Stored, origin: number): void {
    const { bytes } = this.#arena;
    scratch.length = 0;
    this.#coder.write(scratch, time, value, origin);
    for (let index = 0; index < scratch.length; index++) {
      if (this.#at === this.#cell + CELL_BYTES) this.#grow();
      bytes[this.#at++] = scratch.bytes[index] as number;
    }
    this.count++;
    if (time < this.earliest) this.earliest = time;
    if (time > this.latest) this.latest = time;
  }

  readInto(rows: Rows): void {
    const { bytes } = this.#arena;
    const joined = Buffer.allocUnsafe(this.#cells * (CELL_BYTES - LINK_BYTES));
    for (let cell = this.#firstCell, to = 0; to < joined.length; cell = bytes.readInt32LE(cell)) {
      for (let at = cell + LINK_BYTES; at < cell + CELL_BYTES; at++) joined[to++] = bytes[at] as number;
    }
    const input = new ByteReader(joined);
    const coder = new RowCoder();
    for (let index = 0; index < this.count; index++) {
      const value = coder.read(input);
      rows.push(coder.time, value, coder.origin);
    }
  }

  release(): void {
    this.#arena.giveBack(this.#firstCell, this.#cell, this.#cells);
  }

  #grow(): void {
    const next = this.#arena.take();
    this.#arena.bytes.writeInt32LE(next, this.#cell);
    this.#cell = next;
    this.#cells++;
    this.#at = next + LINK_BYTES;
  }
}
