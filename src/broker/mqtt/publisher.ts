import { generate } from 'mqtt-packet';
import { Acknowledger } from '../../core/acknowledger.ts';
import type { Pending } from '../../core/contracts.ts';
import { Fifo } from '../../core/fifo.ts';
import type { Message } from '../../core/message.ts';
import { Refusal } from '../../core/refusal.ts';
import { both } from '../../core/waiting.ts';
import { rawFrame } from '../../protocol/mqtt/encoded-packet.ts';
import { fromMqtt } from '../../protocol/mqtt/message.ts';
import { PUBACK, PUBREC } from '../../protocol/mqtt/packet-types.ts';
import { malformed, NO_PROPERTIES, PublishProperties } from '../../protocol/mqtt/properties.ts';
import { readPublish } from '../../protocol/mqtt/publish-packet.ts';
import { reasonCodeOf } from '../../protocol/mqtt/reason-codes.ts';
import type { Login } from '../logins/login.ts';
import { QUEUE_PREFIX } from '../queue-hook.ts';
import type { Audience } from '../state/audiences.ts';
import type { Client } from './client.ts';

/** Unacknowledged messages from one client. At this many the broker stops reading it. */
export const RECEIVE_MAXIMUM = 8192;
/** Roughly what the objects and promises around an unacknowledged message take. */
const HELD_OVERHEAD_BYTES = 900;
const UNBRAKED_BYTES_PER_SECOND = 8192;
export const TOPIC_ALIAS_MAXIMUM = 1024;
const SETTLEMENT = /\/\$(?:ack|nack|reject)$/;

/** Settling a delivery is a consumer's right, not a publisher's. */
function checkMayPublish(login: Login, topic: string): void {
  const settling = topic.startsWith(QUEUE_PREFIX) && SETTLEMENT.test(topic);
  if (settling ? login.maySubscribe(topic.replace(SETTLEMENT, '')) : login.mayPublish(topic)) return;
  throw new Refusal('not_authorized', `it may not publish to ${topic}`);
}

/** Takes one client's PUBLISH packets, and acknowledges each in order once it is safe. */
export class Publisher {
  /** Set while the client's further publishes must wait. */
  blocked: Pending;
  aliasBytes = 0;
  readonly #client: Client;
  /** A token is the acknowledgement's packet type, then its 16-bit packet id. */
  readonly #acknowledger: Acknowledger<number>;
  /** What each held acknowledgement is charged to the intake. */
  readonly #charges = new Fifo<number>();
  #allowance = { until: 0, bytes: 0 };
  #aliases: Map<number, string> | undefined;

  constructor(client: Client) {
    this.#client = client;
    this.#acknowledger = new Acknowledger((token, error) => {
      client.broker.intake.remove(this.#charges.shift() as number);
      this.#acknowledge(token, error);
    }, client.broker.hurry);
  }

  /** Pending while any acknowledgement is held. */
  idle(): Pending {
    return this.#acknowledger.idle();
  }

  /** Throws a Refusal only for a breach of the protocol. */
  publish(buffer: Buffer, start: number, body: number, end: number): void {
    const { session, pass, broker, version } = this.#client;
    const { topic, qos, retain, packetId, payload, propertyBlock } = readPublish(
      buffer,
      start,
      body,
      end,
      version === 5,
    );
    const properties = propertyBlock && new PublishProperties(propertyBlock);
    if (properties?.values.subscriptionIdentifier !== undefined)
      throw malformed('only a broker may send a subscription identifier');
    const alias = properties?.values.topicAlias;
    const audience = broker.exchange.audiences.of(alias === undefined ? topic : this.#resolveAlias(alias, topic));
    const repeated = qos === 2 ? session.receipts.get(packetId) : undefined;
    let pending = repeated?.delivered;
    if (!repeated) {
      pass.published++;
      const message = fromMqtt({ topic: audience.topic, payload, qos, retain, properties: properties?.values });
      pending = this.#deliver(message, properties?.forwarded ?? NO_PROPERTIES, audience);
      if (qos === 2) pending = session.received(packetId, pending);
    }
    const token = qos === 0 ? 0 : ((qos === 1 ? PUBACK : PUBREC) << 16) | packetId;
    if (pending || (qos > 0 && this.#acknowledger.size > 0)) this.#hold(token, pending, audience, end - start);
    else if (qos > 0) this.#acknowledge(token, undefined);
    const brake = broker.exchange.takeBrake();
    if (brake && this.#isHeavy(end - start)) this.#block(brake);
  }

  #deliver(message: Message, properties: Buffer, audience: Audience): Pending {
    const client = this.#client;
    const { exchange } = client.broker;
    const { subject, retained, qos } = message;
    try {
      checkMayPublish(client.login, subject);
      if (subject.startsWith(QUEUE_PREFIX)) return client.queues().publish(client, message);
      // An "online" must not outlive a crash without the will that undoes it.
      const will =
        retained && qos && exchange.wills.get(client.id)?.topic === subject
          ? exchange.wills.save(client.id)
          : undefined;
      return both(will, exchange.publish(message, properties, audience, client.session));
    } catch (error) {
      return Promise.reject(error);
    }
  }

  /** Counts only what it sends to subscribers who are far behind. A device never comes near the allowance. */
  #isHeavy(bytes: number): boolean {
    const now = performance.now();
    if (now > this.#allowance.until) this.#allowance = { until: now + 1000, bytes: UNBRAKED_BYTES_PER_SECOND };
    this.#allowance.bytes -= bytes;
    return this.#allowance.bytes < 0;
  }

  /** A token of 0 is for QoS 0, which has no acknowledgement to hold. */
  #hold(token: number, pending: Pending, { taps }: Audience, bytes: number): void {
    const { broker, pass } = this.#client;
    const charge = HELD_OVERHEAD_BYTES + (pending ? bytes : 0);
    let done: Pending;
    broker.intake.add(charge);
    if (token === 0) done = pending?.catch((error) => void pass.refuse(error)).then(() => broker.intake.remove(charge));
    else {
      this.#charges.push(charge);
      this.#acknowledger.push(token, pending);
    }
    let room: Pending;
    for (const tap of taps) room ??= tap.room();
    if (this.#acknowledger.size >= RECEIVE_MAXIMUM || broker.intake.full || broker.exchange.pace.full) {
      broker.hurry();
      room ??= done ?? this.#acknowledger.idle();
    }
    this.#block(room);
  }

  #block(until: Pending): void {
    this.blocked ??= until?.then(() => {
      this.blocked = undefined;
      this.#client.wire.retry();
    });
  }

  #acknowledge(token: number, error: Error | undefined): void {
    const { wire, pass, version } = this.#client;
    const type = token >> 16;
    const messageId = token & 0xffff;
    if (wire.closing) return;
    if (!error) wire.output.acknowledgement(type, messageId);
    else if (version < 5 && error instanceof Refusal && error.code === 'not_authorized') {
      pass.refuse(error);
      wire.output.acknowledgement(type, messageId);
    }
    // MQTT 3 has no way to say no.
    else if (version < 5) pass.expel(error);
    else {
      const packet = {
        cmd: type === PUBACK ? 'puback' : 'pubrec',
        messageId,
        reasonCode: reasonCodeOf(pass.refuse(error)),
      } as const;
      wire.output.frame(rawFrame(generate(packet, { protocolVersion: 5 })), 0);
    }
  }

  #resolveAlias(alias: number, topic: string): string {
    this.#aliases ??= new Map();
    if (topic !== '' && alias >= 1 && alias <= TOPIC_ALIAS_MAXIMUM) {
      this.aliasBytes += topic.length - (this.#aliases.get(alias)?.length ?? 0);
      this.#aliases.set(alias, topic);
    }
    const resolved = this.#aliases.get(alias);
    if (resolved !== undefined) return resolved;
    throw new Refusal('bad_topic_alias', `topic alias ${alias} is unknown, or not from 1 to ${TOPIC_ALIAS_MAXIMUM}`);
  }
}
