import type { Logger } from 'pino';
import { steadyNow } from '../core/clock.ts';
import type { Pending } from '../core/contracts.ts';
import type { Metrics } from '../core/metrics.ts';
import type { DeadLetters, StoredFailure } from '../store/dead-letters.ts';
import { type Cap, LogCap } from '../store/log-cap.ts';
import { decodeMessage, encodeMessage } from '../store/message-codec.ts';
import type { DurableLog, Store } from '../store/store.ts';
import { LogForwarder } from './log-forwarder.ts';
import type { Policy } from './model.ts';
import { giveUp, type Outgoing } from './outgoing.ts';
import { Overflow } from './overflow.ts';
import { RetryingSender } from './retrying-sender.ts';

export const OUTBOX_PREFIX = 'outbox/';

type OutboxNote = [route_id: string, binding_id: string, source_id: string, address: string];

export interface DestinationContext {
  readonly store: Store;
  readonly deadLetters: DeadLetters;
  readonly log: Logger;
  readonly metrics: Metrics;
  /** The current policy of a route, or the default if the route is gone. */
  policyOf(routeId: string): Policy;
  /** See `Routing.dead_letters`. */
  redriveWindow(): number | undefined;
}

/** Everything that waits for one sender: its outbox, and the dead letters of its outages. It outlives reloads. */
export class Destination {
  readonly retrying: RetryingSender;
  readonly metrics: Metrics;
  readonly overflow: Overflow;
  /** Whether any route of the config uses the outbox. */
  outboxInUse = false;
  readonly #context: DestinationContext;
  readonly #outbox: DurableLog;
  readonly #cap: LogCap;
  readonly #outboxForwarder: LogForwarder;
  readonly #redrivers = new Map<DurableLog, LogForwarder>();
  /** Where the messages of each route end in the outbox. */
  readonly #routeEnds = new Map<string, number>();
  #handOver: Promise<void> | undefined;
  #stopping = false;

  constructor(senderId: string, context: DestinationContext) {
    this.#context = context;
    this.metrics = context.metrics.child({ sender: senderId });
    this.retrying = new RetryingSender(senderId, context.deadLetters, this.metrics);
    this.overflow = new Overflow(senderId, context.store.table('overflows'));
    this.retrying.onRecovery = () => {
      for (const forwarder of this.#forwarders()) forwarder.wake();
    };
    this.#outbox = context.store.log(OUTBOX_PREFIX + senderId);
    this.#cap = new LogCap(`the outbox of sender ${senderId}`, 'outbox', context.log, this.metrics);
    this.#cap.cover(this.#outbox);
    this.#outboxForwarder = new LogForwarder(this.#outbox, this.retrying, (record) => this.#fromOutbox(record));
    this.metrics.gauge('outbox_messages', 'Messages waiting in the outbox of a sender.', () => this.#outbox.count);
    this.metrics.gauge('outbox_bytes', 'Bytes waiting in the outbox of a sender.', () => this.#outbox.bytes);
  }

  /** Messages in the outbox or, if it is empty, held in memory. */
  get waiting(): number {
    return Math.max(this.#outbox.count, this.retrying.held);
  }

  get idle(): boolean {
    return this.#outbox.count === 0 && this.retrying.held === 0;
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
    const flushed = this.#cap.append(this.#outbox, record, cap);
    this.#routeEnds.set(origin.route_id, this.#outbox.end);
    return flushed;
  }

  /** Sends directly, except that a route which has just left the outbox does not overtake what it put there. */
  deliver(outgoing: Outgoing, patience: number, cap: Cap): Pending {
    if (this.#outbox.count > 0 && !this.#handOver) {
      const { next } = this.#outboxForwarder;
      const end = this.outboxInUse ? (this.#routeEnds.get(outgoing.origin.route_id) ?? 0) : this.#outbox.end;
      if (next < Math.min(end, this.#outbox.flushedEnd)) return this.enqueue(outgoing, cap);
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
    this.#redrivers.set(outages, new LogForwarder(outages, this.retrying, (record) => this.#fromDeadLetter(record)));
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
    this.#outboxForwarder.stop();
    if (this.#outbox.end > 0) this.#outbox.destroy();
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
