import type { IConnackPacket } from 'mqtt';
import { describeError, RejectedError } from '../../core/errors.ts';
import { SUBJECT_HEADER } from '../../core/identity.ts';
import type { Message, QoS } from '../../core/message.ts';
import { type EncodedPacket, publishFrame } from '../../protocol/mqtt/encoded-packet.ts';
import { fitsMqtt, MESSAGE_ID, toMqttProperties } from '../../protocol/mqtt/message.ts';
import { encodeProperties } from '../../protocol/mqtt/properties.ts';
import { qosFor, retainFor } from '../publish-flags.ts';
import type { PublishOptions } from './config.ts';
import { TRAIL_HEADER } from './trail.ts';

/** A message on its way to a topic. */
export interface Publication {
  readonly message: Message;
  readonly topic: string;
  /** Its trail, with this route's mark. */
  readonly marks: string;
  readonly options: PublishOptions;
}

/** What an MQTT 5 broker has said that it takes. */
export type BrokerLimits = NonNullable<IConnackPacket['properties']>;

/** The message's own properties, and its id, its trail and, if the topic hides it, its subject. */
function propertiesOf({ message, topic, marks }: Publication): Buffer {
  const properties = toMqttProperties(message) ?? {};
  properties.userProperties ??= {};
  const user = properties.userProperties;
  if (fitsMqtt(message.id)) user[MESSAGE_ID] = message.id;
  if (topic !== message.subject && fitsMqtt(message.subject)) user[SUBJECT_HEADER] ??= message.subject;
  user[TRAIL_HEADER] = marks;
  try {
    return encodeProperties(properties);
  } catch (error) {
    throw new RejectedError('INVALID_HEADERS', `MQTT cannot carry these headers: ${describeError(error)}`);
  }
}

/** Throws RejectedError for what the broker would disconnect over. `limits` is undefined on MQTT 3.1.1. */
export function encodePublication(publication: Publication, limits: BrokerLimits | undefined): EncodedPacket {
  const { message, topic, options } = publication;
  const qos = Math.min(qosFor(message, options), limits?.maximumQoS ?? 2) as QoS;
  // A flag that is only passed on is not worth the message.
  const retain = retainFor(message, options) && !(options.retain === 'source' && limits?.retainAvailable === false);
  if (retain && limits?.retainAvailable === false)
    throw new RejectedError('BROKER_LIMIT', 'the broker retains no messages');
  const { payload, expiresAt } = message;
  const flags = { qos, retain, dup: false, identifiers: undefined };
  const frame = publishFrame({ subject: topic, payload, expiresAt }, limits && propertiesOf(publication), flags);
  const largest = limits?.maximumPacketSize;
  if (largest && frame.size > largest) {
    throw new RejectedError(
      'BROKER_LIMIT',
      `the packet is ${frame.size} bytes, and the broker's Maximum Packet Size is ${largest}`,
    );
  }
  return frame;
}
