import { randomBytes } from 'node:crypto';
import { SerialQueue } from '../../../core/serial-queue.ts';
import { HttpError, type Request } from '../../../http/endpoint.ts';
import { schemasIn } from '../../../http/validated.ts';
import type { Table } from '../../../store/table.ts';
import type { ConsoleFeed } from '../feed.ts';
import type { Board, BoardContent, Tile } from './shapes.ts';

const MAX_BOARDS = 32;

export const schemas = schemasIn(() => import('./schemas.ts'));

export const newKey = (): string => randomBytes(18).toString('base64url');
const newId = (): string => randomBytes(6).toString('hex');

function withIds(tiles: readonly Tile[]): Tile[] {
  const isOwn = ({ id }: Tile, index: number): boolean =>
    id !== undefined && tiles.findIndex((other) => other.id === id) === index;
  return tiles.map((tile, index) => (isOwn(tile, index) ? tile : { ...tile, id: newId() }));
}

export function requireVersion({ version }: Board, seen: number | undefined): void {
  if (seen !== undefined && seen !== version) throw new HttpError(409, 'this board has just been changed elsewhere');
}

/** The boards. Changes are made one at a time, each on disk before it is seen. */
export class Boards {
  readonly #table: Table<Board>;
  readonly #feed: ConsoleFeed;
  readonly #byId = new Map<string, Board>();
  readonly #changes = new SerialQueue();

  constructor(table: Table<Board>, feed: ConsoleFeed) {
    this.#table = table;
    this.#feed = feed;
    for (const stored of table.values()) {
      // A board that 0.2.0 saved has no version, and its tiles no ids.
      const tiles = stored.tiles.map((tile, index) => ({ id: `t${index}`, ...tile }));
      const board = { ...stored, version: stored.version ?? 1, tiles };
      this.#byId.set(board.id, board);
      void feed.setBoard(board.id, board);
    }
  }

  get all(): Board[] {
    return [...this.#byId.values()];
  }

  /** For a request that holds the board's key, or the admin's. */
  opened({ caller, params: { id = '' } }: Request): Board {
    const refusal = caller.refusal({ key: this.#byId.get(id)?.key ?? newKey() });
    if (refusal) throw refusal;
    return this.#existing(id);
  }

  add(content: BoardContent): Promise<Board> {
    return this.#changes.run(() => {
      if (this.#byId.size >= MAX_BOARDS) throw new HttpError(409, `there are ${MAX_BOARDS} boards, which is the limit`);
      return this.#save({ id: newId(), key: newKey(), version: 0, ...content });
    });
  }

  change(id: string, changes: Partial<Board>, seen?: number): Promise<Board> {
    return this.#changes.run(() => this.#save({ ...this.#existing(id, seen), ...changes }));
  }

  remove(id: string, seen: number | undefined): Promise<void> {
    return this.#changes.run(async () => {
      this.#existing(id, seen);
      await this.#table.remove(id);
      this.#byId.delete(id);
      await this.#feed.setBoard(id, undefined);
    });
  }

  #existing(id: string, seen?: number): Board {
    const board = this.#byId.get(id);
    if (!board) throw new HttpError(404, 'there is no such board');
    requireVersion(board, seen);
    return board;
  }

  async #save(changed: Board): Promise<Board> {
    const board = { ...changed, version: changed.version + 1, tiles: withIds(changed.tiles) };
    await this.#table.put(board.id, board);
    this.#byId.set(board.id, board);
    await this.#feed.setBoard(board.id, board);
    return board;
  }
}
