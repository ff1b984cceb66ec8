import { isUtf8 } from 'node:buffer';
import { createHash } from 'node:crypto';
import type { MessageAttributeValue, SendMessageBatchRequestEntry } from '@aws-sdk/client-sqs';
import { RejectedError } from '../../core/errors.ts';
import { PARTITION_KEY, timeText } from '../../core/identity.ts';
import type { Message } from '../../core/message.ts';
import { ATTRIBUTE, type OverflowAttribute } from './attributes.ts';
import { GROUP_ID, MAX_ATTRIBUTES } from './limits.ts';
import { isFifo } from './queue-name.ts';
import type { SqsSenderOptions } from './spec.ts';

export interface Encoded {
  readonly entry: Omit<SendMessageBatchRequestEntry, 'Id'>;
  /** As SQS counts them: the body, and each attribute's name, type and value. */
  readonly bytes: number;
}

/** SQS takes only the characters of XML 1.0. */
const FORBIDDEN = /[^\t\n\r -\uD7FF\uE000-\uFFFD\u{10000}-\u{10FFFF}]/u;
const ATTRIBUTE_NAME = /^(?!aws\.|amazon\.)(?=.{1,256}$)[\w-]+(\.[\w-]+)*$/i;
const OWN_ATTRIBUTES = new Set<string>(Object.values(ATTRIBUTE));
const STRING = 'String';

function isCarried(text: string): boolean {
  return text !== '' && !FORBIDDEN.test(text);
}

function digest(...parts: (string | Buffer)[]): string {
  return parts.reduce((hash, part) => hash.update(`${part.length}:`).update(part), createHash('sha256')).digest('hex');
}

function encodeBody(payload: Buffer): { body: string; encoding?: 'base64' | 'empty' } {
  if (payload.length === 0) return { body: '-', encoding: 'empty' };
  const text = isUtf8(payload) ? payload.toString() : '';
  return isCarried(text) ? { body: text } : { body: payload.toString('base64'), encoding: 'base64' };
}

/** What cannot be an attribute, by its name, its value or its number, travels in one attribute as JSON. */
function encodeAttributes(message: Message, encoding: string | undefined): [string, string][] {
  const attributes: [string, string][] = encoding ? [[ATTRIBUTE.encoding, encoding]] : [];
  const overflow: OverflowAttribute = {};
  for (const field of ['subject', 'id'] as const) {
    if (isCarried(message[field])) attributes.push([ATTRIBUTE[field], message[field]]);
    else overflow[field] = message[field];
  }
  const others: [string, string][] = [];
  for (const [name, value] of Object.entries(message.headers)) {
    const fits = attributes.length < MAX_ATTRIBUTES - 1 && isCarried(value);
    const named = ATTRIBUTE_NAME.test(name) && !OWN_ATTRIBUTES.has(name) && name !== '__proto__';
    (fits && named ? attributes : others).push([name, value]);
  }
  if (others.length > 0) overflow.headers = Object.fromEntries(others);
  // The time takes no header's place.
  const time = timeText(message);
  if (Object.keys(overflow).length === 0) return [...attributes, [ATTRIBUTE.time, time]];
  overflow.time = time;
  // JSON escapes every forbidden character but these two.
  const json = JSON.stringify(overflow).replaceAll('\uFFFE', '\\ufffe').replaceAll('\uFFFF', '\\uffff');
  return [...attributes, [ATTRIBUTE.overflow, json]];
}

function groupOf({ headers, subject }: Message, configured: string | undefined): string {
  const key = headers[PARTITION_KEY] || headers['x-bridge.ordering-key'] || configured || subject;
  return GROUP_ID.test(key) ? key : digest(key);
}

export function encode(message: Message, options: SqsSenderOptions): Encoded {
  const { body, encoding } = encodeBody(message.payload);
  const MessageAttributes: Record<string, MessageAttributeValue> = {};
  let bytes = encoding ? body.length : message.payload.length;
  for (const [name, value] of encodeAttributes(message, encoding)) {
    MessageAttributes[name] = { DataType: STRING, StringValue: value };
    bytes += name.length + STRING.length + Buffer.byteLength(value);
  }
  if (bytes > options.max_message_bytes) {
    const form = encoding === 'base64' ? 'in base64 and with its attributes' : 'with its attributes';
    const reason = `${form} the message has ${bytes} bytes, and the limit is ${options.max_message_bytes}`;
    throw new RejectedError('PAYLOAD_TOO_LARGE', reason);
  }
  const entry: Encoded['entry'] = { MessageBody: body, MessageAttributes };
  if (options.delay_seconds > 0) entry.DelaySeconds = options.delay_seconds;
  const fifo = options.fifo || isFifo(options);
  if (fifo || options.message_group_id) entry.MessageGroupId = groupOf(message, options.message_group_id);
  // With the id alone, a producer that reuses ids would have different messages dropped as repeats.
  if (fifo) entry.MessageDeduplicationId = digest(message.id, message.subject, message.payload);
  return { entry, bytes };
}
