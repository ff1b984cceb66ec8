// Text that YAML reads otherwise than its author meant.

const QUOTED = /(?<=^|[\s[{,])("(?:[^"\\]|\\.)*"|'[^']*')/g;
const LONGEST_LINE = 2000;
export const HASH_HINT = 'a # after a space starts a comment; put the value in quotes, such as "#"';

const NEEDS_QUOTES: readonly [RegExp, string][] = [
  [/(?<=[:-] +)\[[\da-f:.]+\]:\d/i, 'an IPv6 address needs quotes, such as "[::1]:1883"'],
  [/(?<=[:,-] +|\[)[^\s[{]*:\/\/\[/, 'a URL with an IPv6 address needs quotes here'],
  [
    /(?<=[:,-] +|\[)[^\s[{]*\{(\w+:[^\s{}]+|[^\s{}:]+)\}/,
    'text that holds { } needs quotes here, such as "a/{subject}"',
  ],
  [/(?<=[:-] +)([@%`,[\]{}](?=[^\s:]*$)|[@%`]|[|>]\S)/, 'text that starts with this character needs quotes'],
  [/(?<=^[ -]*[\w.]+: +)[^\s[{][^#]*:( |$)/, 'text that holds ": " needs quotes, and each key needs a line of its own'],
];

const count = (text: string, characters: RegExp): number => text.match(characters)?.length ?? 0;
const openBrackets = (text: string): number => count(text, /[[{]/g) - count(text, /[\]}]/g);

/** For a line at or above a syntax error: the column, from 0, of what needs quotes, and the advice. */
export function quotingAdvice(line: string, hasError: boolean): [column: number, advice: string] | undefined {
  if (line.length > LONGEST_LINE) return undefined;
  const bare = line.replace(QUOTED, (text) => '_'.repeat(text.length));
  // Such a comment swallows a bracket, and the parser complains some lines further down.
  const hash = bare.search(/(?<=^|[\s[,])#/);
  if (hash > 0 && openBrackets(bare.slice(0, hash)) > 0 && openBrackets(bare.slice(hash)) < 0) return [hash, HASH_HINT];
  for (const [slip, advice] of hasError ? NEEDS_QUOTES : []) {
    const column = bare.replace(/ #.*/, '').trimEnd().search(slip);
    if (column >= 0) return [column, advice];
  }
  return undefined;
}

/** For a value with no quotes, and the text that follows it. */
export function plainValueSlip(value: string, after: string): string | undefined {
  if (/^[“”„‘’‚«].*[“”‘’»]$/s.test(value)) return 'these curly quotes would be part of the value; type plain " quotes';
  return value.endsWith('/') && /^ +# *(\r?\n|$)/.test(after)
    ? 'remove the space before #, which makes it a comment'
    : undefined;
}

/** For the text that follows a key with no value. A comment that is meant as one has a space and then words. */
export const looksLikeValue = (after: string): boolean => /^ *#(\S| *#| *(\r?\n|$))/.test(after);
