// Fixed-width numbers, as a layout and Sparkplug's arrays hold them.

export interface NumberType {
  readonly bytes: number;
  readonly float: boolean;
  read(buffer: Buffer, at: number): number | bigint;
}

const TYPE = /^(?:(u|i|uint|int)(8|16|24|32|64)|(?:f|float)(32|64))_?(be|le)?$/;

/** The shortest decimal that means this single-precision value: 21.3, and not 21.299999237060547. */
export function fromFloat32(value: number): number {
  for (const digits of [6, 7, 8]) {
    const short = Number(value.toPrecision(digits));
    if (Math.fround(short) === value) return short;
  }
  return Number(value.toPrecision(9));
}

export const narrowed = (value: bigint): number | bigint =>
  Number.isSafeInteger(Number(value)) ? Number(value) : value;

/** Such as `u8`, `i16le` or `float32`. Big-endian unless it says otherwise. */
export function numberType(name: string): NumberType | undefined {
  const [matched, kind = '', integerBits, floatBits, order] = TYPE.exec(name.toLowerCase()) ?? [];
  if (!matched) return undefined;
  const bytes = Number(integerBits ?? floatBits) / 8;
  const end = order === 'le' ? 'LE' : 'BE';
  const sign = kind.startsWith('u') ? 'UInt' : 'Int';
  const typed = (read: NumberType['read']): NumberType => ({ bytes, float: floatBits !== undefined, read });
  if (floatBits === '32') return typed((buffer, at) => fromFloat32(buffer[`readFloat${end}`](at)));
  if (floatBits === '64') return typed((buffer, at) => buffer[`readDouble${end}`](at));
  if (bytes === 8) return typed((buffer, at) => narrowed(buffer[`readBig${sign}64${end}`](at)));
  return typed((buffer, at) => buffer[`read${sign}${end}`](at, bytes));
}
