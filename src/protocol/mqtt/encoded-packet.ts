import { steadyNow } from '../../core/clock.ts';
import type { Message, QoS } from '../../core/message.ts';
import { PUBLISH } from './packet-types.ts';
import { MESSAGE_EXPIRY, SUBSCRIPTION_IDENTIFIER, TOPIC_ALIAS } from './properties.ts';
import { varintSize, writeVarint } from './varint.ts';

/** A larger payload is written from where it lies, so that its subscribers share one copy. */
export const LARGEST_COPIED_PAYLOAD = 2048;
const EXPIRY_BYTES = 5;
export const ALIAS_BYTES = 3;

/** An encoded packet that any number of connections may send, each with its own packet id. */
export interface EncodedPacket {
  readonly head: Buffer;
  /** Where the packet id goes in `head`, or 0. */
  readonly idOffset: number;
  readonly payload: Buffer | undefined;
  readonly size: number;
}

export interface FrameFlags {
  readonly qos: QoS;
  readonly retain: boolean;
  readonly dup: boolean;
  readonly identifiers: readonly number[] | undefined;
}

export interface TopicAlias {
  readonly number: number;
  /** The receiver has been told its topic, so that is left out. */
  readonly known: boolean;
}

export function rawFrame(head: Buffer): EncodedPacket {
  return { head, idOffset: 0, payload: undefined, size: head.length };
}

/** `properties` is undefined for a client older than MQTT 5. */
export function publishFrame(
  message: Pick<Message, 'subject' | 'payload' | 'expiresAt'>,
  properties: Buffer | undefined,
  flags: FrameFlags,
  alias?: TopicAlias,
): EncodedPacket {
  const { payload, expiresAt } = message;
  const subject = alias?.known ? '' : message.subject;
  const { qos, retain, dup, identifiers = [] } = flags;
  let propertyBytes = (properties?.length ?? 0) + (expiresAt === undefined ? 0 : EXPIRY_BYTES);
  if (alias) propertyBytes += ALIAS_BYTES;
  for (const identifier of identifiers) propertyBytes += 1 + varintSize(identifier);
  const topicBytes = Buffer.byteLength(subject);
  const length =
    2 + topicBytes + (qos > 0 ? 2 : 0) + (properties ? varintSize(propertyBytes) + propertyBytes : 0) + payload.length;
  const size = 1 + varintSize(length) + length;
  const apart = payload.length > LARGEST_COPIED_PAYLOAD;

  const head = Buffer.allocUnsafe(apart ? size - payload.length : size);
  head[0] = (PUBLISH << 4) | (dup ? 8 : 0) | (qos << 1) | (retain ? 1 : 0);
  let at = head.writeUInt16BE(topicBytes, writeVarint(head, 1, length));
  at += head.write(subject, at);
  const idOffset = qos > 0 ? at : 0;
  if (qos > 0) at += 2;
  if (properties) {
    at = writeVarint(head, at, propertyBytes);
    if (properties.length > 0) at += properties.copy(head, at);
    if (expiresAt !== undefined) {
      head[at] = MESSAGE_EXPIRY;
      at = head.writeUInt32BE(Math.min(Math.max(1, Math.ceil((expiresAt - steadyNow()) / 1000)), 2 ** 32 - 1), at + 1);
    }
    if (alias) {
      head[at] = TOPIC_ALIAS;
      at = head.writeUInt16BE(alias.number, at + 1);
    }
    for (const identifier of identifiers) {
      head[at] = SUBSCRIPTION_IDENTIFIER;
      at = writeVarint(head, at + 1, identifier);
    }
  }
  if (!apart) head.set(payload, at);
  return { head, idOffset, payload: apart ? payload : undefined, size };
}
