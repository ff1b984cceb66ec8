import { varintSize, writeVarint } from '../../mqtt/varint.ts';

const MORE = 0x80;
const MAX_LENGTH_BYTES = 4;

function fixedHeader(firstByte: number, length: number): Buffer {
  const header = Buffer.alloc(1 + varintSize(length), firstByte);
  writeVarint(header, 1, length);
  return header;
}

/**
 * Cuts each packet longer than the limit down to one byte over it, before a parser buffers it. A packet can be 256 MB,
 * and a broker would resend one that killed the gateway for ever.
 */
export class PacketClipper {
  readonly #limit: number;
  #partialHeader: Buffer | undefined;
  #toPass = 0;
  #toSkip = 0;

  constructor(limit: number) {
    this.#limit = limit;
  }

  /** Takes the next bytes of the stream, and returns those to parse. */
  clip(chunk: Buffer): Buffer {
    const data = this.#partialHeader ? Buffer.concat([this.#partialHeader, chunk]) : chunk;
    this.#partialHeader = undefined;
    const parts: Buffer[] = [];
    let start = 0;
    let at = 0;
    while (at < data.length) {
      if (this.#toPass > 0) {
        const count = Math.min(this.#toPass, data.length - at);
        this.#toPass -= count;
        at += count;
      } else if (this.#toSkip > 0) {
        if (at > start) parts.push(data.subarray(start, at));
        const count = Math.min(this.#toSkip, data.length - at);
        this.#toSkip -= count;
        at += count;
        start = at;
      } else {
        const body = this.#readLength(data, at);
        if (body === undefined) {
          this.#partialHeader = data.subarray(at);
          break;
        }
        if (this.#toSkip > 0) {
          parts.push(data.subarray(start, at), fixedHeader(data.readUInt8(at), this.#toPass));
          start = body;
        }
        at = body;
      }
    }
    const rest = data.subarray(start, at);
    return parts.length === 0 ? rest : Buffer.concat([...parts, rest]);
  }

  /** Returns where the body of the packet at `at` starts, or undefined if its header is not all here. */
  #readLength(data: Buffer, at: number): number | undefined {
    let length = 0;
    for (let count = 1; ; count++) {
      const byte = data[at + count];
      if (byte === undefined) return undefined;
      length |= (byte & 0x7f) << (7 * (count - 1));
      if (byte & MORE && count < MAX_LENGTH_BYTES) continue;
      this.#toPass = Math.min(length, this.#limit + 1);
      this.#toSkip = length - this.#toPass;
      return at + count + 1;
    }
  }
}
