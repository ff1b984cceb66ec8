// Readings wait in memory for hours, at about two bytes each, so that a page of the card is seldom written twice.
import type { Stored } from '../../readings/series.ts';
import { ByteReader, ByteWriter } from './format/bytes.ts';
import { RowReader, RowWriter } from './format/row-coder.ts';
import { Rows } from './rows.ts';

/** A cell starts with the offset of the next one. */
const CELL_BYTES = 64;
const LINK_BYTES = 4;
const NONE = -1;
/** Memory that is never touched is never paid for. */
const ARENA_BYTES = 24 << 20;

const COUNT = 0;
const EARLIEST = 1;
const LATEST = 2;
const FIRST_CELL = 3;
const CELLS = 4;
/** Where its next byte goes. */
const END = 5;
const WIDTH = 6;

const scratch = new ByteWriter();

/** Readings of one series, as they came. */
export interface Run {
  readonly count: number;
  readonly earliest: number;
  readonly latest: number;
  readonly firstCell: number;
  readonly lastCell: number;
  readonly cells: number;
}

/**
 * Each series has a slot here, with at most one run that is open to new readings. Runs lie in the cells of one
 * allocation, so that thousands of growing lists leave no garbage.
 */
export class Pending {
  usedBytes = 0;
  readonly #bytes = new Uint8Array(ARENA_BYTES);
  /** The same memory, for the links. */
  readonly #links = new Int32Array(this.#bytes.buffer);
  readonly #open: Float64Array;
  readonly #writer: RowWriter;
  #untouched = 0;
  #free = NONE;

  constructor(slots: number) {
    this.#open = new Float64Array(slots * WIDTH);
    this.#writer = new RowWriter(slots);
  }

  /** A reading takes at most three new cells. */
  get hasRoom(): boolean {
    return this.usedBytes + 4 * CELL_BYTES <= ARENA_BYTES;
  }

  /** Gives the slot an empty run, unless it has one open. */
  open(slot: number): void {
    const open = this.#open;
    const at = slot * WIDTH;
    if (open[at + CELLS] !== 0) return;
    const cell = this.#takeCell();
    open[at + COUNT] = 0;
    open[at + EARLIEST] = Number.POSITIVE_INFINITY;
    open[at + LATEST] = Number.NEGATIVE_INFINITY;
    open[at + FIRST_CELL] = cell;
    open[at + CELLS] = 1;
    open[at + END] = cell + LINK_BYTES;
    this.#writer.begin(slot);
  }

  /** Returns how many readings the run then has. */
  add(slot: number, time: number, value: Stored, origin: number): number {
    const open = this.#open;
    const at = slot * WIDTH;
    if (open[at + CELLS] === 0) this.open(slot);
    scratch.length = 0;
    this.#writer.write(scratch, slot, time, value, origin);
    const arena = this.#bytes;
    const { bytes, length } = scratch;
    let end = (open[at + END] as number) | 0;
    for (let index = 0; index < length; index++) {
      if (end % CELL_BYTES === 0) {
        const next = this.#takeCell();
        this.#links[(end - CELL_BYTES) >> 2] = next;
        (open[at + CELLS] as number)++;
        end = next + LINK_BYTES;
      }
      arena[end++] = bytes[index] as number;
    }
    open[at + END] = end;
    if (time < (open[at + EARLIEST] as number)) open[at + EARLIEST] = time;
    if (time > (open[at + LATEST] as number)) open[at + LATEST] = time;
    return ++(open[at + COUNT] as number) | 0;
  }

  /** The slot's open run, as it stands now. */
  runIn(slot: number): Run | undefined {
    const field = (place: number): number => this.#open[slot * WIDTH + place] as number;
    if (field(CELLS) === 0) return undefined;
    return {
      count: field(COUNT) | 0,
      earliest: field(EARLIEST),
      latest: field(LATEST),
      firstCell: field(FIRST_CELL) | 0,
      lastCell: (field(END) - 1) & -CELL_BYTES,
      cells: field(CELLS) | 0,
    };
  }

  /** The slot's open run, which takes no more. It stays in memory until it is released. */
  close(slot: number): Run | undefined {
    const run = this.runIn(slot);
    this.#open[slot * WIDTH + CELLS] = 0;
    return run;
  }

  read(run: Run): Rows {
    const arena = this.#bytes;
    const size = run.cells * (CELL_BYTES - LINK_BYTES);
    scratch.length = 0;
    scratch.reserve(size);
    const joined = scratch.bytes;
    for (let cell = run.firstCell, to = 0; to < size; cell = this.#links[cell >> 2] as number) {
      for (let at = cell + LINK_BYTES; at < cell + CELL_BYTES; at++) joined[to++] = arena[at] as number;
    }
    const input = new ByteReader(joined);
    const row = new RowReader();
    const rows = Rows.ofLength(run.count);
    for (let index = 0; index < run.count; index++) {
      const value = row.read(input);
      rows.set(index, row.time, value, row.origin);
    }
    return rows;
  }

  release({ firstCell, lastCell, cells }: Run): void {
    this.#links[lastCell >> 2] = this.#free;
    this.#free = firstCell;
    this.usedBytes -= cells * CELL_BYTES;
  }

  #takeCell(): number {
    this.usedBytes += CELL_BYTES;
    const cell = this.#free === NONE ? this.#untouched : this.#free;
    if (cell === this.#untouched) this.#untouched += CELL_BYTES;
    else this.#free = this.#links[cell >> 2] as number;
    return cell;
  }
}
