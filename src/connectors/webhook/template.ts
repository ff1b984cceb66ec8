// The {placeholders} of a webhook's URL, headers, body and tags.
import { stringifyJson } from '../../core/json.ts';
import type { Message } from '../../core/message.ts';
import { compileField } from '../../match/conditions.ts';
import { parsePath } from '../../match/path.ts';
import { isWildcard } from '../../pipeline/address.ts';

/** Any other brace is text, so that a body may hold JSON. */
const PLACEHOLDER = /\{(\$[^{}]*|#|\+\d+|[A-Za-z][\w.-]*)\}/;

/** `levels` is the address that `levelsAddress` asked the route for. */
export type Fill<Value> = (message: Message, levels: string) => Value;

const FACTS = new Map<string, Fill<unknown>>([
  ['subject', ({ subject }) => subject],
  ['id', ({ id }) => id],
  ['ts', ({ receivedAt }) => receivedAt],
  ['time', ({ receivedAt }) => new Date(receivedAt).toISOString()],
]);

/** Text at the even places, and the names of placeholders between. */
export const piecesOf = (template: string): string[] => template.split(PLACEHOLDER);

export const namesIn = (template: string): string[] => piecesOf(template).filter((_, index) => index % 2 === 1);

export function textsIn(value: unknown): string[] {
  if (typeof value === 'string') return [value];
  return typeof value === 'object' && value !== null ? Object.values(value).flatMap(textsIn) : [];
}

export function templateProblem(template: string): string | undefined {
  for (const name of namesIn(template)) {
    if (FACTS.has(name) || isWildcard(name) || name.startsWith('header.') || parsePath(name)) continue;
    return name.startsWith('$')
      ? 'expected a payload field such as {$.a.b} or {$.a[0]}'
      : `{${name}} is no placeholder; write {$.${name}} for a payload field, or {header.${name}} for a header`;
  }
  return undefined;
}

/** Only a route knows what its wildcards matched. It passes that on as the address, such as `+1=hall/#=a/b`. */
export function levelsAddress(templates: unknown): string {
  const names = [...new Set(textsIn(templates).flatMap(namesIn).filter(isWildcard))].sort().reverse();
  return names.map((name) => `${name}={${name}}`).join('/');
}

/** The value is undefined if the message lacks it. */
export function compilePlaceholder(name: string): Fill<unknown> {
  if (!isWildcard(name)) return FACTS.get(name) ?? compileField(name);
  const level = name === '#' ? /(?:^|\/)#=(.*)/s : new RegExp(`(?:^|/)\\${name}=([^/]*)`);
  return (_message, levels) => level.exec(levels)?.[1];
}

export const textOf = (value: unknown): string =>
  typeof value === 'object' && value !== null ? stringifyJson(value) : String(value ?? '');

/** Fills the placeholders in one pass, so braces in a value stay text. */
export function compileText(template: string, encode: (text: string) => string = String): Fill<string> {
  const pieces = piecesOf(template);
  const readers = namesIn(template).map(compilePlaceholder);
  return (message, levels) =>
    readers.reduce(
      (text, read, index) => text + encode(textOf(read(message, levels))) + pieces[2 * index + 2],
      pieces[0] as string,
    );
}

/** Through a Buffer, since `encodeURIComponent` throws on half a surrogate pair. */
export const percentEncode = (text: string): string => encodeURIComponent(Buffer.from(text).toString());
