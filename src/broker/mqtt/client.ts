import type { Message } from '../../core/message.ts';
import { Refusal } from '../../core/refusal.ts';
import { hasGreeting } from '../../protocol/gateway/greeting.ts';
import { ALIAS_BYTES, type EncodedPacket } from '../../protocol/mqtt/encoded-packet.ts';
import { toMqttProperties } from '../../protocol/mqtt/message.ts';
import { PUBREL } from '../../protocol/mqtt/packet-types.ts';
import { encodeProperties, NO_PROPERTIES } from '../../protocol/mqtt/properties.ts';
import type { Pass } from '../gate.ts';
import type { Login } from '../logins/login.ts';
import type { QueueFrontEnd } from '../queue-hook.ts';
import { Delivery } from '../state/delivery.ts';
import { Publication } from '../state/publication.ts';
import type { BudgetHolder } from '../state/send-budget.ts';
import type { ClientSession, SessionClient } from '../state/session.ts';
import type { Tapes } from '../state/tapes.ts';
import type { ConnectRequest } from './handshake.ts';
import type { BrokerParts, ClientWire } from './parts.ts';
import { PublishHandler, type PublishingClient } from './publish-handler.ts';
import { TopicAliases } from './topic-aliases.ts';

/** Unacknowledged messages to one client, unless it asks for fewer. */
const LARGEST_WINDOW = 8192;
/** What a buffer takes beside its bytes. */
const BUFFER_BYTES = 150;

/** A connection that has logged in and holds a session. */
export class ConnectedClient implements SessionClient, PublishingClient, BudgetHolder {
  readonly broker: BrokerParts;
  readonly wire: ClientWire;
  readonly pass: Pass;
  readonly login: Login;
  readonly session: ClientSession;
  readonly version: number;
  readonly window: number;
  readonly bridge: boolean;
  readonly isGateway: boolean;
  readonly aliases: TopicAliases;
  readonly publishes: PublishHandler;
  readonly #maxPacketSize: number;
  readonly #sendsAliases: boolean;
  #usesQueues = false;

  constructor(broker: BrokerParts, wire: ClientWire, login: Login, session: ClientSession, request: ConnectRequest) {
    const { receiveMaximum, maximumPacketSize, topicAliasMaximum = 0 } = request.properties;
    this.broker = broker;
    this.wire = wire;
    this.pass = wire.pass;
    this.login = login;
    this.session = session;
    this.version = request.version;
    this.bridge = request.bridge;
    this.isGateway = hasGreeting(request.properties);
    this.window = Math.min(receiveMaximum ?? LARGEST_WINDOW, LARGEST_WINDOW);
    this.#maxPacketSize = maximumPacketSize ?? Number.POSITIVE_INFINITY;
    this.#sendsAliases = topicAliasMaximum > 0;
    this.aliases = new TopicAliases(topicAliasMaximum);
    this.publishes = new PublishHandler(this);
    broker.exchange.budget.holders.set(this.serial, this);
  }

  get serial(): number {
    return this.pass.serial;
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
    return this.aliases.bytes + this.session.backlog.heldAtMost + output.bytes + output.queuedBytes;
  }

  get stalled(): boolean {
    return this.session.backlog.stalled;
  }

  measure(seen: Set<object>): number {
    let bytes = this.aliases.bytes + this.session.backlog.measure(seen);
    for (const buffer of this.wire.output.buffers())
      if (seen.size < seen.add(buffer).size) bytes += BUFFER_BYTES + buffer.byteLength;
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

  transmit(delivery: Delivery, publication: Publication | undefined): boolean {
    const frame = publication && this.#frameOf(delivery, this.isGateway ? publication.stamped() : publication);
    if (!frame) this.wire.output.acknowledgement(PUBREL, delivery.packetId);
    else if (frame.size > this.#maxPacketSize) return false;
    else {
      this.wire.output.frame(frame, delivery.packetId);
      this.broker.exchange.sent.value++;
    }
    return true;
  }

  transmitFromTape(publication: Publication, tapes: Tapes): boolean {
    const { wire } = this;
    if (!wire.writable || this.#sendsAliases || this.isGateway) return false;
    const run = tapes.runOf(publication, this.version === 5);
    if (run.end - run.start > this.#maxPacketSize) return false;
    run.limit(this.#maxPacketSize);
    wire.output.fromTape(run);
    return true;
  }

  leaveTape(): void {
    this.wire.output.leaveTape();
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

  #frameOf(delivery: Delivery, publication: Publication): EncodedPacket {
    const plain = publication.frame(this.version === 5, delivery);
    // Retained messages come once, and would use up the aliases. An alias may also lengthen two length fields.
    if (!this.#sendsAliases || delivery.retain || plain.size + ALIAS_BYTES + 2 > this.#maxPacketSize) return plain;
    const alias = this.aliases.assign(publication.message.subject);
    return alias ? publication.aliasedFrame(delivery, alias) : plain;
  }

  /** The connection has closed. */
  leave(expirySeconds: number, withdrawsWill: boolean): void {
    const { budget, sessions, wills } = this.broker.exchange;
    budget.holders.delete(this.serial);
    if (this.#usesQueues) this.queues().disconnected(this);
    sessions.detach(this.session, expirySeconds);
    if (!withdrawsWill) wills.due(this.id);
    else if (wills.get(this.id)) wills.withdraw(this.id);
  }
}
