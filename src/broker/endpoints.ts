import { OperatorError } from '../core/errors.ts';
import { type Endpoint, HttpError, type Reply, type Request } from '../http/endpoint.ts';
import type { EmbeddedBroker } from './embedded-broker.ts';
import { localUserAdmin, NoSuchUserError } from './logins/user-admin.ts';
import { UserExistsError } from './logins/users.ts';

const ROOT = '/api/v1/admin/broker';
const LARGEST_PASSWORD_FILE = 4 * 1024 * 1024;
const RULE_FIELDS = ['publish', 'subscribe', 'replace'];

/** A misspelt `publish` would otherwise grant every topic. */
function bodyOf<Body>({ body }: Request, fields: string[]): Body {
  let value: unknown;
  try {
    value = JSON.parse(new TextDecoder().decode(body));
  } catch {
    throw new HttpError(400, 'the body is not JSON');
  }
  if (typeof value !== 'object' || !value) throw new HttpError(400, 'the body must be a JSON object');
  const unknown = Object.keys(value).find((field) => !fields.includes(field));
  if (unknown !== undefined) throw new HttpError(400, `unknown field "${unknown}": expected ${fields.join(', ')}`);
  return value as Body;
}

function endpoint(method: Endpoint['method'], path: string, summary: string, handle: Endpoint['handle']): Endpoint {
  const guarded = async (request: Request): Promise<Reply> => {
    try {
      return await handle(request);
    } catch (error) {
      if (!(error instanceof OperatorError)) throw error;
      if (error instanceof NoSuchUserError) throw new HttpError(404, error.message);
      throw new HttpError(error instanceof UserExistsError ? 409 : 400, error.message);
    }
  };
  return { method, path: ROOT + path, access: 'admin', summary, handle: guarded };
}

export function brokerEndpoints(broker: EmbeddedBroker): Endpoint[] {
  const { users, gate, exchange } = broker;
  const admin = localUserAdmin(users, () => broker.addresses);
  const add = async (request: Request): Promise<Reply> => ({
    status: 201,
    json: await admin.add(bodyOf(request, ['name', 'password', ...RULE_FIELDS])),
  });
  const importFile = async (request: Request): Promise<Reply> => ({
    json: await admin.import(bodyOf(request, ['text', ...RULE_FIELDS])),
  });
  return [
    endpoint('GET', '/users', "The broker's logins.", async () => ({ json: await admin.list() })),
    endpoint('POST', '/users', 'Adds a login: {name, password?, publish?, subscribe?, replace?}.', add),
    {
      ...endpoint('POST', '/users/import', 'Imports a mosquitto_passwd file, given as {text}.', importFile),
      maxBodyBytes: LARGEST_PASSWORD_FILE,
    },
    endpoint('DELETE', '/users/{name}', 'Removes a login, with its connections and sessions.', async ({ params }) => ({
      json: await admin.remove(params.name ?? ''),
    })),
    endpoint('GET', '/devices', 'The connected clients.', () => ({ json: { devices: gate.devices() } })),
    endpoint('GET', '/refusals', 'Who was refused and why, newest first.', () => ({
      json: { refusals: gate.refusals.list() },
    })),
    endpoint('GET', '/sessions', 'The persistent sessions and their backlogs.', () => ({
      json: { sessions: exchange.sessions.list() },
    })),
    endpoint(
      'DELETE',
      '/sessions/{client_id}',
      'Disconnects an MQTT client and discards its session.',
      async ({ params }) => {
        const id = params.client_id ?? '';
        if (!(await broker.removeSession(id))) throw new HttpError(404, `there is no session ${id}`);
        return { json: { removed: id } };
      },
    ),
  ];
}
