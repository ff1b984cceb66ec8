import { Acknowledger } from '../../core/acknowledger.ts';
import type { Pending } from '../../core/contracts.ts';
import { NoRoomError, StoreFullError } from '../../core/errors.ts';
import type { Message } from '../../core/message.ts';
import { Refusal } from '../../core/refusal.ts';
import { both, ignore } from '../../core/waiting.ts';
import { BatchUnpacker } from '../../protocol/gateway/batch.ts';
import { BATCH_TOPIC } from '../../protocol/gateway/greeting.ts';
import { malformed } from '../../protocol/mqtt/field-reader.ts';
import { fromMqtt } from '../../protocol/mqtt/message.ts';
import { PUBACK, PUBREC } from '../../protocol/mqtt/packet-types.ts';
import { NO_PROPERTIES, PublishProperties } from '../../protocol/mqtt/properties.ts';
import { readPublish } from '../../protocol/mqtt/publish-packet.ts';
import { reasonCodeOf } from '../../protocol/mqtt/reason-codes.ts';
import { checkedPacketId, refusalFrame } from '../../protocol/mqtt/requests.ts';
import type { Pass } from '../gate.ts';
import type { Login } from '../logins/login.ts';
import { QUEUE_PREFIX, type QueueClient, type QueueFrontEnd } from '../queue-hook.ts';
import type { Audience } from '../state/audiences.ts';
import { RECEIPT_BYTES } from '../state/receipts.ts';
import { RetainedLimit } from '../state/retained.ts';
import type { ClientSession } from '../state/session.ts';
import { checkBatched } from './gateway-batch.ts';
import type { BrokerParts, ClientWire } from './parts.ts';
import type { TopicAliases } from './topic-aliases.ts';

/** Unacknowledged messages from one client. At this many the broker stops reading it. */
export const RECEIVE_MAXIMUM = 8192;
/** Roughly what the objects and promises around an unacknowledged message take. */
const HELD_OVERHEAD_BYTES = 900;
const UNBRAKED_BYTES_PER_SECOND = 8192;
const SETTLEMENT = /\/\$(?:ack|nack|reject)$/;

export interface PublishingClient extends QueueClient {
  readonly broker: BrokerParts;
  readonly wire: ClientWire;
  readonly pass: Pass;
  readonly session: ClientSession;
  readonly aliases: TopicAliases;
  readonly isGateway: boolean;
  queues(): QueueFrontEnd;
}

/** A QoS 1 or 2 message whose acknowledgement waits. */
interface HeldPublish {
  readonly message: Message;
  readonly packetId: number;
  /** What it counts as against the intake. */
  readonly charge: number;
}

const acknowledgementOf = ({ qos }: Message): number => (qos === 1 ? PUBACK : PUBREC);

/** Settling a delivery is a consumer's right, not a publisher's. */
function checkMayPublish(login: Login, topic: string): void {
  const settling = topic.startsWith(QUEUE_PREFIX) && SETTLEMENT.test(topic);
  if (settling ? login.maySubscribe(topic.replace(SETTLEMENT, '')) : login.mayPublish(topic)) return;
  throw new Refusal('not_authorized', `it may not publish to ${topic}`);
}

/** Takes one client's PUBLISH packets, and acknowledges each in order once it is safe. */
export class PublishHandler {
  /** Set while the client's further publishes must wait. */
  blocked: Pending;
  readonly #client: PublishingClient;
  readonly #acknowledger: Acknowledger<HeldPublish>;
  #unpacker: BatchUnpacker | undefined;
  #allowance = { until: 0, bytes: 0 };

  constructor(client: PublishingClient) {
    this.#client = client;
    this.#acknowledger = new Acknowledger(({ message, packetId, charge }, error) => {
      client.broker.intake.remove(charge);
      if (error) this.#failed(message, packetId, error);
      else this.#acknowledge(message, packetId);
    }, client.broker.hurry);
  }

  /** Pending while any acknowledgement is held. */
  idle(): Pending {
    return this.#acknowledger.idle();
  }

  /** Throws a Refusal only for a breach of the protocol. */
  take(buffer: Buffer, start: number, body: number, end: number): void {
    const { session, broker, version, aliases } = this.#client;
    const { exchange } = broker;
    const packet = readPublish(buffer, start, body, end, version === 5);
    const { topic, qos, retain, dup, packetId, payload, propertyBlock } = packet;
    if (qos > 0) checkedPacketId(packetId);
    else if (dup && version > 3) throw malformed('a QoS 0 message has the DUP flag');
    const properties = propertyBlock && new PublishProperties(propertyBlock);
    if (properties?.values.subscriptionIdentifier !== undefined)
      throw malformed('only a broker may send a subscription identifier');
    const alias = properties?.values.topicAlias;
    const slot = alias === undefined ? packet.topicSlot : 0;
    const audience = exchange.audiences.of(alias === undefined ? topic : aliases.resolve(alias, topic), slot);
    const message = fromMqtt(
      { topic: slot > 0 ? topic : audience.topic, payload, qos, retain, properties: properties?.values },
      slot,
    );
    if (this.#client.isGateway && qos === 1 && audience.topic === BATCH_TOPIC) {
      this.#takeBatch(message, packetId, audience);
      return;
    }
    if (qos > 0 && session.withheld?.takeResend(packetId, message, dup, this.#whenStored(message, packetId))) return;

    const forwarded = properties?.forwarded ?? NO_PROPERTIES;
    const pending =
      qos === 2
        ? this.#deliverOnce(packetId, message, forwarded, audience)
        : this.#deliver(message, forwarded, audience);
    if (pending || (qos > 0 && this.#acknowledger.size > 0))
      this.#hold(message, packetId, pending, audience, end - start);
    else if (qos > 0) this.#acknowledge(message, packetId);
    const brake = exchange.takeBrake();
    if (brake && this.#isHeavy(end - start)) this.#block(brake);
  }

  /** If any of its messages would be refused, none is delivered. The other gateway then sends them singly. */
  #takeBatch(batch: Message, packetId: number, own: Audience): void {
    const { broker, login } = this.#client;
    let pending: Pending;
    let bytes = 0;
    try {
      this.#unpacker ??= new BatchUnpacker();
      const unpacked = this.#unpacker.unpack(batch.payload).map((publish) => checkBatched(broker, publish));
      for (const one of unpacked) {
        checkMayPublish(login, one.message.subject);
        bytes += HELD_OVERHEAD_BYTES + one.bytes;
      }
      const deliveries = unpacked.map(({ message, forwarded, audience }) =>
        this.#deliver(message, forwarded, audience),
      );
      for (const delivery of new Set(deliveries)) pending = both(pending, delivery);
    } catch (error) {
      pending = Promise.reject(error);
    }
    this.#hold(batch, packetId, pending, own, bytes);
    broker.hurry();
    this.#block(broker.exchange.takeBrake() ?? this.#acknowledger.idle());
  }

  #deliverOnce(packetId: number, message: Message, properties: Buffer, audience: Audience): Pending {
    const { session, version, broker } = this.#client;
    const repeated = session.receipts.get(packetId);
    if (repeated) return repeated.delivered;
    if (session.receipts.size >= RECEIVE_MAXIMUM) {
      if (version === 5)
        throw new Refusal('too_many_unreleased', `it has ${RECEIVE_MAXIMUM} QoS 2 messages that it has not released`);
      // MQTT 3 cannot be told a limit, so its clients may use every packet id while there is memory.
      broker.exchange.checkSessionMemory(RECEIPT_BYTES);
    }
    return session.receipts.add(packetId, this.#deliver(message, properties, audience), session.persistent);
  }

  #deliver(message: Message, properties: Buffer, audience: Audience): Pending {
    const client = this.#client;
    const { exchange } = client.broker;
    const { subject, retained, qos } = message;
    client.pass.published++;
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

  #hold(message: Message, packetId: number, pending: Pending, { taps }: Audience, bytes: number): void {
    const { broker } = this.#client;
    const charge = HELD_OVERHEAD_BYTES + bytes;
    let done: Pending;
    broker.intake.add(charge);
    if (message.qos) this.#acknowledger.push({ message, packetId, charge }, pending);
    else done = pending?.catch((error: unknown) => this.#giveUp(error)).then(() => broker.intake.remove(charge));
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

  #acknowledge(message: Message, packetId: number): void {
    const { wire } = this.#client;
    if (!wire.closing) wire.output.acknowledgement(acknowledgementOf(message), packetId);
  }

  /** The message has gone wherever it could, and its publisher will not send it again. */
  #giveUp(error: unknown): void {
    if (error instanceof NoRoomError) error.drop();
    this.#client.pass.refuse(error);
  }

  /**
   * MQTT 3 has no way to say no, and a device that is thrown out takes its commands and its readings with it. So it is
   * disconnected only where an acknowledgement is forbidden: by `on_full: refuse`, by a queue, or by a fault.
   */
  #failed(message: Message, packetId: number, error: Error): void {
    const { wire, pass, version, session } = this.#client;
    const noRoom = error instanceof StoreFullError && !error.strict && !message.subject.startsWith(QUEUE_PREFIX);
    const lasting = error instanceof RetainedLimit || (error instanceof Refusal && error.code === 'not_authorized');
    if (version === 5) {
      const code = reasonCodeOf(pass.refuse(error));
      if (!wire.closing) wire.output.frame(refusalFrame(acknowledgementOf(message), packetId, code), 0);
    } else if (noRoom && session.persistent && session.stored) {
      pass.refuse(new Refusal('store_full', `its message waits for room, unacknowledged: ${error.message}`));
      session.withhold(packetId, message, error, this.#whenStored(message, packetId));
    } else if (noRoom || lasting) {
      this.#giveUp(error);
      if (message.qos === 2 && !wire.closing) void session.receipts.add(packetId, undefined, false);
      this.#acknowledge(message, packetId);
    } else if (!wire.closing) pass.expel(error);
  }

  /** How to acknowledge a withheld message. The function returns false if this connection has gone by then. */
  #whenStored(message: Message, packetId: number): () => boolean {
    const { wire, session } = this.#client;
    return () => {
      if (wire.closing) return false;
      const marked = message.qos === 2 ? session.receipts.add(packetId, Promise.resolve(), true) : undefined;
      void Promise.resolve(marked)
        .catch(ignore)
        .then(() => this.#acknowledge(message, packetId));
      return true;
    };
  }
}
