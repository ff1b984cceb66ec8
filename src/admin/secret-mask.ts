import { createHmac, randomBytes } from 'node:crypto';
import { isAlias, isPair, isScalar, parseDocument, type Scalar, visit } from 'yaml';
import { SECRET_KEY } from '../config/secrets.ts';
import { OperatorError } from '../core/errors.ts';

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

function* scalarSecrets(text: string): Generator<Span> {
  const document = parseDocument(text, { uniqueKeys: false });
  const secrets = new Set<Scalar>();
  visit(document, (key, node, path) => {
    const scalar = isAlias(node) ? node.resolve(document) : node;
    if (key === 'key' || !isScalar(scalar) || !scalar.source || REFERENCE.test(scalar.source)) return;
    const name = String(path.findLast(isPair)?.key);
    if (isSecretName(name)) secrets.add(scalar);
  });
  for (const scalar of secrets) yield wholeScalar(text, scalar);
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

/**
 * Swaps the secrets in a config's text for placeholders, and back. A placeholder stands for a value and not for a
 * place, so it survives moving, renaming and copying; it is keyed afresh in each run, so it gives nothing away.
 */
export class SecretMask {
  readonly #key = randomBytes(16);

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
    if (!edited.includes('__secret_')) return edited;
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

  /** In order, with none inside another. */
  #spans(text: string): Span[] {
    const all = [...scalarSecrets(text), ...textSecrets(text)].sort((a, b) => a.start - b.start);
    let position = 0;
    return all.filter(({ start, end }) => {
      if (start < position) return false;
      position = end;
      return true;
    });
  }
}
