import { SerialQueue } from '../../../core/serial-queue.ts';
import { type Board, type BoardContent, TICKET_MS, type Tile } from '../../../features/console/boards/shapes.ts';
import { API, ApiError, admin, call, queryOf } from '../api.ts';

const MAX_TRIES = 3;

const edits = new SerialQueue();

/**
 * Edits go one at a time, each made to the board as it is then and saved under that version. So quick ones add up,
 * and none undoes another tab's. `edit` throws if what the user saw is no longer there.
 */
export function changeBoard(id: string, edit: (board: Board) => Partial<BoardContent>): Promise<Board> {
  return edits.run(async () => {
    for (let tries = 1; ; tries++) {
      const board = (await admin<{ boards: Board[] }>('GET', '/boards')).boards.find((one) => one.id === id);
      if (!board) throw new Error('this board has been deleted meanwhile');
      const { name, tiles, version } = board;
      try {
        return await admin<Board>('PUT', `/boards/${id}${queryOf({ version })}`, { name, tiles, ...edit(board) });
      } catch (error) {
        if ((error as ApiError).status !== 409 || tries === MAX_TRIES) throw error;
      }
    }
  });
}

/** Saving a board may reorder the keys of tiles that did not change. */
const contentOf = (tile: Tile | undefined): string =>
  JSON.stringify(Object.entries(tile ?? {}).sort(([one], [other]) => one.localeCompare(other)));

/** Where this very tile is now. */
export function placeOf(seen: Tile, tiles: readonly Tile[]): number {
  const place = tiles.findIndex(({ id }) => id === seen.id);
  if (place < 0) throw new Error('this tile has been removed meanwhile');
  if (contentOf(tiles[place]) !== contentOf(seen))
    throw new Error('this tile has been changed meanwhile; look at it again');
  return place;
}

/** The board that a screen shows, and its key if the screen has no login. */
export interface CommandSender {
  id: string;
  version: number;
  token?: string;
}

/** A command that is held up anywhere on its way is dropped: here while it waits for its ticket, or by the gateway. */
export async function sendCommand({ id, version, token }: CommandSender, tile: Tile, value?: string): Promise<void> {
  const board = `${API}/boards/${encodeURIComponent(id)}`;
  const tappedAt = Date.now();
  const late = new ApiError(408, 'not sent: the gateway does not answer');
  const { ticket } = await Promise.race([
    call<{ ticket: string }>('POST', `${board}/ticket${queryOf({ token })}`).catch((error: ApiError) =>
      Promise.reject(error.status === 0 ? late : error),
    ),
    new Promise<never>((_resolve, reject) => setTimeout(reject, TICKET_MS, late)),
  ]);
  // A tablet that slept ran no timers.
  if (Date.now() - tappedAt > TICKET_MS) throw late;
  await call('POST', `${board}/tiles/${tile.id}/command${queryOf({ token, ticket, version, value })}`);
}
