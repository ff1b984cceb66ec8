import type { Socket } from 'node:net';

// RFC 6455, section 5.2. A server's frames are not masked.
const FINAL = 0x80;
const CONTROL = 0x08;
const TWO_BYTE_LENGTH = 126;
const EIGHT_BYTE_LENGTH = 127;
const LONGEST_HEADER = 10;
/** Of a message's first frame, enough for its id and a sample of its payload. */
const KEPT_BYTES = 8192;
const NOTHING = Buffer.alloc(0);

/** Cuts each WebSocket message that is over the limit short, as its bytes pass. `ws` could only buffer it or hang up. */
export class FrameClipper {
  readonly #limit: number;
  readonly #pass: (bytes: Buffer) => void;
  /** The start of a header that spans reads. */
  #unread: Buffer = NOTHING;
  #toPass = 0;
  #toSkip = 0;
  #messageBytes = 0;

  constructor(limit: number, pass: (bytes: Buffer) => void) {
    this.#limit = limit;
    this.#pass = pass;
  }

  write(chunk: Buffer): void {
    const bytes = this.#unread.length > 0 ? Buffer.concat([this.#unread, chunk]) : chunk;
    let [from, at] = [0, 0];
    /** Passes on what is unchanged so far, and leaves out what follows it. */
    const cut = (count: number): void => {
      if (at > from) this.#pass(bytes.subarray(from, at));
      at += count;
      from = at;
    };
    while (at < bytes.length) {
      const passed = Math.min(this.#toPass, bytes.length - at);
      this.#toPass -= passed;
      at += passed;
      const skipped = Math.min(this.#toSkip, bytes.length - at);
      this.#toSkip -= skipped;
      if (skipped > 0) cut(skipped);
      const header = readHeader(bytes.subarray(at, at + LONGEST_HEADER));
      if (!header) break;
      const [first, size, length] = header;
      this.#toPass = first & CONTROL ? length : this.#admit(first, length);
      this.#toSkip = length - this.#toPass;
      if (this.#toSkip === 0) at += size;
      else {
        cut(size);
        this.#pass(Buffer.of(first, TWO_BYTE_LENGTH, this.#toPass >> 8, this.#toPass & 0xff));
      }
    }
    cut(0);
    this.#unread = Buffer.from(bytes.subarray(at));
  }

  /** How much of a data frame to keep. */
  #admit(first: number, length: number): number {
    const before = this.#messageBytes;
    this.#messageBytes = first & FINAL ? 0 : before + length;
    return before + length <= this.#limit ? length : Math.min(length, Math.max(0, KEPT_BYTES - before));
  }
}

function readHeader(bytes: Buffer): [first: number, size: number, length: number] | undefined {
  const [first = 0, short = 0] = bytes;
  const size = short === EIGHT_BYTE_LENGTH ? LONGEST_HEADER : short === TWO_BYTE_LENGTH ? 4 : 2;
  if (bytes.length < size) return undefined;
  return [first, size, size === 2 ? short : size === 4 ? bytes.readUInt16BE(2) : Number(bytes.readBigUInt64BE(2))];
}

/** Call it in `ws`'s `open` event, when that library's is the only listener to the socket's data. */
export function clipLargeMessages(socket: Socket, limit: number): void {
  const [parse] = socket.listeners('data') as [(bytes: Buffer) => void];
  const clipper = new FrameClipper(limit, parse.bind(socket));
  socket.off('data', parse).on('data', (chunk: Buffer) => clipper.write(chunk));
}
