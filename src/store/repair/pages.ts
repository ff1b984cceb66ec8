// The on-disk layout of lmdb 3.5.9 on a 64-bit little-endian machine. test/store/repair.test.ts fails if it changes.
import { closeSync, fstatSync, openSync, readSync } from 'node:fs';
import type { Key } from '../overlay.ts';

/** A file has the page size of the machine that made it. A Pi 5's is 16 KiB. */
const PAGE_SIZES = [4096, 8192, 16_384, 32_768, 65_536];
const PAGES_TO_GUESS_SIZE = 16;
export const META_PAGES = 2;

const PAGE = { number: 0, transaction: 8, kind: 18, indexEnd: 20, nodesStart: 22, runLength: 20, headerBytes: 24 };
const KIND = { branch: 1, leaf: 2, overflow: 4, meta: 8 };
const META = { magic: 24, version: 28, freeList: 48, records: 96, lastPage: 144, transaction: 152 };
const TREE = {
  pageSize: 0,
  flags: 4,
  depth: 6,
  branchPages: 8,
  leafPages: 16,
  overflowPages: 24,
  entries: 32,
  root: 40,
};
const NODE = { size: 0, flags: 4, keyBytes: 6, headerBytes: 8 };
const OVERFLOW_LINK = { page: 0, transaction: 8, pages: 16, bytes: 24 };
const MAGIC = 0xbeefc0de;
const VERSION = 2;
const HAS_OVERFLOW = 1;
const INTEGER_KEYS = 0x08;
const NO_SUBDIRECTORY = 0x4000;

export interface Tree {
  /** An empty tree has none. */
  root: number | undefined;
  depth: number;
  branchPages: number;
  leafPages: number;
  overflowPages: number;
  entries: number;
}

/** One of the two pages that commits write in turn. The newer one leads to the file's contents. */
export interface MetaPage {
  transaction: number;
  lastPage: number;
  records: Tree;
  freeList: Tree;
}

/** The pages of a value that is too large for its leaf. */
export interface OverflowPages {
  page: number;
  pages: number;
  transaction: number;
}

/** An entry of a page. In a leaf it is a record. In a branch it leads to the page `child`. */
export interface PageNode {
  key: Key;
  child: number;
  valueAt: number;
  valueBytes: number;
  overflow: OverflowPages | undefined;
}

export interface TreePage {
  isLeaf: boolean;
  transaction: number;
  /** Those that lie within the page. */
  nodes: PageNode[];
  /** Whether the nodes fill the page exactly as its header says. */
  consistent: boolean;
}

const uint64 = (bytes: Buffer, at: number): number => bytes.readUInt32LE(at) + bytes.readUInt32LE(at + 4) * 2 ** 32;

function readTree(meta: Buffer, at: number): Tree {
  return {
    root: meta.readBigInt64LE(at + TREE.root) === -1n ? undefined : uint64(meta, at + TREE.root),
    depth: meta.readUInt16LE(at + TREE.depth),
    branchPages: uint64(meta, at + TREE.branchPages),
    leafPages: uint64(meta, at + TREE.leafPages),
    overflowPages: uint64(meta, at + TREE.overflowPages),
    entries: uint64(meta, at + TREE.entries),
  };
}

function readNode(page: Buffer, at: number, isLeaf: boolean): PageNode | undefined {
  if (at + NODE.headerBytes > page.length) return undefined;
  const size = page.readUInt32LE(at + NODE.size);
  const flags = page.readUInt16LE(at + NODE.flags);
  const valueAt = at + NODE.headerBytes + page.readUInt16LE(at + NODE.keyBytes);
  const inlineBytes = !isLeaf ? 0 : flags === HAS_OVERFLOW ? OVERFLOW_LINK.bytes : size;
  if (valueAt + inlineBytes > page.length || (isLeaf && flags > HAS_OVERFLOW)) return undefined;
  const key = page.toString('latin1', at + NODE.headerBytes, valueAt);
  if (!isLeaf) return { key, child: size + flags * 2 ** 32, valueAt, valueBytes: 0, overflow: undefined };
  const overflow =
    flags === HAS_OVERFLOW
      ? {
          page: uint64(page, valueAt + OVERFLOW_LINK.page),
          pages: uint64(page, valueAt + OVERFLOW_LINK.pages),
          transaction: uint64(page, valueAt + OVERFLOW_LINK.transaction),
        }
      : undefined;
  return { key, child: 0, valueAt, valueBytes: size, overflow };
}

function nodeBytes({ key, valueBytes, overflow }: PageNode): number {
  const bytes = NODE.headerBytes + key.length + (overflow ? OVERFLOW_LINK.bytes : valueBytes);
  return bytes + (bytes % 2);
}

/** The runs of pages in a record of the free list: a count, then a page number or a negated length and a first page. */
export function freeRuns(record: Buffer): [first: number, pages: number][] | undefined {
  const word = (index: number): number => Number(record.readBigInt64LE(index * 8));
  const count = record.length < 8 ? -1 : word(0);
  if (count < 0 || (count + 1) * 8 > record.length) return undefined;
  const runs: [number, number][] = [];
  for (let index = 1; index <= count; index++) {
    const entry = word(index);
    if (entry > 0) runs.push([entry, 1]);
    else if (entry < 0 && index < count) runs.push([word(++index), -entry]);
  }
  return runs;
}

/** The free list's keys are transaction numbers. */
export const transactionOf = (key: Key): number =>
  key.length === 8 ? uint64(Buffer.from(key, 'latin1'), 0) : Number.NaN;

/**
 * Reads an LMDB file with ordinary system calls, and trusts nothing in it. LMDB itself maps the file, so damage or a bad
 * sector kills its process with a signal. Whatever is unreadable or malformed comes back as `undefined`.
 */
export class PageFile {
  readonly pageSize: number;
  readonly pageCount: number;
  readonly #descriptor: number;
  readonly #header = Buffer.alloc(PAGE.headerBytes);
  readonly #page: Buffer;
  #largeValue = Buffer.alloc(0);

  static async use<T>(path: string, use: (file: PageFile) => Promise<T>): Promise<T> {
    const descriptor = openSync(path, 'r');
    try {
      return await use(new PageFile(descriptor));
    } finally {
      closeSync(descriptor);
    }
  }

  private constructor(descriptor: number) {
    this.#descriptor = descriptor;
    this.pageSize = this.#guessPageSize();
    this.pageCount = Math.floor(fstatSync(descriptor).size / this.pageSize);
    this.#page = Buffer.alloc(this.pageSize);
  }

  meta(number: number): MetaPage | undefined {
    const page = this.#readPage(number, this.#page);
    const valid =
      page?.readUInt16LE(PAGE.kind) === KIND.meta &&
      page.readUInt32LE(META.magic) === MAGIC &&
      page.readUInt32LE(META.version) === VERSION &&
      page.readUInt32LE(META.freeList + TREE.pageSize) === this.pageSize &&
      (page.readUInt16LE(META.freeList + TREE.flags) & ~NO_SUBDIRECTORY) === INTEGER_KEYS &&
      page.readUInt16LE(META.records + TREE.flags) === 0;
    if (!valid) return undefined;
    return {
      transaction: uint64(page, META.transaction),
      lastPage: uint64(page, META.lastPage),
      records: readTree(page, META.records),
      freeList: readTree(page, META.freeList),
    };
  }

  treePage(number: number): TreePage | undefined {
    const page = this.#readPage(number, this.#page);
    const kind = page?.readUInt16LE(PAGE.kind);
    if (!page || (kind !== KIND.leaf && kind !== KIND.branch)) return undefined;
    const isLeaf = kind === KIND.leaf;
    const indexEnd = PAGE.headerBytes + page.readUInt16LE(PAGE.indexEnd);
    const nodesStart = PAGE.headerBytes + page.readUInt16LE(PAGE.nodesStart);
    const nodes: PageNode[] = [];
    let unexplained = page.length - nodesStart;
    for (let at = PAGE.headerBytes; at < Math.min(indexEnd, page.length); at += 2) {
      const nodeAt = PAGE.headerBytes + page.readUInt16LE(at);
      const node = readNode(page, nodeAt, isLeaf);
      if (node) nodes.push(node);
      unexplained -= node && nodeAt >= nodesStart ? nodeBytes(node) : Number.NaN;
    }
    const consistent = unexplained === 0 && nodes.length > 0 && indexEnd % 2 === 0 && indexEnd <= nodesStart;
    return { isLeaf, transaction: uint64(page, PAGE.transaction), nodes, consistent };
  }

  /** The run of overflow pages that starts at this page, if one does. */
  overflowAt(page: number): OverflowPages | undefined {
    const header = this.#readPage(page, this.#header);
    if (header?.readUInt16LE(PAGE.kind) !== KIND.overflow) return undefined;
    return { page, pages: header.readUInt32LE(PAGE.runLength), transaction: uint64(header, PAGE.transaction) };
  }

  /** The value of a node of the page that `treePage` read last. Its memory is reused by the next read. */
  value({ valueAt, valueBytes, overflow }: PageNode): Buffer | undefined {
    if (!overflow) return this.#page.subarray(valueAt, valueAt + valueBytes);
    const position = overflow.page * this.pageSize + PAGE.headerBytes;
    if (!this.fits(valueBytes, overflow)) return undefined;
    if (this.#largeValue.length < valueBytes) this.#largeValue = Buffer.allocUnsafe(valueBytes);
    return this.#read(position, this.#largeValue.subarray(0, valueBytes));
  }

  /** Whether a value of this size lies within its run, and the run within the file. */
  fits(valueBytes: number, { page, pages }: OverflowPages): boolean {
    return PAGE.headerBytes + valueBytes <= pages * this.pageSize && page + pages <= this.pageCount;
  }

  /** Every page but the rest of an overflow run starts with its own number. */
  #readPage(number: number, into: Buffer): Buffer | undefined {
    const page = number < this.pageCount ? this.#read(number * this.pageSize, into) : undefined;
    return page && uint64(page, PAGE.number) === number ? page : undefined;
  }

  #read(position: number, into: Buffer): Buffer | undefined {
    try {
      return readSync(this.#descriptor, into, 0, into.length, position) === into.length ? into : undefined;
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code === 'EIO') return undefined;
      throw error;
    }
  }

  /** The meta pages state the size, but may be damaged. This takes the size at which most pages know their number. */
  #guessPageSize(): number {
    const scores = PAGE_SIZES.map((size) => {
      let score = 0;
      for (let number = 1; number <= PAGES_TO_GUESS_SIZE; number++) {
        const header = this.#read(number * size, this.#header);
        if (header && uint64(header, PAGE.number) === number) score++;
      }
      return score;
    });
    return PAGE_SIZES[scores.indexOf(Math.max(...scores))] as number;
  }
}
