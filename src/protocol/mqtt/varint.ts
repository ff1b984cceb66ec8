import { Refusal } from '../../core/refusal.ts';

// MQTT's Variable Byte Integer: seven bits a byte, least significant first.

export const INCOMPLETE = -1;

export function varintSize(value: number): number {
  if (value < 0x4000) return value < 0x80 ? 1 : 2;
  return value < 0x20_0000 ? 3 : 4;
}

/** It takes `varintSize` of the result bytes, since a padded number is refused. */
export function readVarint(buffer: Buffer, start: number, end: number): number {
  let value = 0;
  for (let size = 1; size <= 4; size++) {
    if (start + size > end) return INCOMPLETE;
    const byte = buffer[start + size - 1] as number;
    value |= (byte & 0x7f) << (7 * (size - 1));
    if (byte >= 0x80) continue;
    if (byte > 0 || size === 1) return value;
    break;
  }
  throw new Refusal('malformed_packet', 'a length is badly encoded');
}

/** Returns the offset after it. */
export function writeVarint(buffer: Buffer, offset: number, value: number): number {
  let at = offset;
  let rest = value;
  for (; rest >= 0x80; rest >>= 7) buffer[at++] = (rest & 0x7f) | 0x80;
  buffer[at] = rest;
  return at + 1;
}
