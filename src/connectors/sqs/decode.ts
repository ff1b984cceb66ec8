import type { MessageAttributeValue, Message as SqsMessage } from '@aws-sdk/client-sqs';
import { carriedTime, PARTITION_KEY, usableId } from '../../core/identity.ts';
import { Message } from '../../core/message.ts';
import { ATTRIBUTE } from './attributes.ts';

/** A message as SQS or SNS carried it. */
interface Carried {
  id: string | undefined;
  subject: string | undefined;
  body: string;
  attributes: Map<string, string>;
}

function parseObject(json: string | undefined): Record<string, unknown> | undefined {
  try {
    return json?.trimStart().startsWith('{') ? JSON.parse(json) : undefined;
  } catch {
    return undefined;
  }
}

function text(value: unknown): string | undefined {
  return typeof value === 'string' ? value : undefined;
}

function textEntries(object: unknown, read: (value: never) => unknown): [string, string][] {
  return Object.entries(Object(object)).flatMap(([name, value]) => {
    const result = text(read(value as never));
    return result === undefined ? [] : [[name, result]];
  });
}

function attributeText({ StringValue, BinaryValue }: MessageAttributeValue): string | undefined {
  return StringValue ?? (BinaryValue && Buffer.from(BinaryValue).toString('base64'));
}

function unwrapNotification(outer: Carried): Carried {
  const notification = parseObject(outer.body);
  const body = text(notification?.Message);
  if (notification?.Type !== 'Notification' || !text(notification.TopicArn) || body === undefined) return outer;
  const inner = textEntries(notification.MessageAttributes, (value: { Value?: unknown } | null) => value?.Value);
  return {
    id: text(notification.MessageId) ?? outer.id,
    subject: text(notification.Subject),
    body,
    attributes: new Map([...outer.attributes, ...inner, ['sns.topic-arn', notification.TopicArn as string]]),
  };
}

/** Undefined if the body is not what its encoding says, in which case it passes as it is. */
function decodeBody(body: string, encoding: string | undefined): Buffer | undefined {
  if (encoding === 'empty' && body === '-') return Buffer.alloc(0);
  const bytes = encoding === 'base64' ? Buffer.from(body, 'base64') : undefined;
  return bytes?.toString('base64') === body ? bytes : undefined;
}

/** Never throws: anything that SQS can hold is a message. */
export function decode(received: SqsMessage, queueName: string, unwrapSns: boolean): Message {
  const outer: Carried = {
    id: received.MessageId,
    subject: undefined,
    body: received.Body ?? '',
    attributes: new Map(textEntries(received.MessageAttributes, attributeText)),
  };
  const { attributes, body, ...carried } = unwrapSns ? unwrapNotification(outer) : outer;
  const take = (name: string): string | undefined => {
    const value = attributes.get(name);
    attributes.delete(name);
    return value;
  };
  const overflow = parseObject(take(ATTRIBUTE.overflow)) ?? {};
  const subject = take(ATTRIBUTE.subject) ?? text(overflow.subject) ?? carried.subject ?? queueName;
  const id = usableId(take(ATTRIBUTE.id) ?? text(overflow.id)) ?? usableId(carried.id);
  const time = carriedTime(take(ATTRIBUTE.time) ?? text(overflow.time));
  const payload = decodeBody(body, take(ATTRIBUTE.encoding)) ?? Buffer.from(body);
  for (const [name, value] of textEntries(overflow.headers, (header) => header)) attributes.set(name, value);
  const group = received.Attributes?.MessageGroupId;
  if (group && group !== subject && !attributes.has(PARTITION_KEY)) attributes.set(PARTITION_KEY, group);
  return new Message({
    subject,
    id,
    payload,
    ...time,
    headers: attributes.size > 0 ? Object.fromEntries(attributes) : undefined,
  });
}
