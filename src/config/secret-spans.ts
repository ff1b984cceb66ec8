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
const LOOSE_SETTING = /\b([\w-]{1,64})["']?[ \t]*[:=][ \t]*/g;
const VALUE_BELOW = /^([\w-]{1,64}):\s*([|>][+-]?)?$/;
const MAY_HOLD_SECRET = /password|secret|token|key|auth|cookie|signature|webhook|url/i;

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

/** Undefined if the text is not YAML. */
function scalarSecrets(text: string): Span[] | undefined {
  const document = parseDocument(text, { uniqueKeys: false, prettyErrors: false });
  if (document.errors.length > 0) return undefined;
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

/** Masks the rest of the line after the name of a secret. */
function restOfLine(line: string): Span[] {
  const setting = [...line.matchAll(LOOSE_SETTING)].find(([, name = '']) => isSecretName(name) || name === 'webhook');
  const start = setting ? setting.index + setting[0].length : line.length;
  const source = line.slice(start).trimEnd();
  return source && !REFERENCE.test(source) ? [{ start, end: start + source.length, source }] : [];
}

/** For a file with a mistake, where one unclosed quote would make a secret of all the lines below it. */
function* secretsByLine(text: string): Generator<Span> {
  let secretIndent = Number.POSITIVE_INFINITY;
  for (const { 0: line, index } of text.matchAll(/\S.*/g)) {
    const indent = index - text.lastIndexOf('\n', index) - 1;
    if (indent > secretIndent) {
      yield { start: index, end: index + line.length, source: line };
      continue;
    }
    const opensSecret = isSecretName(VALUE_BELOW.exec(line)?.[1] ?? '');
    secretIndent = opensSecret ? indent : Number.POSITIVE_INFINITY;
    if (opensSecret || !MAY_HOLD_SECRET.test(line)) continue;
    const found = scalarSecrets(line);
    for (const { start, end, source } of found?.length ? found : restOfLine(line))
      yield { start: index + start, end: index + end, source };
  }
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
export function secretSpans(text: string): Span[] {
  const yaml = withLineFeeds(text);
  const all = [...(scalarSecrets(yaml) ?? secretsByLine(yaml)), ...textSecrets(text)].sort((a, b) => a.start - b.start);
  let position = 0;
  return all.filter(({ start, end }) => {
    if (start < position) return false;
    position = end;
    return true;
  });
}
