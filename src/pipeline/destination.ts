import { setTimeout as sleep } from 'node:timers/promises';
import type { Logger } from 'pino';
import { steadyNow } from '../core/clock.ts';
import type { Pending } from '../core/contracts.ts';
import { OperatorError } from '../core/errors.ts';
import type { Metrics } from '../core/metrics.ts';
import type { StoredFailure } from '../store/dead-letters.ts';
import type { Cap } from '../store/log-cap.ts';
import { decodeMessage, encodeMessage } from '../store/message-codec.ts';
import type { DurableLog, Store } from '../store/store.ts';
import { LogForwarder } from './log-forwarder.ts';
import type { Policy } from './model.ts';
import { Outbox } from './outbox.ts';
import { type GiveUpServices, giveUp, type Outgoing } from './outgoing.ts';
import { Overflow } from './overflow.ts';
import { RetryingSender } from './retrying-sender.ts';

const LOOK_AGAIN_MS = 50;
/** With no progress for this many looks, the dead letters must be full. */
const STALLED_LOOKS = 100;

type OutboxNote = [route_id: string, binding_id: string, source_id: string, address: string];

export interface DestinationContext extends GiveUpServices {
  readonly store: Store;
  readonly log: Logger;
  /** The current policy of a route, or the default if the route is gone. */
  policyOf(routeId: string): Policy;
  /** See `Routing.dead_letters`. */
  redriveWindow(): number | undefined;
}

/** Everything that waits for one sender: its outbox, and the dead letters of its outages. It outlives reloads. */
export class Destination {
  readonly retrying: RetryingSender;
  readonly metrics: Metrics;
  readonly outbox: Outbox;
  readonly overflow: Overflow;
  /** Whether any route of the config uses the outbox. */
  outboxInUse = false;
  readonly #context: DestinationContext;
  readonly #outboxForwarder: LogForwarder;
  readonly #redrivers = new Map<DurableLog, LogForwarder>();
  /** Where the messages of each route end in the outbox. */
  readonly #routeEnds = new Map<string, number>();
  /** Earlier outboxes of this sender, filed under other ids. They go first. */
  #inherited: readonly Destination[] = [];
  #heir: Destination | undefined;
  #handOver: Promise<void> | undefined;
  #stopping = false;

  constructor(senderId: string, context: DestinationContext) {
    this.#context = context;
    this.metrics = context.metrics.child({ sender: senderId });
    this.retrying = new RetryingSender(senderId, { ...context, metrics: this.metrics });
    this.overflow = new Overflow(senderId, context.store.table('overflows'));
    this.retrying.onRecovery = () => this.wake();
    this.outbox = new Outbox(senderId, context.store, context.log, this.metrics);
    const forwarder = new LogForwarder(this.outbox.log, this.retrying, (record) => this.#fromOutbox(record));
    forwarder.paused = () =>
      (!this.retrying.sender && !this.retrying.abandoned) ||
      this.#inherited.some((earlier) => !earlier.#outboxForwarder.drained);
    forwarder.onProgress = () => this.#heir?.wake();
    this.#outboxForwarder = forwarder;
  }

  /** All that will go to its sender unasked: from outboxes, from memory, and from the dead letters of outages. */
  get waiting(): number {
    const stored = this.#forwarders().reduce((total, { log }) => total + log.count, 0);
    return this.#inherited.reduce((total, { waiting }) => total + waiting, stored + this.retrying.heldInMemory);
  }

  /** Why its sender is taking nothing, if it is not. */
  get outage(): string | undefined {
    return this.retrying.outage ?? this.#inherited.find(({ outage }) => outage)?.outage;
  }

  get idle(): boolean {
    return this.outbox.log.count === 0 && this.retrying.held === 0;
  }

  /** Called on every reload, once each destination has its sender. */
  configure(heir: Destination | undefined, inherited: readonly Destination[]): void {
    this.#heir = heir;
    this.#inherited = inherited;
    this.wake();
  }

  wake(): void {
    for (const forwarder of this.#forwarders()) forwarder.wake();
  }

  /** For an outbox whose sender is gone. Resolves with how many messages have become dead letters. */
  async abandon(): Promise<number> {
    const { count } = this.outbox.log;
    const { retrying } = this;
    retrying.abandoned = true;
    retrying.retryNow();
    this.#outboxForwarder.wake();
    for (let left = count, idleLooks = 0; left > 0 && idleLooks < STALLED_LOOKS && retrying.abandoned; ) {
      await sleep(LOOK_AGAIN_MS);
      idleLooks = this.outbox.log.count < left ? 0 : idleLooks + 1;
      left = this.outbox.log.count;
    }
    return count - this.outbox.log.count;
  }

  /** Resolves with whether this dead letter has now gone by itself. Rejects if it waits for an outage to end. */
  async redrivesItself(id: string): Promise<boolean> {
    const forwarder = [...this.#redrivers.values()].find((one) => one.owes(Number(id)));
    while (forwarder?.owes(Number(id))) {
      const { outage, senderId } = this.retrying;
      if (outage !== undefined || this.#stopping || !this.#redrivers.has(forwarder.log))
        throw new OperatorError(`it goes by itself once sender ${senderId} is back: ${outage ?? 'it has stopped'}`);
      await sleep(LOOK_AGAIN_MS);
    }
    return forwarder !== undefined && !forwarder.log.has(Number(id));
  }

  /** Resolves after the flush. */
  enqueue(outgoing: Outgoing, cap: Cap): Pending {
    const { message, address, origin } = outgoing;
    const note: OutboxNote = [origin.route_id, origin.binding_id, origin.source_id, address];
    const record = encodeMessage(message, note);
    if (record.length > cap.max_bytes) {
      // An upstream broker would otherwise wait for ever for room.
      const reason = `it takes ${record.length} bytes, and the whole outbox is capped at ${cap.max_bytes}`;
      return giveUp(
        this.#context,
        outgoing,
        { category: 'rejected', code: 'PAYLOAD_TOO_LARGE', reason },
        this.retrying.senderId,
      );
    }
    const flushed = this.outbox.append(record, cap);
    this.#routeEnds.set(origin.route_id, this.outbox.log.end);
    return flushed;
  }

  /** Sends directly, except that a route which has just left the outbox does not overtake what it put there. */
  deliver(outgoing: Outgoing, patience: number, cap: Cap): Pending {
    if (this.outbox.log.count > 0 && !this.#handOver) {
      const { next } = this.#outboxForwarder;
      const end = this.outboxInUse ? (this.#routeEnds.get(outgoing.origin.route_id) ?? 0) : this.outbox.log.end;
      if (next < Math.min(end, this.outbox.log.flushedEnd)) return this.enqueue(outgoing, cap);
      // Only the next flush is still ahead. Storing more would keep a busy route in the outbox for ever.
      if (next < end) this.#handOver = this.#sendUnflushed();
    }
    return this.#handOver
      ? this.#handOver.then(() => this.retrying.deliver(outgoing, patience))
      : this.retrying.deliver(outgoing, patience);
  }

  /** Sends these dead letters again by themselves, now and whenever more arrive. */
  redrive(outages: DurableLog): void {
    if (this.#stopping || !this.retrying.sender || this.#redrivers.has(outages) || this.#context.redriveWindow() === 0)
      return;
    const forwarder = new LogForwarder(outages, this.retrying, (record) => this.#fromDeadLetter(record));
    forwarder.paused = () => !this.retrying.sender;
    this.#redrivers.set(outages, forwarder);
  }

  stopRedriving(): void {
    for (const forwarder of this.#redrivers.values()) forwarder.stop();
    this.#redrivers.clear();
  }

  async stop(): Promise<void> {
    this.#stopping = true;
    await Promise.all(this.#forwarders().map((forwarder) => forwarder.stop()));
  }

  /** For an idle destination whose sender is gone. */
  dispose(): void {
    for (const forwarder of this.#forwarders()) forwarder.stop();
    if (this.outbox.log.end > 0) this.outbox.log.destroy();
    this.metrics.dispose();
  }

  async #sendUnflushed(): Promise<void> {
    await this.#context.store.settle();
    this.#outboxForwarder.sendAll();
    this.#handOver = undefined;
  }

  #forwarders(): LogForwarder[] {
    return [this.#outboxForwarder, ...this.#redrivers.values()];
  }

  #fromOutbox(record: Buffer): Outgoing {
    const { message, note } = decodeMessage<OutboxNote>(record);
    const [route_id, binding_id, source_id, address] = note;
    return { message, address, origin: { route_id, binding_id, source_id }, policy: this.#context.policyOf(route_id) };
  }

  #fromDeadLetter(record: Buffer): Outgoing | undefined {
    const { message, note } = decodeMessage<StoredFailure>(record);
    if (steadyNow() - note.steady_at > (this.#context.redriveWindow() ?? Number.POSITIVE_INFINITY)) return undefined;
    return { message, address: note.address, origin: note, policy: this.#context.policyOf(note.route_id) };
  }
}
