import { describeError } from '../../core/errors.ts';
import { fromMqtt, type MqttProperties, stampOf } from '../../protocol/mqtt/message.ts';
import { PublishProperties } from '../../protocol/mqtt/properties.ts';
import { sampleOf } from '../oversized.ts';
import type { CatchUp } from './catch-up.ts';
import type { MqttSessionOptions } from './config.ts';
import type { IncomingPublish } from './connection.ts';
import { contentHash, type Echoes } from './echoes.ts';
import type { Arrival } from './intake.ts';
import { READ_AHEAD_BYTES } from './limits.ts';
import type { Replays } from './replays.ts';
import type { UplinkSubscriptions } from './subscriptions.ts';
import type { Trail } from './trail.ts';

const TOPIC_AND_PROPERTIES_BYTES = 256 * 1024;

interface SessionState {
  readonly echoes: Echoes;
  readonly trail: Trail;
  readonly replays: Replays;
  readonly catchUp: CatchUp;
  readonly subscriptions: UplinkSubscriptions;
  readonly sends: boolean;
}

/** The longest packet that is read whole. */
export function maxPacketBytes(options: MqttSessionOptions): number {
  return Math.max(READ_AHEAD_BYTES, options.max_payload_bytes) + TOPIC_AND_PROPERTIES_BYTES;
}

/** Makes a message of each PUBLISH, and says which ones belong in the dead letters. */
export function arrivalReader(
  options: MqttSessionOptions,
  session: SessionState,
): (packet: IncomingPublish) => Arrival {
  const maxPacket = maxPacketBytes(options);
  const limit = `max_payload_bytes is ${options.max_payload_bytes}`;
  return (packet) => {
    const { topic, payload, qos, retain, propertyBlock, topicSlot } = packet;
    let properties: MqttProperties | undefined;
    try {
      properties = propertyBlock && new PublishProperties(propertyBlock).values;
    } catch (error) {
      // Brokers pass on properties that they have not checked, and dropping the connection would have them sent again.
      const reason = `its properties are left out: ${describeError(error)}`;
      return { message: fromMqtt({ topic, payload, qos, retain }), refusal: { code: 'INVALID_HEADERS', reason } };
    }
    let message = session.echoes.recognise(fromMqtt({ topic, payload, qos, retain, properties }, topicSlot));
    const kept = session.catchUp.wasKept(packet, session.subscriptions.liveFlags);
    if (kept && !stampOf(properties)) message = message.with({ ageUnknown: true });
    if (session.sends) message = session.trail.withOrigin(message);
    if (options.message_id === 'content_hash' && message.namedHere) {
      message = message.with({ id: `mqtt-sha256:${contentHash(topic, payload)}` });
    }
    const replay = session.replays.recognise(packet);
    // One that is too large became a dead letter when it was new.
    if (replay) return { message, replay: payload.length > options.max_payload_bytes ? 'skip' : replay };
    if (packet.clipped) return sampleOf(message, `the packet is over ${maxPacket} bytes and ${limit}`);
    if (payload.length > options.max_payload_bytes) {
      return {
        message,
        refusal: { code: 'PAYLOAD_TOO_LARGE', reason: `the payload is ${payload.length} bytes and ${limit}` },
      };
    }
    const removed = session.subscriptions.removedFilterOf(topic);
    if (removed === undefined) return { message, refusal: undefined };
    return {
      message,
      refusal: {
        code: 'SUBSCRIPTION_REMOVED',
        reason: `the filter ${removed} is no longer in the config; redrive this if it is still wanted`,
      },
    };
  };
}
