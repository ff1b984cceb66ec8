import { isUtf8 } from 'node:buffer';
import type { IPublishPacket } from 'mqtt-packet';
import { steadyNow } from '../../core/clock.ts';
import { carriedTime, TIME_HEADER, usableId } from '../../core/identity.ts';
import { Message } from '../../core/message.ts';
import { readStamp, STAMP_PROPERTY, type Stamp } from '../gateway/stamp.ts';

export type MqttProperties = NonNullable<IPublishPacket['properties']>;
type Publish = Pick<IPublishPacket, 'topic' | 'payload' | 'qos' | 'retain' | 'properties'>;

export const MESSAGE_ID = 'mqtt.message-id';
const CONTENT_TYPE = 'mqtt.content-type';
const RESPONSE_TOPIC = 'mqtt.response-topic';
const CORRELATION_TEXT = 'mqtt.correlation-data';
const CORRELATION_BINARY = 'mqtt.correlation-data-base64';
const MAX_STRING_BYTES = 65_535;
/** Brokers may disconnect on these (MQTT 5, section 1.5.4). */
const DISALLOWED = /[\p{Cc}\p{Noncharacter_Code_Point}]/u;

export const fitsMqtt = (text: string): boolean =>
  !DISALLOWED.test(text) && (text.length * 3 <= MAX_STRING_BYTES || Buffer.byteLength(text) <= MAX_STRING_BYTES);

/** An object with no prototype would need no such care, but is several times slower to fill and to read. */
export function setOwn(record: Record<string, unknown>, name: string, value: string): void {
  if (name !== '__proto__') record[name] = value;
  else Object.defineProperty(record, name, { value, enumerable: true, writable: true, configurable: true });
}

/** The time, and perhaps the id, that a gateway has put among the user properties. */
export function stampOf(properties: MqttProperties | undefined): Partial<Stamp> | undefined {
  const user = properties?.userProperties;
  if (!user) return undefined;
  const [stamp, time] = [user[STAMP_PROPERTY], user[TIME_HEADER]];
  if (typeof stamp === 'string') return readStamp(stamp);
  return typeof time === 'string' ? carriedTime(time) : undefined;
}

/** User properties keep their names, and the last of a repeated one wins. */
function headersOf(properties: MqttProperties, stamped: boolean): Record<string, string> | undefined {
  const { userProperties, contentType, responseTopic, correlationData } = properties;
  let headers: Record<string, string> | undefined;
  for (const name in userProperties) {
    if (stamped && (name === STAMP_PROPERTY || name === TIME_HEADER)) continue;
    const value = userProperties[name] as string | string[];
    headers ??= {};
    setOwn(headers, name, typeof value === 'string' ? value : (value.at(-1) ?? ''));
  }
  if (contentType === undefined && responseTopic === undefined && !correlationData) return headers;
  headers ??= {};
  if (contentType !== undefined) headers[CONTENT_TYPE] = contentType;
  if (responseTopic !== undefined) headers[RESPONSE_TOPIC] = responseTopic;
  if (correlationData !== undefined) {
    const text = isUtf8(correlationData);
    headers[text ? CORRELATION_TEXT : CORRELATION_BINARY] = correlationData.toString(text ? 'utf8' : 'base64');
  }
  return headers;
}

export function fromMqtt({ topic, payload, qos, retain, properties }: Publish, subjectSlot = 0): Message {
  const stamp = stampOf(properties);
  const headers = properties && headersOf(properties, stamp !== undefined);
  const id = stamp?.id ?? headers?.[MESSAGE_ID];
  const expiry = properties?.messageExpiryInterval;
  return new Message({
    subject: topic,
    subjectSlot,
    payload: typeof payload === 'string' ? Buffer.from(payload) : payload,
    id: usableId(id),
    headers,
    receivedAt: stamp?.receivedAt,
    ageUnknown: stamp?.ageUnknown,
    retained: retain,
    qos,
    expiresAt: expiry ? steadyNow() + expiry * 1000 : undefined,
  });
}

/** The reverse of `fromMqtt`, with what is left of the expiry. It leaves out a header that MQTT cannot carry. */
export function toMqttProperties(message: Message): MqttProperties | undefined {
  let properties: MqttProperties | undefined;
  for (const name in message.headers) {
    const value = message.headers[name] as string;
    if (name !== CORRELATION_TEXT && !(fitsMqtt(name) && fitsMqtt(value))) continue;
    properties ??= {};
    if (name === CONTENT_TYPE) properties.contentType = value;
    else if (name === RESPONSE_TOPIC) properties.responseTopic = value;
    else if (name === CORRELATION_TEXT) properties.correlationData = Buffer.from(value);
    else if (name === CORRELATION_BINARY) properties.correlationData = Buffer.from(value, 'base64');
    else {
      properties.userProperties ??= {};
      setOwn(properties.userProperties, name, value);
    }
  }
  if (message.expiresAt === undefined) return properties;
  return { ...properties, messageExpiryInterval: Math.max(1, Math.ceil((message.expiresAt - steadyNow()) / 1000)) };
}
