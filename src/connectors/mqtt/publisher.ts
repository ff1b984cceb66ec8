import type { IConnackPacket } from 'mqtt';
import type { Logger } from 'pino';
import { describeError, OutageError, RejectedError } from '../../core/errors.ts';
import { Fifo } from '../../core/fifo.ts';
import { FAILURE } from '../../mqtt/packet-types.ts';
import { Pace } from '../pace.ts';
import { type Connection, reasonText } from './connection.ts';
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
const HELD_UP_MS = 1000;

interface Outgoing {
  readonly publication: Publication;
  readonly since: number;
  resolve(): void;
  reject(error: unknown): void;
}

/** Publishes for all the senders of a session, in order and within the broker's window. */
export class Publisher {
  pace: Pace = new Pace();
  readonly #log: Logger;
  readonly #queue = new Fifo<Outgoing>();
  /** By packet id, oldest first. */
  readonly #inFlight = new Map<number, Outgoing>();
  readonly #suspects = new Suspects();
  #connection: Connection | undefined;
  #broker: string | undefined;
  #limits: BrokerLimits | undefined;
  #window = MAX_IN_FLIGHT;
  #lastId = 0;
  #outage = new OutageError('not connected yet');
  #pumpDue = false;
  #progressed = false;
  #explainedWindow = false;
  #silence: NodeJS.Timeout | undefined;
  #heldBack: NodeJS.Timeout | undefined;

  constructor(log: Logger) {
    this.#log = log;
  }

  attach(connection: Connection, broker: string, { properties = {} }: IConnackPacket): void {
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
    clearTimeout(this.#silence);
    clearTimeout(this.#heldBack);
    this.#silence = this.#heldBack = undefined;
  }

  publish(publication: Publication): Promise<void> {
    if (!this.#connection) throw this.#outage;
    return new Promise((resolve, reject) => {
      this.#queue.push({ publication, since: performance.now(), resolve, reject });
      this.#pumpSoon();
    });
  }

  /** Once for a whole run of sends or acknowledgements. */
  #pumpSoon(): void {
    if (this.#pumpDue) return;
    this.#pumpDue = true;
    queueMicrotask(() => {
      this.#pumpDue = false;
      if (this.#connection?.open) this.#pump(this.#connection);
    });
  }

  #pump(connection: Connection): void {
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
    if (this.#inFlight.size === this.#limits?.receiveMaximum) this.#explainWindow();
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

  #write(connection: Connection, outgoing: Outgoing): void {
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
    this.#inFlight.set(this.#lastId, outgoing);
    connection.publish(frame, this.#lastId);
  }

  #expectAnswer(connection: Connection, timeout: number): void {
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
    this.#suspects.acknowledged(outgoing.publication.message.id);
    this.pace.acknowledged(performance.now() - outgoing.since);
    if (code < FAILURE) outgoing.resolve();
    else outgoing.reject(this.#refusal(code, outgoing.publication));
    this.#pumpSoon();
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

  /** Once, since only the broker's operator can do anything about it. */
  #explainWindow(): void {
    const next = this.#queue.at(0);
    if (this.#explainedWindow || !next || performance.now() - next.since < HELD_UP_MS) return;
    this.#explainedWindow = true;
    const advice = "the broker's window holds a backlog up; in Mosquitto, raise max_inflight_messages";
    this.#log.info({ receive_maximum: this.#window }, advice);
  }
}
