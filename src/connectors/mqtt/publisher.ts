import type { IClientPublishOptions, IConnackPacket } from 'mqtt';
import type { Logger } from 'pino';
import { describeError, OutageError, RejectedError } from '../../core/errors.ts';
import { Fifo } from '../../core/fifo.ts';
import type { Message, QoS } from '../../core/message.ts';
import { fitsMqtt, MESSAGE_ID, type MqttProperties, toMqttProperties } from '../../core/mqtt-properties.ts';
import { SUBJECT_HEADER } from '../identity.ts';
import type { PublishOptions } from './config.ts';
import { type Connection, reasonText } from './connection.ts';
import { Echoes } from './echoes.ts';
import { MAX_IN_FLIGHT } from './packet-ids.ts';
import { Suspects } from './suspects.ts';
import { TRAIL_HEADER } from './trail.ts';

const QUOTA_EXCEEDED = 0x97;
/** An outbox offers its oldest message first, and a suspect needs those behind it as witnesses. */
const GATHER_MS = 100;
const HELD_UP_MS = 5000;
/** The PUBACK reason codes that trying again will not change. */
const REFUSALS: Readonly<Record<number, string>> = {
  135: 'NOT_AUTHORIZED',
  144: 'INVALID_TOPIC',
  149: 'PAYLOAD_TOO_LARGE',
  153: 'INVALID_PAYLOAD',
};

interface Outgoing {
  readonly message: Message;
  readonly topic: string;
  readonly marks: string;
  readonly options: PublishOptions;
  resolve(): void;
  reject(error: Error): void;
}

/** The message's own properties, and its id, its trail and, if the topic hides it, its subject. */
function propertiesOf({ message, topic, marks }: Outgoing): MqttProperties {
  const properties = toMqttProperties(message) ?? {};
  properties.userProperties ??= {};
  const user = properties.userProperties;
  if (fitsMqtt(message.id)) user[MESSAGE_ID] = message.id;
  if (topic !== message.subject && fitsMqtt(message.subject)) user[SUBJECT_HEADER] ??= message.subject;
  user[TRAIL_HEADER] = marks;
  return properties;
}

/** Publishes for all the senders of a session, in order and within the broker's window. */
export class Publisher {
  /** How many publishes the broker lets us have unacknowledged. */
  window: number = MAX_IN_FLIGHT;
  readonly #log: Logger;
  readonly #queue = new Fifo<Outgoing>();
  readonly #inFlight = new Set<Outgoing>();
  readonly #suspects = new Suspects();
  #connection: Connection | undefined;
  #broker: string | undefined;
  #maximumQos: QoS = 2;
  #outage = new OutageError('not connected yet');
  #pumpDue = false;
  #queuedSince: number | undefined;
  #explained = false;
  #silence: NodeJS.Timeout | undefined;
  #throttle: NodeJS.Timeout | undefined;

  constructor(log: Logger) {
    this.#log = log;
  }

  attach(connection: Connection, broker: string, { properties }: IConnackPacket): void {
    this.#connection = connection;
    this.#broker = broker;
    this.window = Math.min(MAX_IN_FLIGHT, properties?.receiveMaximum || MAX_IN_FLIGHT);
    this.#maximumQos = (properties?.maximumQoS ?? 2) as QoS;
    if (this.#maximumQos === 0) this.#log.warn('the broker takes only QoS 0, so messages can be lost');
    this.#suspects.connected();
    if (this.#suspects.singly) this.#holdBack(GATHER_MS);
  }

  detach(cause: Error): void {
    const [oldest] = this.#inFlight;
    if (oldest && this.#connection?.endedByPeer && this.#suspects.closedOver(oldest.message.id, this.#inFlight.size)) {
      oldest.reject(
        new RejectedError('BROKER_DISCONNECTS', `the broker takes other messages, but not this one: ${cause.message}`),
      );
    }
    this.#connection = undefined;
    this.#outage = new OutageError(describeError(cause));
    for (const outgoing of [...this.#inFlight, ...this.#queue.drain()]) outgoing.reject(this.#outage);
    this.#inFlight.clear();
    clearTimeout(this.#silence);
    clearTimeout(this.#throttle);
    this.#silence = this.#throttle = undefined;
  }

  publish(message: Message, topic: string, marks: string, options: PublishOptions): Promise<void> {
    if (!this.#connection) throw this.#outage;
    return new Promise((resolve, reject) => {
      this.#queue.push({ message, topic, marks, options, resolve, reject });
      this.#pumpSoon();
    });
  }

  /** After the packets that have been read, so that what their acknowledgements let out shares one write. */
  #pumpSoon(): void {
    if (this.#pumpDue) return;
    this.#pumpDue = true;
    queueMicrotask(() => {
      this.#pumpDue = false;
      this.#pump();
    });
  }

  #pump(): void {
    const connection = this.#connection;
    if (!connection?.open) return;
    const { singly } = this.#suspects;
    while (!this.#throttle && this.#queue.length > 0 && this.#inFlight.size < (singly ? 1 : this.window)) {
      this.#write(connection, singly ? this.#takeWitnessOrNext() : (this.#queue.shift() as Outgoing));
    }
    connection.mustRead = this.#inFlight.size > 0;
    if (connection.mustRead) connection.resume();
    if (this.#queue.length === 0) this.#queuedSince = undefined;
    else this.#explainNarrowWindow();
  }

  /** Once, since only the broker's operator can do anything about it. */
  #explainNarrowWindow(): void {
    if (this.#explained || this.#inFlight.size < this.window || this.window === MAX_IN_FLIGHT) return;
    this.#queuedSince ??= performance.now();
    if (performance.now() - this.#queuedSince < HELD_UP_MS) return;
    this.#explained = true;
    this.#log.info(
      { receive_maximum: this.window },
      "the broker's window holds a backlog up; in Mosquitto, raise max_inflight_messages",
    );
  }

  #takeWitnessOrNext(): Outgoing {
    const queued = this.#queue.drain();
    const index = queued.findIndex(({ message }) => !this.#suspects.needsWitness(message.id));
    const [next] = queued.splice(Math.max(index, 0), 1);
    for (const outgoing of queued) this.#queue.push(outgoing);
    return next as Outgoing;
  }

  #write(connection: Connection, outgoing: Outgoing): void {
    const { message, topic, marks, options } = outgoing;
    const publish: IClientPublishOptions = {
      qos: Math.min(options.qos, this.#maximumQos) as QoS,
      retain: options.retain === 'source' ? message.retained : options.retain,
      properties: connection.speaksV5 ? propertiesOf(outgoing) : undefined,
    };
    if (this.#inFlight.size === 0) this.#expectReply(connection, options.timeout);
    this.#inFlight.add(outgoing);
    Echoes.published(this.#broker, connection.speaksV5, topic, message.payload, marks);
    connection.client.publish(topic, message.payload, publish, (error) => this.#settle(connection, outgoing, error));
  }

  #expectReply(connection: Connection, timeout: number): void {
    this.#silence?.refresh();
    this.#silence ??= setTimeout(() => {
      if (this.#inFlight.size > 0) connection.drop(new Error(`the broker acknowledged nothing for ${timeout / 1000}s`));
    }, timeout);
  }

  #settle(connection: Connection, outgoing: Outgoing, error: (Error & { code?: unknown }) | null | undefined): void {
    // What fails with the connection is settled by `detach`.
    if ((error && !connection.open && error.code === undefined) || !this.#inFlight.delete(outgoing)) return;
    this.#silence?.refresh();
    this.#suspects.acknowledged(outgoing.message.id);
    if (error) outgoing.reject(this.#classify(error, outgoing.options));
    else outgoing.resolve();
    this.#pumpSoon();
  }

  #classify({ code, message }: Error & { code?: unknown }, options: PublishOptions): Error {
    // With no reason code, the library held the message back for breaking a limit that the broker has announced.
    if (typeof code !== 'number') return new RejectedError('BROKER_LIMIT', message);
    const reason = `the broker refused the message: ${reasonText(code)}`;
    if (code !== QUOTA_EXCEEDED) return REFUSALS[code] ? new RejectedError(REFUSALS[code], reason) : new Error(reason);
    this.#holdBack(options.throttle_retry_after);
    return new OutageError(reason);
  }

  #holdBack(milliseconds: number): void {
    this.#throttle ??= setTimeout(() => {
      this.#throttle = undefined;
      this.#pump();
    }, milliseconds);
  }
}
