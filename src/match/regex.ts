import { createRequire } from 'node:module';
import type * as Re2 from 're2js';
import { describeError } from '../core/errors.ts';
import { PatternError } from './budget.ts';

const require = createRequire(import.meta.url);

const MAX_SOURCE_BYTES = 4096;
const MAX_INPUT_BYTES = 64 * 1024;
/** The engine's default is 8 MB for each expression, and every reader may bring its own. */
const STATE_CACHE_BYTES = 128 * 1024;

const UNICODE_CLASS_COST = 8;
const LAST_CASED_CHARACTER = 0x1e943;
const RANGE_END = /-(?:\\x\{([\da-fA-F]+)\}|(\P{ASCII}))/gu;
const LEADING_LITERALS = /^\^((?:[\w /:=@,-]|\\[./$+-])*)/;
const TOKEN = /\\Q.*?(?:\\E|$)|\\[pPx]\{[^}]*\}|\\.|\[\^?\]?(?:\[:\^?\w+:\]|\\.|[^\]\\])*\]|\{(\d+)(?:,(\d*))?\}|./gs;

/**
 * About how many states the expression has once its counted repeats are written out. Both compiling and the worst case
 * for each input character take time in proportion, so it has to be known before compiling.
 */
export function regexSize(source: string): number {
  const enclosing: number[] = [];
  let size = 0;
  let lastItem = 0;
  for (const [token, least, most] of source.matchAll(TOKEN)) {
    if (token === '(') {
      enclosing.push(size);
      size = 0;
    } else if (token === ')') {
      lastItem = size + 1;
      size = lastItem + (enclosing.pop() ?? 0);
    } else if (least !== undefined) {
      const copies = Math.max(1, Number(least), Number(most ?? 0));
      size += lastItem * (copies - 1);
      lastItem *= copies;
    } else {
      lastItem = token.startsWith('\\Q') ? token.length : 1;
      size += lastItem;
    }
  }
  return enclosing.reduce((sum, outer) => sum + outer, size);
}

/**
 * `regexSize` plus the parts that are slow to compile though quick to match: Unicode classes, and ranges under `(?i)`,
 * which the engine folds one character at a time.
 */
export function compileCost(source: string): number {
  let cost = regexSize(source) + UNICODE_CLASS_COST * (source.match(/\\[pP]/g)?.length ?? 0);
  if (!/\(\?[msU]*i/.test(source)) return cost;
  for (const [, hex, character] of source.matchAll(RANGE_END)) {
    const end = character?.codePointAt(0) ?? Number.parseInt(hex ?? '', 16);
    cost += Math.ceil(Math.min(end, LAST_CASED_CHARACTER) / 1024);
  }
  return cost;
}

/** Text that every match starts with, or '' if that cannot be told. */
export function anchoredPrefix(source: string): string {
  let depth = 0;
  for (const [token] of source.matchAll(TOKEN)) {
    if (token === '(') depth++;
    else if (token === ')') depth--;
    else if (token === '|' && depth === 0) return '';
  }
  const literals = LEADING_LITERALS.exec(source)?.[1] ?? '';
  // The last character is left out, since a `?` or `*` after it would make it optional.
  return literals.replace(/\\(.)/g, '$1').slice(0, -1);
}

/** RE2 syntax, unanchored, in time linear in the input. Text over 64 KiB never matches. */
export function compileRegex(source: string, maxSize: number): (text: string) => boolean {
  if (Buffer.byteLength(source) > MAX_SOURCE_BYTES) {
    throw new PatternError(`the regex is longer than ${MAX_SOURCE_BYTES} bytes`);
  }
  if (compileCost(source) > maxSize) {
    throw new PatternError(`the regex is too large: with its repeats written out, it has over ${maxSize} parts`);
  }
  const { RE2Set }: typeof Re2 = require('re2js');
  const expression = new RE2Set(RE2Set.UNANCHORED, 0, STATE_CACHE_BYTES);
  try {
    expression.add(source);
    expression.compile();
  } catch (error) {
    throw new PatternError(`not an RE2 regex: ${describeError(error).replace('error parsing regexp: ', '')}`);
  }
  const prefix = anchoredPrefix(source);
  return (text) =>
    text.startsWith(prefix) &&
    (text.length * 3 <= MAX_INPUT_BYTES || Buffer.byteLength(text) <= MAX_INPUT_BYTES) &&
    expression.match(text).length > 0;
}
