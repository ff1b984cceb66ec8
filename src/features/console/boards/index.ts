import { type Authenticator, includesKey } from '../../../http/access.ts';
import { ADMIN } from '../../../http/api-paths.ts';
import type { Endpoint } from '../../../http/endpoint.ts';
import { validated } from '../../../http/validated.ts';
import type { SeriesAccess } from '../../history-access.ts';
import type { Services } from '../../services.ts';
import type { ConsoleFeed } from '../feed.ts';
import type { RecentTopics } from '../recent-topics.ts';
import { replyWithTopics } from '../topics-reply.ts';
import { Boards, newKey, schemas } from './boards.ts';
import { commandEndpoints } from './commands.ts';
import { type Board, showsAlert, type TileAlert } from './shapes.ts';

const BOARDS = `${ADMIN}/boards`;
const MAX_BODY_BYTES = 512 * 1024;

export type BoardServices = Pick<Services, 'store' | 'broker' | 'log' | 'offered'>;

export function serveBoards(
  services: BoardServices,
  feed: ConsoleFeed,
  topics: () => Promise<RecentTopics>,
): { endpoints: Endpoint[]; authenticate: Authenticator } {
  const boards = new Boards(services.store.table('console-boards'), feed);
  const alertsOn = ({ tiles }: Pick<Board, 'tiles'>): TileAlert[] =>
    (services.offered('alerts')?.firing() ?? [])
      .filter((alert) => tiles.some((tile) => showsAlert(tile, alert)))
      .map(({ alert, subject, field, message }) => ({ alert, subject, field, message }));
  feed.alertsOn = alertsOn;

  /** A board's key reads the history of its own tiles. */
  const authenticate: Authenticator = ({ keys, tokens }, access) => {
    const { series } = access as Partial<SeriesAccess>;
    const shows = ({ tiles }: Board): boolean =>
      tiles.some(({ subject, field }) => subject === series?.subject && field === series.field);
    return (
      series !== undefined && boards.all.some((board) => includesKey([...keys, ...tokens], board.key) && shows(board))
    );
  };

  const endpoints: Endpoint[] = [
    {
      method: 'GET',
      path: BOARDS,
      access: 'admin',
      summary: "The console's boards, with their keys.",
      handle: () => ({ json: { boards: boards.all.sort((a, b) => a.name.localeCompare(b.name)) } }),
    },
    validated({
      method: 'POST',
      path: BOARDS,
      access: 'admin',
      summary: 'Makes a board.',
      schemas: schemas('addBoard'),
      maxBodyBytes: MAX_BODY_BYTES,
      handle: async ({ body }) => ({ status: 201, json: await boards.add(body) }),
    }),
    validated({
      method: 'PUT',
      path: `${BOARDS}/{id}`,
      access: 'admin',
      summary: "Replaces a board's name and tiles.",
      schemas: schemas('saveBoard'),
      maxBodyBytes: MAX_BODY_BYTES,
      handle: async ({ body, query }, { params: { id = '' } }) => ({
        json: await boards.change(id, body, query.version),
      }),
    }),
    validated({
      method: 'POST',
      path: `${BOARDS}/{id}/key`,
      access: 'admin',
      summary: 'Gives a board a new key, which ends the old one.',
      schemas: schemas('seenBoard'),
      handle: async ({ query }, { params: { id = '' } }) => ({
        json: await boards.change(id, { key: newKey() }, query.version),
      }),
    }),
    validated({
      method: 'DELETE',
      path: `${BOARDS}/{id}`,
      access: 'admin',
      summary: 'Deletes a board.',
      schemas: schemas('seenBoard'),
      async handle({ query }, { params: { id = '' } }) {
        await boards.remove(id, query.version);
        return { json: { removed: id } };
      },
    }),
    {
      method: 'GET',
      path: '/api/v1/boards/{id}',
      access: 'own',
      dashboard: true,
      summary: "A board's tiles, with the latest values and firing alerts of each subject. Needs the board's key.",
      query: { token: "The board's key." },
      async handle(request) {
        const board = boards.opened(request);
        const { name, version, control } = board;
        const tiles = board.tiles.map(({ command: _, ...shown }) => shown);
        const views = (await topics()).views(new Set(tiles.map(({ subject }) => subject)));
        return replyWithTopics({ name, version, control, tiles, alerts: alertsOn(board) }, views);
      },
    },
    ...commandEndpoints(boards, services),
    {
      method: 'GET',
      path: `${ADMIN}/alerts`,
      access: 'admin',
      // The alerts themselves answer once the config has any.
      yields: true,
      summary: 'The alerts that are firing now: none, since the config has no alerts.',
      handle: () => ({ json: { alerts: [] } }),
    },
  ];
  return { endpoints, authenticate };
}
