import type { IConnackPacket } from 'mqtt';
import type { Logger } from 'pino';
import { describeError, OutageError, RejectedError } from '../../core/errors.ts';
import { Fifo } from '../../core/fifo.ts';
import type { Link } from '../../core/link.ts';
import { hasGreeting } from '../../protocol/gateway/greeting.ts';
import { FAILURE } from '../../protocol/mqtt/packet-types.ts';
import { Pace } from '../pace.ts';
import { BrokerWindow } from './broker-window.ts';
import type { MqttConnection } from './connection.ts';
import { reasonText } from './control-client.ts';
import { Echoes } from './echoes.ts';
import { IgnoredWatch } from './ignored-watch.ts';
import { MAX_IN_FLIGHT } from './limits.ts';
import { type BrokerLimits, encodePublication, type UplinkPublish } from './publication.ts';
import { RateLimit } from './rate-limit.ts';
import { Suspects } from './suspects.ts';
import { UplinkAliases } from './topic-aliases.ts';

const QUOTA_EXCEEDED = 0x97;
/** The PUBACK reason codes that trying again will not change. */
const REFUSALS = new Map([
  [0x87, 'NOT_AUTHORIZED'],
  [0x90, 'INVALID_TOPIC'],
  [0x95, 'PAYLOAD_TOO_LARGE'],
  [0x99, 'INVALID_PAYLOAD'],
]);
/** After a reconnection, waits for the outbox to offer other messages that can go ahead of a suspect. */
const GATHER_MS = 100;
/** A quota that is still exceeded after this many tries is an outage, and not a rate. */
const QUOTA_TRIES = 4;

const refusalText = (code: number): string => `the broker refused the message: ${reasonText(code)}`;

interface QueuedPublish {
  readonly publication: UplinkPublish;
  readonly since: number;
  writtenAt: number;
  /** The broker's answer. */
  code: number | undefined;
  resolve(): void;
  reject(error: unknown): void;
}

/** Publishes for all the senders of a session, in order and within the broker's window. */
export class MqttPublisher {
  /** The broker is another gateway. */
  toGateway = false;
  #pace = new Pace();
  readonly #rate: RateLimit;
  readonly #ignoredWatch: IgnoredWatch;
  #aliases = new UplinkAliases(0);
  #quotaRefusals = 0;
  readonly #log: Logger;
  readonly #brokerWindow: BrokerWindow;
  readonly #queue = new Fifo<QueuedPublish>();
  /** In order of writing. Each ends only after those before it, so that a resend never leaves an older value last. */
  readonly #written = new Fifo<QueuedPublish>();
  /** Those of them that have no answer yet, by packet id, oldest first. */
  readonly #inFlight = new Map<number, QueuedPublish>();
  readonly #suspects = new Suspects();
  #connection: MqttConnection | undefined;
  #broker: string | undefined;
  #limits: BrokerLimits | undefined;
  #window = MAX_IN_FLIGHT;
  #lastId = 0;
  #outage = new OutageError('not connected yet');
  #pumpDue = false;
  #progressed = false;
  /** The clock is read once for a whole run of sends or answers. */
  #now = 0;
  #silence: NodeJS.Timeout | undefined;
  #heldBack: NodeJS.Timeout | undefined;

  constructor(link: Link, log: Logger, maxRate: number | undefined) {
    this.#brokerWindow = new BrokerWindow(link, log);
    this.#log = log;
    this.#rate = new RateLimit(maxRate);
    this.#ignoredWatch = new IgnoredWatch({
      oldestUnanswered: () => this.#inFlight.values().next().value,
      inRush: ({ writtenAt }) => this.#rate.wasBusy(writtenAt),
      ignored: ({ writtenAt }) => {
        this.#slowDown(writtenAt);
        // MQTT allows a resend only on a new connection (MQTT-4.4.0-1).
        void this.#connection?.close(new Error('the broker ignored messages: connecting again, to send more slowly'));
      },
    });
  }

  /** How many publishes are worth queuing here. */
  get window(): number {
    return Math.min(this.#pace.window, Math.ceil(2 * this.#rate.perSecond));
  }

  attach(connection: MqttConnection, broker: string, { properties = {} }: IConnackPacket): void {
    this.#connection = connection;
    this.#broker = broker;
    this.#limits = connection.speaksV5 ? properties : undefined;
    this.#window = Math.min(MAX_IN_FLIGHT, properties.receiveMaximum || MAX_IN_FLIGHT);
    if (properties.maximumQoS === 0) this.#log.warn('the broker takes only QoS 0, so messages can be lost');
    connection.outbound = { answered: (id, code) => this.#answered(id, code), drained: () => this.#pumpSoon() };
    this.#pace = new Pace();
    this.#aliases = new UplinkAliases(properties.topicAliasMaximum ?? 0);
    this.toGateway = hasGreeting(properties);
    this.#suspects.connected();
    if (this.#suspects.singly) this.#holdBack(GATHER_MS);
  }

  detach(cause: Error): void {
    const unanswered = [...this.#inFlight.values()];
    const [oldest] = unanswered;
    if (
      oldest &&
      this.#connection?.endedByPeer &&
      this.#suspects.closedOver(oldest.publication.message.id, unanswered.length)
    ) {
      const reason = `the broker takes other messages, but not this one: ${cause.message}`;
      oldest.reject(new RejectedError('BROKER_DISCONNECTS', reason));
    }
    this.#connection = undefined;
    this.#outage = new OutageError(describeError(cause));
    for (const outgoing of [...this.#written.drain(), ...this.#queue.drain()]) outgoing.reject(this.#outage);
    this.#inFlight.clear();
    this.#brokerWindow.reset();
    this.#ignoredWatch.stop();
    clearTimeout(this.#silence);
    clearTimeout(this.#heldBack);
    this.#silence = this.#heldBack = undefined;
  }

  publish(publication: UplinkPublish): Promise<void> {
    if (!this.#connection) throw this.#outage;
    return new Promise((resolve, reject) => {
      this.#pumpSoon();
      this.#queue.push({ publication, since: this.#now, writtenAt: 0, code: undefined, resolve, reject });
    });
  }

  /** Once for a whole run of sends or acknowledgements. */
  #pumpSoon(): void {
    if (this.#pumpDue) return;
    this.#pumpDue = true;
    this.#now = performance.now();
    queueMicrotask(() => {
      this.#pumpDue = false;
      if (this.#connection?.open) this.#pump(this.#connection);
    });
  }

  #pump(connection: MqttConnection): void {
    if (this.#progressed) this.#silence?.refresh();
    this.#progressed = false;
    const { singly } = this.#suspects;
    // An answer that has overtaken another may mean that the earlier publish was lost, and more would overtake it too.
    const inOrder = this.#written.length === this.#inFlight.size;
    const window = !inOrder ? 0 : singly || this.#quotaRefusals > 0 ? 1 : this.#window;
    while (!this.#heldBack && this.#queue.length > 0 && this.#inFlight.size < window && !connection.backedUp) {
      const wait = this.#rate.take(this.#now);
      if (wait > 0) {
        this.#holdBack(wait);
        break;
      }
      const outgoing = singly ? this.#takeWitnessOrNext() : (this.#queue.shift() as QueuedPublish);
      try {
        this.#write(connection, outgoing);
      } catch (error) {
        outgoing.reject(error);
      }
    }
    if (this.#queue.length === 0 || this.#heldBack) this.#brokerWindow.clear();
    else if (this.#inFlight.size === this.#limits?.receiveMaximum) this.#brokerWindow.holdsUp(this.#window, this.#now);
    connection.mustRead = this.#inFlight.size > 0;
    if (connection.mustRead) connection.resume();
  }

  #takeWitnessOrNext(): QueuedPublish {
    const queued = this.#queue.drain();
    const index = queued.findIndex(({ publication }) => !this.#suspects.needsWitness(publication.message.id));
    const [next] = queued.splice(Math.max(index, 0), 1);
    for (const outgoing of queued) this.#queue.push(outgoing);
    return next as QueuedPublish;
  }

  #write(connection: MqttConnection, outgoing: QueuedPublish): void {
    const { publication } = outgoing;
    const frame = encodePublication(publication, this.#limits, this.#aliases);
    Echoes.published(this.#broker, connection.speaksV5 && publication.options.metadata !== 'none', publication);
    if (frame.idOffset === 0) {
      connection.publish(frame, 0);
      outgoing.resolve();
      return;
    }
    if (this.#inFlight.size === 0) this.#expectAnswer(connection, publication.options.timeout);
    do this.#lastId = (this.#lastId % MAX_IN_FLIGHT) + 1;
    while (this.#inFlight.has(this.#lastId));
    outgoing.writtenAt = this.#now;
    this.#inFlight.set(this.#lastId, outgoing);
    this.#written.push(outgoing);
    connection.publish(frame, this.#lastId);
  }

  #expectAnswer(connection: MqttConnection, timeout: number): void {
    if (!this.toGateway) this.#ignoredWatch.start(connection);
    this.#silence?.refresh();
    this.#silence ??= setTimeout(() => {
      if (this.#inFlight.size > 0) connection.drop(new Error(`the broker acknowledged nothing for ${timeout / 1000}s`));
    }, timeout);
  }

  #answered(packetId: number, code: number): void {
    const outgoing = this.#inFlight.get(packetId);
    if (!outgoing) return;
    this.#inFlight.delete(packetId);
    this.#progressed = true;
    this.#pumpSoon();
    this.#suspects.acknowledged(outgoing.publication.message.id);
    this.#pace.acknowledged(this.#now - outgoing.since);
    this.#brokerWindow.answered(this.#now - outgoing.writtenAt);
    outgoing.code = code;
    if (code >= FAILURE) this.#aliases.forget();
    for (let oldest = this.#written.at(0); oldest?.code !== undefined; oldest = this.#written.at(0)) {
      if (oldest.code === QUOTA_EXCEEDED) {
        if (this.#inFlight.size === 0) this.#overQuota(oldest);
        return;
      }
      this.#quotaRefusals = 0;
      this.#end(this.#written.shift() as QueuedPublish);
    }
  }

  #end({ code = 0, writtenAt, resolve, reject }: QueuedPublish): void {
    if (code < FAILURE) {
      this.#rate.accepted(writtenAt);
      resolve();
      return;
    }
    const refusal = REFUSALS.get(code);
    reject(refusal ? new RejectedError(refusal, refusalText(code)) : new Error(refusalText(code)));
  }

  /** What was refused goes again before anything else, and so does whatever overtook it on its own topic. */
  #overQuota({ writtenAt, publication }: QueuedPublish): void {
    const topics = new Set<string>();
    const again: QueuedPublish[] = [];
    for (const outgoing of this.#written.drain()) {
      const { topic } = outgoing.publication;
      if (outgoing.code === QUOTA_EXCEEDED) topics.add(topic);
      const refusedForGood = outgoing.code !== QUOTA_EXCEEDED && (outgoing.code ?? 0) >= FAILURE;
      if (topics.has(topic) && !refusedForGood) again.push({ ...outgoing, code: undefined });
      else this.#end(outgoing);
    }
    // A gateway says so when its store is full, and never for a rate.
    if (this.#quotaRefusals++ === 0 && !this.toGateway) this.#slowDown(writtenAt);
    if (this.#quotaRefusals >= QUOTA_TRIES) this.#rate.forget();
    const lasting = this.#quotaRefusals >= QUOTA_TRIES || this.toGateway;
    const outage = lasting ? new OutageError(refusalText(QUOTA_EXCEEDED)) : undefined;
    for (const outgoing of [...again, ...this.#queue.drain()]) {
      if (outage) outgoing.reject(outage);
      else this.#queue.push(outgoing);
    }
    clearTimeout(this.#heldBack);
    this.#heldBack = undefined;
    this.#holdBack(publication.options.throttle_retry_after);
  }

  #slowDown(writtenAt: number): void {
    const before = this.#rate.perSecond;
    this.#rate.exceeded(writtenAt, performance.now());
    const { perSecond } = this.#rate;
    if (perSecond < before)
      this.#log.warn({ per_second: Math.round(perSecond) }, 'the broker limits the rate: slowing down');
  }

  #holdBack(milliseconds: number): void {
    this.#heldBack ??= setTimeout(() => {
      this.#heldBack = undefined;
      this.#pumpSoon();
    }, milliseconds);
  }
}
