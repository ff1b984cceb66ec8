import { closest, distance } from 'fastest-levenshtein';
import * as z from 'zod';
import type { KeyPath } from '../connectors/spec.ts';
import { type Place, placeAt } from './place.ts';
import { alternatives, elementOf, keysAt, literalsOf, shapeOf } from './schema-walk.ts';
import { fillPlaceholders, placeholderSlip, type SecretsMode } from './secrets.ts';
import { formatPath, type Source } from './source.ts';
import { Unquoted } from './unquoted.ts';
import type { VariableLookup } from './variables.ts';
import { HASH_HINT, looksLikeValue } from './yaml-slips.ts';

const MAX_LIST_ENTRIES = 10_000;
const NO_BRANCH = 'this is none of the forms that the key takes';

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
  if (issue.code === 'invalid_union') return NO_BRANCH;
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

/** Of the forms that a value may take, what is wrong with the one that its author had in mind. */
function likeliest(issue: z.core.$ZodIssue): z.core.$ZodIssue[] {
  if (issue.code !== 'invalid_union' || issue.message !== NO_BRANCH) return [issue];
  const otherType = ({ code, path }: z.core.$ZodIssue): boolean => code === 'invalid_type' && path.length === 0;
  const [meant] = issue.errors.filter((issues) => !issues.some(otherType)).sort((a, b) => a.length - b.length);
  if (meant) return meant.flatMap(likeliest).map((inner) => ({ ...inner, path: [...issue.path, ...inner.path] }));
  const forms = new Set(issue.errors.flatMap(([first]) => first?.message.replace(/^.*?expected /, '') ?? []));
  return [{ ...issue, message: `expected ${[...forms].join(', or ')}` }];
}

/** Turns a value that names another part of the file into what its schema takes. Undefined: it has been reported. */
export type Resolver = (value: unknown, path: KeyPath) => unknown;

/** Parses parts of a Source against schemas, and reports each mistake at its place. */
export class Reader {
  readonly source: Source;
  /** Why each variable or file was left unread, by its name. */
  readonly unreadCauses = new Map<string, string>();
  /** By the title of the schemas that they serve. */
  readonly resolvers = new Map<string, Resolver>();
  readonly #directory: string;
  readonly #mode: SecretsMode;
  readonly #variables: VariableLookup;
  /** Places that cannot be judged: their text holds a secret that was not read, or they have been reported. */
  readonly #unread = new Set<string>();

  constructor(source: Source, directory: string, mode: SecretsMode, variables: VariableLookup) {
    this.source = source;
    this.#directory = directory;
    this.#mode = mode;
    this.#variables = variables;
  }

  /** Whether a value at or below this path was left unread. */
  hasUnread(path: KeyPath): boolean {
    const prefix = formatPath(path);
    return [...this.#unread].some((place) => place === prefix || place.startsWith(`${prefix}.`));
  }

  /** Reports a mistake below a place, unless what is there was left unread. */
  report(place: Place, below: KeyPath, message: string): void {
    const path = place.pathOf(below);
    if (!this.hasUnread(path)) this.source.report(path, place.reword(message));
  }

  get hasUnreadPort(): boolean {
    return [...this.#unread].some((place) => /^(http|broker)\.\w*(listen|addr)$/.test(place));
  }

  /** Undefined if the value is wrong, or cannot be made whole without a secret. */
  parse<T>(schema: z.ZodType<T>, value: unknown, where: KeyPath | Place, unused: UnusedKeys = {}): T | undefined {
    const place = 'pathOf' in where ? where : placeAt(where);
    let used = value;
    for (const [key, judge] of Object.entries(unused))
      used = this.#drop(used, place.pathOf([]), key.toLowerCase().split('.'), judge);
    const input = this.#conform(schema, used, place, []);
    const result = schema.safeParse(input, { error: plainMessage });
    if (result.success) return result.data;
    for (const issue of result.error.issues.flatMap(likeliest)) this.#report(schema, issue, place);
    return this.#unread.size > 0 ? schema.safeParse(this.#withoutUnread(input, place, [])).data : undefined;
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

  #drop(value: unknown, path: KeyPath, steps: readonly string[], judge: z.ZodType): unknown {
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
  #withoutUnread(value: unknown, place: Place, below: KeyPath): unknown {
    if (!isMapping(value)) return value;
    const known = Object.entries(value).filter(([key]) => !this.#unread.has(formatPath(place.pathOf([...below, key]))));
    return Object.fromEntries(known.map(([key, child]) => [key, this.#withoutUnread(child, place, [...below, key])]));
  }

  #report(schema: z.ZodType, issue: z.core.$ZodIssue, place: Place): void {
    const below = issue.path as KeyPath;
    const path = place.pathOf(below);
    if (issue.code === 'unrecognized_keys') {
      for (const key of issue.keys)
        this.source.report([...path, key], `unknown key${suggestion(key, keysAt(schema, below))}`, 'key');
    } else if (!this.#unread.has(formatPath(path))) {
      this.source.report(path, place.reword(issue.message));
    }
  }

  /** Reads a value as its author meant it: any letter case in keys, `password: 1234`, a section left empty. */
  #conform(schema: z.core.$ZodType | undefined, value: unknown, place: Place, below: KeyPath): unknown {
    const schemas = alternatives(schema);
    const accepts = (type: string): boolean => schemas.some((candidate) => candidate._zod.def.type === type);
    const resolver = this.resolvers.size > 0 && value !== undefined && this.#resolverOf(schemas);
    if (resolver) {
      const resolved = resolver(value, place.pathOf(below));
      if (resolved === undefined) this.#unread.add(formatPath(place.pathOf(below)));
      return resolved;
    }
    const slip = this.#slipIn(value, accepts, () => place.pathOf(below));
    if (slip) {
      this.source.report(place.pathOf(below), slip);
      this.#unread.add(formatPath(place.pathOf(below)));
      return value;
    }
    if (Array.isArray(value))
      return value.map((item, index) => this.#conform(elementOf(schemas), item, place, [...below, index]));
    if (isMapping(value)) return this.#conformMapping(schemas, value, place, below);
    if (typeof value === 'string') {
      const text = value.includes('${') ? this.#fill(value, place.pathOf(below)) : value;
      if (accepts('string')) return text;
      const literal = literalsOf(schemas).find(
        (option) => String(BOOLEANS[text.toLowerCase()] ?? text.toLowerCase()) === String(option),
      );
      if (literal !== undefined) return literal;
      if (accepts('boolean')) return BOOLEANS[text.toLowerCase()] ?? text;
      return accepts('number') && /^-?\d+(\.\d+)?$/.test(text) ? Number(text) : text;
    }
    if (value === null) return accepts('object') ? {} : accepts('array') ? [] : value;
    if (!(value instanceof Unquoted)) return value;
    return accepts('string') && !accepts(typeof value.value) ? value.text : value.value;
  }

  #slipIn(value: unknown, accepts: (type: string) => boolean, path: () => KeyPath): string | undefined {
    if (typeof value === 'string') return /[${]/.test(value) ? placeholderSlip(value, this.source.text) : undefined;
    if (value === null) {
      if (accepts('object')) return undefined;
      const after = this.source.textAfter(path());
      return looksLikeValue(after) || (path().at(-1) === 'topics' && /^ *#/.test(after)) ? HASH_HINT : undefined;
    }
    // YAML reads `{subject}` as a mapping with one key.
    const wantsText = accepts('string') && !accepts('object') && !accepts('record');
    return wantsText && isMapping(value) && Object.values(value).every((child) => child === null)
      ? 'text that starts with { needs quotes'
      : undefined;
  }

  #resolverOf([schema]: readonly z.core.$ZodType[]): Resolver | undefined {
    return schema && this.resolvers.get(z.globalRegistry.get(schema)?.title ?? '');
  }

  #conformMapping(schemas: z.core.$ZodType[], mapping: Record<string, unknown>, place: Place, below: KeyPath): object {
    const shape = shapeOf(schemas);
    const entries = Object.entries(mapping).map(([written, child]) => {
      const lower = written.toLowerCase();
      const key = !shape.has(written) && shape.has(lower) && !Object.hasOwn(mapping, lower) ? lower : written;
      return [key, this.#conform(shape.get(key) ?? elementOf(schemas), child, place, [...below, key])];
    });
    return Object.fromEntries(entries);
  }

  #fill(written: string, path: KeyPath): string {
    const { text, unread } = fillPlaceholders(written, this.#directory, this.#mode, this.#variables);
    for (const { name, cause } of unread) {
      if (this.#mode === 'read') this.source.report(path, cause);
      this.unreadCauses.set(name, cause);
      this.#unread.add(formatPath(path));
    }
    return text;
  }
}
