import type { QoS } from '../../core/message.ts';
import { malformed, readText } from './field-reader.ts';
import { knownTopics } from './known-topics.ts';
import { ownBytes, packetView } from './packet-reader.ts';
import { INCOMPLETE, readVarint, varintSize } from './varint.ts';

export interface PublishPacket {
  readonly topic: string;
  /** For the message's `subjectSlot`. */
  readonly topicSlot: number;
  readonly qos: QoS;
  readonly retain: boolean;
  readonly dup: boolean;
  readonly packetId: number;
  readonly payload: Buffer;
  /** For `PublishProperties`. Undefined if it is empty. */
  readonly propertyBlock: Buffer | undefined;
}

export function readUint16(buffer: Buffer, at: number): number {
  return ((buffer[at] as number) << 8) | (buffer[at + 1] as number);
}

/** Takes apart what a PacketReader has cut out. Throws a Refusal if it is malformed. */
export function readPublish(buffer: Buffer, start: number, body: number, end: number, v5: boolean): PublishPacket {
  const flags = buffer[start] as number;
  const qos = (flags >> 1) & 3;
  const topicEnd = body + 2 + readUint16(buffer, body);
  let at = qos > 0 ? topicEnd + 2 : topicEnd;
  if (qos === 3 || at > end) throw malformed('a PUBLISH is cut short, or has QoS 3');
  let propertyBlock: Buffer | undefined;
  if (v5) {
    const length = readVarint(buffer, at, end);
    at += varintSize(length) + length;
    if (length === INCOMPLETE || at > end) throw malformed('the properties of a PUBLISH are cut short');
    if (length > 0) propertyBlock = ownBytes(buffer, at - length, at);
  }
  const topicSlot = knownTopics.slotOf(packetView(buffer), body, topicEnd);
  return {
    topic: topicSlot > 0 ? knownTopics.topicIn(topicSlot) : readText(buffer, body + 2, topicEnd),
    topicSlot,
    qos: qos as QoS,
    retain: (flags & 1) !== 0,
    dup: (flags & 8) !== 0,
    packetId: qos > 0 ? readUint16(buffer, topicEnd) : 0,
    payload: ownBytes(buffer, at, end),
    propertyBlock,
  };
}
