import { isUtf8 } from 'node:buffer';
import { Refusal } from '../../core/refusal.ts';
import { INCOMPLETE, readVarint, varintSize } from './varint.ts';

export function malformed(detail: string): Refusal {
  return new Refusal('malformed_packet', detail);
}

export function readText(buffer: Buffer, start: number, end: number): string {
  const text = buffer.toString('utf8', start, end);
  if (text.includes('\uFFFD') && !isUtf8(buffer.subarray(start, end))) throw malformed('a string is not UTF-8');
  return text;
}

/** Reads the fields of a packet in turn. Throws a Refusal for one that is malformed. */
export class FieldReader {
  at: number;
  readonly #buffer: Buffer;
  readonly #end: number;

  constructor(buffer: Buffer, start = 0, end = buffer.length) {
    this.#buffer = buffer;
    this.at = start;
    this.#end = end;
  }

  get done(): boolean {
    return this.at === this.#end;
  }

  /** Returns where the skipped bytes start. */
  skip(bytes: number): number {
    this.at += bytes;
    if (this.at > this.#end) throw malformed('a packet is cut short');
    return this.at - bytes;
  }

  /** Skips text or bytes that follow their length, and returns where they start. */
  skipSized(): number {
    return this.skip(this.number(2));
  }

  number(bytes: number): number {
    return this.#buffer.readUIntBE(this.skip(bytes), bytes);
  }

  varint(): number {
    const value = readVarint(this.#buffer, this.at, this.#end);
    if (value === INCOMPLETE) throw malformed('a packet is cut short');
    this.skip(varintSize(value));
    return value;
  }

  text(): string {
    const text = readText(this.#buffer, this.skipSized(), this.at);
    if (text.includes('\0')) throw malformed('a string holds the character U+0000');
    return text;
  }

  /** A reader for the MQTT 5 property block that comes next. */
  properties(): FieldReader {
    return new FieldReader(this.#buffer, this.skip(this.varint()), this.at);
  }
}
