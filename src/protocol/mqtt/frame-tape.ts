import type { Message } from '../../core/message.ts';
import { knownTopics } from './known-topics.ts';
import { PUBLISH } from './packet-types.ts';
import { varintSize, writeVarint } from './varint.ts';

const CHUNK_BYTES = 64 * 1024;
/** The fixed header, and the lengths of the topic and the properties. */
const MOST_FRAMING_BYTES = 11;

type Taped = Pick<Message, 'subject' | 'subjectSlot' | 'payload'>;

const chunks = new WeakSet<ArrayBufferLike>();

/** What these bytes keep alive: the whole chunk, if they lie on a tape. */
export const keptBy = (bytes: Buffer): ArrayBufferLike | Buffer => (chunks.has(bytes.buffer) ? bytes.buffer : bytes);

export function mostPacketBytes({ subject, payload }: Taped, properties: Buffer | undefined): number {
  return MOST_FRAMING_BYTES + 3 * subject.length + (properties?.length ?? 0) + payload.length;
}

/** Consecutive packets that the same connections send. They hold the run itself, so it can grow without a word to them. */
export class TapeRun {
  readonly chunk: Buffer;
  readonly start: number;
  end: number;
  packets = 0;
  #largestPacket = CHUNK_BYTES;
  #bytes: Buffer | undefined;

  constructor(chunk: Buffer, start: number) {
    this.chunk = chunk;
    this.start = start;
    this.end = start;
  }

  /** Whether it can grow by a packet of this size. */
  takes(bytes: number): boolean {
    return bytes <= this.#largestPacket && this.end + bytes <= this.chunk.length;
  }

  /** One of its connections accepts no larger packet. */
  limit(packetBytes: number): void {
    if (packetBytes < this.#largestPacket) this.#largestPacket = packetBytes;
  }

  /** It grows no more. */
  close(): void {
    this.#largestPacket = 0;
  }

  /** Closes it, and gives the tape from `start` to its end. Connections that ask for the same get the same Buffer. */
  bytesFrom(start: number): Buffer {
    this.close();
    if (this.#bytes?.length !== this.end - start) this.#bytes = this.chunk.subarray(start, this.end);
    return this.#bytes;
  }
}

/**
 * QoS 0 PUBLISH packets laid end to end, for all the connections that send them. One that sends several in a row writes
 * them straight from here, with no copy of its own. Bytes are written once and never reused.
 *
 * `properties` is undefined for clients older than MQTT 5.
 */
export class FrameTape {
  #run = new TapeRun(Buffer.alloc(0), 0);
  #view: DataView = new DataView(new ArrayBuffer(0));

  /** Starts a run with this packet. */
  append(message: Taped, properties: Buffer | undefined): TapeRun {
    const { chunk, end } = this.#run;
    const mostBytes = mostPacketBytes(message, properties);
    this.#run.close();
    this.#run = end + mostBytes <= chunk.length ? new TapeRun(chunk, end) : new TapeRun(this.#newChunk(mostBytes), 0);
    this.extend(message, properties);
    return this.#run;
  }

  /** Adds a packet to the latest run, which must take its `mostPacketBytes`. */
  extend({ subject, subjectSlot, payload }: Taped, properties: Buffer | undefined): void {
    const run = this.#run;
    const { chunk } = run;
    const knownBytes = knownTopics.fieldBytes(subject, subjectSlot);
    const topicBytes = knownBytes || 2 + Buffer.byteLength(subject);
    const length = topicBytes + (properties ? varintSize(properties.length) + properties.length : 0) + payload.length;
    chunk[run.end] = PUBLISH << 4;
    let at = writeVarint(chunk, run.end + 1, length);
    if (knownBytes > 0) knownTopics.copyField(subjectSlot, this.#view, at, at + knownBytes);
    else chunk.write(subject, chunk.writeUInt16BE(topicBytes - 2, at));
    at += topicBytes;
    if (properties) {
      at = writeVarint(chunk, at, properties.length);
      if (properties.length > 0) at += properties.copy(chunk, at);
    }
    chunk.set(payload, at);
    run.end = at + payload.length;
    run.packets++;
  }

  #newChunk(leastBytes: number): Buffer {
    const chunk = Buffer.allocUnsafeSlow(Math.max(CHUNK_BYTES, leastBytes));
    this.#view = new DataView(chunk.buffer);
    chunks.add(chunk.buffer);
    return chunk;
  }
}
