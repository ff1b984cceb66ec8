// Checks JSON (RFC 8259) in place. JSON.parse would build a value for every message only to throw it away.
// Each `…End` function returns the offset just past its token, or INVALID.

const INVALID = -1;

const QUOTE = 0x22;
const PLUS = 0x2b;
const COMMA = 0x2c;
const MINUS = 0x2d;
const DOT = 0x2e;
const ZERO = 0x30;
const COLON = 0x3a;
const OPEN_ARRAY = 0x5b;
const BACKSLASH = 0x5c;
const OPEN_OBJECT = 0x7b;
const CLOSE_OBJECT = 0x7d;
/** A closing bracket's code is this far above its opening one's. */
const TO_CLOSING = 2;
const LOWER_CASE = 0x20;
/** After this many plain characters, a string is probably long enough to be worth reading by words. */
const LONG_RUN = 64;

function byteSet(test: (character: string) => boolean): Uint8Array {
  return Uint8Array.from({ length: 256 }, (_, code) => Number(test(String.fromCharCode(code))));
}

const PLAIN = byteSet((character) => character >= ' ' && character <= '\x7f' && !'"\\'.includes(character));
const SIMPLE_ESCAPE = byteSet((character) => '"\\/bfnrt'.includes(character));
const HEX = byteSet((character) => /[\da-f]/i.test(character));

/** What the latest `documentIsJson` came across. */
export const seen = { lineBreak: false, nonAscii: false };

// Reading past a typed array's end would make V8 compile slower code, so the end reads as a NUL, which is never valid.
const byteAt = (bytes: Uint8Array, at: number): number => (at < bytes.length ? (bytes[at] as number) : 0);

function spaceEnd(bytes: Uint8Array, from: number): number {
  for (let at = from; ; at++) {
    const byte = byteAt(bytes, at);
    if (byte > 0x20) return at;
    if (byte === 0x0a || byte === 0x0d) seen.lineBreak = true;
    else if (byte !== 0x20 && byte !== 0x09) return at;
  }
}

function escapeEnd(bytes: Uint8Array, at: number): number {
  if (SIMPLE_ESCAPE[byteAt(bytes, at)]) return at + 1;
  if (byteAt(bytes, at) !== 0x75) return INVALID;
  for (let digit = 1; digit <= 4; digit++) if (!HEX[byteAt(bytes, at + digit)]) return INVALID;
  return at + 5;
}

/** Skips plain characters four at a time, and stops short of any word that may hold another. */
function plainWordsEnd(bytes: Uint8Array, from: number): number {
  const words = new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
  let at = from;
  for (const last = bytes.length - 4; at <= last; at += 4) {
    const word = words.getInt32(at, true);
    // A byte's top bit ends up set if it is beyond ASCII, below a space, a quote or a backslash.
    const special =
      word | (word - 0x20202020) | ((word ^ 0x22222222) - 0x01010101) | ((word ^ 0x5c5c5c5c) - 0x01010101);
    if ((special & 0x80808080) !== 0) break;
  }
  return at;
}

function stringEnd(bytes: Uint8Array, from: number): number {
  const { length } = bytes;
  let at = from + 1;
  let longAt = at + LONG_RUN;
  while (at < length) {
    const byte = bytes[at++] as number;
    if (PLAIN[byte] === 1) {
      if (at === longAt) at = plainWordsEnd(bytes, at);
      continue;
    }
    if (byte === QUOTE) return at;
    if (byte > 0x7f) seen.nonAscii = true;
    else at = byte === BACKSLASH ? escapeEnd(bytes, at) : INVALID;
    if (at === INVALID) break;
    longAt = at + LONG_RUN;
  }
  return INVALID;
}

function digitsEnd(bytes: Uint8Array, from: number): number {
  let at = from;
  while ((byteAt(bytes, at) - ZERO) >>> 0 <= 9) at++;
  return at === from ? INVALID : at;
}

function numberEnd(bytes: Uint8Array, from: number): number {
  let at = byteAt(bytes, from) === MINUS ? from + 1 : from;
  at = byteAt(bytes, at) === ZERO ? at + 1 : digitsEnd(bytes, at);
  if (at !== INVALID && byteAt(bytes, at) === DOT) at = digitsEnd(bytes, at + 1);
  if (at === INVALID || (byteAt(bytes, at) | LOWER_CASE) !== 0x65) return at;
  const sign = byteAt(bytes, at + 1);
  return digitsEnd(bytes, sign === PLUS || sign === MINUS ? at + 2 : at + 1);
}

function wordEnd(bytes: Uint8Array, at: number, word: string): number {
  for (let index = 1; index < word.length; index++) {
    if (byteAt(bytes, at + index) !== word.charCodeAt(index)) return INVALID;
  }
  return at + word.length;
}

function scalarEnd(bytes: Uint8Array, at: number): number {
  switch (byteAt(bytes, at)) {
    case QUOTE:
      return stringEnd(bytes, at);
    case 0x74:
      return wordEnd(bytes, at, 'true');
    case 0x66:
      return wordEnd(bytes, at, 'false');
    case 0x6e:
      return wordEnd(bytes, at, 'null');
    default:
      return numberEnd(bytes, at);
  }
}

/** A member's name, with its colon. */
function nameEnd(bytes: Uint8Array, from: number): number {
  const end = byteAt(bytes, from) === QUOTE ? stringEnd(bytes, from) : INVALID;
  if (end === INVALID) return INVALID;
  const colon = spaceEnd(bytes, end);
  return byteAt(bytes, colon) === COLON ? colon + 1 : INVALID;
}

/** The brackets that are still to be closed. A loop with this stack takes any depth. */
let closers = new Uint8Array(64);

function valueEnd(bytes: Uint8Array, from: number): number {
  let at = from;
  let depth = 0;
  for (;;) {
    at = spaceEnd(bytes, at);
    const first = byteAt(bytes, at);
    let entered = false;
    if (first === OPEN_OBJECT || first === OPEN_ARRAY) {
      if (depth === closers.length) closers = new Uint8Array(Buffer.concat([closers], depth * 2));
      closers[depth++] = first + TO_CLOSING;
      at = spaceEnd(bytes, at + 1);
      entered = byteAt(bytes, at) !== first + TO_CLOSING;
    } else {
      at = scalarEnd(bytes, at);
      if (at === INVALID) return INVALID;
    }
    while (!entered) {
      if (depth === 0) return at;
      at = spaceEnd(bytes, at);
      const next = byteAt(bytes, at++);
      if (next === COMMA) entered = true;
      else if (next !== closers[--depth]) return INVALID;
    }
    if (closers[depth - 1] === CLOSE_OBJECT) at = nameEnd(bytes, spaceEnd(bytes, at));
    if (at === INVALID) return INVALID;
  }
}

/** Where the text begins, after a byte order mark if there is one. */
export function textStart(bytes: Uint8Array): number {
  return byteAt(bytes, 0) === 0xef && byteAt(bytes, 1) === 0xbb && byteAt(bytes, 2) === 0xbf ? 3 : 0;
}

/** Whether the bytes are one JSON value. If `seen.nonAscii`, the caller still has to check that they are UTF-8. */
export function documentIsJson(bytes: Uint8Array): boolean {
  seen.lineBreak = seen.nonAscii = false;
  const end = valueEnd(bytes, textStart(bytes));
  return end !== INVALID && spaceEnd(bytes, end) === bytes.length;
}

/** The members of a document that is JSON, each value as it was written. Undefined if it is not an object. */
export function rawMembers(document: Buffer): Map<string, Buffer> | undefined {
  let at = spaceEnd(document, textStart(document));
  if (byteAt(document, at) !== OPEN_OBJECT) return undefined;
  const members = new Map<string, Buffer>();
  for (at = spaceEnd(document, at + 1); byteAt(document, at) === QUOTE; at = spaceEnd(document, at + 1)) {
    const name: string = JSON.parse(document.toString('utf8', at, stringEnd(document, at)));
    const start = spaceEnd(document, nameEnd(document, at));
    const end = valueEnd(document, start);
    members.set(name, document.subarray(start, end));
    at = spaceEnd(document, end);
  }
  return members;
}
