// JSON (RFC 8259) as the tables of a state machine. A state knows what kind of container it is in, so that only
// brackets need more than a look-up.

/** What a step gives in place of a state. */
export const OPEN_ARRAY = 251;
export const OPEN_OBJECT = 252;
export const CLOSE = 253;
/** The outermost value ended before this byte. */
export const ENDED = 254;
export const INVALID = 255;
export const FIRST_ACTION = OPEN_ARRAY;

/** Bytes that every state treats alike are of one kind. */
export const KIND_BITS = 5;
export const KIND_MASK = (1 << KIND_BITS) - 1;
export const LINE_BREAK = 0x20;
export const NON_ASCII = 0x40;

export interface Grammar {
  /** For each byte: its kind, and the flags above. */
  readonly kinds: Uint8Array;
  /** By state and kind. */
  readonly steps: Uint8Array;
  /** For each state: whether it is between the characters of a string. */
  readonly inString: Uint8Array;
  /** For each state: the one to go on from, once a container that was opened in it has closed. */
  readonly afterValue: Uint8Array;
  readonly start: number;
  readonly arrayStart: number;
  readonly objectStart: number;
  /** The states that follow a member of an array, and of an object. */
  readonly afterMember: readonly [number, number];
}

const MAX_STATES = 128;
const SPACE = ' \t\n\r';
const DIGITS = '0123456789';

class Builder {
  /** For each state, where each byte leads. */
  readonly rows: Uint8Array[] = [];
  readonly inString = new Uint8Array(MAX_STATES);
  readonly afterValue = new Uint8Array(MAX_STATES);

  /** A new state, which begins as a copy of another. */
  state(like?: number): number {
    return this.rows.push(like === undefined ? new Uint8Array(256).fill(INVALID) : this.row(like).slice()) - 1;
  }

  row(state: number): Uint8Array {
    return this.rows[state] as Uint8Array;
  }

  on(state: number, characters: string, next = state): number {
    for (const character of characters) this.row(state)[character.charCodeAt(0)] = next;
    return state;
  }

  /** A new state from which one character of each of these sets leads to `after`. */
  sequence(sets: readonly string[], after: number): number {
    return sets.reduceRight((next, characters) => this.on(this.state(), characters, next), after);
  }

  string(from: number, after: number): void {
    const [inside, escaped] = [this.state(), this.state()];
    this.inString[inside] = 1;
    this.on(from, '"', inside);
    this.row(inside).fill(inside, 0x20);
    this.on(inside, '"', after);
    this.on(inside, '\\', escaped);
    this.on(escaped, '"\\/bfnrt', inside);
    this.on(escaped, 'u', this.sequence(Array(4).fill(`${DIGITS}abcdefABCDEF`), inside));
  }

  /** A number has no last character, so each state in which it may end also does what `after` does. */
  number(from: number, after: number): void {
    const exponent = this.on(this.state(after), DIGITS);
    const exponentMark = this.on(this.sequence([DIGITS], exponent), '+-', this.sequence([DIGITS], exponent));
    const fraction = this.on(this.on(this.state(after), DIGITS), 'eE', exponentMark);
    const zero = this.on(this.on(this.state(after), 'eE', exponentMark), '.', this.sequence([DIGITS], fraction));
    const integer = this.on(this.state(zero), DIGITS);
    const minus = this.state();
    this.on(from, '-', minus);
    for (const state of [from, minus]) this.on(this.on(state, DIGITS, integer), '0', zero);
  }

  /** `after` must be complete. */
  value(from: number, after: number): void {
    this.on(this.on(this.on(from, SPACE), '[', OPEN_ARRAY), '{', OPEN_OBJECT);
    this.afterValue[from] = after;
    this.string(from, after);
    this.number(from, after);
    for (const [first = '', ...rest] of ['true', 'false', 'null']) this.on(from, first, this.sequence(rest, after));
  }

  /** Where a member of a container has ended. */
  between(next: number, closer: string): number {
    return this.on(this.on(this.on(this.state(), SPACE), ',', next), closer, CLOSE);
  }

  /** As before any later member, but the container may also be empty. */
  first(later: number, closer: string): number {
    const state = this.on(this.on(this.state(later), SPACE), closer, CLOSE);
    this.afterValue[state] = this.afterValue[later] as number;
    return state;
  }
}

function tabulate(rows: readonly Uint8Array[]): Pick<Grammar, 'kinds' | 'steps'> {
  const kinds = new Uint8Array(256);
  const steps = new Uint8Array(rows.length << KIND_BITS);
  const columns = new Map<string, number>();
  const column = Buffer.alloc(rows.length);
  for (let byte = 0; byte <= 0x7f; byte++) {
    for (let state = 0; state < rows.length; state++) column[state] = rows[state]?.[byte] as number;
    const key = column.toString('latin1');
    kinds[byte] = columns.get(key) ?? columns.size;
    if (columns.has(key)) continue;
    for (let state = 0; state < rows.length; state++)
      steps[(state << KIND_BITS) | columns.size] = column[state] as number;
    columns.set(key, columns.size);
  }
  // The grammar treats what lies beyond ASCII as it does DEL.
  kinds.fill((kinds[0x7f] as number) | NON_ASCII, 0x80);
  for (const byte of [0x0a, 0x0d]) kinds[byte] = (kinds[byte] as number) | LINE_BREAK;
  return { kinds, steps };
}

export function buildGrammar(): Grammar {
  const builder = new Builder();
  const [start, end] = [builder.state(), builder.state()];
  builder.row(end).fill(ENDED);
  builder.value(start, end);

  const element = builder.state();
  const afterElement = builder.between(element, ']');
  builder.value(element, afterElement);

  const [name, member] = [builder.on(builder.state(), SPACE), builder.state()];
  builder.string(name, builder.on(builder.on(builder.state(), SPACE), ':', member));
  const afterProperty = builder.between(name, '}');
  builder.value(member, afterProperty);

  const [arrayStart, objectStart] = [builder.first(element, ']'), builder.first(name, '}')];
  const { rows, inString, afterValue } = builder;
  const afterMember = [afterElement, afterProperty] as const;
  return { ...tabulate(rows), inString, afterValue, start, arrayStart, objectStart, afterMember };
}
