import type { Gateway } from '../../app/gateway.ts';
import type { Operation } from '../../app/health.ts';
import { describeError } from '../../core/errors.ts';
import { Message, type MessageInit } from '../../core/message.ts';
import { ADMIN, download } from '../../http/api-paths.ts';
import { type Endpoint, HttpError, type Reply, type Request } from '../../http/endpoint.ts';
import { jsonFields, textField, textMapField } from '../../http/request-body.ts';
import { configEndpoints } from './config-endpoints.ts';
import { dlqEndpoints } from './dlq-endpoints.ts';
import { status, topology } from './status.ts';

const MAX_MESSAGE_BYTES = 1 << 20;

function messageIn(request: Request): MessageInit {
  const fields = jsonFields(request, ['subject', 'payload', 'headers']);
  const subject = textField(fields, 'subject');
  if (!subject) throw new HttpError(400, 'subject is required');
  return {
    subject,
    payload: Buffer.from(textField(fields, 'payload') ?? ''),
    headers: textMapField(fields, 'headers'),
  };
}

async function inject(gateway: Gateway, request: Request): Promise<Reply> {
  const { id = '' } = request.params;
  if (!gateway.routes().some((route) => route.id === id)) throw new HttpError(404, `there is no route ${id}`);
  const message = new Message(messageIn(request));
  await gateway.inject(id, message);
  return { json: { id: message.id } };
}

function backupEndpoint({ gateway, updates }: Operation): Endpoint {
  let copying = false;
  return {
    method: 'GET',
    path: `${ADMIN}/backup`,
    access: 'admin',
    summary: 'The config, keys, logins and stored messages as one file, for `edgebridge restore`.',
    async handle() {
      const { createBackup, snapshotStore } = await import('../../app/backup/create.ts');
      const { backupName } = await import('../../app/backup/format.ts');
      if (copying) throw new HttpError(409, 'another backup is being made');
      copying = true;
      try {
        const source = { configFile: updates.state().file, config: updates.running, stateDir: gateway.store.directory };
        const body = await createBackup(source, await snapshotStore(gateway.store));
        return download(backupName(gateway.config?.bridge.id ?? ''), 'application/octet-stream', body);
      } catch (error) {
        throw new HttpError(503, `cannot make a backup: ${describeError(error)}`);
      } finally {
        copying = false;
      }
    },
  };
}

export function adminEndpoints(operation: Operation): Endpoint[] {
  const { gateway } = operation;
  const statusAt = (path: string, summary: string): Endpoint => ({
    method: 'GET',
    path: ADMIN + path,
    access: 'admin',
    summary,
    handle: async () => ({ json: await status(operation) }),
  });
  return [
    statusAt('/status', 'Health, config, listeners, stores, streams, parts and routes.'),
    statusAt('/bridge', "GoBridge's name for the status."),
    {
      method: 'GET',
      path: `${ADMIN}/routes`,
      access: 'admin',
      summary: 'The routes, with their bindings and counters.',
      handle: () => ({ json: { routes: topology(gateway).routes } }),
    },
    {
      method: 'POST',
      path: `${ADMIN}/routes/{id}/inject`,
      access: 'admin',
      summary: 'Hands {subject, payload, headers} to a route, and answers once it is delivered or stored.',
      maxBodyBytes: MAX_MESSAGE_BYTES,
      handle: (request) => inject(gateway, request),
    },
    {
      method: 'POST',
      path: `${ADMIN}/explain`,
      access: 'admin',
      summary: 'Which rules and senders would take {subject, payload, headers} as an MQTT message. Sends nothing.',
      maxBodyBytes: MAX_MESSAGE_BYTES,
      handle: (request) => ({ json: { routes: gateway.explain(new Message({ ...messageIn(request), qos: 1 })) } }),
    },
    {
      method: 'GET',
      path: `${ADMIN}/system`,
      access: 'admin',
      summary: 'Versions, addresses, memory, disk, clock and temperature.',
      async handle() {
        const { systemFacts } = await import('./system-facts.ts');
        return { json: await systemFacts(gateway.store.directory, gateway.http.engine ?? '') };
      },
    },
    backupEndpoint(operation),
    ...configEndpoints(operation.updates),
    ...dlqEndpoints(gateway),
  ];
}
