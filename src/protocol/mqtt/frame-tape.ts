import type { Message } from '../../core/message.ts';
import { knownTopics } from './known-topics.ts';
import { PUBLISH } from './packet-types.ts';
import { varintSize, writeVarint } from './varint.ts';

const CHUNK_BYTES = 64 * 1024;
const MOST_HEADER_BYTES = 5;

const chunks = new WeakSet<ArrayBufferLike>();

/** What these bytes keep alive: the whole chunk, if they lie on a tape. */
export const keptBy = (bytes: Buffer): ArrayBufferLike | Buffer => (chunks.has(bytes.buffer) ? bytes.buffer : bytes);

/**
 * QoS 0 PUBLISH packets laid end to end, for all the connections that send them. One that sends several in a row writes
 * them straight from here, with no copy of its own. Bytes are written once and never reused.
 */
export class FrameTape {
  /** Where the latest packet lies. */
  chunk: Buffer = Buffer.alloc(0);
  start = 0;
  end = 0;
  #view = new DataView(this.chunk.buffer);

  /** `properties` is undefined for clients older than MQTT 5. */
  append(message: Pick<Message, 'subject' | 'subjectSlot' | 'payload'>, properties: Buffer | undefined): void {
    const { subject, subjectSlot, payload } = message;
    const knownBytes = knownTopics.fieldBytes(subject, subjectSlot);
    const topicBytes = knownBytes || 2 + Buffer.byteLength(subject);
    const length = topicBytes + (properties ? varintSize(properties.length) + properties.length : 0) + payload.length;
    if (this.end + length + MOST_HEADER_BYTES > this.chunk.length) this.#startChunk(length + MOST_HEADER_BYTES);
    const { chunk } = this;
    this.start = this.end;
    chunk[this.start] = PUBLISH << 4;
    let at = writeVarint(chunk, this.start + 1, length);
    if (knownBytes > 0) knownTopics.copyField(subjectSlot, this.#view, at, at + knownBytes);
    else chunk.write(subject, chunk.writeUInt16BE(topicBytes - 2, at));
    at += topicBytes;
    if (properties) {
      at = writeVarint(chunk, at, properties.length);
      if (properties.length > 0) at += properties.copy(chunk, at);
    }
    chunk.set(payload, at);
    this.end = at + payload.length;
  }

  #startChunk(leastBytes: number): void {
    this.chunk = Buffer.allocUnsafeSlow(Math.max(CHUNK_BYTES, leastBytes));
    this.#view = new DataView(this.chunk.buffer);
    this.end = 0;
    chunks.add(this.chunk.buffer);
  }
}
