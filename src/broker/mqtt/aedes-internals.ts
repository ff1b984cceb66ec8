// Everything that leans on the insides of aedes 2.0.0-beta.1. test/broker/protocol.test.ts fails if any of it moves.
import type { EventEmitter } from 'node:events';
import type { Aedes, Client, ConnectPacket, SubscribePacket, Subscription } from 'aedes';
import { writeToStream } from 'mqtt-packet';
import { CONNACK, FAILURE, SUBACK } from '../../protocol/mqtt/packet-types.ts';
import { readVarint, varintSize } from '../../protocol/mqtt/varint.ts';

const SHARED_SUBSCRIPTION_AVAILABLE = 0x2a;
/** No real filter has a NUL in it. */
const STAND_IN = '\0';

interface AedesInsides {
  clients: object;
  maximumPacketSize: number;
  sessionExpiryIntervalLimit: number;
  scheduleSessionExpiry(): void;
}

interface ClientInsides {
  subscriptions: Record<string, object>;
  _will: unknown;
  _disconnected: boolean;
  _parser: EventEmitter & { parse(bytes: Buffer): void };
}

export function prepareAedes(aedes: Aedes): void {
  const insides = aedes as unknown as AedesInsides;
  // A client may call itself `constructor`.
  insides.clients = Object.create(null);
  // Its expiry timers end with the process, and it has none for MQTT 3. See Sessions.
  insides.scheduleSessionExpiry = (): void => {};
  // The cache is 65,536 buffers, made at the first write.
  writeToStream.cacheNumbers = false;
}

/** Aedes reads its options once, and a reload has to change these. */
export function setAedesLimits(aedes: Aedes, maximumPacketSize: number, sessionExpiryIntervalLimit: number): void {
  Object.assign(aedes, { maximumPacketSize, sessionExpiryIntervalLimit } satisfies Partial<AedesInsides>);
}

/** `subscribing` sees each SUBSCRIBE before aedes does. `holds` tells it which filters of an UNSUBSCRIBE exist. */
export function prepareClient(
  client: Client,
  subscribing: (packet: SubscribePacket) => void,
  holds: (filter: string) => boolean,
): void {
  const insides = client as unknown as ClientInsides;
  const parser = insides._parser;
  const parse = parser.parse.bind(parser);
  parser.prependListener('packet', (packet) => {
    if (packet.cmd === 'subscribe') subscribing(packet);
    if (packet.cmd === 'unsubscribe')
      for (const filter of packet.unsubscriptions.filter(holds)) insides.subscriptions[filter] = {};
  });
  forgetSubscriptions(client);
  parser.parse = (bytes): void => {
    try {
      parse(bytes);
    } catch (error) {
      client.emit('error', error);
    }
  };
}

/** Its own copies would double their memory. */
export function forgetSubscriptions(client: Client): void {
  (client as unknown as ClientInsides).subscriptions = Object.create(null);
}

/** Aedes would lose a will in a crash, and sees too few of the packets to judge silence. */
export function hideWillAndKeepalive(client: Client, connect: ConnectPacket): void {
  (client as unknown as ClientInsides)._will = undefined;
  connect.keepalive = 0;
}

/** Whether the client sent a DISCONNECT that withdraws its will. */
export function saidGoodbye(client: Client): boolean {
  return (client as unknown as ClientInsides)._disconnected;
}

/**
 * What aedes is shown of a filter until `authorizeSubscribe` gives it the real one. It would refuse `$share/`, merge
 * repeated filters, reorder numeric ones, and send retained messages late and past the client's Receive Maximum.
 */
export function standIn(index: number): Subscription {
  return { topic: STAND_IN + index, qos: 0, rh: 2 };
}

export function standInIndex({ topic }: Subscription): number {
  return Number(topic.slice(STAND_IN.length));
}

/** Aedes also asks the persistence to store the filters that were refused, which still have their stand-in names. */
export function isStandIn({ topic }: { topic: string }): boolean {
  return topic.startsWith(STAND_IN);
}

/**
 * Aedes calls a session present only if it has subscriptions, denies shared subscriptions, and has few reason codes.
 * `bytes` starts with the packet that it wrote, if it wrote that one.
 */
export function amendConnack(bytes: Buffer, sessionPresent: boolean, reasonCode: number | undefined): void {
  if (bytes[0] !== CONNACK << 4) return;
  const body = 1 + varintSize(readVarint(bytes, 1, bytes.length));
  if (bytes[body + 1] !== 0) {
    bytes[body + 1] = reasonCode ?? (bytes[body + 1] as number);
    return;
  }
  bytes[body] = sessionPresent ? 1 : 0;
  if (bytes[body + 3] === SHARED_SUBSCRIPTION_AVAILABLE) bytes[body + 4] = 1;
}

/** Aedes grants what was asked for, or says "not authorized". */
export function amendSuback(bytes: Buffer, codes: readonly number[], version: number): void {
  if (bytes[0] !== SUBACK << 4) return;
  const length = readVarint(bytes, 1, bytes.length);
  const written = version === 5 ? codes : codes.map((code) => Math.min(code, FAILURE));
  bytes.set(written, 1 + varintSize(length) + length - codes.length);
}
