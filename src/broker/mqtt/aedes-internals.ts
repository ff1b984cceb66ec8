// Everything that leans on the insides of aedes 2.0.0-beta.1. test/broker/protocol.test.ts fails if any of it moves.
import type { EventEmitter } from 'node:events';
import type { Aedes, Client, SubscribePacket, Subscription } from 'aedes';
import { writeToStream } from 'mqtt-packet';
import { CONNACK, FAILURE, SUBACK } from '../../mqtt/packet-types.ts';
import { readVarint, varintSize } from '../../mqtt/varint.ts';

const SHARED_SUBSCRIPTION_AVAILABLE = 0x2a;
/** No real filter has a NUL in it. */
const STAND_IN = '\0';

interface AedesInsides {
  clients: object;
  brokers: Record<string, number>;
  maximumPacketSize: number;
  sessionExpiryIntervalLimit: number;
  scheduleSessionExpiry(): void;
  delayedWills: Map<string, unknown>;
  scheduleWill(client: Client, will: object, delaySeconds: number): void;
  publishWill(client: Client, will: object): void;
  _finishRegisterClient(client: Client & { _cleanStart?: boolean }): void;
}

interface ClientInsides {
  subscriptions: object;
  _parser: EventEmitter & { parse(bytes: Buffer): void };
}

/** Aedes cancels a delayed will on any return. A clean start ends the session, which sends it (MQTT 5, 3.1.2.5). */
function sendDelayedWillsOnCleanStart(insides: AedesInsides): void {
  const senders = new WeakMap<object, () => void>();
  const { scheduleWill, _finishRegisterClient: register } = insides;
  insides.scheduleWill = (client, will, delaySeconds): void => {
    scheduleWill.call(insides, client, will, delaySeconds);
    const timer = insides.delayedWills.get(client.id);
    if (timer) senders.set(timer, () => insides.publishWill(client, will));
  };
  insides._finishRegisterClient = (client): void => {
    if (client._cleanStart) senders.get(insides.delayedWills.get(client.id) as object)?.();
    register.call(insides, client);
  };
}

export function prepareAedes(aedes: Aedes): void {
  const insides = aedes as unknown as AedesInsides;
  // A client may call itself `constructor`.
  insides.clients = Object.create(null);
  // Otherwise it takes itself for a dead member of a cluster when the wall clock steps, and publishes every will.
  insides.brokers[aedes.id] = Number.POSITIVE_INFINITY;
  // Its expiry timers end with the process, and it has none for MQTT 3. See Sessions.
  insides.scheduleSessionExpiry = (): void => {};
  sendDelayedWillsOnCleanStart(insides);
  // The cache is 65,536 buffers, made at the first write.
  writeToStream.cacheNumbers = false;
}

/** Aedes reads its options once, and a reload has to change these. */
export function setAedesLimits(aedes: Aedes, maximumPacketSize: number, sessionExpiryIntervalLimit: number): void {
  Object.assign(aedes, { maximumPacketSize, sessionExpiryIntervalLimit } satisfies Partial<AedesInsides>);
}

/** `subscribing` sees each SUBSCRIBE before aedes does. */
export function prepareClient(client: Client, subscribing: (packet: SubscribePacket) => void): void {
  const insides = client as unknown as ClientInsides;
  const parser = insides._parser;
  const parse = parser.parse.bind(parser);
  insides.subscriptions = Object.create(null);
  parser.prependListener('packet', (packet) => packet.cmd === 'subscribe' && subscribing(packet));
  parser.parse = (bytes): void => {
    try {
      parse(bytes);
    } catch (error) {
      client.emit('error', error);
    }
  };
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
