import type { Message } from '../../core/message.ts';
import { Refusal } from '../../core/refusal.ts';
import type { BatchedPublish } from '../../protocol/gateway/batch.ts';
import { fromMqtt } from '../../protocol/mqtt/message.ts';
import { PublishProperties } from '../../protocol/mqtt/properties.ts';
import type { Audience } from '../state/audiences.ts';
import type { BrokerParts } from './parts.ts';

export interface CheckedPublish {
  readonly message: Message;
  readonly forwarded: Buffer;
  readonly audience: Audience;
  readonly bytes: number;
}

/** Holds one message of another gateway's batch to the rules of a PUBLISH. Throws a Refusal. */
export function checkBatched(broker: BrokerParts, { propertyBlock, ...publish }: BatchedPublish): CheckedPublish {
  const { values, forwarded } = new PublishProperties(propertyBlock);
  const bytes = publish.payload.length + propertyBlock.length;
  const audience = broker.exchange.audiences.of(publish.topic);
  if (bytes > broker.config().max_packet_size) throw new Refusal('invalid_request', 'a batched message is too large');
  return { message: fromMqtt({ ...publish, properties: values }), forwarded, audience, bytes };
}
