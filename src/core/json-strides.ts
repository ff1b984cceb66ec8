// Takes JSON four bytes at a step. Each step must wait for the place from the one before, so fewer steps are what makes
// a scan faster. Most runs of bytes act alike from every place, and each such class is worked out when it is first met.
import { KIND_BITS, KIND_MASK, LINE_BREAK, NON_ASCII } from './json-grammar.ts';
import { STOP } from './json-nesting.ts';
import { findTwins } from './json-twins.ts';

export interface Strides {
  /**
   * Goes on from a place until `stop`, or until the next four bytes hold a STOP or are new to it. One number comes
   * back, so that nothing is allocated: the words taken from bit 19 up, the place from bit 8, and the grammar's flags.
   */
  take(words: DataView, from: number, stop: number, place: number): number;
  /**
   * As `take`, for a long text. It goes on from two twin commas at once, in the same place at both. What follows the
   * second counts only if the first scan does arrive there in that place. The result then has the flag JOINED.
   */
  takeTwice(bytes: Uint8Array, from: number, stop: number, place: number): number;
  /** False if it already knew these four bytes. */
  learn(word: number): boolean;
}

const FLAGS = LINE_BREAK | NON_ASCII;
/** The grammar has 156 classes of pairs and 1,640 of fours. A site's messages have a few hundred. */
const MAX_FOUR_CLASSES = 2048;
/** In place of a class that has not been worked out yet. It stops from every place. */
const UNKNOWN = 0;

/** What a run of bytes does: each place from which it does not stop, followed by where it leads. */
type Moves = readonly number[];

/** Numbers what it is given from 1 up, and gives equal lists the same number. */
function numbering(): (list: readonly number[]) => number {
  const numbers = new Map<string, number>();
  return (list) => {
    const key = String.fromCharCode(...list);
    if (!numbers.has(key)) numbers.set(key, numbers.size + 1);
    return numbers.get(key) as number;
  };
}

export const JOINED = 0x80;
const MOST_TAKEN_BYTES = 4 * 4095;

const outcome = (bytes: number, place: number, flags: number): number => (bytes << 17) | (place << 8) | (flags & FLAGS);
export const bytesTaken = (reached: number): number => (reached >> 19) << 2;
export const placeReached = (reached: number): number => (reached >> 8) & 0x7ff;

export function buildStrides(kinds: Uint8Array, nested: Uint16Array): Strides {
  const places = nested.length >> KIND_BITS;
  /** For two bytes, the first in the low bits: their class. */
  const pairs = new Uint8Array(1 << 16);
  /** For the classes of two pairs: from bit 8, where their own begins in `effects`, and below that their flags. */
  const fours = new Int32Array(1 << 16);
  /** By class and place, the next place. The system gives memory only to the part that is filled. */
  const effects = new Uint16Array(MAX_FOUR_CLASSES * places);
  const [pairClassOf, fourClassOf] = [numbering(), numbering()];
  const pairClassByKinds = new Map<number, number>();
  const movesByKind = new Map<number, Moves>();
  const standingStill = Array.from({ length: 2 * places }, (_, index) => index >> 1);

  function followedBy(moves: Moves, kind: number): Moves {
    const longer: number[] = [];
    for (let index = 0; index < moves.length; index += 2) {
      const to = nested[((moves[index + 1] as number) << KIND_BITS) | (kind & KIND_MASK)] as number;
      if (to !== STOP) longer.push(moves[index] as number, to);
    }
    return longer;
  }

  function movesOf([first = 0, ...later]: readonly number[]): Moves {
    if (!movesByKind.has(first)) movesByKind.set(first, followedBy(standingStill, first));
    return later.reduce(followedBy, movesByKind.get(first) as Moves);
  }

  function learnPair(pair: number): number {
    if (pairs[pair] !== UNKNOWN) return pairs[pair] as number;
    const [first, second] = [kinds[pair & 0xff] as number, kinds[pair >> 8] as number];
    const both = (first << 8) | second;
    if (!pairClassByKinds.has(both))
      pairClassByKinds.set(both, pairClassOf([(first | second) & FLAGS, ...movesOf([first, second])]));
    pairs[pair] = pairClassByKinds.get(both) as number;
    return pairs[pair] as number;
  }

  function learnFour(word: number): void {
    const both = (learnPair(word & 0xffff) << 8) | learnPair(word >>> 16);
    if (fours[both] !== UNKNOWN) return;
    const run = [0, 8, 16, 24].map((shift) => kinds[(word >>> shift) & 0xff] as number);
    const moves = movesOf(run);
    const row = fourClassOf(moves) * places;
    for (let index = 0; index < moves.length; index += 2)
      effects[row + (moves[index] as number)] = moves[index + 1] as number;
    fours[both] = (row << 8) | (run.reduce((all, kind) => all | kind) & FLAGS);
  }

  const fourOf = (word: number): number =>
    fours[((pairs[word & 0xffff] as number) << 8) | (pairs[word >>> 16] as number)] as number;
  // A module's constant would be loaded again at each step.
  const stopped = STOP;
  /** A copy of what `takeTwice` reads. Every machine that the gateway runs on has a word's first byte in its low bits. */
  const text = new Uint8Array(MOST_TAKEN_BYTES);
  const [textWords, textView] = [new Int32Array(text.buffer), new DataView(text.buffer)];

  const take: Strides['take'] = (words, from, stop, fromPlace) => {
    let at = from | 0;
    let place = fromPlace | 0;
    let all = 0;
    for (const end = stop | 0; at < end; at = (at + 4) | 0) {
      const four = fourOf(words.getInt32(at, true));
      const next = effects[((four >> 8) + place) | 0] as number;
      if (next === stopped) break;
      all |= four;
      place = next;
    }
    return outcome(at - from, place, all);
  };

  /** Where the later of two scans has got to, and its flags. */
  const later = { place: STOP, flags: 0 };

  /**
   * Goes from word `first` to word `second` of `text`, and as far again beside that. A function of its own: in a longer
   * one, V8 compiles the loop before the code after it has run, and may then never leave that slower code.
   */
  function takeSideBySide(first: number, second: number, fromPlace: number): number {
    const span = (second - first) | 0;
    let index = first | 0;
    let place = fromPlace | 0;
    let laterPlace = place;
    let all = 0;
    let allLater = 0;
    for (const end = second | 0; index < end; index = (index + 1) | 0) {
      const four = fourOf(textWords[index] as number);
      const laterFour = fourOf(textWords[(index + span) | 0] as number);
      const next = effects[((four >> 8) + place) | 0] as number;
      if (next === stopped) break;
      // Nothing leads on from a STOP.
      laterPlace = effects[((laterFour >> 8) + laterPlace) | 0] as number;
      all |= four;
      allLater |= laterFour;
      place = next;
    }
    later.place = laterPlace;
    later.flags = allLater & FLAGS;
    return outcome(4 * index, place, all);
  }

  return {
    take,
    takeTwice(bytes, from, stop, fromPlace) {
      const length = Math.min(stop - from, text.length);
      text.set(bytes.subarray(from, from + length));
      const twins = findTwins(text, length);
      if (!twins) return outcome(0, fromPlace, 0);
      const lead = take(textView, 0, twins.first, fromPlace);
      if (bytesTaken(lead) < twins.first) return lead;
      const twinPlace = placeReached(lead);
      const reached = takeSideBySide(twins.first >> 2, twins.second >> 2, twinPlace) | (lead & FLAGS);
      if (bytesTaken(reached) < twins.second || placeReached(reached) !== twinPlace || later.place === stopped)
        return reached;
      return outcome(2 * twins.second - twins.first, later.place, reached | later.flags) | JOINED;
    },
    learn(word) {
      if (fourOf(word) !== UNKNOWN) return false;
      learnFour(word);
      return true;
    },
  };
}
