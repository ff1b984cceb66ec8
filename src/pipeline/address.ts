import { RejectedError } from '../core/errors.ts';
import type { Message } from '../core/message.ts';
import { parsePath, valueAt } from '../match/path.ts';
import { matchesTopic } from '../match/topic.ts';
import { isScalar, payloadValue } from '../match/values.ts';

const PLACEHOLDER = /\{([^{}]+)\}/;
const NTH_PLUS = /^\+([1-9]\d*)$/;
/** What would add a level, make a wildcard or upset a broker, and the escape character itself. */
const NOT_TEXT_IN_A_LEVEL = /^\$|[/+#%\p{Cc}\p{Noncharacter_Code_Point}]/gu;

/** `a/#` also matches `a`. Then `b/{#}` is `b`, and not `b/`. No topic holds a NUL. */
const NO_LEVELS = '\0';

/** Undefined if the message lacks it. */
type Placeholder = (message: Message) => string | undefined;

export function placeholdersOf(template: string): string[] {
  return template.split(PLACEHOLDER).filter((_, index) => index % 2 === 1);
}

/** The template with each placeholder replaced. */
export function mapPlaceholders(template: string, replace: (name: string) => string): string {
  return template
    .split(PLACEHOLDER)
    .map((piece, index) => (index % 2 === 1 ? replace(piece) : piece))
    .join('');
}

export const isPayloadField = (name: string): boolean => /^\$($|[.[])/.test(name);
export const isWildcard = (name: string): boolean => name === '#' || NTH_PLUS.test(name);

/** The level of a filter that `#` or `+N` stands for, or -1. */
export function wildcardLevel(name: string, filter: string): number {
  const levels = filter.split('/');
  if (name === '#') return levels.indexOf('#');
  return levels.flatMap((level, index) => (level === '+' ? [index] : []))[Number(name.slice(1)) - 1] ?? -1;
}

/** The first of the filters that matches the subject or, since a step may have added levels, the start of it. */
function filterFor(subject: string, filters: readonly string[]): number {
  if (filters.length === 1) return 0;
  const whole = filters.findIndex((filter) => matchesTopic(filter, subject));
  return whole >= 0
    ? whole
    : filters.findIndex((filter) => !filter.endsWith('#') && matchesTopic(`${filter}/#`, subject));
}

function wildcard(name: string, filters: readonly string[]): Placeholder {
  const levels = filters.map((filter) => wildcardLevel(name, filter));
  return ({ subject }) => {
    const level = levels[filterFor(subject, filters)] ?? -1;
    if (level < 0) return undefined;
    let start = 0;
    for (let passed = 0; passed < level; passed++) {
      start = subject.indexOf('/', start) + 1;
      if (start === 0) return name === '#' ? NO_LEVELS : undefined;
    }
    const end = name === '#' ? -1 : subject.indexOf('/', start);
    return end < 0 ? subject.slice(start) : subject.slice(start, end);
  };
}

function payloadField(name: string, encode: (text: string) => string): Placeholder {
  const path = parsePath(name) ?? [];
  return (message) => {
    const value = path.length === 0 ? payloadValue(message) : valueAt(message.json(), path);
    return isScalar(value) && value !== null && value !== '' ? encode(String(value)) : undefined;
  };
}

export const asOneLevel = (text: string): string => text.replace(NOT_TEXT_IN_A_LEVEL, encodeURIComponent);

function placeholder(name: string, filters: readonly string[]): Placeholder {
  if (name === 'subject') return ({ subject }) => subject;
  if (isWildcard(name)) return wildcard(name, filters);
  if (isPayloadField(name)) return payloadField(name, asOneLevel);
  const header = name.replace(/^header\./, '');
  return (message) => message.header(header)?.toString();
}

function whatIsMissing(name: string): string {
  if (isWildcard(name)) return `a subject with a level for {${name}}`;
  return isPayloadField(name) ? `text, a number or a boolean in the payload field ${name}` : `the header "${name}"`;
}

/**
 * Fills the placeholders in one pass, so braces in a value stay text. Throws RejectedError if it cannot.
 * `filters` are those that `{#}` and `{+1}` refer to. `encode` is applied to each value, for an address such as a URL.
 */
export function compileAddress(
  template: string,
  filters: readonly string[] = [],
  encode?: (value: string) => string,
): (message: Message) => string {
  const pieces = template.split(PLACEHOLDER);
  if (pieces.length === 1) return () => template;
  const readers = pieces.map((name, index) => {
    if (index % 2 === 0) return undefined;
    return encode && isPayloadField(name) ? payloadField(name, String) : placeholder(name, filters);
  });
  return (message) => {
    let address = pieces[0] as string;
    for (let index = 1; index < pieces.length; index += 2) {
      const value = (readers[index] as Placeholder)(message);
      const after = pieces[index + 1] as string;
      if (value === undefined)
        throw new RejectedError(
          'INVALID_TOPIC',
          `the address "${template}" needs ${whatIsMissing(pieces[index] as string)}`,
        );
      if (value !== NO_LEVELS) address += (encode ? encode(value) : value) + after;
      else address = address === '' ? after.replace(/^\//, '') : address.replace(/\/$/, '') + after;
    }
    if (address === '') throw new RejectedError('INVALID_TOPIC', `the address "${template}" came out empty`);
    return address;
  };
}
