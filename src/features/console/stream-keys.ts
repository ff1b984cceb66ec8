import { ADMIN } from '../../http/api-paths.ts';
import { type Endpoint, HttpError } from '../../http/endpoint.ts';
import type { Streams } from '../../stream/streams.ts';

/** The config is shown with its secrets masked, and an installed box made its stream's key itself. */
export function streamKeyEndpoint(streams: Streams): Endpoint {
  return {
    method: 'GET',
    path: `${ADMIN}/streams/{id}/key`,
    access: 'admin',
    summary: "A stream's api_key, for a page that reads it.",
    handle({ params: { id = '' } }) {
      const { access } = streams.settingsOf(id) ?? {};
      if (typeof access !== 'object') throw new HttpError(404, 'there is no such stream');
      return { json: { key: access.key } };
    },
  };
}
