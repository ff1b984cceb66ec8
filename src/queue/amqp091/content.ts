import { timeText } from '../../core/identity.ts';
import { NO_HEADERS } from '../../core/message.ts';
import { type BasicProperties, fromAmqp091, isShortString, toAmqp091Properties } from '../../protocol/amqp/amqp091.ts';
import type { Lease } from '../lease.ts';
import type { Note, QueuedMessage } from '../stored.ts';
import { defs } from './codec.ts';
import type { ConnectionContext } from './context.ts';
import { checkLengths, plainProperties, withDeliveryCount, withReplyTo } from './encoded-properties.ts';

const { FRAME_HEADER, FRAME_BODY, FRAME_END } = defs.constants;

/** A frame's type, channel and size, and its end byte. */
export const FRAME_OVERHEAD = 8;
const PAYLOAD_AT = 7;
const END_OF_FRAME = Buffer.of(FRAME_END);
const METHOD_ID_BYTES = 4;
/** In a content header, the properties follow the class, the weight and the size of the body. */
const PROPERTIES_AT = 12;

/** The frame that goes ahead of a delivery's content. */
export type MethodEncoder = (deliveryTag: number, lease: Lease) => Buffer;

export interface ContentHeader {
  readonly bodySize: number;
  readonly properties: BasicProperties;
  readonly encoded: Buffer;
}

export function readContentHeader(payload: Buffer): ContentHeader {
  const encoded = payload.subarray(PROPERTIES_AT);
  checkLengths(encoded);
  const bodySize = payload.readUInt32BE(4) * 2 ** 32 + payload.readUInt32BE(8);
  return { bodySize, properties: defs.decode<BasicProperties>(defs.BasicProperties, encoded), encoded };
}

function hasTypes({ headers, timestamp, userId }: BasicProperties): boolean {
  for (const name in headers) if (typeof headers[name] !== 'string') return true;
  return timestamp !== undefined || userId !== undefined;
}

export function toStored({ properties, encoded }: ContentHeader, body: Buffer, subject: string): QueuedMessage {
  const note: Note | undefined = hasTypes(properties) ? { amqp091: encoded.toString('base64') } : undefined;
  return { message: fromAmqp091(properties, body, subject), note };
}

function propertiesOf({ message, note }: QueuedMessage): Buffer {
  if (note?.amqp091) return Buffer.from(note.amqp091, 'base64');
  if (message.headers === NO_HEADERS && message.expiresAt === undefined && isShortString(message.id)) {
    return plainProperties(message.id, timeText(message));
  }
  const frame = defs.encodeProperties(defs.BasicProperties, 0, 0, toAmqp091Properties(message));
  return frame.subarray(PAYLOAD_AT + PROPERTIES_AT, -1);
}

/** Encodes basic.deliver once for a consumer. The frame that it returns is good until the next call. */
export function deliverEncoder(channel: number, consumerTag: string, routingKey: string): MethodEncoder {
  const frame = defs.encodeMethod(defs.BasicDeliver, channel, {
    consumerTag,
    deliveryTag: 0,
    exchange: '',
    routingKey,
  });
  const tagAt = PAYLOAD_AT + METHOD_ID_BYTES + 1 + Buffer.byteLength(consumerTag);
  return (deliveryTag, { redelivered }) => {
    frame.writeUIntBE(deliveryTag, tagAt + 2, 6);
    frame[tagAt + 8] = Number(redelivered);
    return frame;
  };
}

/** Writes a frame's type, channel and size, and returns where its payload goes. */
function startFrame(bytes: Buffer, at: number, type: number, channel: number, size: number): number {
  bytes[at] = type;
  return bytes.writeUInt32BE(size, bytes.writeUInt16BE(channel, at + 1));
}

export function deliveryProperties(stored: QueuedMessage, earlierDeliveries: number): Buffer {
  const original = propertiesOf(stored);
  return earlierDeliveries > 0 ? withDeliveryCount(original, earlierDeliveries) : original;
}

export function withReplyAddress(header: ContentHeader, replyTo: string): ContentHeader {
  return { ...header, properties: { ...header.properties, replyTo }, encoded: withReplyTo(header.encoded, replyTo) };
}

/**
 * Writes a method with its content header and body frames, with no copy of the body. It writes nothing and throws if
 * the properties do not fit one frame, as they must.
 */
export function writeContent(
  { peer, frameMax }: Pick<ConnectionContext, 'peer' | 'frameMax'>,
  method: Buffer,
  properties: Buffer,
  payload: Buffer,
): void {
  const channel = method.readUInt16BE(1);
  const headerSize = PROPERTIES_AT + properties.length;
  const step = frameMax - FRAME_OVERHEAD;
  if (headerSize > step) throw new Error(`its properties do not fit the consumer's frames of ${frameMax} bytes`);

  // What goes ahead of each part of the body ends one frame and starts the next.
  let ahead = Buffer.allocUnsafe(method.length + PAYLOAD_AT + headerSize + (payload.length > 0 ? FRAME_OVERHEAD : 0));
  ahead.set(method);
  const at = startFrame(ahead, method.length, FRAME_HEADER, channel, headerSize);
  ahead.writeUInt32BE(defs.BasicProperties << 16, at);
  ahead.writeUInt32BE(0, at + 4);
  ahead.writeUInt32BE(payload.length, at + 8);
  ahead.set(properties, at + PROPERTIES_AT);
  if (payload.length === 0) peer.write(ahead);
  for (let sent = 0; sent < payload.length; sent += step) {
    const part = payload.length <= step ? payload : payload.subarray(sent, sent + step);
    if (sent > 0) ahead = Buffer.allocUnsafe(FRAME_OVERHEAD);
    ahead[ahead.length - FRAME_OVERHEAD] = FRAME_END;
    startFrame(ahead, ahead.length - PAYLOAD_AT, FRAME_BODY, channel, part.length);
    peer.write(ahead);
    peer.write(part);
  }
  peer.write(END_OF_FRAME);
}
