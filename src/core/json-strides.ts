// Takes the JSON grammar four bytes at a step. Each step must wait for the state from the one before, so
// fewer steps are what makes a scan faster. Most runs of bytes act alike on every state: there are 90 classes of pairs,
// and about 640 of fours.
import { FIRST_ACTION, type Grammar, INVALID, KIND_BITS, KIND_MASK, LINE_BREAK, NON_ASCII } from './json-grammar.ts';

/**
 * Goes on from a state until `stop`, or until the next four bytes hold a bracket, a fault or the end. One number comes
 * back, so that nothing is allocated: the bytes taken from bit 16 up, the state from bit 8, and the grammar's flags.
 */
export type Stride = (words: DataView, from: number, stop: number, state: number) => number;

/** For each state, where a run of bytes leads. */
type Effect = Uint8Array;

/** The distinct effects of any two in a row, and for each two the number of theirs. */
function double(effects: readonly Effect[]): { effects: Effect[]; classOf(first: number, second: number): number } {
  const numbers = new Map<string, number>();
  const both = Buffer.alloc(effects[0]?.length ?? 0);
  const classes: number[] = [];
  for (const first of effects) {
    const live = [...first.keys()].filter((state) => first[state] !== INVALID);
    for (const second of effects) {
      both.fill(INVALID);
      for (const state of live) both[state] = second[first[state] as number] as number;
      const key = both.toString('latin1');
      if (!numbers.has(key)) numbers.set(key, numbers.size);
      classes.push(numbers.get(key) as number);
    }
  }
  return {
    effects: [...numbers.keys()].map((key) => Buffer.from(key, 'latin1')),
    classOf: (first, second) => classes[first * effects.length + second] as number,
  };
}

export function buildStride({ kinds, steps }: Grammar): Stride {
  const states = steps.length >> KIND_BITS;
  const effectOf = (kind: number): Effect =>
    Buffer.alloc(states).map((_, state) => {
      const next = steps[(state << KIND_BITS) | kind] as number;
      return next < FIRST_ACTION ? next : INVALID;
    });
  const kindCount = new Set(kinds.map((kind) => kind & KIND_MASK)).size;
  const twos = double(Array.from({ length: kindCount }, (_, kind) => effectOf(kind)));
  const fours = double(twos.effects);

  // For two bytes, the first in the low bits: their class in 7 bits, and in the eighth whether either is a line break.
  const pairs = new Uint8Array(1 << 16);
  for (let pair = 0; pair < pairs.length; pair++) {
    const first = kinds[pair & 0xff] as number;
    const second = kinds[pair >> 8] as number;
    pairs[pair] = twos.classOf(first & KIND_MASK, second & KIND_MASK) | ((first | second) & LINE_BREAK ? 0x80 : 0);
  }
  // For the classes of two pairs: where their effect begins in `effects`.
  const rows = new Uint16Array(twos.effects.length << 7).map((_, at) => states * fours.classOf(at >> 7, at & 0x7f));
  const effects = new Uint8Array(Buffer.concat(fours.effects));
  // A module's constant would be loaded again at each step.
  const invalid = INVALID;

  return (words, from, stop, fromState) => {
    let at = from;
    let state = fromState;
    let allPairs = 0;
    let allWords = 0;
    for (; at < stop; at += 4) {
      const word = words.getInt32(at, true);
      const first = pairs[word & 0xffff] as number;
      const second = pairs[word >>> 16] as number;
      const next = effects[(rows[((first & 0x7f) << 7) | (second & 0x7f)] as number) + state] as number;
      if (next === invalid) break;
      allPairs |= first | second;
      allWords |= word;
      state = next;
    }
    const flags = (allPairs & 0x80 ? LINE_BREAK : 0) | (allWords & 0x80808080 ? NON_ASCII : 0);
    return ((at - from) << 16) | (state << 8) | flags;
  };
}
