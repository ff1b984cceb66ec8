import { describeError, OperatorError } from '../../core/errors.ts';
import { Message } from '../../core/message.ts';
import { ADMIN, download } from '../../http/api-paths.ts';
import { type Endpoint, HttpError } from '../../http/endpoint.ts';
import { validated } from '../../http/validated.ts';
import { recentLog } from '../../platform/log.ts';
import { type AdminServices, schemas } from './context.ts';
import { status, topology } from './status.ts';

const MAX_MESSAGE_BYTES = 1 << 20;
const DISMISSED: readonly string[] = ['outbox_overflow', 'receiver_removed'];

function backupEndpoint({ backup }: AdminServices): Endpoint {
  let copying = false;
  return {
    method: 'GET',
    path: `${ADMIN}/backup`,
    access: 'admin',
    summary: 'The config, keys, logins, stored messages and history as one file, for `edgebridge restore`.',
    schemas: schemas('backup'),
    query: { history: '`false` leaves history out.' },
    async handle({ query }) {
      if (copying) throw new HttpError(409, 'another backup is being made');
      copying = true;
      try {
        const { fileName, body } = await backup({ history: query.get('history') !== 'false' });
        return download(fileName, 'application/octet-stream', body);
      } catch (error) {
        throw new HttpError(503, `cannot make a backup: ${describeError(error)}`);
      } finally {
        copying = false;
      }
    },
  };
}

export function adminEndpoints(services: AdminServices): Endpoint[] {
  const { pipeline, store, http } = services;
  const statusAt = (path: string, summary: string): Endpoint => ({
    method: 'GET',
    path: ADMIN + path,
    access: 'admin',
    summary,
    schemas: schemas('status'),
    handle: () => ({ json: status(services) }),
  });
  return [
    statusAt('/status', 'Health, config, listeners, stores, streams, parts and routes.'),
    statusAt('/bridge', "GoBridge's name for the status."),
    {
      method: 'GET',
      path: `${ADMIN}/routes`,
      access: 'admin',
      summary: 'The routes, with their bindings and counters.',
      schemas: schemas('routes'),
      handle: () => ({ json: { routes: topology(services).routes } }),
    },
    validated({
      method: 'POST',
      path: `${ADMIN}/routes/{id}/inject`,
      access: 'admin',
      summary: 'Hands a message to a route, and answers once it is delivered or stored.',
      schemas: schemas('inject'),
      maxBodyBytes: MAX_MESSAGE_BYTES,
      async handle({ body }, { params: { id = '' } }) {
        if (!pipeline.routes().some((route) => route.id === id)) throw new HttpError(404, `there is no route ${id}`);
        const message = new Message(body);
        await pipeline.inject(id, message);
        return { json: { id: message.id } };
      },
    }),
    validated({
      method: 'POST',
      path: `${ADMIN}/explain`,
      access: 'admin',
      summary: 'Where this message would go, and what each step makes of it. Sends nothing.',
      schemas: schemas('explain'),
      maxBodyBytes: MAX_MESSAGE_BYTES,
      handle({ body: { encoding, from, ...init } }) {
        const payload = encoding ? Buffer.from(String(init.payload), encoding) : init.payload;
        try {
          return { json: { routes: pipeline.explain(new Message({ ...init, payload, qos: 1 }), from) } };
        } catch (error) {
          throw error instanceof OperatorError ? new HttpError(400, error.message) : error;
        }
      },
    }),
    validated({
      method: 'POST',
      path: `${ADMIN}/delivery/dismiss`,
      access: 'admin',
      summary: 'Clears the health causes outbox_overflow and receiver_removed, and the counts of what did not fit.',
      schemas: schemas('dismiss'),
      async handle({ body: { seen } }) {
        const cleared = services.monitor.health().causes.filter(({ code }) => DISMISSED.includes(code));
        const unseen = seen && cleared.find(({ message }) => !seen.includes(message));
        if (unseen) throw new HttpError(409, `nothing was dismissed, since this is new: ${unseen.message}`);
        await pipeline.dismiss();
        return { json: services.monitor.health() };
      },
    }),
    {
      method: 'GET',
      path: `${ADMIN}/system`,
      access: 'admin',
      summary: 'Versions, addresses, memory, disk, clock and temperature.',
      schemas: schemas('system'),
      async handle() {
        const { systemFacts } = await import('./system-facts.ts');
        return { json: await systemFacts(store.directory, http.engine ?? '') };
      },
    },
    {
      method: 'GET',
      path: `${ADMIN}/log`,
      access: 'admin',
      summary: 'The latest 200 warnings and 200 other lines of the log since the start, oldest first.',
      schemas: schemas('log'),
      handle: () => ({ json: { lines: recentLog.lines() } }),
    },
    backupEndpoint(services),
  ];
}
