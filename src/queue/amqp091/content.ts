import { type BasicProperties, fromAmqp091, toAmqp091Properties } from '../../amqp/amqp091.ts';
import type { Note, Stored } from '../stored.ts';
import { defs } from './codec.ts';
import { checkLengths, withDeliveryCount } from './encoded-properties.ts';

const { FRAME_HEADER, FRAME_BODY, FRAME_END } = defs.constants;

/** A frame's type, channel and size, and its end byte. */
export const FRAME_OVERHEAD = 8;
const PAYLOAD_AT = 7;
/** In a content header, the properties follow the class, the weight and the size of the body. */
const PROPERTIES_AT = 12;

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

export function toStored({ properties, encoded }: ContentHeader, body: Buffer, subject: string): Stored {
  const note: Note | undefined = hasTypes(properties) ? { amqp091: encoded.toString('base64') } : undefined;
  return { message: fromAmqp091(properties, body, subject), note };
}

function encodeProperties({ message, note }: Stored, earlierDeliveries: number): Buffer {
  const encoded = note?.amqp091
    ? Buffer.from(note.amqp091, 'base64')
    : defs
        .encodeProperties(defs.BasicProperties, 0, 0, toAmqp091Properties(message))
        .subarray(PAYLOAD_AT + PROPERTIES_AT, -1);
  return earlierDeliveries > 0 ? withDeliveryCount(encoded, earlierDeliveries) : encoded;
}

/** Writes what surrounds a frame's payload, and returns where the payload goes. */
function frameAround(frames: Buffer, at: number, type: number, channel: number, size: number): number {
  frames[at] = type;
  frames.writeUInt16BE(channel, at + 1);
  frames.writeUInt32BE(size, at + 3);
  frames[at + PAYLOAD_AT + size] = FRAME_END;
  return at + PAYLOAD_AT;
}

/** A message's content header and body frames. Throws if its properties do not fit one frame, as they must. */
export function encodeContent(stored: Stored, earlierDeliveries: number, channel: number, frameMax: number): Buffer {
  const { payload } = stored.message;
  const properties = encodeProperties(stored, earlierDeliveries);
  const headerSize = PROPERTIES_AT + properties.length;
  const step = frameMax - FRAME_OVERHEAD;
  if (headerSize > step) throw new Error(`its properties do not fit the consumer's frames of ${frameMax} bytes`);

  const frames = Buffer.allocUnsafe(
    headerSize + payload.length + FRAME_OVERHEAD * (1 + Math.ceil(payload.length / step)),
  );
  let at = frameAround(frames, 0, FRAME_HEADER, channel, headerSize);
  frames.writeUInt32BE(defs.BasicProperties << 16, at);
  frames.writeUInt32BE(0, at + 4);
  frames.writeUInt32BE(payload.length, at + 8);
  frames.set(properties, at + PROPERTIES_AT);
  at += headerSize + 1;
  for (let sent = 0; sent < payload.length; sent += step) {
    const part = payload.length <= step ? payload : payload.subarray(sent, sent + step);
    frames.set(part, frameAround(frames, at, FRAME_BODY, channel, part.length));
    at += part.length + FRAME_OVERHEAD;
  }
  return frames;
}
