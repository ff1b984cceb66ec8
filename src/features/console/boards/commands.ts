import { resumeSteadyClock, steadyNow } from '../../../core/clock.ts';
import { Message } from '../../../core/message.ts';
import { ignore } from '../../../core/waiting.ts';
import { ADMIN } from '../../../http/api-paths.ts';
import { type Endpoint, HttpError, type Request } from '../../../http/endpoint.ts';
import { validated } from '../../../http/validated.ts';
import { ActivityLog } from '../../activity-log.ts';
import type { Services } from '../../services.ts';
import { type Boards, newKey, requireVersion, schemas } from './boards.ts';
import { type Board, type Command, type CommandRecord, TICKET_MS, type Tile } from './shapes.ts';

/** The same command again within this is a double tap. */
const DOUBLE_TAP_MS = 1000;
const MAX_TICKETS = 30;
/** No outbox or session keeps a command for longer. */
const EXPIRY_MS = 3000;

function payloadOf({ kind, range }: Tile, { payload = '', on = '', off = '' }: Command, value = ''): string {
  if (kind === 'button') return payload;
  if (kind === 'switch') {
    if (value !== 'on' && value !== 'off') throw new HttpError(400, 'value must be on or off');
    return value === 'on' ? on : off;
  }
  const { min = 0, max = 0, step = 1 } = range ?? {};
  const number = value.trim() === '' ? Number.NaN : Number(value);
  const steps = (number - min) / step;
  if (number >= min && number <= max && Math.abs(steps - Math.round(steps)) < 1e-6)
    return payload.replaceAll('{value}', String(number));
  throw new HttpError(400, `value must be a number from ${min} to ${max}, in steps of ${step}`);
}

/**
 * A request that a broken link held up, or that a browser sent twice, must not switch anything. So a command needs a
 * ticket, which is good for one use and a few seconds by the gateway's own clock.
 */
class Tickets {
  readonly #issued = new Map<string, { board: string; at: number; used: boolean }>();

  issue(board: string): string {
    const at = performance.now();
    let recent = 0;
    for (const [ticket, one] of this.#issued) {
      if (at - one.at > TICKET_MS) this.#issued.delete(ticket);
      else if (one.board === board) recent++;
    }
    if (recent >= MAX_TICKETS) throw new HttpError(429, 'too many commands; wait a moment', { 'Retry-After': '3' });
    const ticket = newKey();
    this.#issued.set(ticket, { board, at, used: false });
    return ticket;
  }

  redeem(board: string, ticket: string): void {
    const one = this.#issued.get(ticket);
    if (one?.board !== board || one.used || performance.now() - one.at > TICKET_MS)
      throw new HttpError(409, 'the command came late or twice, so it was not sent');
    one.used = true;
  }
}

/** Their input is in the URL, since the port that wall displays use takes no body. */
export function commandEndpoints(boards: Boards, services: Pick<Services, 'store' | 'broker' | 'log'>): Endpoint[] {
  const log = new ActivityLog<CommandRecord>(services.store, 'console-commands');
  const tickets = new Tickets();
  // The steady clock stands still while the box is off, so a command in an outbox would outlive a power cut.
  const expiries = services.store.table<number>('console-command-expiry');
  resumeSteadyClock(expiries.get('latest') ?? 0);
  const latest = new WeakMap<Tile, { payload: string; at: number }>();

  function controlled(request: Request): [Board, CommandRecord['by']] {
    const board = boards.opened(request);
    if (!request.caller.refusal('admin')) return [board, 'admin'];
    if (!board.control) throw new HttpError(403, "this link only reads; allow control on the console's Boards page");
    return [board, 'wall link'];
  }

  return [
    {
      method: 'POST',
      path: '/api/v1/boards/{id}/ticket',
      access: 'own',
      dashboard: true,
      summary: `A ticket for one command, good for ${TICKET_MS / 1000} s. Needs the key of a board that allows control.`,
      query: { token: "The board's key." },
      handle: (request) => ({ json: { ticket: tickets.issue(controlled(request)[0].id) } }),
    },
    validated({
      method: 'POST',
      path: '/api/v1/boards/{id}/tiles/{tile}/command',
      access: 'own',
      dashboard: true,
      summary: "Publishes a control tile's command. `sent` is false for the second half of a double tap.",
      query: { token: "The board's key." },
      schemas: schemas('sendCommand'),
      async handle({ query: { ticket, value, version } }, request) {
        const [board, by] = controlled(request);
        requireVersion(board, version);
        const tile = board.tiles.find(({ id }) => id === request.params.tile);
        if (!tile?.command) throw new HttpError(404, 'this board has no such control');
        const { topic } = tile.command;
        const payload = payloadOf(tile, tile.command, value);
        const broker = services.broker();
        if (!broker) throw new HttpError(409, 'commands go through the embedded broker; add broker: {} to the config');
        tickets.redeem(board.id, ticket);
        const [last, at] = [latest.get(tile), performance.now()];
        if (last?.payload === payload && at - last.at < DOUBLE_TAP_MS) return { json: { sent: false } };
        latest.set(tile, { payload, at });

        const record = { board: board.name, tile: tile.label, topic, by, address: request.remoteAddress };
        log.add({ ...record, payload });
        services.log.info(record, 'command sent');
        // At QoS 0 no broker keeps it for a device that is away.
        const init = { qos: 0, expiresAt: steadyNow() + EXPIRY_MS } as const;
        expiries.put('latest', init.expiresAt).catch(ignore);
        await broker.publish(new Message({ subject: topic, payload: Buffer.from(payload), ...init }));
        return { json: { sent: true } };
      },
    }),
    validated({
      method: 'GET',
      path: `${ADMIN}/commands`,
      access: 'admin',
      summary: 'The latest commands that control tiles have sent, newest first.',
      schemas: schemas('readCommands'),
      handle: async ({ query }) => ({ json: { commands: await log.latest(query.limit) } }),
    }),
  ];
}
