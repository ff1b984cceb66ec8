import { Message } from '../core/message.ts';
import { transient } from './transient.ts';

/** Between the payload and the end of a frame: `}` and a blank line. */
const TAIL_BYTES = 3;
const LARGE_BYTES = 64 * 1024;

/**
 * One event as it goes on the wire, somewhere in a buffer. A frame in a ring is valid only until the ring moves on;
 * `keep` gives one that lasts.
 */
export class Frame {
  /** `"stream":"ID",` for a multiplexed reader. Absent from a notice, which every reader gets as it is. */
  readonly label: Buffer | undefined;
  readonly buffer: Buffer;
  readonly start: number;
  sequence: number;
  /** From `start` to the first member of the data, and to the payload. */
  bodyOffset = 0;
  payloadOffset = 0;
  length = 0;
  /** Whether a reader may hold it, so that it must not be overwritten. */
  shared = false;
  #copy: Frame | undefined;
  #message: Message | undefined;

  constructor(label: Buffer | undefined, buffer: Buffer, start: number, sequence: number) {
    this.label = label;
    this.buffer = buffer;
    this.start = start;
    this.sequence = sequence;
  }

  /** A large frame is written from where it lies, and not copied into a batch. */
  get large(): boolean {
    return this.length > LARGE_BYTES;
  }

  /** As much of its message as filters look at: the subject and payload. */
  get message(): Message {
    if (this.shared || this.large) return decodeLasting(this);
    this.#message ??= decode(this);
    return this.#message;
  }

  keep(): Frame {
    const kept = this.shared ? this : (this.#copy ?? this.copyOver(undefined));
    kept.shared = true;
    return kept;
  }

  /** A copy in memory of its own, which is that of `old` if nobody else holds it. */
  copyOver(old: Frame | undefined): Frame {
    const { length } = this;
    const fits = old && !old.shared && length <= old.buffer.length && old.buffer.length <= 2 * length;
    // Not from Node's pool, where one small survivor would pin a whole slab. The spare bytes let a value grow a digit.
    const copy = fits ? old : new Frame(this.label, Buffer.allocUnsafeSlow(length + 16), 0, 0);
    copyBytes(this.buffer, this.start, length, copy.buffer, 0);
    copy.sequence = this.sequence;
    copy.bodyOffset = this.bodyOffset;
    copy.payloadOffset = this.payloadOffset;
    copy.length = length;
    this.#copy = copy;
    return copy;
  }
}

const pinned = new WeakSet<ArrayBufferLike>();

/** Keeps a ring from reusing the memory under these bytes, which a blocked reader has yet to be sent. */
export const pin = (bytes: Buffer): void => void pinned.add(bytes.buffer);
export const isPinned = (bytes: Buffer): boolean => pinned.has(bytes.buffer);

/** Buffer's own `copy`, without its checks of the arguments. */
export function copyBytes(source: Buffer, from: number, length: number, target: Buffer, at: number): void {
  target.set(new Uint8Array(source.buffer, source.byteOffset + from, length), at);
}

/** A frame that is not a message, such as a gap. */
export function noticeFrame(text: string, sequence = 0): Frame {
  const frame = new Frame(undefined, Buffer.from(text), 0, sequence);
  frame.length = frame.buffer.length;
  frame.shared = true;
  return frame;
}

function decode({ buffer, start, bodyOffset, payloadOffset, length }: Frame): Message {
  const { subject, encoding } = JSON.parse(`{${buffer.toString('utf8', start + bodyOffset, start + payloadOffset)}0}`);
  const written = buffer.subarray(start + payloadOffset, start + length - TAIL_BYTES);
  const payload = encoding
    ? Buffer.from(JSON.parse(written.toString()), encoding === 'text' ? 'utf8' : 'base64')
    : written;
  return new Message({ subject, payload, id: '', sequence: 0, receivedAt: 0 });
}

const decodeLasting = transient(decode);
