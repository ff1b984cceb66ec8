import { type NumberType, numberType } from './numbers.ts';

export interface LayoutField {
  name: string;
  type: string;
  /** Its first byte. Unset: the one after the field before it. */
  at?: number | undefined;
  mask?: number | undefined;
  scale?: number | undefined;
  add?: number | undefined;
}

type Read = (bytes: Buffer) => number | bigint;

function compileNumber({ mask, scale = 1, add = 0 }: LayoutField, type: NumberType, at: number): Read {
  const lowestBit = mask ? (mask & -mask) >>> 0 : 1;
  return (bytes) => {
    const whole = type.read(bytes, at);
    const raw = mask ? ((Number(whole) & mask) >>> 0) / lowestBit : whole;
    // Twelve digits hide that 217 × 0.1 - 20 is 1.7000000000000028 as a double.
    return scale === 1 && add === 0 ? raw : Number((Number(raw) * scale + add).toPrecision(type.bytes > 4 ? 15 : 12));
  };
}

/** Bytes after the last field are ignored, and so is a field whose name starts with `_`. */
export function compileLayout(layout: readonly LayoutField[]): (bytes: Buffer) => Record<string, unknown> {
  let next = 0;
  let needed = 0;
  const fields = layout.flatMap((field) => {
    const type = numberType(field.type) as NumberType;
    const at = field.at ?? next;
    next = at + type.bytes;
    needed = Math.max(needed, next);
    return field.name.startsWith('_') ? [] : { name: field.name, read: compileNumber(field, type, at) };
  });
  return (bytes) => {
    if (bytes.length < needed) throw new Error(`the layout needs ${needed} bytes, but there are ${bytes.length}`);
    return Object.fromEntries(fields.map(({ name, read }) => [name, read(bytes)]));
  };
}
