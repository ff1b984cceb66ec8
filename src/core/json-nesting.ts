// A place in a JSON text is a state of the grammar, together with the kinds of up to three containers around the
// current one. Brackets within that reach are then steps like any other, and only the rest need a stack.
import { CLOSE, FIRST_ACTION, type Grammar, KIND_BITS, OPEN_ARRAY, OPEN_OBJECT } from './json-grammar.ts';

/** The low bits of a place: a 1, and after it a bit for each of those containers, which is set for an object. */
export const OUTER_BITS = 4;
const NO_OUTER = 1;
const OUTER_MASK = (1 << OUTER_BITS) - 1;
/** No place: the byte is a fault, the end, or a bracket that needs the stack. */
export const STOP = 0;

export const placeOf = (state: number, outer = NO_OUTER): number => (state << OUTER_BITS) | outer;

function placeAfter(grammar: Grammar, state: number, outer: number, next: number): number {
  const { afterMember, afterValue, arrayStart, objectStart } = grammar;
  if (next < FIRST_ACTION) return placeOf(next, outer);
  if (next === CLOSE && outer > NO_OUTER) return placeOf(afterMember[outer & 1] as number, outer >> 1);
  if (next !== OPEN_ARRAY && next !== OPEN_OBJECT) return STOP;
  const bit = afterMember.indexOf(afterValue[state] as number);
  if (bit < 0 || outer << 1 > OUTER_MASK) return STOP;
  return placeOf(next === OPEN_ARRAY ? arrayStart : objectStart, (outer << 1) | bit);
}

/** By place and kind of byte, the next place. */
export function nestedSteps(grammar: Grammar): Uint16Array {
  const { steps } = grammar;
  const nested = new Uint16Array(steps.length << OUTER_BITS);
  for (let step = 0; step < steps.length; step++) {
    const state = step >> KIND_BITS;
    const kind = step - (state << KIND_BITS);
    const next = steps[step] as number;
    if (next > CLOSE) continue;
    for (let outer = NO_OUTER; outer <= OUTER_MASK; outer++)
      nested[(placeOf(state, outer) << KIND_BITS) | kind] = placeAfter(grammar, state, outer, next);
  }
  return nested;
}

/** Puts on a stack the state to go on from in each container around a place. Returns the stack's new depth. */
export function outermostFirst({ afterMember }: Grammar, place: number, stack: Uint8Array, from: number): number {
  let depth = from;
  for (let bit = 30 - Math.clz32(place & OUTER_MASK); bit >= 0; bit--)
    stack[depth++] = afterMember[(place >> bit) & 1] as number;
  return depth;
}
