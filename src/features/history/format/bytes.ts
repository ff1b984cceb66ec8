import { viewOf } from '../../../core/bytes.ts';
import { shortAscii } from '../../../match/scalar-reader.ts';

/** Small numbers of either sign become small natural ones. */
export const zigzag = (integer: number): number => (integer < 0 ? -2 * integer - 1 : 2 * integer);
export const unzigzag = (natural: number): number => ((natural & 1) === 0 ? natural / 2 : -(natural + 1) / 2);

/** The most that one call writes, text and whole buffers aside. */
const LARGEST_ITEM = 8;

export class ByteWriter {
  bytes: Buffer;
  length = 0;

  constructor(capacity = 256) {
    this.bytes = Buffer.allocUnsafeSlow(capacity);
  }

  /** Good until the next write. */
  get written(): Buffer {
    return this.bytes.subarray(0, this.length);
  }

  reserve(count: number): void {
    if (this.length + count <= this.bytes.length) return;
    const larger = Buffer.allocUnsafeSlow(2 * (this.length + count));
    this.bytes.copy(larger, 0, 0, this.length);
    this.bytes = larger;
  }

  /** Up to 2^53, in seven bits a byte, the lowest first. */
  natural(value: number): void {
    this.reserve(LARGEST_ITEM);
    const { bytes } = this;
    let { length } = this;
    let rest = value;
    for (; rest >= 0x80; rest = Math.floor(rest / 0x80)) bytes[length++] = (rest & 0x7f) | 0x80;
    bytes[length] = rest;
    this.length = length + 1;
  }

  integer(value: number): void {
    this.natural(zigzag(value));
  }

  double(value: number): void {
    this.reserve(LARGEST_ITEM);
    this.length = this.bytes.writeDoubleLE(value, this.length);
  }

  text(value: string): void {
    if (this.#shortAscii(value)) return;
    this.natural(Buffer.byteLength(value));
    this.reserve(3 * value.length);
    this.length += this.bytes.write(value, this.length);
  }

  append(bytes: Uint8Array): void {
    this.reserve(bytes.length);
    this.bytes.set(bytes, this.length);
    this.length += bytes.length;
  }

  /** Most states are, and copying them here is quicker than two native calls. */
  #shortAscii(value: string): boolean {
    if (value.length >= 0x80) return false;
    this.reserve(1 + value.length);
    const { bytes, length } = this;
    for (let index = 0; index < value.length; index++) {
      const code = value.charCodeAt(index);
      if (code >= 0x80) return false;
      bytes[length + 1 + index] = code;
    }
    bytes[length] = value.length;
    this.length += 1 + value.length;
    return true;
  }
}

/** It trusts its input, which has passed a checksum. */
export class ByteReader {
  readonly bytes: Buffer;
  at = 0;
  readonly #view: DataView;
  readonly #lastWord: number;

  constructor(bytes: Buffer) {
    this.bytes = bytes;
    this.#view = viewOf(bytes);
    this.#lastWord = bytes.length - 4;
  }

  /** At least 25 bits from this one on, at the top of an integer. Zeros follow the last byte. */
  bitsAt(bit: number): number {
    const from = Math.min(bit >> 3, this.#lastWord);
    return this.#view.getInt32(from) << (bit - (from << 3));
  }

  get done(): boolean {
    return this.at >= this.bytes.length;
  }

  natural(): number {
    let byte = this.bytes[this.at++] as number;
    let value = byte & 0x7f;
    for (let weight = 0x80; byte >= 0x80; weight *= 0x80) {
      byte = this.bytes[this.at++] as number;
      value += (byte & 0x7f) * weight;
    }
    return value;
  }

  integer(): number {
    return unzigzag(this.natural());
  }

  double(): number {
    this.at += 8;
    return this.bytes.readDoubleLE(this.at - 8);
  }

  text(): string {
    const length = this.natural() | 0;
    const start = this.at;
    this.at += length;
    return shortAscii(this.bytes, start, this.at) ?? this.bytes.toString('utf8', start, this.at);
  }
}
