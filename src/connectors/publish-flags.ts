import type { Message, QoS } from '../core/message.ts';

/** How a sender publishes over MQTT. `source` keeps what the message arrived with, as a Mosquitto bridge does. */
export interface PublishFlags {
  readonly qos: QoS | 'source';
  readonly retain: boolean | 'source';
}

/** A message that did not arrive over MQTT has no QoS to keep, and gets 1. */
export function qosFor(message: Message, { qos }: PublishFlags): QoS {
  return qos === 'source' ? (message.qos ?? 1) : qos;
}

export function retainFor(message: Message, { retain }: PublishFlags): boolean {
  return retain === 'source' ? message.retained : retain;
}
