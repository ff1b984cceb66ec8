import { parsePayload } from '../core/json.ts';
import { HttpError, type Request } from './endpoint.ts';

export type Fields = Readonly<Record<string, unknown>>;

/** A misspelt field is an error: left out of a filter, it would select more than was meant. */
export function onlyKnown(fields: Fields, known: readonly string[]): Fields {
  const unknown = Object.keys(fields).find((name) => !known.includes(name));
  if (unknown === undefined) return fields;
  throw new HttpError(400, `unknown field ${JSON.stringify(unknown)}; expected ${known.join(', ')}`);
}

function isObject(value: unknown): value is Fields {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

/** An empty body has no fields. */
export function jsonFields({ body }: Request, known: readonly string[]): Fields {
  const value = body.length === 0 ? {} : parsePayload(body);
  if (isObject(value)) return onlyKnown(value, known);
  throw new HttpError(400, 'the body must be a JSON object');
}

export function textField(fields: Fields, name: string): string | undefined {
  const value = fields[name];
  if (value === undefined || typeof value === 'string') return value;
  throw new HttpError(400, `${name} must be a string`);
}

export function textMapField(fields: Fields, name: string): Record<string, string> | undefined {
  const value = fields[name];
  if (value === undefined) return undefined;
  if (isObject(value) && Object.values(value).every((item) => typeof item === 'string')) {
    return value as Record<string, string>;
  }
  throw new HttpError(400, `${name} must be an object of strings`);
}
