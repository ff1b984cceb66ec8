// SUBSCRIBE, UNSUBSCRIBE and DISCONNECT as a broker reads them, and its answers. `version` is the protocol level.
import type { QoS } from '../../core/message.ts';
import { Refusal } from '../../core/refusal.ts';
import { type EncodedPacket, rawFrame } from './encoded-packet.ts';
import { type FieldReader, malformed } from './field-reader.ts';
import { setOwn } from './message.ts';
import { DISCONNECT, FAILURE, SUBACK, UNSUBACK } from './packet-types.ts';
import { SUBSCRIPTION_IDENTIFIER, USER_PROPERTY } from './properties.ts';
import { varintSize, writeVarint } from './varint.ts';

const SESSION_EXPIRY = 0x11;
const SERVER_REFERENCE = 0x1c;
const REASON_STRING = 0x1f;
const DISCONNECT_WITH_WILL = 0x04;

export const SHARE_PREFIX = '$share/';

/** One filter of a SUBSCRIBE. */
export interface RequestedFilter {
  /** As the client wrote it. */
  readonly topic: string;
  readonly qos: QoS;
  /** No Local, Retain As Published and Retain Handling. */
  readonly nl?: boolean | undefined;
  readonly rap?: boolean | undefined;
  readonly rh?: number | undefined;
}

interface RequestProperties {
  subscriptionIdentifier?: number;
  sessionExpirySeconds?: number;
  /** The last of a repeated one wins. */
  userProperties?: Record<string, string>;
}

export interface SubscribeRequest extends RequestProperties {
  readonly packetId: number;
  readonly filters: readonly RequestedFilter[];
}

export interface UnsubscribeRequest {
  readonly packetId: number;
  readonly filters: readonly string[];
}

export interface DisconnectRequest {
  readonly sendsWill: boolean;
  readonly sessionExpirySeconds: number | undefined;
}

const protocolError = (detail: string): Refusal => new Refusal('protocol_error', detail);

/** Any packet may have user properties, and `allowed` names the others. */
function readProperties(packet: FieldReader, ...allowed: number[]): RequestProperties {
  const values: RequestProperties = {};
  const fields = packet.properties();
  let unseen = allowed;
  while (!fields.done) {
    const id = fields.number(1);
    if (id === USER_PROPERTY) {
      values.userProperties ??= {};
      setOwn(values.userProperties, fields.text(), fields.text());
      continue;
    }
    if (!allowed.includes(id)) throw malformed(`property ${id} does not belong in this packet`);
    if (!unseen.includes(id)) throw protocolError(`property ${id} appears twice`);
    unseen = unseen.filter((other) => other !== id);
    if (id === SUBSCRIPTION_IDENTIFIER) values.subscriptionIdentifier = fields.varint();
    else if (id === SESSION_EXPIRY) values.sessionExpirySeconds = fields.number(4);
    else fields.text();
  }
  return values;
}

export function checkedPacketId(packetId: number): number {
  if (packetId === 0) throw malformed('a packet id is 0');
  return packetId;
}

function readFilter(packet: FieldReader, version: number): RequestedFilter {
  const topic = packet.text();
  // MQTT 3.1 leaves the other bits unused, where later versions reserve them.
  const options = packet.number(1) & (version === 3 ? 3 : 0xff);
  const [qos, rh] = [(options & 3) as QoS | 3, options >> 4];
  if (qos === 3 || (version === 5 ? rh > 2 : options > 3)) throw malformed('the options of a subscription are invalid');
  if (version < 5) return { topic, qos };
  const nl = (options & 4) !== 0;
  if (nl && topic.startsWith(SHARE_PREFIX)) throw protocolError('a shared subscription cannot have No Local');
  return { topic, qos, nl, rap: (options & 8) !== 0, rh };
}

function readList<Item>(packet: FieldReader, read: () => Item): Item[] {
  const items = [read()];
  while (!packet.done) items.push(read());
  return items;
}

export function readSubscribe(packet: FieldReader, version: number): SubscribeRequest {
  const packetId = checkedPacketId(packet.number(2));
  const properties = version === 5 ? readProperties(packet, SUBSCRIPTION_IDENTIFIER) : undefined;
  if (properties?.subscriptionIdentifier === 0) throw protocolError('a subscription identifier is 0');
  return { packetId, filters: readList(packet, () => readFilter(packet, version)), ...properties };
}

export function readUnsubscribe(packet: FieldReader, version: number): UnsubscribeRequest {
  const packetId = checkedPacketId(packet.number(2));
  if (version === 5) readProperties(packet);
  return { packetId, filters: readList(packet, () => packet.text()) };
}

export function readDisconnect(packet: FieldReader, version: number): DisconnectRequest {
  const reason = version < 5 || packet.done ? 0 : packet.number(1);
  const properties =
    version < 5 || packet.done ? undefined : readProperties(packet, SESSION_EXPIRY, REASON_STRING, SERVER_REFERENCE);
  if (!packet.done) throw malformed('a DISCONNECT is too long');
  return { sendsWill: reason === DISCONNECT_WITH_WILL, sessionExpirySeconds: properties?.sessionExpirySeconds };
}

function answer(type: number, packetId: number, codes: readonly number[], version: number): EncodedPacket {
  const length = (version === 5 ? 3 : 2) + codes.length;
  // The zero after the packet id is MQTT 5's empty property block.
  const bytes = Buffer.allocUnsafe(1 + varintSize(length) + length).fill(0);
  bytes[0] = type << 4;
  bytes.writeUInt16BE(packetId, writeVarint(bytes, 1, length));
  bytes.set(codes, bytes.length - codes.length);
  return rawFrame(bytes);
}

export function subackFrame(packetId: number, codes: readonly number[], version: number): EncodedPacket {
  return answer(SUBACK, packetId, version === 5 ? codes : codes.map((code) => Math.min(code, FAILURE)), version);
}

export function unsubackFrame(packetId: number, codes: readonly number[], version: number): EncodedPacket {
  return answer(UNSUBACK, packetId, version === 5 ? codes : [], version);
}

/** A PUBACK or PUBREC of MQTT 5 that says no. */
export function refusalFrame(type: number, packetId: number, reasonCode: number): EncodedPacket {
  return rawFrame(Buffer.of(type << 4, 4, packetId >> 8, packetId, reasonCode, 0));
}

export function disconnectFrame(reasonCode: number): EncodedPacket {
  return rawFrame(Buffer.of(DISCONNECT << 4, 2, reasonCode, 0));
}
