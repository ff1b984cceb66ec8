import { Message } from '../core/message.ts';
import { transient } from './transient.ts';

/** Between the payload and the end of a frame: `}` and a blank line. */
const TAIL_BYTES = 3;
const LARGE_BYTES = 64 * 1024;

/** Where a frame's parts lie, counted from its start. */
export interface FrameLayout {
  readonly length: number;
  /** The first member of the data, just after its `{`. */
  readonly bodyOffset: number;
  readonly payloadOffset: number;
}

/** Where a frame lies in its ring, without its bytes. */
export interface FramePlace extends FrameLayout {
  readonly sequence: number;
  readonly start: number;
}

/** One event as Server-Sent Events write it, somewhere in a buffer. Its bytes never change. */
export class EventFrame implements FramePlace {
  /** `"stream":"ID",` for a multiplexed reader. Absent from a gap, which names its stream itself. */
  readonly label: Buffer | undefined;
  readonly buffer: Buffer;
  readonly start: number;
  readonly sequence: number;
  readonly length: number;
  readonly bodyOffset: number;
  readonly payloadOffset: number;
  #compact: EventFrame | undefined;
  #message: Message | undefined;
  #parts: Buffer[] | undefined;

  constructor(label: Buffer | undefined, buffer: Buffer, start: number, sequence: number, layout: FrameLayout) {
    this.label = label;
    this.buffer = buffer;
    this.start = start;
    this.sequence = sequence;
    this.length = layout.length;
    this.bodyOffset = layout.bodyOffset;
    this.payloadOffset = layout.payloadOffset;
  }

  /** A large frame is written from where it lies, and not copied into a batch. */
  get large(): boolean {
    return this.length > LARGE_BYTES;
  }

  /**
   * Some of its bytes, as the same object each time. A WeakMap would do, but V8 keeps its values through one more young
   * collection, and large buffers would then wait for a full one.
   */
  part(from: number, to: number): Buffer {
    const [offset, length] = [this.buffer.byteOffset + this.start + from, to - from];
    this.#parts ??= [];
    let part = this.#parts.find((made) => made.byteOffset === offset && made.length === length);
    if (!part) {
      part = this.buffer.subarray(this.start + from, this.start + to);
      this.#parts.push(part);
    }
    return part;
  }

  /** As much of its message as filters look at: the subject and payload. */
  get message(): Message {
    // Such a frame may be held for long, and its parsed payload would take several times its size.
    if (this.#alone) return decodeLasting(this);
    this.#message ??= decode(this);
    return this.#message;
  }

  /** The same frame, in memory that keeps no other frames alive. */
  get compact(): EventFrame {
    if (this.#alone) return this;
    if (!this.#compact) {
      const memory = Buffer.allocUnsafeSlow(this.length);
      copyBytes(this.buffer, this.start, this.length, memory, 0);
      this.#compact = new EventFrame(this.label, memory, 0, this.sequence, this);
    }
    return this.#compact;
  }

  get #alone(): boolean {
    return 2 * this.length >= this.buffer.length;
  }
}

/** Buffer's own `copy`, without its checks of the arguments. */
export function copyBytes(source: Buffer, from: number, length: number, target: Buffer, at: number): void {
  target.set(new Uint8Array(source.buffer, source.byteOffset + from, length), at);
}

function decode({ buffer, start, bodyOffset, payloadOffset, length }: EventFrame): Message {
  const { subject, encoding } = JSON.parse(`{${buffer.toString('utf8', start + bodyOffset, start + payloadOffset)}0}`);
  const written = buffer.subarray(start + payloadOffset, start + length - TAIL_BYTES);
  const payload = encoding
    ? Buffer.from(JSON.parse(written.toString()), encoding === 'text' ? 'utf8' : 'base64')
    : written;
  return new Message({ subject, payload, id: '', sequence: 0, receivedAt: 0 });
}

const decodeLasting = transient(decode);
