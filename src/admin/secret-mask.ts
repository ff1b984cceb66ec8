import { createHmac, randomBytes } from 'node:crypto';
import { isAlias, isScalar, parseDocument, type Scalar, visit } from 'yaml';
import { SECRET_KEY } from '../config/secrets.ts';
import { OperatorError } from '../core/errors.ts';

/** The running config, the one before, and the one about to drop out. */
const TEXTS_REMEMBERED = 3;
const REFERENCE = /^\$\{[^}]+\}$/;
const URL_PASSWORD = /(?<=:\/\/[^\s:/@]{0,256}:)[^\s/]+(?=@)/g;
const SETTING_NAME = /\b([\w-]{1,64}): +/g;
const PLACEHOLDER = /(["']?)(__secret_[0-9a-f]{12}__)\1/g;

const isSecretName = (name: string): boolean =>
  (SECRET_KEY.test(name) && !/_file$/i.test(name)) || /authorization$/i.test(name);

interface Span {
  start: number;
  end: number;
  /** What goes back into the file. */
  source: string;
}

function wholeScalar(text: string, { range, value }: Scalar): Span {
  const [start = 0, end = 0] = range ?? [];
  const source = text.slice(start, end).trimEnd();
  // Put back on one line, so that errors are reported on the lines that the editor shows.
  return { start, end: start + source.length, source: source.includes('\n') ? JSON.stringify(value) : source };
}

function scalarSecrets(text: string): Span[] {
  const document = parseDocument(text, { uniqueKeys: false });
  const secrets: Span[] = [];
  visit(document, {
    Pair(_, { key, value }) {
      if (!isSecretName(String(isScalar(key) ? key.value : ''))) return;
      const scalar = isAlias(value) ? value.resolve(document) : value;
      if (isScalar(scalar) && scalar.source && !REFERENCE.test(scalar.source)) secrets.push(wholeScalar(text, scalar));
    },
  });
  return secrets;
}

/** Passwords in URLs, and settings that someone has commented out. */
function* textSecrets(text: string): Generator<Span> {
  for (const { 0: source, index } of text.matchAll(URL_PASSWORD)) {
    if (!REFERENCE.test(source)) yield { start: index, end: index + source.length, source };
  }
  for (const { 0: comment, index } of text.matchAll(/(?<=^|\s)#.*/g)) {
    const setting = [...comment.matchAll(SETTING_NAME)].find(([, name = '']) => isSecretName(name));
    const offset = setting ? setting.index + setting[0].length : comment.length;
    const source = comment.slice(offset);
    if (source && !REFERENCE.test(source)) yield { start: index + offset, end: index + comment.length, source };
  }
}

/** In order, with none inside another. */
function findSpans(text: string): Span[] {
  const all = [...scalarSecrets(text), ...textSecrets(text)].sort((a, b) => a.start - b.start);
  let position = 0;
  return all.filter(({ start, end }) => {
    if (start < position) return false;
    position = end;
    return true;
  });
}

/**
 * Swaps the secrets in a config's text for placeholders, and back. A placeholder stands for a value and not for a
 * place, so it survives moving, renaming and copying; it is keyed afresh in each run, so it gives nothing away.
 */
export class SecretMask {
  readonly #key = randomBytes(16);
  /** Parsing a large file blocks streams, and an editor asks about the same two texts again and again. */
  readonly #recent = new Map<string, Span[]>();

  hide(text: string): string {
    let result = '';
    let position = 0;
    for (const { start, end, source } of this.#spans(text)) {
      result += text.slice(position, start) + this.#placeholder(source);
      position = end;
    }
    return result + text.slice(position);
  }

  /** `originals` are the texts that the placeholders may have come from. */
  restore(edited: string, originals: readonly string[]): string {
    const spans = originals.flatMap((text) => this.#spans(text));
    const sources = new Map(spans.map(({ source }) => [this.#placeholder(source), source]));
    return edited.replace(PLACEHOLDER, (_match, quote: string, placeholder: string) => {
      const source = sources.get(placeholder);
      if (source !== undefined) return /^["']/.test(source) ? source : quote + source + quote;
      throw new OperatorError(
        `${placeholder} stands for no secret of this run; fetch the config again, or type the value`,
      );
    });
  }

  #placeholder(source: string): string {
    return `__secret_${createHmac('sha256', this.#key).update(source).digest('hex').slice(0, 12)}__`;
  }

  #spans(text: string): Span[] {
    const spans = this.#recent.get(text) ?? findSpans(text);
    this.#recent.delete(text);
    this.#recent.set(text, spans);
    for (const old of [...this.#recent.keys()].slice(0, -TEXTS_REMEMBERED)) this.#recent.delete(old);
    return spans;
  }
}
