import { Refusal } from '../../mqtt/refusal.ts';
import { INCOMPLETE, readVarint, varintSize } from '../../mqtt/varint.ts';

export interface PacketSink {
  /** The largest packet of this type that may come next. It may throw a Refusal. */
  limit(type: number): number;
  /** The packet is `buffer[start, end)`, and its fixed header ends at `body`. */
  packet(buffer: Buffer, start: number, body: number, end: number): void;
}

/** Cuts a byte stream into packets, copying only one that spans two reads. A size is judged from the header alone. */
export class PacketReader {
  readonly #sink: PacketSink;
  #header: Buffer | undefined;
  #partial: Buffer | undefined;
  #filled = 0;

  constructor(sink: PacketSink) {
    this.#sink = sink;
  }

  /** Throws a Refusal, after which the stream cannot be read further. */
  read(chunk: Buffer): void {
    let taken = 0;
    const partial = this.#partial;
    if (partial) {
      taken = chunk.copy(partial, this.#filled);
      this.#filled += taken;
      if (this.#filled < partial.length) return;
      this.#partial = undefined;
      this.#split(partial, 0);
    }
    const header = this.#header;
    this.#header = undefined;
    this.#split(header ? Buffer.concat([header, chunk]) : chunk, taken);
  }

  #split(buffer: Buffer, from: number): void {
    for (let start = from; start < buffer.length; ) {
      const limit = this.#sink.limit((buffer[start] as number) >> 4);
      const length = readVarint(buffer, start + 1, buffer.length);
      if (length === INCOMPLETE) {
        this.#header = buffer.subarray(start);
        return;
      }
      const body = start + 1 + varintSize(length);
      const end = body + length;
      if (end - start > limit) {
        throw new Refusal('packet_too_large', `a packet of ${end - start} bytes is over the limit of ${limit}`);
      }
      if (end > buffer.length) {
        this.#partial = Buffer.allocUnsafe(end - start);
        this.#filled = buffer.copy(this.#partial, 0, start);
        return;
      }
      this.#sink.packet(buffer, start, body, end);
      start = end;
    }
  }
}
