// Properties with typed values reach consumers as the publisher encoded them: decoding and encoding them again would
// change integers' widths and round large ones. This file works on those bytes.

import { TIME_HEADER } from '../../core/identity.ts';

/** The properties of the `basic` class, from the highest flag down: a short string, the table, or a fixed size. */
const LAYOUT = [
  'text',
  'text',
  'table',
  1,
  1,
  'text',
  'text',
  'text',
  'text',
  8,
  'text',
  'text',
  'text',
  'text',
] as const;
const HEADERS_INDEX = LAYOUT.indexOf('table');
const REPLY_TO_INDEX = 6;
const FIXED_SIZES: Readonly<Record<string, number>> = {
  V: 0,
  t: 1,
  b: 1,
  B: 1,
  s: 2,
  u: 2,
  I: 4,
  i: 4,
  f: 4,
  D: 5,
  l: 8,
  L: 8,
  d: 8,
  T: 8,
};
const MAX_DEPTH = 32;
/** The flags for the headers, the delivery mode and the id. */
const PLAIN_FLAGS = 0x3080;
const PERSISTENT = 2;
const TIME_FIELD = Buffer.from(`${String.fromCharCode(TIME_HEADER.length)}${TIME_HEADER}S`);
const COUNT_FIELD = Buffer.from('\x10x-delivery-countI');

const flagOf = (index: number): number => 0x8000 >> index;
const afterText = (bytes: Buffer, at: number): number => at + 1 + bytes.readUInt8(at);

function afterValue(bytes: Buffer, tag: string, start: number, depth: number): number {
  const size = FIXED_SIZES[tag];
  if (size !== undefined) return start + size;
  const end = start + 4 + bytes.readUInt32BE(start);
  if (tag !== 'F' && tag !== 'A') return end;
  if (depth > MAX_DEPTH) throw new Error(`the headers nest more than ${MAX_DEPTH} deep`);
  let at = start + 4;
  while (at < end) {
    if (tag === 'F') at = afterText(bytes, at);
    at = afterValue(bytes, String.fromCharCode(bytes.readUInt8(at)), at + 1, depth + 1);
  }
  if (at !== end) throw new Error('a header runs past the end of its table');
  return end;
}

/** Where the first `count` properties end. */
function afterProperties(bytes: Buffer, count: number): number {
  const flags = bytes.readUInt16BE(0);
  let at = 2;
  for (let index = 0; index < count; index++) {
    const kind = LAYOUT[index] ?? 0;
    if (!(flags & flagOf(index))) continue;
    if (kind === 'text') at = afterText(bytes, at);
    else at = kind === 'table' ? afterValue(bytes, 'F', at, 1) : at + kind;
  }
  return at;
}

/** amqplib reads past wrong lengths, which would then break the consumer's connection and not the publisher's. */
export function checkLengths(properties: Buffer): void {
  const unknownFlags = properties.readUInt16BE(0) % flagOf(LAYOUT.length - 1);
  if (unknownFlags !== 0 || afterProperties(properties, LAYOUT.length) !== properties.length) {
    throw new Error('the properties do not match their flags and lengths');
  }
}

/** The properties of a message that has only an id and a time, as the codec would encode them but in pooled memory. */
export function plainProperties(id: string, time: string): Buffer {
  const tableBytes = TIME_FIELD.length + 4 + time.length;
  const bytes = Buffer.allocUnsafe(2 + 4 + tableBytes + 2 + Buffer.byteLength(id));
  let at = bytes.writeUInt32BE(tableBytes, bytes.writeUInt16BE(PLAIN_FLAGS));
  bytes.set(TIME_FIELD, at);
  at = bytes.writeUInt32BE(time.length, at + TIME_FIELD.length);
  at += bytes.write(time, at, 'latin1');
  bytes[at] = PERSISTENT;
  bytes[at + 1] = bytes.write(id, at + 2);
  return bytes;
}

function uint32(value: number): Buffer {
  const bytes = Buffer.alloc(4);
  bytes.writeUInt32BE(value);
  return bytes;
}

/** Replaces a `reply_to` that is present. */
export function withReplyTo(properties: Buffer, address: string): Buffer {
  const text = Buffer.from(address);
  return Buffer.concat([
    properties.subarray(0, afterProperties(properties, REPLY_TO_INDEX)),
    Buffer.of(text.length),
    text,
    properties.subarray(afterProperties(properties, REPLY_TO_INDEX + 1)),
  ]);
}

export function withDeliveryCount(properties: Buffer, count: number): Buffer {
  const tableAt = afterProperties(properties, HEADERS_INDEX);
  const tableEnd = afterProperties(properties, HEADERS_INDEX + 1);
  const fields = Buffer.concat([properties.subarray(tableAt + 4, tableEnd), COUNT_FIELD, uint32(count)]);
  const result = Buffer.concat([
    properties.subarray(0, tableAt),
    uint32(fields.length),
    fields,
    properties.subarray(tableEnd),
  ]);
  result.writeUInt16BE(properties.readUInt16BE(0) | flagOf(HEADERS_INDEX));
  return result;
}
