import { setImmediate } from 'node:timers/promises';
import type { Key } from '../overlay.ts';
import {
  freeRuns,
  META_PAGES,
  type MetaPage,
  type PageFile,
  type PageNode,
  type Tree,
  transactionOf,
} from './pages.ts';

/** Pages read between turns of the event loop. */
const PAGES_PER_TURN = 256;

/** Says whether a record is sound. `read` gives its value, if that can be read, and the value is good until it returns. */
export type RecordCheck = (key: Key, read: () => Buffer | undefined) => boolean;

export function pauseAfter(pagesRead: number): Promise<void> | undefined {
  return pagesRead % PAGES_PER_TURN === 0 ? setImmediate() : undefined;
}

/** One walk over one B-tree. It goes on past damage, and remembers the first that it met. */
export class TreeWalk {
  /** 1 for each page of the tree, overflow pages included. */
  readonly pages: Uint8Array;
  /** In key order. */
  readonly leaves: number[] = [];
  entries = 0;
  /** Takes each large value's place from its leaf, and does not read its page header. */
  treeOnly = false;
  /** Damage to the tree itself. */
  damage: string | undefined;
  /** A record that fails the check, in a sound place. */
  badRecord: string | undefined;
  readonly #file: PageFile;
  readonly #check: RecordCheck;
  /** The commit that the tree belongs to. No page is newer. */
  readonly #transaction: number;
  readonly #precedes: (a: Key, b: Key) => boolean;
  /** The latest key met in a leaf or a branch. A leaf's first key may equal its branch's. */
  #last: { key: Key; inLeaf: boolean } | undefined;

  constructor(file: PageFile, transaction: number, check: RecordCheck, precedes = (a: Key, b: Key): boolean => a < b) {
    this.pages = new Uint8Array(file.pageCount);
    this.#file = file;
    this.#transaction = transaction;
    this.#check = check;
    this.#precedes = precedes;
  }

  /** Also compares the tree with what its meta page says of it. */
  async walkTree({ root, depth, branchPages, leafPages, overflowPages, entries }: Tree): Promise<this> {
    if (root !== undefined) await this.walkFrom(root, depth);
    if (this.entries !== entries || this.leaves.length !== leafPages) this.damage ??= 'records are missing';
    const pages = this.pages.reduce((sum, used) => sum + used, 0);
    if (pages !== branchPages + leafPages + overflowPages) this.damage ??= 'pages are missing';
    return this;
  }

  async walkFrom(number: number, depth?: number): Promise<void> {
    const page = this.pages[number] ? undefined : this.#file.treePage(number);
    if (
      !page?.consistent ||
      page.transaction > this.#transaction ||
      (depth !== undefined && page.isLeaf !== (depth === 1))
    ) {
      this.damage ??= `page ${number} is ${number < this.#file.pageCount ? 'damaged' : 'missing'}`;
    }
    if (!page) return;
    this.pages[number] = 1;
    if (page.isLeaf) {
      for (const node of page.nodes) this.#visitRecord(node, number);
      return pauseAfter(this.leaves.push(number));
    }
    for (const [index, { key, child }] of page.nodes.entries()) {
      if (index > 0) this.#visitKey(key, false, number);
      await this.walkFrom(child, depth && depth - 1);
    }
  }

  #visitRecord(node: PageNode, page: number): void {
    this.entries++;
    this.#visitKey(node.key, true, page);
    if (!this.#claimOverflow(node)) this.damage ??= `a large value of page ${page} is damaged`;
    if (!this.#check(node.key, () => this.#file.value(node))) this.badRecord ??= `a record on page ${page} is damaged`;
  }

  #visitKey(key: Key, inLeaf: boolean, page: number): void {
    const last = this.#last;
    const ordered = !last || this.#precedes(last.key, key) || (inLeaf && !last.inLeaf && key === last.key);
    if (!ordered) this.damage ??= `the keys on page ${page} are out of order`;
    this.#last = { key, inLeaf };
  }

  /** LMDB frees a run by its header, so a wrong one would spread the damage. */
  #claimOverflow({ overflow, valueBytes }: PageNode): boolean {
    if (!overflow) return true;
    const { page, pages } = overflow;
    if (!this.#file.fits(valueBytes, overflow)) return false;
    const run = this.pages.subarray(page, page + pages);
    const unclaimed = !run.includes(1);
    const header = this.treeOnly ? overflow : this.#file.overflowAt(page);
    const sound = header?.pages === pages && Math.max(header.transaction, overflow.transaction) <= this.#transaction;
    if (sound) run.fill(1);
    return unclaimed && sound;
  }
}

/** The meta pages that can be read, the newest first. A wrong commit number would make LMDB choose the older one. */
export function readMetas(file: PageFile): { metas: MetaPage[]; damage: string | undefined } {
  const read = [file.meta(0), file.meta(1)];
  const metas: MetaPage[] = [];
  let damage: string | undefined;
  for (const [number, meta] of read.entries()) {
    const other = read[1 - number];
    const transaction = meta && actualTransaction(file, meta, other);
    if (meta && other && isAbandoned(meta, transaction as number, other)) continue;
    if (!meta || transaction !== meta.transaction) damage ??= `meta page ${number} is damaged`;
    if (meta) metas.push({ ...meta, transaction: transaction as number });
  }
  return { metas: metas.sort((a, b) => b.transaction - a.transaction), damage };
}

/**
 * When the write of a meta page fails, LMDB writes it again with the new roots but the old commit number and last page.
 * That commit was refused, and the other meta page stands.
 */
function isAbandoned({ transaction, lastPage, records, freeList }: MetaPage, actual: number, other: MetaPage): boolean {
  if (transaction >= other.transaction || actual !== other.transaction + 1) return false;
  return lastPage < Math.max(other.lastPage, records.root ?? 0, freeList.root ?? 0);
}

/** A file's first commit, or a compact copy's, is written to meta page 1, so its number is odd. */
export const firstTransaction = (claimed: number): number => (claimed % 2 === 1 ? claimed : claimed + 1);

/** Each commit rewrites both roots, which confirm its number. A file's first commit has no free list yet. */
function actualTransaction(
  file: PageFile,
  { records, freeList, transaction }: MetaPage,
  other: MetaPage | undefined,
): number {
  const writtenBy = ({ root }: Tree): number | undefined =>
    root === undefined ? undefined : file.treePage(root)?.transaction;
  if (freeList.root !== undefined) {
    const ofRecords = writtenBy(records);
    return ofRecords !== undefined && ofRecords === writtenBy(freeList) ? ofRecords : transaction;
  }
  if (records.root === undefined) return 0;
  const second = other && writtenBy(other.freeList);
  if (second !== undefined && second <= transaction) return second - 1;
  return firstTransaction(transaction);
}

export interface FreeList {
  /** 1 for each page of the file that is listed. */
  readonly listed: Uint8Array;
  readonly walk: TreeWalk;
  /** Free pages at the end need never have been written. */
  readonly pastTheEnd: number;
}

export async function readFreeList(file: PageFile, meta: MetaPage): Promise<FreeList> {
  const listed = new Uint8Array(file.pageCount);
  let pastTheEnd = 0;
  const add = ([first, pages]: [number, number]): boolean => {
    const run = listed.subarray(first, first + pages);
    if (first < META_PAGES || first + pages > meta.lastPage + 1 || run.includes(1)) return false;
    run.fill(1);
    pastTheEnd += pages - run.length;
    return true;
  };
  const check: RecordCheck = (key, read) => {
    const transaction = transactionOf(key);
    const value = read();
    return transaction > 0 && transaction <= meta.transaction && (value && freeRuns(value))?.every(add) === true;
  };
  const walk = new TreeWalk(file, meta.transaction, check, (a, b) => transactionOf(a) < transactionOf(b));
  await walk.walkTree(meta.freeList);
  walk.damage ??= walk.badRecord;
  return { listed, walk, pastTheEnd };
}

/** A page with no use is harmless, except that LMDB refuses to back the file up. */
export function unusedPage(meta: MetaPage, records: TreeWalk, free: FreeList): string | undefined {
  for (let page = META_PAGES; page <= Math.min(meta.lastPage, free.listed.length - 1); page++) {
    if (!records.pages[page] && !free.walk.pages[page] && !free.listed[page]) return `page ${page} is unaccounted for`;
  }
  return undefined;
}

/** Each page must have one use at most, or a later commit would overwrite records. */
export function pageConflict(file: PageFile, meta: MetaPage, records: TreeWalk, free: FreeList): string | undefined {
  for (let page = META_PAGES; page < file.pageCount; page++) {
    const uses = (records.pages[page] as number) + (free.walk.pages[page] as number) + (free.listed[page] as number);
    if (uses > (page <= meta.lastPage ? 1 : 0)) return `page ${page} is both free and in use`;
  }
  return meta.lastPage + 1 > file.pageCount + free.pastTheEnd ? 'the file is cut short' : undefined;
}
