import { firstPassing } from '../../core/search.ts';
import type { Key } from '../overlay.ts';
import { freeRuns, META_PAGES, type MetaPage, type PageFile, type TreePage, transactionOf } from './pages.ts';
import {
  firstTransaction,
  pageConflict,
  pauseAfter,
  type RecordCheck,
  readFreeList,
  readMetas,
  TreeWalk,
} from './survey.ts';

/** The leaves of a damaged file that hold its records. LMDB leaves old copies of pages behind, which must stay out. */
export interface LiveLeaves {
  current: number[];
  /** The newest copies of what no tree or free list accounts for. They may hold records that were since removed. */
  possiblyOld: number[];
  transaction: number | undefined;
  /** How many records there should be, if that is known. */
  entries: number | undefined;
}

interface Span {
  page: number;
  transaction: number;
  first: Key;
  last: Key;
}

const anyRecord: RecordCheck = () => true;

function spanOf(page: number, { transaction, nodes }: TreePage): Span {
  return { page, transaction, first: nodes[0]?.key ?? '', last: nodes.at(-1)?.key ?? '' };
}

const spansOf = (file: PageFile, leaves: readonly number[]): Span[] =>
  leaves.flatMap((page) => {
    const leaf = file.treePage(page);
    return leaf ? spanOf(page, leaf) : [];
  });

/** Steps over large values, whose bytes come from outside and could imitate a page. */
async function* scan(file: PageFile, skip: (page: number) => boolean): AsyncGenerator<[number, TreePage]> {
  for (let number = META_PAGES; number < file.pageCount; number++) {
    await pauseAfter(number);
    if (skip(number)) continue;
    const page = file.treePage(number);
    if (page) yield [number, page];
    else {
      const end = number + (file.overflowAt(number)?.pages ?? 0);
      while (number + 1 < Math.min(end, file.pageCount) && !skip(number + 1)) number++;
    }
  }
}

/**
 * When a meta page is lost, the other may be the older one. The lost commit's root is then among the pages with a higher
 * number. A commit that a crash cut short also left such pages, so a root counts only if its tree is whole and has
 * every page of the older tree that the commit did not free.
 */
async function findNewerTree(file: PageFile, older: MetaPage, check: RecordCheck): Promise<LiveLeaves | undefined> {
  const next = older.transaction + 1;
  const written: Span[] = [];
  const children = new Set<number>();
  const freed = new Uint8Array(file.pageCount);
  const olderTree = await new TreeWalk(file, older.transaction, anyRecord).walkTree(older.records);
  for await (const [number, page] of scan(file, (number) => olderTree.pages[number] === 1)) {
    if (page.transaction < next) continue;
    written.push(spanOf(number, page));
    for (const node of page.nodes) {
      children.add(node.child);
      const list = page.isLeaf && transactionOf(node.key) === next ? file.value(node) : undefined;
      for (const [first, pages] of (list && freeRuns(list)) ?? []) freed.fill(1, first, first + pages);
    }
  }
  const roots = written.filter(({ page }) => !children.has(page)).sort((a, b) => a.transaction - b.transaction);
  for (const root of roots) {
    const tree = new TreeWalk(file, root.transaction, check);
    await tree.walkFrom(root.page);
    if (tree.damage || tree.badRecord || olderTree.leaves.some((leaf) => !tree.pages[leaf] && !freed[leaf])) continue;
    const transaction = older.transaction === 0 ? firstTransaction(root.transaction) : root.transaction;
    return { current: tree.leaves, possiblyOld: [], transaction, entries: tree.entries };
  }
  return undefined;
}

/** Of the candidates, newest first, those whose keys lie apart from all that is taken already. */
function newestApart(taken: Span[], candidates: Span[]): number[] {
  taken.sort((a, b) => (a.first < b.first ? -1 : 1));
  const chosen: number[] = [];
  for (const span of candidates.sort((a, b) => b.transaction - a.transaction)) {
    const next = firstPassing(taken.length, (index) => (taken[index] as Span).first > span.last);
    if (next > 0 && (taken[next - 1] as Span).last >= span.first) continue;
    taken.splice(next, 0, span);
    chosen.push(span.page);
  }
  return chosen;
}

async function unaccountedLeaves(file: PageFile, check: RecordCheck, known: Uint8Array[]): Promise<Span[]> {
  const spans: Span[] = [];
  for await (const [number, page] of scan(file, (number) => known.some((pages) => pages[number]))) {
    const holdsRecords = page.isLeaf && page.nodes.some((node) => check(node.key, () => file.value(node)));
    if (holdsRecords) spans.push(spanOf(number, page));
  }
  return spans;
}

const supersedes = (a: Span, b: Span): boolean =>
  a.transaction > b.transaction && a.first <= b.last && b.first <= a.last;

/** A whole tree gives the leaves. Otherwise the free list does, since every leaf that it does not list is in use. */
export async function findLiveLeaves(file: PageFile, check: RecordCheck): Promise<LiveLeaves> {
  const { metas } = readMetas(file);
  const [meta] = metas;
  if (!meta) {
    const possiblyOld = newestApart([], await unaccountedLeaves(file, check, []));
    return { current: [], possiblyOld, transaction: undefined, entries: undefined };
  }
  const newer = metas.length < META_PAGES ? await findNewerTree(file, meta, check) : undefined;
  if (newer) return newer;

  const { transaction } = meta;
  const tree = await new TreeWalk(file, transaction, anyRecord).walkTree(meta.records);
  const free = await readFreeList(file, meta);
  const fromTree = { current: tree.leaves, possiblyOld: [], transaction, entries: meta.records.entries };
  if (!tree.damage && !pageConflict(file, meta, tree, free)) return fromTree;

  const listed = free.walk.damage ? [] : [free.listed];
  const pastLastPage = new Uint8Array(file.pageCount).fill(1, meta.lastPage + 1);
  const unaccounted = await unaccountedLeaves(file, check, [tree.pages, free.walk.pages, pastLastPage, ...listed]);
  const isFree = (leaf: number): boolean => listed[0]?.[leaf] === 1;
  // A leaf in both the tree and the free list: if the tree is what is wrong, a newer copy of the leaf exists.
  const disputed = spansOf(file, tree.leaves.filter(isFree));
  if (!tree.damage && !disputed.some((leaf) => unaccounted.some((other) => supersedes(other, leaf)))) return fromTree;

  const reached = tree.leaves.filter((leaf) => !isFree(leaf));
  if (!free.walk.damage && reached.length + unaccounted.length <= meta.records.leafPages) {
    return { ...fromTree, current: [...reached, ...unaccounted.map(({ page }) => page)] };
  }
  return { ...fromTree, current: reached, possiblyOld: newestApart(spansOf(file, reached), unaccounted) };
}
