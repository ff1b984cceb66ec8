import {
  type Document,
  isAlias,
  isMap,
  isNode,
  isScalar,
  isSeq,
  LineCounter,
  type Node,
  type Pair,
  parseDocument,
  visit,
} from 'yaml';
import type { Path } from '../connectors/spec.ts';
import { describeError } from '../core/errors.ts';
import { ConfigError, type Problem } from './problems.ts';

export const MAX_CONFIG_BYTES = 2 << 20;
const MAX_ALIAS_EXPANSIONS = 20_000;
const MAX_PROBLEMS = 200;

/** What pasting leaves behind. The parser's own errors for these point at a symptom some lines away. */
const PASTE_ARTIFACTS: [RegExp, string][] = [
  [/^ *\t[ \t]*[^\s#]/m, 'this line is indented with a tab; YAML needs spaces'],
  [/(?<=^|[ :-])\u00a0/m, 'this is a no-break space; type an ordinary one'],
  [/^```/m, 'remove this Markdown fence'],
];

export function formatPath(path: Path): string {
  return path.map((step, index) => (typeof step === 'number' ? `[${step}]` : index ? `.${step}` : step)).join('');
}

/** A YAML file as data, and the place of each value in it. It collects the problems found in it. */
export class Source {
  readonly value: unknown;
  readonly problems: Problem[] = [];
  readonly #file: string;
  readonly #lines = new LineCounter();
  readonly #document: Document;

  /** Throws ConfigError if the file is not YAML at all. */
  constructor(content: string | Buffer, file: string) {
    this.#file = file;
    // The library's own check for repeated keys takes quadratic time.
    const options = {
      lineCounter: this.#lines,
      intAsBigInt: true,
      merge: true,
      uniqueKeys: false,
      prettyErrors: false,
    };
    // The parser does not take a lone CR for a line end, though YAML does.
    const text = this.#decode(content).replace(/\r(?!\n)/g, '\n');
    this.#document = parseDocument(text, { ...options, logLevel: 'error' });
    for (const [artifact, message] of this.#document.errors.length > 0 ? PASTE_ARTIFACTS : []) {
      const offset = text.search(artifact);
      if (offset >= 0) this.#reportAt(offset, message);
    }
    for (const { code, message, pos } of [...this.#document.errors, ...this.#document.warnings]) {
      this.#reportAt(
        pos[0],
        code === 'MULTIPLE_DOCS' ? 'a second YAML document starts here; remove the --- line' : message,
      );
    }
    this.throwIfFaulty();
    try {
      this.#tidy();
      this.value = this.#document.toJS({ maxAliasCount: MAX_ALIAS_EXPANSIONS });
    } catch (error) {
      this.#fail(describeError(error));
    }
  }

  /** `at: 'key'` points at the key of the last step rather than its value. */
  report(path: Path, message: string, at: 'key' | 'value' = 'value'): void {
    const { node, key, exact } = this.#locate(path);
    const pointed = at === 'key' || !exact || !isScalar(node) ? (key ?? node) : node;
    this.#reportAt(pointed?.range?.[0] ?? 0, path.length > 0 ? `${formatPath(path)}: ${message}` : message);
  }

  /** A scalar as it was typed, such as `007`. */
  spelling(path: Path): string | undefined {
    const { node, exact } = this.#locate(path);
    return exact && isScalar(node) ? node.source : undefined;
  }

  throwIfFaulty(): void {
    if (this.problems.length > 0) throw new ConfigError(this.problems);
  }

  #decode(content: string | Buffer): string {
    if (Buffer.byteLength(content) > MAX_CONFIG_BYTES) this.#fail(`the file is larger than ${MAX_CONFIG_BYTES} bytes`);
    try {
      return new TextDecoder('utf-8', { fatal: true }).decode(Buffer.from(content));
    } catch {
      this.#fail('the file is not UTF-8 text; save it with the encoding UTF-8');
    }
  }

  #tidy(): void {
    visit(this.#document, {
      Scalar: (_, scalar) => {
        if (typeof scalar.value === 'bigint' && Number.isSafeInteger(Number(scalar.value)))
          scalar.value = Number(scalar.value);
      },
      Map: (_, map) => {
        const seen = new Set<string>();
        for (const { key } of map.items) {
          if (!isScalar(key) || typeof key.value === 'symbol') continue;
          const name = String(key.value);
          if (seen.has(name)) this.#reportAt(key.range?.[0] ?? 0, `the key "${name}" is repeated`);
          seen.add(name);
        }
      },
      Alias: (_, alias, ancestors) => {
        const inside = ancestors.some((ancestor) => isNode(ancestor) && ancestor.anchor === alias.source);
        if (inside) throw new Error(`the alias *${alias.source} refers to itself`);
      },
    });
  }

  /** The node at a path or, if there is none, the nearest one above it. */
  #locate(path: Path): { node: Node | null; key: Node | undefined; exact: boolean } {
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
    if (this.problems.length === MAX_PROBLEMS) this.#fail(`stopped after ${MAX_PROBLEMS} problems`, line);
    this.problems.push({ file: this.#file, line: Math.max(line, 1), column: Math.max(col, 1), message });
  }

  #fail(message: string, line = 1): never {
    throw new ConfigError([...this.problems, { file: this.#file, line, column: 1, message }]);
  }
}
