import type { IConnackPacket } from 'mqtt';
import type { Logger } from 'pino';
import { describeError, OutageError, RejectedError } from '../../core/errors.ts';
import { Fifo } from '../../core/fifo.ts';
import type { Link } from '../../core/link.ts';
import { FAILURE } from '../../protocol/mqtt/packet-types.ts';
import { Pace } from '../pace.ts';
import { BrokerWindow } from './broker-window.ts';
import type { MqttConnection } from './connection.ts';
import { reasonText } from './control-client.ts';
import { Echoes } from './echoes.ts';
import { MAX_IN_FLIGHT } from './limits.ts';
import { type BrokerLimits, encodePublication, type Publication } from './publication.ts';
import { Suspects } from './suspects.ts';

const QUOTA_EXCEEDED = 0x97;
/** The PUBACK reason codes that trying again will not change. */
const REFUSALS = new Map([
  [0x87, 'NOT_AUTHORIZED'],
  [0x90, 'INVALID_TOPIC'],
  [0x95, 'PAYLOAD_TOO_LARGE'],
  [0x99, 'INVALID_PAYLOAD'],
]);
/** An outbox offers its oldest message first, and a suspect needs those behind it as witnesses. */
const GATHER_MS = 100;

interface Outgoing {
  readonly publication: Publication;
  readonly since: number;
  writtenAt: number;
  resolve(): void;
  reject(error: unknown): void;
}

/** Publishes for all the senders of a session, in order and within the broker's window. */
export class Publisher {
  pace: Pace = new Pace();
  readonly #log: Logger;
  readonly #brokerWindow: BrokerWindow;
  readonly #queue = new Fifo<Outgoing>();
  /** By packet id, oldest first. */
  readonly #inFlight = new Map<number, Outgoing>();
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

  constructor(link: Link, log: Logger) {
    this.#brokerWindow = new BrokerWindow(link, log);
    this.#log = log;
  }

  attach(connection: MqttConnection, broker: string, { properties = {} }: IConnackPacket): void {
    this.#connection = connection;
    this.#broker = broker;
    this.#limits = connection.speaksV5 ? properties : undefined;
    this.#window = Math.min(MAX_IN_FLIGHT, properties.receiveMaximum || MAX_IN_FLIGHT);
    if (properties.maximumQoS === 0) this.#log.warn('the broker takes only QoS 0, so messages can be lost');
    connection.outbound = { answered: (id, code) => this.#answered(id, code), drained: () => this.#pumpSoon() };
    this.pace = new Pace();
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
    for (const outgoing of [...unanswered, ...this.#queue.drain()]) outgoing.reject(this.#outage);
    this.#inFlight.clear();
    this.#brokerWindow.reset();
    clearTimeout(this.#silence);
    clearTimeout(this.#heldBack);
    this.#silence = this.#heldBack = undefined;
  }

  publish(publication: Publication): Promise<void> {
    if (!this.#connection) throw this.#outage;
    return new Promise((resolve, reject) => {
      this.#pumpSoon();
      this.#queue.push({ publication, since: this.#now, writtenAt: 0, resolve, reject });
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
    const window = singly ? 1 : this.#window;
    while (!this.#heldBack && this.#queue.length > 0 && this.#inFlight.size < window && !connection.backedUp) {
      const outgoing = singly ? this.#takeWitnessOrNext() : (this.#queue.shift() as Outgoing);
      try {
        this.#write(connection, outgoing);
      } catch (error) {
        outgoing.reject(error);
      }
    }
    if (this.#queue.length === 0) this.#brokerWindow.clear();
    else if (this.#inFlight.size === this.#limits?.receiveMaximum) this.#brokerWindow.holdsUp(window, this.#now);
    connection.mustRead = this.#inFlight.size > 0;
    if (connection.mustRead) connection.resume();
  }

  #takeWitnessOrNext(): Outgoing {
    const queued = this.#queue.drain();
    const index = queued.findIndex(({ publication }) => !this.#suspects.needsWitness(publication.message.id));
    const [next] = queued.splice(Math.max(index, 0), 1);
    for (const outgoing of queued) this.#queue.push(outgoing);
    return next as Outgoing;
  }

  #write(connection: MqttConnection, outgoing: Outgoing): void {
    const { publication } = outgoing;
    const frame = encodePublication(publication, this.#limits);
    Echoes.published(this.#broker, connection.speaksV5, publication);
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
    connection.publish(frame, this.#lastId);
  }

  #expectAnswer(connection: MqttConnection, timeout: number): void {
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
    this.pace.acknowledged(this.#now - outgoing.since);
    this.#brokerWindow.answered(this.#now - outgoing.writtenAt);
    if (code < FAILURE) outgoing.resolve();
    else outgoing.reject(this.#refusal(code, outgoing.publication));
  }

  #refusal(code: number, { options }: Publication): Error {
    const reason = `the broker refused the message: ${reasonText(code)}`;
    const refusal = REFUSALS.get(code);
    if (code !== QUOTA_EXCEEDED) return refusal ? new RejectedError(refusal, reason) : new Error(reason);
    this.#holdBack(options.throttle_retry_after);
    return new OutageError(reason);
  }

  #holdBack(milliseconds: number): void {
    this.#heldBack ??= setTimeout(() => {
      this.#heldBack = undefined;
      this.#pumpSoon();
    }, milliseconds);
  }
}
