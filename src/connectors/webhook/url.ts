import { unescape as percentDecode } from 'node:querystring';
import { RejectedError } from '../../core/errors.ts';
import { compilePlaceholder, type Fill, namesIn, percentEncode, piecesOf, textOf } from './template.ts';

/** Stands for a placeholder while the URL is parsed, which would escape its braces. */
const MARK = 'x-placeholder-x';
/** A shorter part of a path or query is taken for a word, and not for a token. */
const SHORTEST_TOKEN = 12;

export function parseUrl(template: string): URL {
  return new URL(
    piecesOf(template)
      .map((piece, index) => (index % 2 === 0 ? piece : MARK))
      .join(''),
  );
}

export function urlProblem(template: string): string | undefined {
  let url: URL;
  try {
    url = parseUrl(template);
  } catch {
    return 'expected an https:// or http:// URL';
  }
  if (!/^https?:$/.test(url.protocol)) return 'expected an https:// or http:// URL';
  if (url.hash) return 'what follows a # is never sent; write %23 for that character';
  if (/[{}]|%7[BD]/.test(url.pathname)) return 'a brace is unmatched or empty; write a placeholder such as {subject}';
  const inOrigin = [url.username, url.password, url.host].some((part) => part.includes(MARK));
  return inOrigin ? 'a message may not choose the host or login; put placeholders in the path or query' : undefined;
}

/** The path and query of a message's request. A value cannot add a level or a parameter, or climb out of the path. */
export function compilePath(template: string): Fill<string> {
  const { pathname, search } = parseUrl(template);
  const [start = '', ...rest] = (pathname + search).split(MARK);
  if (rest.length === 0) return () => start;
  const readers = namesIn(template).map((name) => ({ name, read: compilePlaceholder(name) }));
  return (message, levels) => {
    let path = start;
    for (const [index, { name, read }] of readers.entries()) {
      const value = read(message, levels);
      if (value === undefined) throw new RejectedError('INVALID_TOPIC', `the URL needs {${name}}, which is absent`);
      path += percentEncode(textOf(value)) + rest[index];
    }
    if (/^[^?]*\/\.\.?(?:[/?]|$)/.test(path))
      throw new RejectedError('INVALID_TOPIC', 'a placeholder makes a level of the URL "." or ".."');
    return path;
  };
}

/** What may be a token in a URL: Slack and Telegram keep theirs in the path. */
export function urlSecrets(template: string): string[] {
  const { password, pathname, searchParams } = parseUrl(template);
  const tokens = [...pathname.split('/'), ...searchParams.values()].filter(
    (part) => part.length >= SHORTEST_TOKEN && !part.includes(MARK),
  );
  const named = [...searchParams].filter(([name]) => /^(p|code)$|pass|pwd|token|key|secret|sig|auth/i.test(name));
  const secrets = [password, ...tokens, ...named.map(([, value]) => value)].filter(Boolean);
  return [...new Set(secrets.flatMap((secret) => [secret, percentDecode(secret), percentEncode(secret)]))];
}
