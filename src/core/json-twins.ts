// Long JSON repeats itself: at two commas that the same name follows, a scan is nearly always in the same place.

const COMMA = 0x2c;
const QUOTE = 0x22;
const SPACE = 0x20;
const MOST_SEARCHED_BYTES = 2048;
const MOST_COMPARED_BYTES = 32;

/** Two commas, as offsets that are multiples of four. The second is at most half way from the first to the end. */
export interface Twins {
  readonly first: number;
  readonly second: number;
}

/** A comma, the indent after it, and then two letters of a name or the first character of another value. */
function telltaleLength(bytes: Uint8Array, comma: number): number {
  let length = 1;
  while (length < MOST_COMPARED_BYTES && (bytes[comma + length] as number) <= SPACE) length++;
  return length + (bytes[comma + length] === QUOTE ? 3 : 1);
}

/** Looks among the first `end` bytes, which must be some hundreds. What it finds is only a guess. */
export function findTwins(bytes: Uint8Array, end: number): Twins | undefined {
  let first = 0;
  for (; bytes[first] !== COMMA; first += 4) if (first > Math.min(MOST_SEARCHED_BYTES, end >> 2)) return undefined;
  const length = telltaleLength(bytes, first);
  const furthest = ((first + end) >> 1) & ~3;
  for (let second = furthest; second > Math.max(first, furthest - MOST_SEARCHED_BYTES); second -= 4) {
    let same = 0;
    while (same < length && bytes[second + same] === bytes[first + same]) same++;
    if (same === length) return { first, second };
  }
  return undefined;
}
