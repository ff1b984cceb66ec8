import { closest, distance } from 'fastest-levenshtein';
import type * as z from 'zod';
import type { Path } from '../connectors/spec.ts';
import { describeError } from '../core/errors.ts';
import { alternatives, elementOf, keysAt, shapeOf } from './schema-walk.ts';
import { fillPlaceholders, hasPlaceholder } from './secrets.ts';
import { formatPath, type Source } from './source.ts';
import { Unquoted } from './unquoted.ts';

const MAX_LIST_ENTRIES = 10_000;

/** Keys that are judged and then dropped, by their dotted path with no list positions. */
export type UnusedKeys = Readonly<Record<string, z.ZodType>>;

const EXPECTED: Readonly<Record<string, string>> = {
  object: 'a mapping (key: value lines)',
  record: 'a mapping (key: value lines)',
  array: 'a list',
  string: 'text',
  number: 'a number',
  int: 'a whole number',
  boolean: 'true or false',
};

/** YAML 1.1's spellings, which many editors and habits still produce. */
const BOOLEANS: Readonly<Record<string, boolean>> = {
  true: true,
  yes: true,
  on: true,
  false: false,
  no: false,
  off: false,
};

export const isMapping = (value: unknown): value is Record<string, unknown> =>
  typeof value === 'object' && value !== null && !Array.isArray(value) && !(value instanceof Unquoted);

/** A key of an entry that has not been validated yet, in any letter case. */
export function peek(entry: unknown, key: string): unknown {
  return isMapping(entry) ? Object.entries(entry).find(([name]) => name.toLowerCase() === key)?.[1] : undefined;
}

export function peekText(entry: unknown, key: string): string | undefined {
  const value = peek(entry, key);
  return typeof value === 'string' || value instanceof Unquoted ? String(value) : undefined;
}

/** `; did you mean "x"?` for a near miss, or nothing. */
export function suggestion(word: string, known: readonly string[]): string {
  if (known.length === 0 || word.length > 200) return '';
  const nearest = closest(word.toLowerCase(), known);
  const near = distance(word.toLowerCase(), nearest) <= Math.max(2, word.length / 3);
  return near ? `; did you mean "${nearest}"?` : '';
}

/** Values are never quoted back: any of them may be a secret. */
function plainMessage(issue: z.core.$ZodRawIssue): string | undefined {
  if (issue.input === undefined) return 'this key is required';
  if (issue.code === 'invalid_type')
    return `${issue.input === null ? 'this key has no value; ' : ''}expected ${EXPECTED[issue.expected] ?? issue.expected}`;
  if (issue.code === 'invalid_value') {
    const words = issue.values.map(String);
    return `expected ${words.length > 1 ? 'one of ' : ''}${words.join(', ')}${words.length > 2 ? suggestion(String(issue.input), words) : ''}`;
  }
  if (issue.code !== 'too_small' && issue.code !== 'too_big') return undefined;
  const bound =
    issue.code === 'too_small'
      ? `${issue.inclusive ? 'at least' : 'above'} ${issue.minimum}`
      : `${issue.inclusive ? 'at most' : 'below'} ${issue.maximum}`;
  if (issue.origin === 'array') return `the number of entries must be ${bound}`;
  return issue.origin === 'string' ? `the length must be ${bound}` : `must be ${bound}`;
}

/** Parses parts of a Source against schemas, and reports each mistake at its place. */
export class Reader {
  readonly source: Source;
  readonly #secretsDirectory: string | undefined;
  /** Places whose text holds a secret that was not read, and so cannot be judged. */
  readonly #unread = new Set<string>();

  /** With no directory, no secret is read. */
  constructor(source: Source, secretsDirectory: string | undefined) {
    this.source = source;
    this.#secretsDirectory = secretsDirectory;
  }

  /** Whether a value at or below this path was left unread. */
  hasUnread(path: Path): boolean {
    const prefix = formatPath(path);
    return [...this.#unread].some((place) => place === prefix || place.startsWith(`${prefix}.`));
  }

  get hasUnreadPort(): boolean {
    return [...this.#unread].some((place) => /^(http|broker)\.\w*(listen|addr)$/.test(place));
  }

  /** Undefined if the value is wrong, or cannot be made whole without a secret. */
  parse<T>(schema: z.ZodType<T>, value: unknown, path: Path, unused: UnusedKeys = {}): T | undefined {
    let used = value;
    for (const [key, judge] of Object.entries(unused))
      used = this.#drop(used, path, key.toLowerCase().split('.'), judge);
    const input = this.#conform(schema, used, path);
    const result = schema.safeParse(input, { error: plainMessage });
    if (result.success) return result.data;
    for (const issue of result.error.issues) this.#report(schema, issue, path);
    return this.hasUnread(path) ? schema.safeParse(this.#withoutUnread(input, path)).data : undefined;
  }

  /** The entries of a top-level list, not yet judged. */
  list(name: string): unknown[] {
    const items = peek(this.source.value, name) ?? [];
    if (Array.isArray(items) && items.length <= MAX_LIST_ENTRIES) return items;
    this.source.report(
      [name],
      Array.isArray(items) ? `at most ${MAX_LIST_ENTRIES} entries` : 'expected a list (lines that start with -)',
    );
    return [];
  }

  /** A section that is wrong stands in with its defaults, so that the rest of the file can still be judged. */
  section<T>(name: string, schema: z.ZodType<T>, unused?: UnusedKeys): T {
    const written = peek(this.source.value, name);
    return this.parse(schema, written, [name], unused) ?? schema.parse(written === undefined ? undefined : {});
  }

  #drop(value: unknown, path: Path, steps: readonly string[], judge: z.ZodType): unknown {
    if (Array.isArray(value)) return value.map((item, index) => this.#drop(item, [...path, index], steps, judge));
    if (!isMapping(value)) return value;
    const entries = Object.entries(value).flatMap(([key, child]) => {
      if (key.toLowerCase() !== steps[0]) return [[key, child]];
      if (steps.length > 1) return [[key, this.#drop(child, [...path, key], steps.slice(1), judge)]];
      this.parse(judge, child, [...path, key]);
      return [];
    });
    return Object.fromEntries(entries);
  }

  /** Leaves out the keys that hold an unread secret, so that their defaults stand in. */
  #withoutUnread(value: unknown, path: Path): unknown {
    if (!isMapping(value)) return value;
    const known = Object.entries(value).filter(([key]) => !this.#unread.has(formatPath([...path, key])));
    return Object.fromEntries(known.map(([key, child]) => [key, this.#withoutUnread(child, [...path, key])]));
  }

  #report(schema: z.ZodType, issue: z.core.$ZodIssue, base: Path): void {
    const relative = issue.path as Path;
    const path = [...base, ...relative];
    if (issue.code === 'unrecognized_keys') {
      for (const key of issue.keys)
        this.source.report([...path, key], `unknown key${suggestion(key, keysAt(schema, relative))}`, 'key');
    } else if (!this.#unread.has(formatPath(path))) {
      this.source.report(path, issue.message);
    }
  }

  /** Reads a value as its author meant it: any letter case in keys, `password: 1234`, a section left empty. */
  #conform(schema: z.core.$ZodType | undefined, value: unknown, path: Path): unknown {
    const schemas = alternatives(schema);
    const accepts = (type: string): boolean => schemas.some((candidate) => candidate._zod.def.type === type);
    if (Array.isArray(value))
      return value.map((item, index) => this.#conform(elementOf(schemas), item, [...path, index]));
    if (isMapping(value)) return this.#conformMapping(schemas, value, path);
    if (typeof value === 'string') {
      const text = this.#fill(value, path);
      if (accepts('string')) return text;
      if (accepts('boolean')) return BOOLEANS[text.toLowerCase()] ?? text;
      return accepts('number') && /^-?\d+(\.\d+)?$/.test(text) ? Number(text) : text;
    }
    if (value === null) return accepts('object') ? {} : accepts('array') ? [] : value;
    if (!(value instanceof Unquoted)) return value;
    return accepts('string') && !accepts(typeof value.value) ? value.text : value.value;
  }

  #conformMapping(schemas: z.core.$ZodType[], mapping: Record<string, unknown>, path: Path): object {
    const shape = shapeOf(schemas);
    const entries = Object.entries(mapping).map(([written, child]) => {
      const lower = written.toLowerCase();
      const key = !shape.has(written) && shape.has(lower) && !Object.hasOwn(mapping, lower) ? lower : written;
      return [key, this.#conform(shape.get(key) ?? elementOf(schemas), child, [...path, key])];
    });
    return Object.fromEntries(entries);
  }

  #fill(text: string, path: Path): string {
    if (!text.includes('${')) return text;
    if (this.#secretsDirectory !== undefined || !hasPlaceholder(text)) {
      try {
        return fillPlaceholders(text, this.#secretsDirectory ?? '');
      } catch (error) {
        this.source.report(path, describeError(error));
      }
    }
    this.#unread.add(formatPath(path));
    return text;
  }
}
