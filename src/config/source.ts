import {
  type Document,
  isAlias,
  isMap,
  isNode,
  isPair,
  isScalar,
  isSeq,
  LineCounter,
  type Node,
  type Pair,
  parseDocument,
} from 'yaml';
import type { KeyPath } from '../connectors/spec.ts';
import { describeError } from '../core/errors.ts';
import { MAX_CONFIG_BYTES } from '../core/limits.ts';
import { ConfigError, type Problem } from './problems.ts';
import { Unquoted } from './unquoted.ts';
import { plainValueSlip, quotingAdvice } from './yaml-slips.ts';

const MAX_ALIAS_EXPANSIONS = 20_000;
/** Characters in all keys and values, with every alias written out. */
const MAX_EXPANDED_SIZE = 4 * MAX_CONFIG_BYTES;
const MAX_DEPTH = 100;
const MAX_PROBLEMS = 200;
const LOOK_AHEAD = 80;

/** What pasting leaves behind. The parser's own errors for these point at a symptom some lines away. */
const PASTE_ARTIFACTS: [RegExp, string][] = [
  [/^ *\t[ \t]*[^\s#]/m, 'this line is indented with a tab; YAML needs spaces'],
  [/(?<=^|[ :-])\u00a0/m, 'this is a no-break space; type an ordinary one'],
  [/^```/m, 'remove this Markdown fence'],
];

/** The parser's own words for these mislead, or quote what may be a password. */
const PLAINER_MESSAGES: Readonly<Record<string, string>> = {
  MULTIPLE_DOCS: 'a second YAML document starts here; remove the --- line',
  TAG_RESOLVE_FAILED: 'this YAML tag cannot be used; text that starts with ! needs quotes',
  RESOURCE_EXHAUSTION: `this is nested more than ${MAX_DEPTH} deep`,
};

export function formatPath(path: KeyPath): string {
  return path.map((step, index) => (typeof step === 'number' ? `[${step}]` : index ? `.${step}` : step)).join('');
}

/** The parser does not take a lone CR for a line end, though YAML does. Offsets stay as they are. */
export const withLineFeeds = (text: string): string => text.replace(/\r(?!\n)/g, '\n');

/** A YAML file as data, and the place of each value in it. It collects the problems found in it. */
export class Source {
  /** Its numbers and booleans are `Unquoted`. */
  readonly value: unknown;
  readonly problems: Problem[] = [];
  readonly text: string;
  readonly #file: string;
  readonly #lines = new LineCounter();
  readonly #document: Document;
  /** The written-out size of each anchor so far; undefined while it is still open. */
  readonly #anchors = new Map<string, number | undefined>();

  /** Throws ConfigError if the file is not YAML at all. */
  constructor(content: string | Uint8Array, file: string) {
    this.#file = file;
    // The library's own check for repeated keys takes quadratic time.
    const options = {
      lineCounter: this.#lines,
      intAsBigInt: true,
      merge: true,
      uniqueKeys: false,
      prettyErrors: false,
    };
    const text = withLineFeeds(this.#decode(content));
    this.text = text;
    this.#document = parseDocument(text, { ...options, logLevel: 'error' });
    for (const [artifact, message] of this.#document.errors.length > 0 ? PASTE_ARTIFACTS : []) {
      const offset = text.search(artifact);
      if (offset >= 0) this.#reportAt(offset, message);
    }
    this.throwIfFaulty();
    this.#adviseOnQuotes();
    this.throwIfFaulty();
    for (const { code, message, pos } of [...this.#document.errors, ...this.#document.warnings]) {
      this.#reportAt(pos[0], PLAINER_MESSAGES[code] ?? message);
    }
    this.throwIfFaulty();
    try {
      this.#tidy(this.#document.contents, 0);
      this.value = this.#document.toJS({ maxAliasCount: MAX_ALIAS_EXPANSIONS });
    } catch (error) {
      if (error instanceof ConfigError) throw error;
      this.#fail(describeError(error));
    }
  }

  /** `at: 'key'` points at the key of the last step rather than its value. */
  report(path: KeyPath, message: string, at: 'key' | 'value' = 'value'): void {
    const { node, key, exact } = this.#locate(path);
    const pointed = at === 'key' || !exact || !isScalar(node) ? (key ?? node) : node;
    this.#reportAt(pointed?.range?.[0] ?? 0, path.length > 0 ? `${formatPath(path)}: ${message}` : message);
  }

  /** The start of the text that follows the value at this path. */
  textAfter(path: KeyPath): string {
    const { node, exact } = this.#locate(path);
    return exact && node ? this.#after(node) : '\0';
  }

  throwIfFaulty(): void {
    if (this.problems.length > 0) throw new ConfigError(this.problems);
  }

  #after({ range }: Node): string {
    const end = range?.[1] ?? 0;
    return this.text.slice(end, end + LOOK_AHEAD);
  }

  /** Only for the first error: the later ones mostly follow from it. */
  #adviseOnQuotes(): void {
    const [first] = this.#document.errors;
    if (!first) return;
    const { line: last } = this.#lines.linePos(first.pos[0]);
    for (const [index, line] of this.text.split('\n', last).entries()) {
      const [column = 0, advice] = quotingAdvice(line, index + 1 === last) ?? [];
      if (advice) this.#reportAt((this.#lines.lineStarts[index] ?? 0) + column, advice);
    }
  }

  #decode(content: string | Uint8Array): string {
    if (Buffer.byteLength(content) > MAX_CONFIG_BYTES) this.#fail(`the file is larger than ${MAX_CONFIG_BYTES} bytes`);
    try {
      return new TextDecoder('utf-8', { fatal: true }).decode(Buffer.from(content));
    } catch {
      this.#fail('the file is not UTF-8 text; save it with the encoding UTF-8');
    }
  }

  /** Checks what the library does not, and keeps spellings. Returns the node's size with its aliases written out. */
  #tidy(node: unknown, depth: number): number {
    if (isPair(node)) {
      // A key is text, however it looks.
      if (isScalar(node.key) && typeof node.key.value !== 'symbol') node.key.value = node.key.source;
      return this.#tidy(node.key, depth) + this.#tidy(node.value, depth);
    }
    if (!isNode(node)) return 0;
    if (isAlias(node)) return this.#anchors.get(node.source) ?? this.#failAt(node, this.#aliasProblem(node.source));
    if (depth > MAX_DEPTH) this.#failAt(node, `this is nested more than ${MAX_DEPTH} deep`);
    if (node.anchor) this.#anchors.set(node.anchor, undefined);
    let size = 1;
    if (isScalar(node)) {
      const { source = '', value } = node;
      if (typeof value === 'number' || typeof value === 'bigint' || typeof value === 'boolean')
        node.value = new Unquoted(source, value);
      const slip = node.type === 'PLAIN' && plainValueSlip(source, this.#after(node));
      if (slip) this.#failAt(node, slip);
      size += source.length;
    } else {
      for (const item of node.items) size += this.#tidy(item, depth + 1);
      if (isMap(node)) this.#refuseRepeats(node.items);
    }
    if (size > MAX_EXPANDED_SIZE)
      this.#failAt(node, `with its aliases written out, this is larger than ${MAX_EXPANDED_SIZE} characters`);
    if (node.anchor) this.#anchors.set(node.anchor, size);
    return size;
  }

  /** The name is not quoted: it may be a password that starts with a star. */
  #aliasProblem(name: string): string {
    return this.#anchors.has(name)
      ? 'this alias refers to itself'
      : 'no anchor above has this name; text that starts with * needs quotes';
  }

  #refuseRepeats(pairs: readonly Pair[]): void {
    const seen = new Set<unknown>();
    for (const { key } of pairs) {
      if (!isScalar(key)) continue;
      if (seen.has(key.value))
        this.#reportAt(key.range?.[0] ?? 0, `the key "${key.source}" is repeated; merge it with the one above`);
      seen.add(key.value);
    }
  }

  /** The node at a path or, if there is none, the nearest one above it. */
  #locate(path: KeyPath): { node: Node | null; key: Node | undefined; exact: boolean } {
    let node = this.#document.contents;
    let key: Node | undefined;
    for (const step of path) {
      const parent = isAlias(node) ? node.resolve(this.#document) : node;
      const named = (pair: Pair): boolean => String(pair.key).toLowerCase() === String(step).toLowerCase();
      const pair = isMap(parent) ? parent.items.find(named) : undefined;
      const child = isSeq(parent) ? parent.items[Number(step)] : (pair?.value ?? pair?.key);
      if (!isNode(child)) return { node, key, exact: false };
      node = child;
      key = isNode(pair?.key) ? pair.key : undefined;
    }
    return { node, key, exact: true };
  }

  #reportAt(offset: number, message: string): void {
    const { line, col } = this.#lines.linePos(offset);
    // Several parts may be made from one line, as a remote's senders are.
    if (this.problems.some((known) => known.line === line && known.column === col && known.message === message)) return;
    if (this.problems.length === MAX_PROBLEMS) this.#fail(`stopped after ${MAX_PROBLEMS} problems`, line);
    this.problems.push({ file: this.#file, line: Math.max(line, 1), column: Math.max(col, 1), message });
  }

  #failAt(node: Node, message: string): never {
    this.#reportAt(node.range?.[0] ?? 0, message);
    throw new ConfigError(this.problems);
  }

  #fail(message: string, line = 1): never {
    throw new ConfigError([...this.problems, { file: this.#file, line, column: 1, message }]);
  }
}
