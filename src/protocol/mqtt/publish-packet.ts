import type { QoS } from '../../core/message.ts';
import { spells } from '../../match/scalar-reader.ts';
import { malformed, readText } from './field-reader.ts';
import { ownBytes } from './packet-reader.ts';
import { INCOMPLETE, readVarint, varintSize } from './varint.ts';

export interface PublishPacket {
  readonly topic: string;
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

const LONGEST_REMEMBERED_TOPIC = 128;
const SLOT_BITS = 13;
/**
 * By a hash of their bytes. Comparing is quicker than decoding, and a string that is met again is quicker to look up.
 * A hash leads to two slots, so that topics seldom keep pushing each other out.
 */
const recentTopics: string[] = new Array(1 << SLOT_BITS).fill('');

/** It takes four bytes at a step, since each multiplication waits for the one before. */
function slotOf(buffer: Buffer, start: number, end: number): number {
  let hash = end - start;
  for (let at = end - 4; at >= start; at -= 4) {
    const word = (readUint16(buffer, at) << 16) | readUint16(buffer, at + 2);
    hash = Math.imul(hash ^ (hash >>> 15) ^ word, 0x9e3779b1);
  }
  for (let at = start; at < start + ((end - start) & 3); at++)
    hash = Math.imul(hash ^ (buffer[at] as number), 0x9e3779b1);
  return hash >>> (32 - SLOT_BITS);
}

function readTopic(buffer: Buffer, start: number, end: number): string {
  if (end - start > LONGEST_REMEMBERED_TOPIC) return readText(buffer, start, end);
  const slot = slotOf(buffer, start, end);
  const newer = recentTopics[slot] as string;
  if (spells(newer, buffer, start, end)) return newer;
  const older = recentTopics[slot ^ 1] as string;
  if (spells(older, buffer, start, end)) return older;
  const topic = readText(buffer, start, end);
  // Only in ASCII is each character its byte.
  if (topic.length !== end - start) return topic;
  if (newer !== '') recentTopics[slot ^ 1] = newer;
  recentTopics[slot] = topic;
  return topic;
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
  return {
    topic: readTopic(buffer, body + 2, topicEnd),
    qos: qos as QoS,
    retain: (flags & 1) !== 0,
    dup: (flags & 8) !== 0,
    packetId: qos > 0 ? readUint16(buffer, topicEnd) : 0,
    payload: ownBytes(buffer, at, end),
    propertyBlock,
  };
}
