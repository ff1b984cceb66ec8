import type * as z from 'zod';
import { parsePayload } from '../core/json.ts';
import { type Endpoint, HttpError, type LazySchemas, type Reply, type Request, type Schemas } from './endpoint.ts';

type Parsed<Schema> = Schema extends z.ZodType ? z.output<Schema> : undefined;

export interface Input<Own extends Schemas> {
  query: Parsed<Own['query']>;
  body: Parsed<Own['body']>;
}

export interface ValidatedEndpoint<Own extends Schemas> extends Omit<Endpoint, 'schemas' | 'handle'> {
  readonly schemas: LazySchemas<Own>;
  handle(input: Input<Own>, request: Request): Reply | Promise<Reply>;
}

const EXPECTED: Readonly<Record<string, string>> = {
  string: 'a string',
  number: 'a number',
  int: 'a whole number',
  boolean: 'true or false',
  array: 'a list',
  object: 'a JSON object',
  record: 'a JSON object',
};

function plainMessage(issue: z.core.$ZodRawIssue): string | undefined {
  if (issue.code === 'unrecognized_keys') {
    const known = Object.keys((issue.inst as z.ZodObject).shape).join(', ');
    return `unknown field ${JSON.stringify(issue.keys[0])}; expected ${known}`;
  }
  if (issue.code !== 'invalid_type') return undefined;
  return issue.input === undefined ? 'is required' : `must be ${EXPECTED[issue.expected] ?? issue.expected}`;
}

function parse(schema: z.ZodType, value: unknown): unknown {
  const { data, error } = schema.safeParse(value, { error: plainMessage });
  // A misspelt field is the cause of a missing one.
  const issue = error?.issues.find(({ code }) => code === 'unrecognized_keys') ?? error?.issues[0];
  if (!issue) return data;
  const place = issue.path.join('.');
  if (/^(is|must) /.test(issue.message)) throw new HttpError(400, `${place || 'the body'} ${issue.message}`);
  throw new HttpError(400, place ? `${place}: ${issue.message}` : issue.message);
}

/** An endpoint whose schemas both check its input and describe it. A request that does not fit them gets 400. */
export function validated<Own extends Schemas>(endpoint: ValidatedEndpoint<Own>): Endpoint {
  return {
    ...endpoint,
    async handle(request) {
      const { query, body } = await endpoint.schemas.load();
      // The access rules have dealt with `token`.
      const parameters = Object.fromEntries([...request.query].filter(([name]) => name !== 'token'));
      const json = (): unknown => (request.body.length === 0 ? {} : (parsePayload(request.body) ?? null));
      const input = {
        query: query && parse(query, parameters),
        body: typeof body === 'object' ? parse(body, json()) : undefined,
      };
      return endpoint.handle(input as Input<Own>, request);
    },
  };
}

/** Picks endpoints' schemas by name from a module that is loaded when one is first needed. */
export function schemasIn<Module>(
  load: () => Promise<Module>,
): <Name extends keyof Module>(name: Name) => LazySchemas<Module[Name]> {
  return (name) => ({ load: async () => (await load())[name] });
}
