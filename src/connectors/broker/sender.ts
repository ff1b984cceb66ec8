import { crc32 } from 'node:zlib';
import type { EmbeddedBroker } from '../../broker/embedded-broker.ts';
import { QUEUE_PREFIX } from '../../broker/queue-hook.ts';
import type { Pending, Sender } from '../../core/contracts.ts';
import { describeError, RejectedError } from '../../core/errors.ts';
import { MAX_ID_LENGTH } from '../../core/identity.ts';
import type { Link } from '../../core/link.ts';
import type { Message } from '../../core/message.ts';
import { topicNameProblem } from '../../match/topic.ts';
import { toMqttProperties } from '../../protocol/mqtt/message.ts';
import { encodeProperties } from '../../protocol/mqtt/properties.ts';
import { qosFor, retainFor } from '../publish-flags.ts';
import type { SenderConfig } from '../spec.ts';
import type { BrokerSenderOptions } from './spec.ts';

function propertiesOf(message: Message): Buffer {
  try {
    return encodeProperties(toMqttProperties(message));
  } catch (error) {
    throw new RejectedError('invalid_headers', `MQTT cannot carry these headers: ${describeError(error)}`);
  }
}

/** On another topic it is another message. Its id is the same on every retry. */
function derivedId(id: string, place: string): string {
  const mark = crc32(place).toString(36);
  return `${id.slice(0, MAX_ID_LENGTH - mark.length - 1)}.${mark}`;
}

/** Publishes into the embedded broker. Other routes may take the message again, but never the one that sent it. */
export class BrokerSender implements Sender {
  readonly republishes = true;
  readonly #broker: Pick<EmbeddedBroker, 'publish'>;
  readonly #link: Link;
  readonly #options: BrokerSenderOptions;

  constructor({ options }: SenderConfig<BrokerSenderOptions>, broker: Pick<EmbeddedBroker, 'publish'>, link: Link) {
    this.#broker = broker;
    this.#link = link;
    this.#options = options;
  }

  start(): void {
    this.#link.up();
  }

  send(message: Message, address: string, routeId: string): Pending {
    const options = this.#options;
    const subject = address || options.default_topic || message.subject;
    const problem = subject.startsWith(QUEUE_PREFIX) ? 'it names a queue' : topicNameProblem(subject);
    if (problem) throw new RejectedError('invalid_topic', `cannot publish to "${subject.slice(0, 200)}": ${problem}`);
    const republished = message.with({
      subject,
      id: subject === message.subject ? message.id : derivedId(message.id, `${routeId} ${subject}`),
      qos: qosFor(message, options),
      retained: retainFor(message, options),
      via: [...message.via, routeId],
    });
    return this.#broker.publish(republished, propertiesOf(message));
  }

  async stop(): Promise<void> {}
}
