import type { Stored } from '../../../readings/series.ts';
import type { ByteReader, ByteWriter } from './bytes.ts';

export const MAX_SCALE = 12;
export const POWERS: readonly number[] = Array.from({ length: MAX_SCALE + 1 }, (_, scale) => Number(`1e${scale}`));
/** A group's sum of such mantissas is exact. */
const MAX_MANTISSA = 2 ** 43;

/** The integer that is `value` with its point moved by `scale` places, or NaN if that would lose anything. */
export function mantissaOf(value: number, scale: number): number {
  const power = POWERS[scale] as number;
  const mantissa = Math.round(value * power);
  return mantissa / power === value && Math.abs(mantissa) < MAX_MANTISSA ? mantissa + 0 : Number.NaN;
}

/** The fewest decimal places, from `least` on, that hold the value exactly. */
export function scaleOf(value: number, least = 0): number | undefined {
  for (let scale = least; scale <= MAX_SCALE; scale++) if (!Number.isNaN(mantissaOf(value, scale))) return scale;
  return undefined;
}

/** A value that is no double. */
export type Word = Exclude<Stored, number>;

const WORD = { false: 0, true: 1, text: 2, integer: 3 };

export function writeWord(out: ByteWriter, word: Word): void {
  if (typeof word === 'boolean') {
    out.natural(word ? WORD.true : WORD.false);
  } else {
    out.natural(typeof word === 'string' ? WORD.text : WORD.integer);
    out.text(String(word));
  }
}

export function readWord(input: ByteReader): Word {
  const kind = input.natural();
  if (kind === WORD.text) return input.text();
  return kind === WORD.integer ? BigInt(input.text()) : kind === WORD.true;
}
