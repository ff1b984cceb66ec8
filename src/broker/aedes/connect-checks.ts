// Where aedes is stricter about a CONNECT than the client's version of MQTT, or less strict.
import { Refusal } from '../../core/refusal.ts';
import { FieldReader, malformed } from '../../protocol/mqtt/field-reader.ts';
import { CONNECT } from '../../protocol/mqtt/packet-types.ts';
import type { BadConnect, ConnectRequest } from '../mqtt/handshake.ts';
import { refusalOf, version3Connack } from './connack.ts';

const UNACCEPTABLE_VERSION = 1;
const IDENTIFIER_REJECTED = 2;
const BRIDGE_BIT = 0x80;
const NAMES: Readonly<Record<number, string>> = { 3: 'MQIsdp', 4: 'MQTT', 5: 'MQTT' };

// The connect flags.
const RESERVED = 0x01;
const WILL = 0x04;
const WILL_QOS_AND_RETAIN = 0x38;
const PASSWORD = 0x40;
const USERNAME = 0x80;

const CONNECT_PROPERTIES = new Set([
  'sessionExpiryInterval',
  'receiveMaximum',
  'maximumPacketSize',
  'topicAliasMaximum',
  'requestResponseInformation',
  'requestProblemInformation',
  'userProperties',
]);

/** Aedes would hang up without the CONNACK that tells a client to try another version. */
export function checkVersion(packet: Buffer, body: number): BadConnect | undefined {
  const fields = new FieldReader(packet, body);
  const [name, level] = [fields.text(), fields.number(1) & ~BRIDGE_BIT];
  if (name === NAMES[level]) return undefined;
  const refusal = new Refusal('protocol_error', `protocol ${name} level ${level} is not MQTT 3.1, 3.1.1 or 5`);
  return { refusal, connack: Object.values(NAMES).includes(name) ? version3Connack(UNACCEPTABLE_VERSION) : undefined };
}

/** MQTT 3.1 ignores the bits that later versions reserve, and lets a flagged user name or password be missing. */
export function tidyVersion31(packet: Buffer, body: number): void {
  const fields = new FieldReader(packet, body);
  fields.skipSized();
  if ((fields.number(1) & ~BRIDGE_BIT) !== 3) return;
  const flagsAt = fields.skip(3);
  let flags = (packet[flagsAt] as number) & ~RESERVED;
  if (!(flags & WILL)) flags &= ~WILL_QOS_AND_RETAIN;
  // The client id, and a will's topic and payload.
  for (let count = flags & WILL ? 3 : 1; count > 0; count--) fields.skipSized();
  for (const flag of [USERNAME, PASSWORD]) {
    if (fields.done) flags &= ~flag;
    else if (flags & flag) fields.skipSized();
  }
  packet[0] = CONNECT << 4;
  packet[flagsAt] = flags;
}

/** Aedes's parser puts U+FFFD in place of bytes that are not UTF-8. */
function isBadText(text: string | undefined, packet: Buffer): boolean {
  return text !== undefined && (text.includes('\0') || (text.includes('\uFFFD') && !packet.includes(text)));
}

function problemWith({ clientId, username, will, properties }: ConnectRequest, packet: Buffer): Refusal | undefined {
  if ([clientId, username, will?.topic].some((text) => isBadText(text, packet)))
    return malformed("its client id, user name or will's topic is not UTF-8, or holds U+0000");
  for (const [name, value] of Object.entries(properties)) {
    if (!CONNECT_PROPERTIES.has(name) || value === -1) return malformed(`${name} is misplaced or cut short`);
    if (Array.isArray(value)) return new Refusal('protocol_error', `${name} appears twice`);
  }
  return properties.maximumPacketSize === 0 ? new Refusal('protocol_error', 'its Maximum Packet Size is 0') : undefined;
}

export function checkRequest(request: ConnectRequest, packet: Buffer): BadConnect | undefined {
  if (request.version === 3 && request.idAssigned) {
    const refusal = new Refusal('protocol_error', 'MQTT 3.1 needs a client id');
    return { refusal, connack: version3Connack(IDENTIFIER_REJECTED) };
  }
  const refusal = problemWith(request, packet);
  return refusal && { refusal, connack: request.version === 5 ? refusalOf(5, refusal) : undefined };
}
