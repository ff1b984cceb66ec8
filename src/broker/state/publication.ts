import type { Message } from '../../core/message.ts';
import { STAMP_PROPERTY, stampFor, writeStamp } from '../../protocol/gateway/stamp.ts';
import {
  type EncodedPacket,
  type FrameFlags,
  publishFrame,
  type TopicAlias,
} from '../../protocol/mqtt/encoded-packet.ts';
import { areReadable, encodeProperties, NO_PROPERTIES } from '../../protocol/mqtt/properties.ts';
import { decodeMessage, encodeMessage } from '../../store/message-codec.ts';

/** Roughly what the objects around a message take. */
const OVERHEAD_BYTES = 600;

/** The encodings of the message that is being fanned out. One that waits keeps none, which halves its memory. */
let framed: Publication | undefined;
const frames: (EncodedPacket | undefined)[] = new Array(6);

/** A slice that lives long would hold on to the whole of its buffer, such as Node's pool. */
function unsliced(bytes: Buffer): Buffer {
  if (bytes.buffer.byteLength <= 1.25 * bytes.length) return bytes;
  const copy = Buffer.allocUnsafeSlow(bytes.length);
  copy.set(bytes);
  return copy;
}

/** A message on its way to MQTT subscribers, who share its encodings. */
export class Publication {
  message: Message;
  /** MQTT 5 properties as the publisher encoded them, less the expiry and the topic alias. */
  properties: Buffer;
  #kept = false;

  constructor(message: Message, properties: Buffer) {
    this.message = message;
    this.properties = properties;
  }

  /** Text has a byte of the record in each character. */
  static decode<Note>(record: Buffer | string): { publication: Publication; note: Note } {
    const bytes = typeof record === 'string' ? Buffer.from(record, 'latin1') : record;
    const { message, note } = decodeMessage<Note & { properties?: string }>(bytes);
    const stored = note.properties ? Buffer.from(note.properties, 'base64') : undefined;
    const properties = stored && areReadable(stored) ? stored : NO_PROPERTIES;
    return { publication: new Publication(message, properties), note };
  }

  /** The memory that it takes. Properties are held twice, as bytes and as headers. */
  get weight(): number {
    return OVERHEAD_BYTES + this.message.subject.length + this.message.payload.length + 2 * this.properties.length;
  }

  encode(note: object): Buffer {
    if (this.properties.length === 0) return encodeMessage(this.message, note);
    return encodeMessage(this.message, { ...note, properties: this.properties.toString('base64') });
  }

  frame(version5: boolean, flags: FrameFlags): EncodedPacket {
    const properties = version5 ? this.properties : undefined;
    if (flags.dup || flags.retain || (version5 && (flags.identifiers || this.message.expiresAt !== undefined))) {
      return publishFrame(this.message, properties, flags);
    }
    if (framed !== this) {
      framed = this;
      for (let variant = 0; variant < frames.length; variant++) frames[variant] = undefined;
    }
    const variant = flags.qos * 2 + (version5 ? 1 : 0);
    frames[variant] ??= publishFrame(this.message, properties, flags);
    return frames[variant];
  }

  /** For another gateway, which keeps the message's time and id. */
  stamped(): Publication {
    const stamp = encodeProperties({ userProperties: { [STAMP_PROPERTY]: writeStamp(stampFor(this.message)) } });
    return this.properties.includes(stamp)
      ? this
      : new Publication(this.message, Buffer.concat([this.properties, stamp]));
  }

  aliasedFrame(flags: FrameFlags, alias: TopicAlias): EncodedPacket {
    return publishFrame(this.message, this.properties, flags, alias);
  }

  /** Call it before any wait beyond this turn of the event loop. */
  keep(): void {
    if (this.#kept) return;
    this.#kept = true;
    const payload = unsliced(this.message.payload);
    if (payload !== this.message.payload) this.message = this.message.with({ payload });
    this.properties = unsliced(this.properties);
  }
}
