import { Brake } from '../../core/brake.ts';
import type { Pending } from '../../core/contracts.ts';
import { Fifo } from '../../core/fifo.ts';
import { topicNameProblem } from '../../match/topic.ts';
import type { DurableLog } from '../../store/store.ts';
import type { Login } from '../logins/login.ts';
import { DELIVERY_BYTES, Delivery, type ReplaySource, UNSAVED } from './delivery.ts';
import { Grace } from './grace.ts';
import { InFlight } from './in-flight.ts';
import { Publication } from './publication.ts';
import type { SavePace } from './save-pace.ts';
import type { SendBudget } from './send-budget.ts';
import { StoredBacklog } from './stored-backlog.ts';
import type { Tapes } from './tapes.ts';

/** Past this, waiting deliveries that are safe on disk leave memory. */
const EVICT_AT_BYTES = 256 * 1024;
/** Bounds the messages kept for resending. */
const IN_FLIGHT_BYTES = 2 * 1024 * 1024;
const STALLED_AFTER_MS = 1000;
/** A persistent session keeps its unacknowledged retained messages in memory, even while its client is away. */
const DURABLE_REPLAY_WINDOW = 256;
const REPLAY_SLICE_MS = 10;
const MOST_REASSIGNED_FROM_DISK = 4096;

export type DropCause = 'backlog_full' | 'bad_topic' | 'expired' | 'not_authorized' | 'too_large';

/** The connection that a backlog sends to. */
export interface BacklogReader {
  /** How many QoS 1 and 2 messages it may have unacknowledged. */
  readonly window: number;
  readonly writable: boolean;
  readonly login: Login;
  /** False if the packet is larger than the client accepts. */
  transmit(delivery: Delivery, publication: Publication | undefined): boolean;
  /** Sends at QoS 0 from the bytes that all subscribers share, if it can do so now. */
  transmitFromTape(publication: Publication, tapes: Tapes): boolean;
  /** Nothing more may reach it from a tape, until the next `transmitFromTape`. */
  leaveTape(): void;
  /** Nothing is waiting, and there is room to send. */
  caughtUp(): void;
  /** It has fallen too far behind, and must go. */
  overflow(): void;
}

export interface BacklogContext {
  readonly budget: SendBudget;
  readonly pace: SavePace;
  limits(): { max_client_buffer: number; max_backlog_size: number };
  hurry(): void;
  dropped(clientId: string, cause: DropCause, count: number): void;
  /** Offers a shared subscription's message to the members that are left. */
  reassign(share: string, publication: Publication): void;
}

/**
 * Everything that a session has yet to receive or acknowledge, in one order for every QoS: what is in flight, then
 * what is on disk alone, then what waits in memory.
 */
export class Backlog {
  /** Whether the QoS 1 and 2 messages added from now on must outlive the connection. */
  durable = false;
  readonly inFlight = new InFlight();
  readonly #clientId: string;
  readonly #context: BacklogContext;
  readonly #waiting = new Fifo<Delivery>();
  #waitingBytes = 0;
  readonly #brake = new Brake();
  readonly #grace: Grace;
  #moved = false;
  /** When the subscriber last took something, or last had nothing to take. */
  #movedAt = 0;
  #stored: StoredBacklog | undefined;
  #subscriber: BacklogReader | undefined;

  constructor(clientId: string, context: BacklogContext) {
    this.#clientId = clientId;
    this.#context = context;
    this.#grace = new Grace((delivery) => (this.#stored as StoredBacklog).save(delivery), context.hurry, context.pace);
  }

  get count(): number {
    return this.inFlight.size + (this.#stored?.unreadCount ?? 0) + this.#waiting.length;
  }

  get bytes(): number {
    return Math.max(this.#stored?.bytes ?? 0, this.#waitingBytes + this.inFlight.bytes);
  }

  /** Its memory, if it shared no message. */
  get heldAtMost(): number {
    return (
      this.#waitingBytes + this.inFlight.bytes + (this.#waiting.length + this.inFlight.remembered) * DELIVERY_BYTES
    );
  }

  get stalled(): boolean {
    return performance.now() - this.#movedAt > STALLED_AFTER_MS;
  }

  /** Whether a QoS 1 message would leave at once. */
  get hasRoom(): boolean {
    return this.#empty() && this.#subscriber?.writable === true && this.#window(this.#subscriber) > 0;
  }

  /** Pending while those who flood this subscriber should wait for it. */
  get brake(): Pending {
    return this.#waiting.length > 0 && this.#farBehind() ? this.#brake.apply() : undefined;
  }

  #farBehind(): boolean {
    if (!this.#subscriber) return false;
    const { max_client_buffer, max_backlog_size } = this.#context.limits();
    const { budget } = this.#context;
    if (budget.tight && this.#waitingBytes > budget.fairShare) return true;
    return this.#waitingBytes > max_client_buffer / 2 || (this.#stored?.bytes ?? 0) > max_backlog_size / 2;
  }

  #empty(): boolean {
    return this.#waiting.length === 0 && this.inFlight.resends.size === 0 && !this.#stored?.hasUnread;
  }

  /** Its memory, less the payloads in `seen`, to which it adds its own. */
  measure(seen: Set<object>): number {
    let bytes = 0;
    const count = ({ source, weight }: Delivery): void => {
      bytes += DELIVERY_BYTES;
      if (typeof source === 'string') bytes += weight;
      else if (source && seen.size < seen.add(source.message.payload).size) bytes += weight;
    };
    for (const delivery of this.inFlight.values()) count(delivery);
    for (let index = 0; index < this.#waiting.length; index++) count(this.#waiting.at(index) as Delivery);
    return bytes;
  }

  /** Takes up what an earlier run left in the log. */
  open(log: () => DurableLog): void {
    if (this.#stored) return;
    this.#stored = new StoredBacklog(log(), this.#context.pace, () => this.#committed());
    this.inFlight.lastId = this.#stored.lastPacketId();
  }

  attach(subscriber: BacklogReader): void {
    this.#subscriber = subscriber;
    this.#grace.missed = false;
    this.#movedAt = performance.now();
  }

  detach(): void {
    this.#subscriber = undefined;
    if (!this.durable) return;
    this.inFlight.interrupt();
    this.#grace.end();
    this.#evict();
  }

  /** Pending until the subscriber has a durable message, or it is flushed. */
  add(delivery: Delivery): Pending {
    let safe: Pending;
    if (delivery.qos > 0) {
      delivery.packetId = this.inFlight.takeId();
      if (this.durable && !delivery.settled) safe = this.#secure(delivery);
      else if (!this.#subscriber) return undefined;
      // Its publisher is about to be refused, and will send it again.
      const refused = delivery.commit && !delivery.safe && delivery.sequence === UNSAVED;
      if (refused && (delivery.qos === 2 || !this.#subscriber)) return safe;
    } else if (!this.#subscriber) return undefined;

    if (this.#empty() && this.#maySend(delivery)) this.#send(delivery, delivery.publication as Publication);
    else {
      if (this.#subscriber) delivery.keep();
      this.#wait(delivery);
      this.#waitingBytes += delivery.weight;
      this.#context.budget.spend(delivery.weight);
      if (this.#waitingBytes > this.#context.limits().max_client_buffer) this.#subscriber?.overflow();
    }
    return safe;
  }

  /** A short cut for a small message at QoS 0, which needs no Delivery. After a no, `add` it. */
  sendFromTape(publication: Publication, tapes: Tapes): boolean {
    return this.#empty() && this.#subscriber?.transmitFromTape(publication, tapes) === true;
  }

  /** The replay takes its place in the order. If the subscriber leaves before it is through, the rest is dropped. */
  addReplay(replay: ReplaySource): void {
    this.#wait(Object.assign(new Delivery(undefined, 0, true), { replay }));
  }

  /** The subscriber has finished with this packet id. Call `pump` after a run of these. */
  acknowledge(packetId: number, accepted: boolean): Delivery | undefined {
    const delivery = this.inFlight.take(packetId);
    if (!delivery) return undefined;
    this.#grace.missed = false;
    this.#moved = true;
    this.#discard(delivery);
    delivery.settled?.(accepted);
    delivery.replay?.settled();
    return delivery;
  }

  /** The subscriber has a QoS 2 message, which must never be sent again. */
  release(packetId: number): boolean {
    const delivery = this.inFlight.get(packetId);
    if (delivery?.qos !== 2) return false;
    delivery.released = true;
    delivery.source = undefined;
    this.#discard(delivery);
    return true;
  }

  /** Sends what there is room for. */
  pump(): void {
    if (this.#subscriber) this.#sendWaiting(this.#subscriber);
    if (this.#moved) this.#movedAt = performance.now();
    this.#moved = false;
    if (this.#brake.holding && !this.#farBehind()) this.#brake.ease();
  }

  #sendWaiting(subscriber: BacklogReader): void {
    for (const delivery of this.inFlight.resends) {
      if (!subscriber.writable || this.inFlight.outstanding >= subscriber.window) return;
      this.inFlight.resends.delete(delivery);
      const { publication } = delivery;
      const forbidden = publication && !subscriber.login.maySubscribe(publication.message.subject);
      if (!forbidden && subscriber.transmit(delivery, publication)) continue;
      this.inFlight.take(delivery.packetId);
      this.#drop(delivery, forbidden ? 'not_authorized' : 'too_large');
    }
    for (const stored = this.#stored; stored?.hasUnread; ) {
      if (!subscriber.writable || this.#window(subscriber) <= 0) return;
      for (const delivery of stored.peek(this.#window(subscriber))) {
        if (!this.#maySend(delivery)) return;
        stored.markRead(delivery);
        // An earlier release may have stored a topic that the client would hang up on.
        if (topicNameProblem(delivery.topic)) this.#drop(delivery, 'bad_topic');
        else this.#sendLate(delivery, subscriber);
      }
    }
    let sliceEnd = 0;
    for (let next = this.#waiting.at(0); next; next = this.#waiting.at(0)) {
      if (!this.#maySend(next)) return;
      if (next.replay) {
        sliceEnd ||= performance.now() + REPLAY_SLICE_MS;
        if (!this.#sendReplay(next.replay, sliceEnd)) return;
        this.#shift();
      } else this.#sendLate(this.#shift(), subscriber);
      this.#moved = true;
    }
    if (this.hasRoom) subscriber.caughtUp();
  }

  /** False if it is not through yet. */
  #sendReplay(replay: ReplaySource, sliceEnd: number): boolean {
    for (let delivery = replay.peek(); delivery; delivery = replay.peek()) {
      if (delivery.qos > 0) {
        if (this.durable && this.inFlight.size >= DURABLE_REPLAY_WINDOW) return false;
        delivery.packetId = this.inFlight.nextId();
      }
      if (!this.#maySend(delivery)) return false;
      if (delivery.qos > 0) this.inFlight.lastId = delivery.packetId;
      replay.sending(delivery);
      this.#send(delivery, delivery.publication as Publication);
      this.#moved = true;
      if (performance.now() < sliceEnd) continue;
      setImmediate(() => this.pump());
      return false;
    }
    return true;
  }

  /** The session has ended. If it was in a shared subscription, the oldest of what it held goes to the other members. */
  destroy(shared: boolean): void {
    this.#subscriber = undefined;
    this.durable = false;
    const onDisk =
      shared && this.#stored?.hasUnread ? this.#stored.peek(MOST_REASSIGNED_FROM_DISK, IN_FLIGHT_BYTES) : [];
    this.#stored?.destroy();
    for (const delivery of [...this.inFlight.values(), ...onDisk, ...this.#waiting.drain()]) {
      this.#grace.excuse(delivery);
      if (delivery.share && delivery.source instanceof Publication)
        this.#context.reassign(delivery.share, delivery.source);
    }
  }

  #window(subscriber: BacklogReader): number {
    const { budget } = this.#context;
    const mostBytes = budget.tight ? Math.min(budget.fairShare, IN_FLIGHT_BYTES) : IN_FLIGHT_BYTES;
    return this.inFlight.bytes >= mostBytes ? 0 : subscriber.window - this.inFlight.outstanding;
  }

  #maySend({ qos, packetId, commit }: Delivery): boolean {
    const subscriber = this.#subscriber;
    if (!subscriber?.writable) return false;
    if (qos === 0) return true;
    // Sent before it was flushed, a QoS 2 message could come again after a crash under another id.
    return this.#window(subscriber) > 0 && !this.inFlight.has(packetId) && (qos === 1 || !commit || commit.done);
  }

  /** The rules may have been narrowed while it waited. */
  #sendLate(delivery: Delivery, { login }: BacklogReader): void {
    if (login.maySubscribe(delivery.topic)) this.#send(delivery, delivery.publication as Publication);
    else this.#drop(delivery, 'not_authorized');
  }

  #send(delivery: Delivery, publication: Publication): void {
    if ((delivery.share || delivery.commit) && this.stalled) delivery.keep();
    const { weight } = delivery;
    this.#brake.took(weight);
    if (publication.message.expired) this.#drop(delivery, 'expired');
    else if (!this.#subscriber?.transmit(delivery, publication)) this.#drop(delivery, 'too_large');
    else if (delivery.qos > 0) this.inFlight.add(delivery, this.durable || delivery.share !== undefined);
    this.#context.budget.spend(weight);
  }

  #wait(delivery: Delivery): void {
    if (this.#empty()) {
      this.#subscriber?.leaveTape();
      if (this.inFlight.size === 0) this.#movedAt = performance.now();
    }
    this.#waiting.push(delivery);
  }

  #shift(): Delivery {
    const delivery = this.#waiting.shift() as Delivery;
    this.#waitingBytes -= delivery.weight;
    return delivery;
  }

  #drop(delivery: Delivery, cause: DropCause): void {
    this.#discard(delivery);
    this.#context.dropped(this.#clientId, cause, 1);
    const { settled, replay } = delivery;
    replay?.settled();
    // The queue is still inside its call to send.
    if (settled) queueMicrotask(() => settled(false));
  }

  #discard(delivery: Delivery): void {
    if (delivery.sequence !== UNSAVED) this.#stored?.remove(delivery.sequence, delivery.storedBytes);
    delivery.sequence = UNSAVED;
    this.#grace.excuse(delivery);
  }

  #secure(delivery: Delivery): Promise<void> {
    const stored = this.#stored as StoredBacklog;
    const mayBePrompt = this.#subscriber && !this.#grace.missed && !stored.hasUnread;
    if (mayBePrompt && delivery.qos === 1) return this.#grace.give(delivery);
    return this.#grace.skip(delivery);
  }

  #committed(): void {
    const stored = this.#stored as StoredBacklog;
    const { max_backlog_size, max_client_buffer } = this.#context.limits();
    this.pump();
    this.#evict();
    if (this.stalled && stored.bytes > Math.min(max_backlog_size, max_client_buffer)) this.#subscriber?.overflow();
    const dropped = stored.shrinkTo(max_backlog_size);
    if (dropped > 0) this.#context.dropped(this.#clientId, 'backlog_full', dropped);
  }

  /** What an absent client left unacknowledged is read from the log again, as after a restart. */
  #evictInFlight(): void {
    const sent = [...this.inFlight.values()].filter(({ released, replay }) => !released && !replay);
    const onDisk = ({ sequence, commit }: Delivery): boolean => sequence !== UNSAVED && commit?.done !== false;
    if (sent.length === 0 || !sent.every(onDisk)) return;
    for (const { packetId } of sent) this.inFlight.take(packetId);
    this.#stored?.rewind(sent[0] as Delivery, sent.at(-1) as Delivery);
  }

  /** An absent client keeps nothing in memory, and its QoS 0 messages go. */
  #evict(): void {
    if (!this.#subscriber) this.#evictInFlight();
    else if (this.#waitingBytes < EVICT_AT_BYTES && !this.#context.budget.tight) return;
    for (let next = this.#waiting.at(0); next; next = this.#waiting.at(0)) {
      if (next.commit ? !next.commit.done : this.#subscriber || next.safe) return;
      if (this.#shift().sequence !== UNSAVED) this.#stored?.markUnread(next);
    }
  }
}
