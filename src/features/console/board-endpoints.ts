import { randomBytes } from 'node:crypto';
import { SerialQueue } from '../../core/serial-queue.ts';
import { type Authenticator, includesKey } from '../../http/access.ts';
import { ADMIN } from '../../http/api-paths.ts';
import { type Endpoint, HttpError, type Reply, type Request } from '../../http/endpoint.ts';
import { validated } from '../../http/validated.ts';
import type { Table } from '../../store/table.ts';
import type { SeriesAccess } from '../history-access.ts';
import { schemas } from './context.ts';
import type { Feed } from './feed.ts';
import type { RecentTopics } from './recent-topics.ts';
import type { Board } from './shapes.ts';
import { replyWithTopics } from './topics-reply.ts';

const BOARDS = `${ADMIN}/boards`;
const MAX_BOARDS = 32;
const MAX_BODY_BYTES = 256 * 1024;

const newKey = (): string => randomBytes(18).toString('base64url');

export function boardEndpoints(
  table: Table<Board>,
  feed: Feed,
  topics: () => Promise<RecentTopics>,
): { endpoints: Endpoint[]; authenticate: Authenticator } {
  const boards = new Map([...table.values()].map((board) => [board.id, board]));
  for (const board of boards.values()) void feed.setBoard(board.id, board);
  // One change at a time, each on disk before it is seen: an edit that overlapped a new key would restore the old.
  const changes = new SerialQueue();

  function existing({ params }: Request): Board {
    const board = boards.get(params.id ?? '');
    if (!board) throw new HttpError(404, 'there is no such board');
    return board;
  }

  async function save(board: Board, status = 200): Promise<Reply> {
    await table.put(board.id, board);
    boards.set(board.id, board);
    await feed.setBoard(board.id, board);
    return { status, json: board };
  }

  /** A board's key reads the history of its own tiles. */
  const authenticate: Authenticator = ({ keys, tokens }, access) => {
    const { series } = access as Partial<SeriesAccess>;
    const shows = ({ tiles }: Board): boolean =>
      tiles.some(({ subject, field }) => subject === series?.subject && field === series.field);
    return (
      series !== undefined &&
      [...boards.values()].some((board) => includesKey([...keys, ...tokens], board.key) && shows(board))
    );
  };

  const endpoints: Endpoint[] = [
    {
      method: 'GET',
      path: BOARDS,
      access: 'admin',
      summary: "The console's boards, with their keys.",
      handle: () => ({ json: { boards: [...boards.values()].sort((a, b) => a.name.localeCompare(b.name)) } }),
    },
    validated({
      method: 'POST',
      path: BOARDS,
      access: 'admin',
      summary: 'Makes a board.',
      schemas: schemas('saveBoard'),
      maxBodyBytes: MAX_BODY_BYTES,
      handle: ({ body }) =>
        changes.run(() => {
          if (boards.size >= MAX_BOARDS) throw new HttpError(409, `there are ${MAX_BOARDS} boards, which is the limit`);
          return save({ id: randomBytes(6).toString('hex'), key: newKey(), ...body }, 201);
        }),
    }),
    validated({
      method: 'PUT',
      path: `${BOARDS}/{id}`,
      access: 'admin',
      summary: "Replaces a board's name and tiles.",
      schemas: schemas('saveBoard'),
      maxBodyBytes: MAX_BODY_BYTES,
      handle: ({ body }, request) => changes.run(() => save({ ...existing(request), ...body })),
    }),
    {
      method: 'POST',
      path: `${BOARDS}/{id}/key`,
      access: 'admin',
      summary: 'Gives a board a new key, which ends the old one.',
      handle: (request) => changes.run(() => save({ ...existing(request), key: newKey() })),
    },
    {
      method: 'DELETE',
      path: `${BOARDS}/{id}`,
      access: 'admin',
      summary: 'Deletes a board.',
      handle: (request) =>
        changes.run(async () => {
          const { id } = existing(request);
          await table.remove(id);
          boards.delete(id);
          await feed.setBoard(id, undefined);
          return { json: { removed: id } };
        }),
    },
    {
      method: 'GET',
      path: '/api/v1/boards/{id}',
      access: 'own',
      dashboard: true,
      summary: "A board's tiles, with the latest values of each subject. Needs the board's key.",
      query: { token: "The board's key." },
      async handle(request) {
        const refusal = request.caller.refusal({ key: boards.get(request.params.id ?? '')?.key ?? newKey() });
        if (refusal) throw refusal;
        const { name, tiles } = existing(request);
        return replyWithTopics({ name, tiles }, (await topics()).views(new Set(tiles.map(({ subject }) => subject))));
      },
    },
  ];
  return { endpoints, authenticate };
}
