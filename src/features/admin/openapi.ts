import * as z from 'zod';
import type { Access, Endpoint } from '../../http/endpoint.ts';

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

function toJson(schema: z.ZodType, io: 'input' | 'output'): z.core.JSONSchema.JSONSchema {
  const { $schema: _, ...json } = z.toJSONSchema(schema, { io });
  return json;
}

function contentOf(body: z.ZodType | string, io: 'input' | 'output'): object {
  return typeof body === 'string' ? { [body]: {} } : { 'application/json': { schema: toJson(body, io) } };
}

function parametersOf(query: z.ZodObject): object[] {
  const { properties = {}, required = [] } = toJson(query, 'input');
  return Object.entries(properties).map(([name, property]) => {
    const { description, ...schema } = property as z.core.JSONSchema.JSONSchema;
    return { name, in: 'query', required: required.includes(name), description, schema };
  });
}

async function operation({ method, path, access, summary, query = {}, schemas }: Endpoint): Promise<object> {
  const schema = { type: 'string' };
  const { description, security } = describeAccess(access);
  const own = (await schemas?.load()) ?? { body: method === 'POST' || method === 'PUT' ? '*/*' : undefined };
  const content = contentOf(own.reply ?? '*/*', 'output');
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
      ...(own.query ? parametersOf(own.query) : []),
    ],
    requestBody: own.body && { content: contentOf(own.body, 'input') },
    responses: {
      '2XX': { description: 'Done.', content },
      ...(own.verdict && { 503: { description: 'Not so.', content } }),
      default: ERROR,
    },
  };
}

/** An OpenAPI 3.1 description of the paths that are being served. */
export async function describeApi(endpoints: Iterable<Endpoint>, version: string): Promise<object> {
  const paths: Record<string, Record<string, object>> = {};
  for (const endpoint of endpoints) {
    paths[endpoint.path] = { ...paths[endpoint.path], [endpoint.method.toLowerCase()]: await operation(endpoint) };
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
