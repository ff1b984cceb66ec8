import { createHmac } from 'node:crypto';
import { OperatorError } from '../../core/errors.ts';
import type { ShownProblem, SecretSpan as Span } from '../config-control.ts';

const PREFIX = '__secret_';
/** A whole value, or a whole part of a URL. */
const PLACEHOLDER = /(?<=^|[\s"':/=,[{])(["']?)(__secret_[0-9a-f]{12}__)\1(?=$|[\s"',}\]@/?&#])/g;
const WORD = /\w{3,}/g;

type FindSpans = (text: string) => Span[] | Promise<Span[]>;

export class PlaceholderError extends OperatorError {
  override readonly name = 'PlaceholderError';
  readonly problem: ShownProblem;

  constructor(text: string, offset: number, message: string) {
    const lines = text.slice(0, offset).split('\n');
    super(`line ${lines.length}: ${message}`);
    this.problem = { line: lines.length, column: (lines.at(-1)?.length ?? 0) + 1, message };
  }
}

/** What a slip of the keyboard leaves of a placeholder: its start, or half of its digits. */
function findRemains(text: string, placeholders: Iterable<string>, originals: readonly Buffer[]): number | undefined {
  const halves = [...placeholders].flatMap((placeholder) => placeholder.match(/[0-9a-f]{6}/g) ?? []);
  const suspect = new RegExp(['^__secret', ...halves].join('|'));
  for (const { 0: word, index } of text.replace(PLACEHOLDER, (whole) => ' '.repeat(whole.length)).matchAll(WORD)) {
    const isRemains = PREFIX.startsWith(word) || suspect.test(word);
    if (isRemains && !originals.some((config) => config.includes(word))) return index;
  }
  return undefined;
}

/**
 * Swaps the secrets in a config's text for placeholders, and back. A placeholder stands for a value and not for a
 * place, so it survives moving, renaming and copying. It is a keyed hash, so it gives nothing away.
 */
export class SecretMask {
  readonly #key: string;
  readonly #findSpans: FindSpans;
  /** An editor asks about the same two configs again and again. */
  readonly #found = new WeakMap<Buffer, Span[]>();

  constructor(findSpans: FindSpans, key: string) {
    this.#findSpans = findSpans;
    this.#key = key;
  }

  async hide(config: Buffer): Promise<string> {
    const text = config.toString();
    let result = '';
    let position = 0;
    for (const { start, end, source } of await this.#spans(config)) {
      result += text.slice(position, start) + this.#placeholder(source);
      position = end;
    }
    return result + text.slice(position);
  }

  /** `originals` are the configs whose secrets may come back. Rejects with a PlaceholderError for any other. */
  async restore(edited: string, originals: readonly Buffer[]): Promise<string> {
    const spans = (await Promise.all(originals.map((config) => this.#spans(config)))).flat();
    const sources = new Map(spans.map(({ source }) => [this.#placeholder(source), source]));
    const remains = findRemains(edited, sources.keys(), originals);
    if (remains !== undefined) {
      const advice = 'undo that to keep the secret, or replace all of it with a new one';
      throw new PlaceholderError(edited, remains, `this placeholder has been partly changed; ${advice}`);
    }
    return edited.replace(PLACEHOLDER, (_match, quote: string, placeholder: string, offset: number) => {
      const source = sources.get(placeholder);
      if (source !== undefined) return /^["']/.test(source) ? source : quote + source + quote;
      const advice = 'fetch the config again, or type the value';
      throw new PlaceholderError(edited, offset, `this placeholder stands for no secret that is in use; ${advice}`);
    });
  }

  #placeholder(source: string): string {
    return `${PREFIX}${createHmac('sha256', this.#key).update(source).digest('hex').slice(0, 12)}__`;
  }

  async #spans(config: Buffer): Promise<Span[]> {
    const spans = this.#found.get(config) ?? (await this.#findSpans(config.toString()));
    this.#found.set(config, spans);
    return spans;
  }
}
