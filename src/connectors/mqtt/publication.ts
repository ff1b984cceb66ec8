import type { IConnackPacket } from 'mqtt';
import { describeError, RejectedError } from '../../core/errors.ts';
import { SUBJECT_HEADER, TIME_HEADER, timeText } from '../../core/identity.ts';
import { Message, type QoS } from '../../core/message.ts';
import { STAMP_PROPERTY, stampFor, writeStamp } from '../../protocol/gateway/stamp.ts';
import { type EncodedPacket, publishFrame } from '../../protocol/mqtt/encoded-packet.ts';
import { fitsMqtt, MESSAGE_ID, toMqttProperties } from '../../protocol/mqtt/message.ts';
import { encodeProperties } from '../../protocol/mqtt/properties.ts';
import { qosFor, retainFor } from '../publish-flags.ts';
import type { MqttPublishOptions } from './config.ts';
import type { UplinkAliases } from './topic-aliases.ts';
import { TRAIL_HEADER } from './trail.ts';

/** Of a PUBLISH: its fixed header, lengths, packet id, expiry and alias. */
const MOST_FRAMING_BYTES = 21;

/** A message on its way to a topic. */
export interface UplinkPublish {
  readonly message: Message;
  readonly topic: string;
  /** Its trail, with this route's mark. Undefined where no mark is needed. */
  readonly marks: string | undefined;
  readonly options: Pick<MqttPublishOptions, 'qos' | 'retain' | 'metadata' | 'timeout' | 'throttle_retry_after'>;
}

/** For what a session publishes of its own accord. */
export function ownPublication(
  topic: string,
  payload: Buffer,
  options: Omit<UplinkPublish['options'], 'metadata'>,
): UplinkPublish {
  const message = new Message({ subject: topic, payload });
  return { message, topic, marks: undefined, options: { ...options, metadata: 'none' } };
}

/** What an MQTT 5 broker has said that it takes. */
export type BrokerLimits = NonNullable<IConnackPacket['properties']>;

/** The message's own properties, and what the gateway adds. A batch has a place of its own for the id and the time. */
export function propertiesOf(
  { message, topic, marks }: UplinkPublish,
  form: MqttPublishOptions['metadata'] | 'batch',
): Buffer {
  const properties = toMqttProperties(message) ?? {};
  properties.userProperties ??= {};
  const user = properties.userProperties;
  if (form === 'full') {
    if (fitsMqtt(message.id)) user[MESSAGE_ID] = message.id;
    if (topic !== message.subject && fitsMqtt(message.subject)) user[SUBJECT_HEADER] ??= message.subject;
    user[TIME_HEADER] = timeText(message);
  } else if (form === 'lean') {
    user[STAMP_PROPERTY] = writeStamp(stampFor(message));
  }
  if (marks !== undefined && form !== 'none') user[TRAIL_HEADER] = marks;
  try {
    return encodeProperties(properties);
  } catch (error) {
    throw new RejectedError('INVALID_HEADERS', `MQTT cannot carry these headers: ${describeError(error)}`);
  }
}

/** Throws RejectedError for what the broker would disconnect over. `limits` is undefined on MQTT 3.1.1. */
export function encodePublication(
  publication: UplinkPublish,
  limits: BrokerLimits | undefined,
  aliases: UplinkAliases,
): EncodedPacket {
  const { message, topic, options } = publication;
  const qos = Math.min(qosFor(message, options), limits?.maximumQoS ?? 2) as QoS;
  // A flag that is only passed on is not worth the message.
  const retain = retainFor(message, options) && !(options.retain === 'source' && limits?.retainAvailable === false);
  if (retain && limits?.retainAvailable === false)
    throw new RejectedError('BROKER_LIMIT', 'the broker retains no messages');
  const { payload, expiresAt } = message;
  const flags = { qos, retain, dup: false, identifiers: undefined };
  const content = { subject: topic, payload, expiresAt };
  const properties = limits && propertiesOf(publication, options.metadata);
  const largest = limits?.maximumPacketSize || Number.POSITIVE_INFINITY;
  const farBelowLimit = payload.length + (properties?.length ?? 0) + 3 * topic.length + MOST_FRAMING_BYTES <= largest;
  const alias = properties && options.metadata !== 'full' && farBelowLimit ? aliases.assign(topic) : undefined;
  const frame = publishFrame(content, properties, flags, alias);
  if (frame.size > largest) {
    throw new RejectedError(
      'BROKER_LIMIT',
      `the packet is ${frame.size} bytes, and the broker's Maximum Packet Size is ${largest}`,
    );
  }
  return frame;
}
