import { isAlias, isPair, isScalar, parseDocument, type Scalar, visit } from 'yaml';
import { urlProblem, urlSecrets } from '../connectors/webhook/url.ts';
import type { SecretSpan as Span } from '../features/config-control.ts';
import { isSecretName } from './secrets.ts';
import { withLineFeeds } from './source.ts';

/** A default is a value, and may be a secret. */
const REFERENCE = /^\$\{(?!\w+:-)[^}]+\}$/;
const URL_PASSWORD = /(?<=:\/\/[^\s:/@]{0,256}:)[^\s/]+(?=@)/g;
const LONGEST_URL = 8192;
const SECRET_HEADER = /auth|token|key|secret|signature|cookie/;
const SETTING_NAME = /\b([\w-]{1,64}): +/g;

const nameOf = (node: unknown): string =>
  isPair(node) && isScalar(node.key) ? String(node.key.value).toLowerCase() : '';

function wholeScalar(text: string, { range, value }: Scalar): Span {
  const [start = 0, end = 0] = range ?? [];
  const source = text.slice(start, end).trimEnd();
  // Put back on one line, so that errors are reported on the lines that the editor shows.
  return { start, end: start + source.length, source: source.includes('\n') ? JSON.stringify(value) : source };
}

/** The tokens in the URL of a webhook. */
function urlTokens(text: string, { range, value }: Scalar): Span[] {
  const url = String(value).replace(/\$\{[^}]*\}/g, 'x');
  if (url.length > LONGEST_URL || urlProblem(url)) return [];
  const [from = 0, to = 0] = range ?? [];
  const source = text.slice(from, to);
  // A short secret may also occur by chance, so it counts only as a whole part of the URL.
  return urlSecrets(url).flatMap((secret) =>
    [...source.matchAll(/(?<=[/=])[^/=]/g)]
      .filter(
        ({ index }) => source.startsWith(secret, index) && /^([/?&'"]|$)/.test(source.slice(index + secret.length)),
      )
      .map(({ index }) => ({ start: from + index, end: from + index + secret.length, source: secret })),
  );
}

function scalarSecrets(text: string): Span[] {
  const document = parseDocument(text, { uniqueKeys: false, prettyErrors: false });
  if (document.errors.length > 0) throw new Error('it is not YAML');
  const secrets: Span[] = [];
  visit(document, {
    Pair(_, pair, above) {
      const name = nameOf(pair);
      const isSecret = isSecretName(name) || (nameOf(above.at(-2)) === 'headers' && SECRET_HEADER.test(name));
      if (!isSecret && name !== 'webhook' && name !== 'url') return;
      const scalar = isAlias(pair.value) ? pair.value.resolve(document) : pair.value;
      if (!isScalar(scalar) || !scalar.source || REFERENCE.test(scalar.source)) return;
      secrets.push(...(isSecret ? [wholeScalar(text, scalar)] : urlTokens(text, scalar)));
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

/** In order, with none inside another. The text must be YAML. */
export function secretSpans(text: string): Span[] {
  const all = [...scalarSecrets(withLineFeeds(text)), ...textSecrets(text)].sort((a, b) => a.start - b.start);
  let position = 0;
  return all.filter(({ start, end }) => {
    if (start < position) return false;
    position = end;
    return true;
  });
}
