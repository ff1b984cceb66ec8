import type { Message } from '../../core/message.ts';
import { PUBLISH } from './packet-types.ts';
import { varintSize, writeVarint } from './varint.ts';

const CHUNK_BYTES = 64 * 1024;
/** The fixed header, and the lengths of the topic and the properties. */
const MOST_FRAMING_BYTES = 11;

const chunks = new WeakMap<ArrayBufferLike, Buffer>();

/** The whole chunk that these bytes keep alive, if they lie on a tape. */
export const chunkBehind = (bytes: Buffer): Buffer | undefined => chunks.get(bytes.buffer);

/** For text as short as a topic, a loop is quicker than a call into Node. False if it is not all ASCII. */
function writeAscii(target: Buffer, at: number, text: string): boolean {
  let bits = 0;
  for (let index = 0; index < text.length; index++) {
    const code = text.charCodeAt(index);
    bits |= code;
    target[at + index] = code;
  }
  return bits < 0x80;
}

/**
 * QoS 0 PUBLISH packets laid end to end, for all the connections that send them. One that sends several in a row writes
 * them straight from here, with no copy of its own. Bytes are written once and never reused.
 */
export class FrameTape {
  /** Where the latest packet lies. */
  chunk: Buffer = Buffer.alloc(0);
  start = 0;
  end = 0;

  /** `properties` is undefined for clients older than MQTT 5. */
  append({ subject, payload }: Pick<Message, 'subject' | 'payload'>, properties: Buffer | undefined): void {
    const mostBytes = MOST_FRAMING_BYTES + 3 * subject.length + (properties?.length ?? 0) + payload.length;
    if (this.end + mostBytes > this.chunk.length) {
      this.chunk = Buffer.allocUnsafeSlow(Math.max(CHUNK_BYTES, mostBytes));
      this.end = 0;
      chunks.set(this.chunk.buffer, this.chunk);
    }
    const { chunk } = this;
    const restBytes = (properties ? varintSize(properties.length) + properties.length : 0) + payload.length;
    this.start = this.end;
    let at = this.#writeHeader(subject.length, restBytes);
    if (writeAscii(chunk, at, subject)) at += subject.length;
    else {
      at = this.#writeHeader(Buffer.byteLength(subject), restBytes);
      at += chunk.write(subject, at);
    }
    if (properties) {
      at = writeVarint(chunk, at, properties.length);
      if (properties.length > 0) at += properties.copy(chunk, at);
    }
    chunk.set(payload, at);
    this.end = at + payload.length;
  }

  /** Returns where the topic goes. */
  #writeHeader(topicBytes: number, restBytes: number): number {
    const { chunk, start } = this;
    const at = writeVarint(chunk, start + 1, 2 + topicBytes + restBytes);
    chunk[start] = PUBLISH << 4;
    chunk[at] = topicBytes >> 8;
    chunk[at + 1] = topicBytes;
    return at + 2;
  }
}
