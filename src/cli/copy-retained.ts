import { brokerSchema } from '../broker/config.ts';
import { RetainedMessages } from '../broker/state/retained.ts';
import { describeError, OperatorError } from '../core/errors.ts';
import type { Message } from '../core/message.ts';
import { ignore } from '../core/waiting.ts';
import { topicNameProblem } from '../match/topic.ts';
import { fromMqtt, toMqttProperties } from '../protocol/mqtt/message.ts';
import { encodeProperties } from '../protocol/mqtt/properties.ts';
import type { Store } from '../store/store.ts';
import { type BrokerLogin, connectToBroker } from './mqtt-client.ts';

const MAX_BYTES = brokerSchema.parse({}).max_retained_size;

/** Every retained message that this login may read. */
export async function fetchRetained(url: URL, login: BrokerLogin): Promise<Message[]> {
  const messages: Message[] = [];
  const failure = (error: unknown): never => {
    throw new OperatorError(`cannot copy the retained messages of ${url.host}: ${describeError(error)}`);
  };
  const client = await connectToBroker(url, login, { protocolVersion: 5, reconnectPeriod: 0 }).catch(failure);
  let bytes = 0;
  const lost = new Promise<never>((_, reject) => {
    client.on('error', reject).on('close', () => reject(new Error('the connection closed')));
    client.on('message', (_topic, payload, packet) => {
      if (!packet.retain) return;
      bytes += packet.topic.length + payload.length;
      if (bytes > MAX_BYTES) reject(new Error(`they take more than ${MAX_BYTES} bytes`));
      // QoS 1 lets each later subscriber have the QoS that it asks for.
      else messages.push(fromMqtt({ ...packet, payload, qos: 1 }));
    });
  });
  try {
    // At QoS 0 Mosquitto drops none for its queue limit, and sends them all before it answers the next request.
    await Promise.race([lost, client.subscribeAsync('#', { qos: 0 }).then(() => client.unsubscribeAsync('#'))]);
  } catch (error) {
    failure(error);
  } finally {
    client.end(true);
  }
  return messages;
}

/** A topic that the store has already is left as it is. Returns what to tell the user. */
export async function storeRetained(store: Store, messages: readonly Message[]): Promise<string[]> {
  const retained = new RetainedMessages(store, () => MAX_BYTES, ignore);
  const notes: string[] = [];
  const writes: unknown[] = [];
  for (const message of messages) {
    const { subject } = message;
    const problem = topicNameProblem(subject);
    if (!problem && !retained.matching(subject).next().done) continue;
    try {
      if (problem) throw new Error(problem);
      writes.push(retained.set(message, encodeProperties(toMqttProperties(message))));
    } catch (error) {
      notes.push(`The retained message on ${subject} was left behind: ${describeError(error)}`);
    }
  }
  await Promise.all([...writes, retained.flush()]);
  return [...notes, `Retained messages copied: ${writes.length} of ${messages.length}.`];
}
