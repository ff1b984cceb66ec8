import { open } from 'node:fs/promises';
import type { Key } from '../../src/store/overlay.ts';
import { PageFile } from '../../src/store/repair/pages.ts';
import { readMetas } from '../../src/store/repair/survey.ts';

export interface Extent {
  position: number;
  bytes: number;
}

export interface StoredRecord {
  key: Key;
  value: Buffer;
  /** The first page of a value that has pages of its own, or else its bytes within the leaf. */
  extent: Extent;
}

export interface LivePage {
  extent: Extent;
  /** A branch has none. */
  records: StoredRecord[];
}

/** The pages of the tree of an LMDB file that no process has open. */
export function livePages(path: string): Promise<LivePage[]> {
  return PageFile.use(path, async (file) => {
    const extentOf = (page: number): Extent => ({ position: page * file.pageSize, bytes: file.pageSize });
    const walk = (number: number | undefined): LivePage[] => {
      if (number === undefined) return [];
      const page = file.treePage(number);
      if (!page) throw new Error(`page ${number} of ${path} was damaged already`);
      const extent = extentOf(number);
      if (!page.isLeaf) return [{ extent, records: [] }, ...page.nodes.flatMap(({ child }) => walk(child))];
      const records = page.nodes.map((node) => ({
        key: node.key,
        value: Buffer.from(file.value(node) ?? []),
        extent: node.overflow
          ? extentOf(node.overflow.page)
          : { position: extent.position + node.valueAt, bytes: node.valueBytes },
      }));
      return [{ extent, records }];
    };
    return walk(readMetas(file).metas[0]?.records.root);
  });
}

export async function overwrite(path: string, { position, bytes }: Extent): Promise<void> {
  const file = await open(path, 'r+');
  await file.write(Buffer.alloc(bytes, 0xa5), 0, bytes, position).finally(() => file.close());
}
