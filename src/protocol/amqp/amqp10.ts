import rhea, { type Message as Amqp10Message } from 'rhea';
import { carriedTime, TIME_HEADER, timeText, usableId } from '../../core/identity.ts';
import { Message } from '../../core/message.ts';
import { expiryFrom, HEADER, headerText, isPriority, timeToLive } from './headers.ts';

const TEXT_PROPERTIES = new Map([
  [HEADER.contentType, 'content_type'],
  [HEADER.contentEncoding, 'content_encoding'],
  [HEADER.correlationId, 'correlation_id'],
  [HEADER.replyTo, 'reply_to'],
  [HEADER.groupId, 'group_id'],
] as [string, 'content_type' | 'content_encoding' | 'correlation_id' | 'reply_to' | 'group_id'][]);

/** These two are symbols, which hold ASCII only. */
const SYMBOLS = new Set<string>([HEADER.contentType, HEADER.contentEncoding]);
const ASCII = /^[ -~]*$/;

const DEFAULT_PRIORITY = 4;
const DATA_SECTION = 0x75;
const UUID_BYTES = 16;

/** What rhea makes of data and sequence sections; it does not export the class. */
interface Section {
  typecode: number;
  content: unknown;
  multiple?: boolean;
}
const SectionClass: new () => Section = rhea.message.data_section(Buffer.alloc(0)).constructor;

/** Bytes and text pass as they are. Any other AMQP value becomes JSON. */
function payloadOf(body: unknown): Buffer {
  if (body instanceof SectionClass) {
    const { typecode, content, multiple } = body;
    if (!multiple) return payloadOf(content);
    const parts = content as unknown[];
    return typecode === DATA_SECTION ? Buffer.concat(parts.map(payloadOf)) : payloadOf(parts.flat());
  }
  if (Buffer.isBuffer(body)) return body;
  if (body === undefined || body === null) return Buffer.alloc(0);
  return Buffer.from(typeof body === 'string' ? body : JSON.stringify(body));
}

/** rhea gives a UUID as its bytes. */
function identifierText(value: unknown): string {
  return Buffer.isBuffer(value) && value.length === UUID_BYTES ? rhea.uuid_to_string(value) : headerText(value);
}

export function fromAmqp10(source: Amqp10Message, fallbackSubject: string): Message {
  const { [TIME_HEADER]: time = '', ...own } = source.application_properties ?? {};
  const entries = Object.entries(own).map(([name, value]) => [name, headerText(value)]);
  for (const [header, property] of TEXT_PROPERTIES) {
    if (source[property] !== undefined) entries.push([header, identifierText(source[property])]);
  }
  const { priority = DEFAULT_PRIORITY } = source;
  if (priority !== DEFAULT_PRIORITY) entries.push([HEADER.priority, String(priority)]);
  return new Message({
    subject: source.subject ? headerText(source.subject) : fallbackSubject,
    payload: payloadOf(source.body),
    id: usableId(identifierText(source.message_id ?? '')),
    headers: entries.length > 0 ? Object.fromEntries(entries) : undefined,
    expiresAt: expiryFrom(source.ttl),
    ...carriedTime(headerText(time)),
  });
}

/** A durable message whose body is one data section. */
export function toAmqp10(message: Message): Amqp10Message {
  const result: Amqp10Message = {
    durable: true,
    message_id: message.id,
    subject: message.subject,
    ttl: timeToLive(message),
    body: rhea.message.data_section(message.payload),
  };
  const others: [string, string][] = [];
  for (const [name, value] of Object.entries(message.headers)) {
    const property = TEXT_PROPERTIES.get(name);
    if (property && (!SYMBOLS.has(name) || ASCII.test(value))) result[property] = value;
    else if (name === HEADER.priority && isPriority(value)) result.priority = Number(value);
    else others.push([name, value]);
  }
  result.application_properties = Object.fromEntries([...others, [TIME_HEADER, timeText(message)]]);
  return result;
}
