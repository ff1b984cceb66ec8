import type { ConnectPacket } from 'aedes';
import type { Message } from '../../core/message.ts';
import { Refusal } from '../../core/refusal.ts';
import { toMqttProperties } from '../../protocol/mqtt/message.ts';
import { PUBREL } from '../../protocol/mqtt/packet-types.ts';
import { encodeProperties, NO_PROPERTIES } from '../../protocol/mqtt/properties.ts';
import type { BrokerConfig } from '../config.ts';
import type { Exchange } from '../exchange.ts';
import type { Pass } from '../gate.ts';
import type { Login } from '../logins/login.ts';
import type { QueueClient, QueueFrontEnd } from '../queue-hook.ts';
import { Delivery } from '../state/delivery.ts';
import { Publication } from '../state/publication.ts';
import type { Holder } from '../state/send-budget.ts';
import type { Session, SessionClient } from '../state/session.ts';
import type { ClientConnection } from './connection.ts';
import type { Intake } from './intake.ts';
import { Publisher } from './publisher.ts';

/** Unacknowledged messages to one client, unless it asks for fewer. */
const LARGEST_WINDOW = 8192;
const RECEIPT_BYTES = 40;
/** What a buffer takes beside its bytes. */
const BUFFER_BYTES = 150;

/** What the MQTT side needs of the broker. */
export interface BrokerParts {
  readonly exchange: Exchange;
  readonly intake: Intake;
  config(): BrokerConfig;
  hurry(): void;
  storeWritable(): boolean;
}

/** A connection that has logged in and holds a session. */
export class Client implements SessionClient, QueueClient, Holder {
  readonly broker: BrokerParts;
  readonly wire: ClientConnection;
  readonly pass: Pass;
  readonly login: Login;
  readonly session: Session;
  readonly version: number;
  readonly window: number;
  readonly publisher: Publisher;
  readonly #maxPacketSize: number;
  #usesQueues = false;

  constructor(broker: BrokerParts, wire: ClientConnection, login: Login, session: Session, connect: ConnectPacket) {
    const { receiveMaximum, maximumPacketSize } = connect.properties ?? {};
    this.broker = broker;
    this.wire = wire;
    this.pass = wire.pass;
    this.login = login;
    this.session = session;
    this.version = connect.protocolVersion ?? 4;
    this.window = Math.min(Number(receiveMaximum) || LARGEST_WINDOW, LARGEST_WINDOW);
    this.#maxPacketSize = Number(maximumPacketSize) || Number.POSITIVE_INFINITY;
    this.publisher = new Publisher(this);
    broker.exchange.budget.holders.add(this);
  }

  get id(): string {
    return this.session.id;
  }

  get persistent(): boolean {
    return this.session.persistent;
  }

  get writable(): boolean {
    return this.wire.writable;
  }

  get hasRoom(): boolean {
    return this.session.client === this && this.session.backlog.hasRoom;
  }

  get heldAtMost(): number {
    const { output } = this.wire;
    return this.#ownBytes + this.session.backlog.heldAtMost + output.bytes + output.queuedBytes;
  }

  get stalled(): boolean {
    return this.session.backlog.stalled;
  }

  get #ownBytes(): number {
    return this.publisher.aliasBytes + this.session.receipts.size * RECEIPT_BYTES;
  }

  measure(seen: Set<object>): number {
    let bytes = this.#ownBytes + this.session.backlog.measure(seen);
    for (const buffer of this.wire.output.buffers())
      if (seen.size < seen.add(buffer).size) bytes += BUFFER_BYTES + buffer.length;
    return bytes;
  }

  evict(): void {
    this.overflow('broker.max_send_buffer');
  }

  /** Throws a Refusal if there are no queues. */
  queues(): QueueFrontEnd {
    const { queues } = this.broker.exchange;
    if (!queues) throw new Refusal('invalid_request', 'queues are not running');
    this.#usesQueues = true;
    return queues;
  }

  transmit(delivery: Delivery): boolean {
    const frame = delivery.publication?.frame(this.version === 5, delivery);
    if (!frame) this.wire.output.acknowledgement(PUBREL, delivery.packetId);
    else if (frame.size > this.#maxPacketSize) return false;
    else {
      this.wire.output.frame(frame, delivery.packetId);
      this.broker.exchange.sent.value++;
    }
    return true;
  }

  send(message: Message, filter: string, settled: (accepted: boolean) => void): void {
    let properties = NO_PROPERTIES;
    try {
      if (this.version === 5) properties = encodeProperties(toMqttProperties(message));
    } catch (error) {
      this.pass.refuse(error);
      queueMicrotask(() => settled(false));
      return;
    }
    const { identifiers } = this.session.subscriptions.get(filter) ?? {};
    const delivery = new Delivery(new Publication(message, properties), 1, false, identifiers);
    delivery.settled = settled;
    void this.session.backlog.add(delivery);
  }

  caughtUp(): void {
    if (this.#usesQueues) this.queues().ready(this);
  }

  overflow(limit = 'broker.max_client_buffer'): void {
    if (this.wire.closing) return;
    this.pass.expel(new Refusal('slow_client', `it is not keeping up with its messages (${limit})`));
  }

  yieldSession(refusal?: Refusal): Promise<void> {
    if (refusal && !this.wire.closing) this.pass.refuse(refusal);
    return this.wire.close(refusal);
  }

  /** The connection has closed. */
  leave(expirySeconds: number, withdrawsWill: boolean): void {
    const { budget, sessions, wills } = this.broker.exchange;
    budget.holders.delete(this);
    if (this.#usesQueues) this.queues().disconnected(this);
    sessions.detach(this.session, expirySeconds);
    if (!withdrawsWill) wills.due(this.id);
    else if (wills.get(this.id)) wills.withdraw(this.id);
  }
}
