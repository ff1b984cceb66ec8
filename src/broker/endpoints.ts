import { OperatorError } from '../core/errors.ts';
import { ADMIN } from '../http/api-paths.ts';
import { type Endpoint, HttpError, type Reply } from '../http/endpoint.ts';
import { schemasIn, validated } from '../http/validated.ts';
import type { Gate } from './gate.ts';
import { USERS_PATH, type UserAdmin } from './logins/user-admin.ts';
import { NoSuchUserError, UserConflictError } from './logins/users.ts';
import type { SessionView } from './shapes.ts';

const ROOT = `${ADMIN}/broker`;
const LARGEST_IMPORT = 8 * 1024 * 1024;
const LARGEST_USER = 1024 * 1024;

const schemas = schemasIn(() => import('./shapes.ts'));

export interface BrokerAdmin {
  readonly users: UserAdmin;
  readonly gate: Gate;
  sessions(): SessionView[];
  /** False if there is no such session. */
  removeSession(clientId: string): Promise<boolean>;
}

async function replyWith(work: Promise<unknown>, status = 200): Promise<Reply> {
  try {
    return { status, json: await work };
  } catch (error) {
    if (!(error instanceof OperatorError)) throw error;
    if (error instanceof NoSuchUserError) throw new HttpError(404, error.message);
    throw new HttpError(error instanceof UserConflictError ? 409 : 400, error.message);
  }
}

function userEndpoints(users: UserAdmin): Endpoint[] {
  return [
    {
      method: 'GET',
      path: USERS_PATH,
      access: 'admin',
      summary: "The broker's logins.",
      schemas: schemas('listUsers'),
      handle: () => replyWith(users.list()),
    },
    validated({
      method: 'POST',
      path: USERS_PATH,
      access: 'admin',
      summary: 'Adds a login.',
      schemas: schemas('addUser'),
      maxBodyBytes: LARGEST_USER,
      handle: ({ body }) => replyWith(users.add(body), 201),
    }),
    validated({
      method: 'POST',
      path: `${USERS_PATH}/import`,
      access: 'admin',
      summary: "Imports Mosquitto's password file, its ACL file, or both.",
      schemas: schemas('importUsers'),
      maxBodyBytes: LARGEST_IMPORT,
      handle: ({ body }) => replyWith(users.import(body)),
    }),
    validated({
      method: 'PUT',
      path: `${USERS_PATH}/{name}`,
      access: 'admin',
      summary: "Changes a login's topics or password. A new password disconnects its clients.",
      schemas: schemas('changeUser'),
      maxBodyBytes: LARGEST_USER,
      handle: ({ body }, { params }) => replyWith(users.change(params.name ?? '', body)),
    }),
    validated({
      method: 'DELETE',
      path: `${USERS_PATH}/{name}`,
      access: 'admin',
      summary: 'Removes a login, with its connections and sessions.',
      schemas: schemas('removeUser'),
      handle: ({ query }, { params }) => replyWith(users.remove(params.name ?? '', query.version)),
    }),
  ];
}

export function brokerEndpoints({ users, gate, sessions, removeSession }: BrokerAdmin): Endpoint[] {
  return [
    ...userEndpoints(users),
    {
      method: 'GET',
      path: `${ROOT}/devices`,
      access: 'admin',
      summary: 'The connected clients.',
      schemas: schemas('listDevices'),
      handle: () => ({ json: { devices: gate.devices() } }),
    },
    {
      method: 'GET',
      path: `${ROOT}/refusals`,
      access: 'admin',
      summary: 'Who was refused and why, newest first.',
      schemas: schemas('listRefusals'),
      handle: () => ({ json: { refusals: gate.refusals.list() } }),
    },
    {
      method: 'GET',
      path: `${ROOT}/sessions`,
      access: 'admin',
      summary: 'The persistent sessions and their backlogs.',
      schemas: schemas('listSessions'),
      handle: () => ({ json: { sessions: sessions() } }),
    },
    validated({
      method: 'DELETE',
      path: `${ROOT}/sessions/{client_id}`,
      access: 'admin',
      summary: 'Disconnects an MQTT client and discards its session.',
      schemas: schemas('removeSession'),
      async handle({ query }, { params }) {
        const id = params.client_id ?? '';
        if (query.if_away && sessions().some(({ client_id, connected }) => client_id === id && connected))
          throw new HttpError(409, `${id} has come back meanwhile, so its session is kept`);
        if (!(await removeSession(id))) throw new HttpError(404, `there is no session ${id}`);
        return { json: { removed: id } };
      },
    }),
  ];
}
