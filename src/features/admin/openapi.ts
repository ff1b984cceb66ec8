import type { Access, Endpoint } from '../../http/endpoint.ts';
import { BODIES, contentOf } from './bodies.ts';

const ERROR = { $ref: '#/components/responses/Error' };

function describeAccess(access: Access): { description: string; security: object[] } {
  const keyed = [{ apiKey: [] }, { bearer: [] }];
  if (access === 'admin') return { description: 'Needs the admin key.', security: keyed };
  if (access === 'monitor') return { description: 'Needs the monitor key or the admin key.', security: keyed };
  if (access === 'own')
    return { description: 'Needs the key of whatever it asks for.', security: [{}, ...keyed, { token: [] }] };
  if (access === 'open' || access.key === undefined) return { description: 'Needs no key.', security: [] };
  return { description: 'Needs its own key or the admin key.', security: [...keyed, { token: [] }] };
}

function operation({ method, path, access, summary, query = {} }: Endpoint): object {
  const schema = { type: 'string' };
  const { description, security } = describeAccess(access);
  // Other folders' endpoints have no schemas.
  const unknown = { takes: method === 'POST' || method === 'PUT' ? '*/*' : undefined, gives: '*/*', verdict: false };
  const { takes, gives, verdict } = BODIES[`${method} ${path}`] ?? unknown;
  const content = contentOf(gives);
  const name = method.toLowerCase() + path.replace('/api/v1', '').replace(/\W+/g, '_').replace(/_$/, '');
  return {
    // Paths that the config names, such as /a-b and /a_b, could share one.
    operationId: typeof access === 'string' ? name : undefined,
    summary,
    description,
    tags: [/^\/api\/v1\/([^/]+)\//.exec(path)?.[1] ?? 'other'],
    security,
    parameters: [
      ...[...path.matchAll(/\{(\w+)\}/g)].map(([, name]) => ({ name, in: 'path', required: true, schema })),
      ...Object.entries(query).map(([name, meaning]) => ({ name, in: 'query', description: meaning, schema })),
    ],
    requestBody: takes && { content: contentOf(takes) },
    responses: {
      '2XX': { description: 'Done.', content },
      ...(verdict && { 503: { description: 'Not so.', content } }),
      default: ERROR,
    },
  };
}

/** An OpenAPI 3.1 description of the paths that are being served. */
export function describeApi(endpoints: Iterable<Endpoint>, version: string): object {
  const paths: Record<string, Record<string, object>> = {};
  for (const endpoint of endpoints) {
    paths[endpoint.path] = { ...paths[endpoint.path], [endpoint.method.toLowerCase()]: operation(endpoint) };
  }
  const errorSchema = { type: 'object', required: ['error'], properties: { error: { type: 'string' } } };
  return {
    openapi: '3.1.0',
    info: { title: 'edgebridge', version },
    paths,
    components: {
      securitySchemes: {
        apiKey: { type: 'apiKey', in: 'header', name: 'X-API-Key' },
        bearer: { type: 'http', scheme: 'bearer' },
        token: { type: 'apiKey', in: 'query', name: 'token' },
      },
      responses: {
        Error: {
          description: 'Refused; `error` names the cause.',
          content: { 'application/json': { schema: errorSchema } },
        },
      },
    },
  };
}
