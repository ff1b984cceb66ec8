import type { Gateway } from '../../app/gateway.ts';
import { ADMIN } from '../../http/api-paths.ts';
import { type Endpoint, HttpError } from '../../http/endpoint.ts';
import { member } from '../../match/path.ts';

/** The config is shown with its secrets masked, and an installed box made its stream's key itself. */
export function streamKeyEndpoint(gateway: Gateway): Endpoint {
  return {
    method: 'GET',
    path: `${ADMIN}/streams/{id}/key`,
    access: 'admin',
    summary: "A stream's api_key, for a page that reads it.",
    handle({ params: { id } }) {
      const sender = gateway.config?.senders.find((one) => one.id === id && one.transport === 'http');
      if (!sender) throw new HttpError(404, 'there is no such stream');
      return { json: { key: member(sender.options, 'api_key') } };
    },
  };
}
