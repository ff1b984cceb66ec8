// Checks JSON in place. JSON.parse would build a value for every message only to throw it away, and a scanner that
// branches on each byte spends most of its time on wrong guesses.
import { viewOf } from './bytes.ts';
import {
  buildGrammar,
  CLOSE,
  ENDED,
  INVALID,
  KIND_BITS,
  KIND_MASK,
  LINE_BREAK,
  NON_ASCII,
  OPEN_ARRAY,
} from './json-grammar.ts';
import { nestedSteps, OUTER_BITS, outermostFirst, placeOf, STOP } from './json-nesting.ts';
import { buildStrides, bytesTaken, JOINED, placeReached } from './json-strides.ts';

const NOT_JSON = -1;
const QUOTE = 0x22;
/** After each stretch of this many bytes, a string is tried for being a long one. */
const STRETCH = 512;
/** Below this, finding twin commas takes longer than it saves. */
const TWINNED = 3072;
/** Below this, reading words takes longer to set up than it saves. */
const SHORT = 32;
/** Copying up to this much is quicker than making a view. */
const COPY = new Uint8Array(1024);
const COPY_WORDS = new DataView(COPY.buffer);

/** What the latest `documentIsJson` came across. */
export const seen = { lineBreak: false, nonAscii: false };

// Reading past a typed array's end would make V8 compile slower code, so the end reads as a NUL, which is never valid.
const byteAt = (bytes: Uint8Array, at: number): number => (at < bytes.length ? (bytes[at] as number) : 0);

function spaceEnd(bytes: Uint8Array, from: number): number {
  for (let at = from; ; at++) {
    const byte = byteAt(bytes, at);
    if (byte === 0x0a || byte === 0x0d) seen.lineBreak = true;
    else if (byte !== 0x20 && byte !== 0x09) return at;
  }
}

/** A byte's top bit ends up set if it is beyond ASCII, below a space, a quote or a backslash. */
const special = (word: number): number =>
  ((word ^ 0x02020202) - 0x21212121) | ((word ^ 0x5c5c5c5c) - 0x01010101) | word;

/** Skips a string's plain characters 16 at a time, and stops short of any 16 that may hold another. */
function plainEnd(words: DataView, from: number, length: number): number {
  let at = from;
  for (; at <= length - 16; at += 16) {
    const found =
      special(words.getInt32(at, true)) |
      special(words.getInt32(at + 4, true)) |
      special(words.getInt32(at + 8, true)) |
      special(words.getInt32(at + 12, true));
    if ((found & 0x80808080) !== 0) break;
  }
  return at;
}

function wordsOf(bytes: Uint8Array): DataView {
  if (bytes.length > COPY.length) return viewOf(bytes);
  COPY.set(bytes);
  return COPY_WORDS;
}

const SHALLOW_STACK = new Uint8Array(64);

/** Gives the offset just past the value that begins at `from`, perhaps after spaces. */
type Scanner = (bytes: Uint8Array, from: number) => number;

/** As constants of a closure, the tables are compiled into the loop. */
function buildScanner(): Scanner {
  const grammar = buildGrammar();
  const { kinds, steps, inString, afterValue, start, arrayStart, objectStart } = grammar;
  const nested = nestedSteps(grammar);
  const { take, takeTwice, learn } = buildStrides(kinds, nested);
  return (bytes, from) => {
    const { length } = bytes;
    const words = length < SHORT ? undefined : wordsOf(bytes);
    // For each open container that `place` does not tell of, the state to go on from once it closes. Any depth fits.
    let stack = SHALLOW_STACK;
    let depth = 0;
    let place = placeOf(start);
    let flags = 0;
    let at = from;
    // The last byte is most often a STOP.
    const lastWord = length - 4;
    // After each miss, twins are left alone for as long again.
    let twinsFrom = from + STRETCH;
    for (;;) {
      const kind = kinds[byteAt(bytes, at++)] as number;
      const next = nested[(place << KIND_BITS) | (kind & KIND_MASK)] as number;
      if (next !== STOP) {
        flags |= kind;
        place = next;
        // Strides begin after the first byte, and end only where a STOP is near.
        if (at > from + 1) continue;
      } else {
        const state = place >> OUTER_BITS;
        const action = steps[(state << KIND_BITS) | (kind & KIND_MASK)] as number;
        if (action === ENDED || action === INVALID) {
          seen.lineBreak = (flags & LINE_BREAK) !== 0;
          seen.nonAscii = (flags & NON_ASCII) !== 0;
          return action === ENDED ? at - 1 : NOT_JSON;
        }
        if (action === CLOSE) {
          place = placeOf(stack[--depth] as number);
        } else {
          if (depth + OUTER_BITS > stack.length) stack = new Uint8Array(Buffer.concat([stack], stack.length * 2));
          depth = outermostFirst(grammar, place, stack, depth);
          stack[depth++] = afterValue[state] as number;
          place = placeOf(action === OPEN_ARRAY ? arrayStart : objectStart);
        }
      }
      while (words && at < lastWord) {
        const twinned = at >= twinsFrom && lastWord - at >= TWINNED;
        const reached = twinned
          ? takeTwice(bytes, at, lastWord, place)
          : take(words, at, Math.min(at + STRETCH, lastWord), place);
        const taken = bytesTaken(reached);
        flags |= reached;
        place = placeReached(reached);
        at += taken;
        if (twinned) {
          if ((reached & JOINED) === 0) twinsFrom = 2 * at - from;
        } else if (taken < STRETCH) {
          if (at >= lastWord || !learn(words.getInt32(at, true))) break;
        } else if (inString[place >> OUTER_BITS] === 1) {
          at = plainEnd(words, at, length);
        }
      }
    }
  };
}

let scanner: Scanner | undefined;

/** The tables take some milliseconds to build. Without this call, the first check waits for them. */
export function prepareJsonChecks(): void {
  scanner ??= buildScanner();
}

function valueEnd(bytes: Uint8Array, from: number): number {
  scanner ??= buildScanner();
  return scanner(bytes, from);
}

/** Where the text begins, after a byte order mark if there is one. */
export function textStart(bytes: Uint8Array): number {
  return byteAt(bytes, 0) === 0xef && byteAt(bytes, 1) === 0xbb && byteAt(bytes, 2) === 0xbf ? 3 : 0;
}

/** Whether the bytes are one JSON value. If `seen.nonAscii`, the caller still has to check that they are UTF-8. */
export function documentIsJson(bytes: Uint8Array): boolean {
  const end = valueEnd(bytes, textStart(bytes));
  return end !== NOT_JSON && spaceEnd(bytes, end) === bytes.length;
}

/** The members of a JSON object, each value as it was written. Undefined for any other bytes, UTF-8 aside. */
export function rawMembers(document: Buffer): Map<string, Buffer> | undefined {
  let at = textStart(document);
  const skip = (character: string): boolean => {
    at = spaceEnd(document, at);
    if (byteAt(document, at) !== character.charCodeAt(0)) return false;
    at++;
    return true;
  };
  const value = (): Buffer | undefined => {
    const begin = spaceEnd(document, at);
    const end = valueEnd(document, begin);
    if (end === NOT_JSON) return undefined;
    at = end;
    return document.subarray(begin, end);
  };
  const members = new Map<string, Buffer>();
  if (!skip('{')) return undefined;
  while (!skip('}')) {
    const name = members.size === 0 || skip(',') ? value() : undefined;
    const written = name?.[0] === QUOTE && skip(':') ? value() : undefined;
    if (!written) return undefined;
    members.set(JSON.parse(String(name)), written);
  }
  return spaceEnd(document, at) === document.length ? members : undefined;
}
