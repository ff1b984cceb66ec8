import type { Message } from '../../core/message.ts';
import { type Frame, type PublishFlags, publishFrame } from '../../mqtt/frame.ts';
import { NO_PROPERTIES } from '../../mqtt/properties.ts';
import { decodeMessage, encodeMessage } from '../../store/message-codec.ts';

/** Roughly what the objects around a message take. */
const OVERHEAD_BYTES = 400;

/** A message on its way to MQTT subscribers, who share its encodings. */
export class Publication {
  message: Message;
  /** MQTT 5 properties as the publisher encoded them, less the expiry and the topic alias. */
  readonly properties: Buffer;
  #frames: (Frame | undefined)[] | undefined;
  #kept = false;

  constructor(message: Message, properties: Buffer) {
    this.message = message;
    this.properties = properties;
  }

  static decode<Note>(record: Buffer): { publication: Publication; note: Note } {
    const { message, note } = decodeMessage<Note & { properties?: string }>(record);
    const properties = note.properties ? Buffer.from(note.properties, 'base64') : NO_PROPERTIES;
    return { publication: new Publication(message, properties), note };
  }

  /** The memory that it takes. Properties are held twice, as bytes and as headers. */
  get weight(): number {
    return OVERHEAD_BYTES + this.message.subject.length + this.message.payload.length + 2 * this.properties.length;
  }

  encode(note: object): Buffer {
    return encodeMessage(this.message, { ...note, properties: this.properties.toString('base64') || undefined });
  }

  frame(version5: boolean, flags: PublishFlags): Frame {
    const properties = version5 ? this.properties : undefined;
    // The retain flag is mostly set on stored messages, which should not hold a second copy of their payload.
    if (flags.dup || flags.retain || (version5 && (flags.identifiers || this.message.expiresAt !== undefined))) {
      return publishFrame(this.message, properties, flags);
    }
    const variant = flags.qos * 2 + (version5 ? 1 : 0);
    this.#frames ??= new Array(6);
    this.#frames[variant] ??= publishFrame(this.message, properties, flags);
    return this.#frames[variant];
  }

  /** Lets go of the network buffer that the payload is a slice of, before a wait that may be long. */
  keep(): void {
    if (this.#kept) return;
    this.#kept = true;
    const { payload } = this.message;
    if (payload.buffer.byteLength <= Math.max(Buffer.poolSize, 2 * payload.length)) return;
    this.message = this.message.with({ payload: Buffer.from(payload) });
  }
}
