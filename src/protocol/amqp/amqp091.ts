import { carriedTime, ID_HEADER, TIME_HEADER, timeText, usableId } from '../../core/identity.ts';
import { Message } from '../../core/message.ts';
import { expiryFrom, HEADER, headerText, isPriority, timeToLive } from './headers.ts';

/** The properties of the `basic` class, under amqplib's names. */
export interface BasicProperties {
  contentType?: string;
  contentEncoding?: string;
  headers?: Record<string, unknown>;
  deliveryMode?: number;
  priority?: number;
  correlationId?: string;
  replyTo?: string;
  expiration?: string;
  messageId?: string;
  timestamp?: number;
  type?: string;
  userId?: string;
  appId?: string;
}

const TEXT_PROPERTIES = ['contentType', 'contentEncoding', 'correlationId', 'replyTo', 'type', 'appId'] as const;
const PROPERTY_OF_HEADER = new Map<string, (typeof TEXT_PROPERTIES)[number]>(
  TEXT_PROPERTIES.map((property) => [HEADER[property], property]),
);

/** RabbitMQ reads these as more routing keys, and closes the channel if they are text. */
const ROUTING_HEADERS = new Set(['CC', 'BCC']);

export const MAX_SHORT_STRING_BYTES = 255;

export function isShortString(text: string): boolean {
  return text.length <= MAX_SHORT_STRING_BYTES / 3 || Buffer.byteLength(text) <= MAX_SHORT_STRING_BYTES;
}

/** amqplib gives a timestamp or a decimal as `{'!': type, value}`. */
function tableText(value: unknown): string {
  const { '!': type, value: inner } = Object(value);
  if (type === 'timestamp') return headerText(new Date(Number(inner) * 1000));
  if (type === 'decimal') return String(inner?.digits / 10 ** inner?.places);
  return headerText(value);
}

export function fromAmqp091(properties: BasicProperties, body: Buffer, subject: string): Message {
  const entries: [string, string][] = [];
  let id = properties.messageId;
  let time: string | undefined;
  for (const [name, value] of Object.entries(properties.headers ?? {})) {
    if (name === ID_HEADER) id ||= tableText(value);
    else if (name === TIME_HEADER) time = tableText(value);
    else entries.push([name, tableText(value)]);
  }
  for (const property of TEXT_PROPERTIES) {
    const value = properties[property];
    if (value) entries.push([HEADER[property], value]);
  }
  if (properties.priority) entries.push([HEADER.priority, String(properties.priority)]);
  return new Message({
    subject,
    payload: body,
    id: usableId(id),
    headers: entries.length > 0 ? Object.fromEntries(entries) : undefined,
    expiresAt: expiryFrom(properties.expiration),
    ...carriedTime(time),
  });
}

/** Never throws. A header whose name passes 255 bytes has no form in this protocol, and is left out. */
export function toAmqp091Properties(message: Message): BasicProperties & { headers: Record<string, unknown> } {
  const headers: Record<string, unknown> = {};
  const properties: BasicProperties & { headers: Record<string, unknown> } = { headers, deliveryMode: 2 };
  for (const [name, value] of Object.entries(message.headers)) {
    const property = PROPERTY_OF_HEADER.get(name);
    if (property && value && isShortString(value)) properties[property] = value;
    else if (name === HEADER.priority && isPriority(value) && value !== '0') properties.priority = Number(value);
    else if (isShortString(name) && !ROUTING_HEADERS.has(name)) headers[name] = value;
  }
  if (isShortString(message.id)) properties.messageId = message.id;
  else headers[ID_HEADER] = message.id;
  headers[TIME_HEADER] = timeText(message);
  const ttl = timeToLive(message);
  if (ttl !== undefined) properties.expiration = String(ttl);
  return properties;
}
