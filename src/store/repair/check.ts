import { PageFile } from './pages.ts';
import { pageConflict, type RecordCheck, readFreeList, readMetas, TreeWalk, unusedPage } from './survey.ts';

export type { RecordCheck } from './survey.ts';

export interface FileVerdict {
  /** The first fault found, in plain words. */
  damage: string | undefined;
  /** Whether LMDB can safely read and write the file. It can if only records are damaged. */
  usable: boolean;
  /** The number of the last commit, if a meta page gives it. */
  transaction: number | undefined;
}

/**
 * Checks an LMDB file without LMDB: its meta pages, its tree, the order of its keys and its free list. Each record that can
 * be reached goes to `check`, in order. Nothing may write to the file meanwhile. With `treeOnly`, the pages of large
 * values are not read unless `check` asks.
 */
export function checkFile(path: string, check: RecordCheck, { treeOnly = false } = {}): Promise<FileVerdict> {
  return PageFile.use(path, async (file) => {
    const { metas, damage } = readMetas(file);
    const [meta] = metas;
    if (!meta)
      return { damage: file.pageCount > 0 ? damage : 'the file is empty', usable: false, transaction: undefined };
    const records = new TreeWalk(file, meta.transaction, check);
    records.treeOnly = treeOnly;
    await records.walkTree(meta.records);
    const free = await readFreeList(file, meta);
    const freeListDamage = free.walk.damage && `in the list of free pages, ${free.walk.damage}`;
    const unsafe = damage ?? records.damage ?? freeListDamage ?? pageConflict(file, meta, records, free);
    return {
      damage: unsafe ?? records.badRecord ?? unusedPage(meta, records, free),
      usable: unsafe === undefined,
      transaction: meta.transaction,
    };
  });
}
