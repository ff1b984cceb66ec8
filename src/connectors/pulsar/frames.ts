import {
  carriedTime,
  ID_HEADER,
  PARTITION_KEY,
  SUBJECT_HEADER,
  TIME_HEADER,
  timeText,
  usableId,
} from '../../core/identity.ts';
import { Message } from '../../core/message.ts';
import { SAMPLE_BYTES } from '../oversized.ts';
import { type PulsarTopic, parseTopic } from './topic.ts';

/** What a consumer is sent. */
export interface ConsumerFrame {
  messageId: string;
  payload: string;
  publishTime: string;
  eventTime?: string;
  key?: string;
  properties?: Record<string, string>;
}

const METADATA = ['topic', 'messageId', 'publishTime', 'eventTime', 'key'];
const RFC_3339 = /^\d{4}-\d\d-\d\dT[\d:.]+(Z|[+-]\d\d:\d\d)$/;

/** What the start of a frame says. Pulsar writes the fields of its ConsumerMessage class in order: the id, then the payload. */
export function clippedFrame(start: Buffer): ConsumerFrame | undefined {
  const text = start.toString('latin1', 0, 2 * SAMPLE_BYTES);
  const [, messageId, payload = ''] = /^\{"messageId":"([\w+/=]+)","payload":"([\w+/]*)/.exec(text) ?? [];
  return messageId === undefined ? undefined : { messageId, payload, publishTime: '' };
}

export function fromFrame(frame: ConsumerFrame, topic: PulsarTopic): Message {
  const { messageId, publishTime, eventTime, key } = frame;
  const { [SUBJECT_HEADER]: subject, [ID_HEADER]: id, [TIME_HEADER]: time, ...properties } = frame.properties ?? {};
  const headers: Record<string, string> = properties;
  // A property must not pass for what the broker says, and must not be lost to it either.
  for (const name of METADATA) {
    const value = headers[name];
    if (value === undefined) continue;
    headers[`property.${name}`] = value;
    delete headers[name];
  }
  Object.assign(headers, { topic: topic.name, messageId, publishTime }, eventTime && { eventTime }, key && { key });
  return new Message({
    subject: subject || topic.name,
    id: usableId(id) ?? messageId,
    payload: Buffer.from(frame.payload, 'base64'),
    headers,
    ...carriedTime(time),
  });
}

/** The broker drops the connection for an event time that is not after 1970. */
function asEventTime(text: string | undefined): string | undefined {
  const time = text && RFC_3339.test(text) ? Date.parse(text) : 0;
  return time > 0 ? new Date(time).toISOString() : undefined;
}

/** A producer's frame. The broker's answer repeats `context`. */
export function toFrame(message: Message, topic: PulsarTopic, context: string): string {
  const { key, ...properties }: Record<string, string> = message.headers;
  const eventTime = asEventTime(properties.eventTime);
  if (eventTime) delete properties.eventTime;
  if (properties.messageId && properties.publishTime) {
    // These describe the Pulsar message that this one was read from.
    for (const name of ['topic', 'messageId', 'publishTime']) delete properties[name];
  }
  // A reply that asked for a reply on its own topic could be answered for ever.
  if (properties.responseTopic && parseTopic(properties.responseTopic)?.name === topic.name)
    delete properties.responseTopic;
  properties[SUBJECT_HEADER] = message.subject;
  properties[ID_HEADER] = message.id;
  properties[TIME_HEADER] = timeText(message);
  const rest = JSON.stringify({
    context,
    key: key || properties[PARTITION_KEY] || message.subject,
    eventTime,
    properties,
  });
  // Base64 needs no escaping, so the payload is spared a pass through the JSON encoder.
  return `{"payload":"${message.payload.toString('base64')}",${rest.slice(1)}`;
}
