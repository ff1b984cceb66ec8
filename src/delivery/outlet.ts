import type { Logger } from 'pino';
import type { Policy } from '../config/config.ts';
import { steadyNow } from '../core/clock.ts';
import type { Pending } from '../core/contracts.ts';
import type { Metrics } from '../core/metrics.ts';
import type { DeadLetters, StoredFailure } from '../store/dead-letters.ts';
import { type Cap, LogCap } from '../store/log-cap.ts';
import { decodeMessage, encodeMessage } from '../store/message-codec.ts';
import type { DurableLog, Store } from '../store/store.ts';
import { Courier } from './courier.ts';
import { Drainer } from './drainer.ts';
import { giveUp, type Parcel } from './parcel.ts';

export const OUTBOX_PREFIX = 'outbox/';

type OutboxNote = [route_id: string, binding_id: string, source_id: string, address: string];

export interface OutletContext {
  readonly store: Store;
  readonly deadLetters: DeadLetters;
  readonly log: Logger;
  readonly metrics: Metrics;
  /** The current policy of a route, or the default if the route is gone. */
  policyOf(routeId: string): Policy;
  /** `stores.dlq.auto_redrive_window`. */
  redriveWindow(): number | undefined;
}

/** Everything that waits for one sender: its outbox, and the dead letters of its outages. It outlives reloads. */
export class Outlet {
  readonly courier: Courier;
  readonly metrics: Metrics;
  /** Whether any route of the config uses the outbox. */
  outboxInUse = false;
  readonly #context: OutletContext;
  readonly #outbox: DurableLog;
  readonly #cap: LogCap;
  readonly #outboxDrainer: Drainer;
  readonly #redrivers = new Map<DurableLog, Drainer>();
  /** Where the messages of each route end in the outbox. */
  readonly #routeEnds = new Map<string, number>();
  #handOver: Promise<void> | undefined;
  #stopping = false;

  constructor(senderId: string, context: OutletContext) {
    this.#context = context;
    this.metrics = context.metrics.child({ sender: senderId });
    this.courier = new Courier(senderId, context.deadLetters, this.metrics);
    this.courier.onRecovery = () => {
      for (const drainer of this.#drainers()) drainer.wake();
    };
    this.#outbox = context.store.log(OUTBOX_PREFIX + senderId);
    this.#cap = new LogCap(`the outbox of sender ${senderId}`, 'outbox', context.log, this.metrics);
    this.#cap.cover(this.#outbox);
    this.#outboxDrainer = new Drainer(this.#outbox, this.courier, (record) => this.#fromOutbox(record));
    this.metrics.gauge('outbox_messages', 'Messages waiting in the outbox of a sender.', () => this.#outbox.count);
    this.metrics.gauge('outbox_bytes', 'Bytes waiting in the outbox of a sender.', () => this.#outbox.bytes);
  }

  /** Messages in the outbox or, if it is empty, held in memory. */
  get waiting(): number {
    return Math.max(this.#outbox.count, this.courier.held);
  }

  get idle(): boolean {
    return this.#outbox.count === 0 && this.courier.held === 0;
  }

  /** Resolves after the flush. */
  enqueue(parcel: Parcel, cap: Cap): Pending {
    const { message, address, origin } = parcel;
    const note: OutboxNote = [origin.route_id, origin.binding_id, origin.source_id, address];
    const record = encodeMessage(message, note);
    if (record.length > cap.max_bytes) {
      // An upstream broker would otherwise wait for ever for room.
      const reason = `it takes ${record.length} bytes, and the whole outbox is capped at ${cap.max_bytes}`;
      return giveUp(
        this.#context,
        parcel,
        { category: 'rejected', code: 'PAYLOAD_TOO_LARGE', reason },
        this.courier.senderId,
      );
    }
    const flushed = this.#cap.append(this.#outbox, record, cap);
    this.#routeEnds.set(origin.route_id, this.#outbox.end);
    return flushed;
  }

  /** Sends directly, except that a route which has just left the outbox does not overtake what it put there. */
  carry(parcel: Parcel, patience: number, cap: Cap): Pending {
    if (this.#outbox.count > 0 && !this.#handOver) {
      const { next } = this.#outboxDrainer;
      const end = this.outboxInUse ? (this.#routeEnds.get(parcel.origin.route_id) ?? 0) : this.#outbox.end;
      if (next < Math.min(end, this.#outbox.flushedEnd)) return this.enqueue(parcel, cap);
      // Only the next flush is still ahead. Storing more would keep a busy route in the outbox for ever.
      if (next < end) this.#handOver = this.#sendUnflushed();
    }
    return this.#handOver
      ? this.#handOver.then(() => this.courier.carry(parcel, patience))
      : this.courier.carry(parcel, patience);
  }

  /** Sends these dead letters again by themselves, now and whenever more arrive. */
  redrive(outages: DurableLog): void {
    if (this.#stopping || !this.courier.sender || this.#redrivers.has(outages) || this.#context.redriveWindow() === 0)
      return;
    this.#redrivers.set(outages, new Drainer(outages, this.courier, (record) => this.#fromDeadLetter(record)));
  }

  stopRedriving(): void {
    for (const drainer of this.#redrivers.values()) drainer.stop();
    this.#redrivers.clear();
  }

  async stop(): Promise<void> {
    this.#stopping = true;
    await Promise.all(this.#drainers().map((drainer) => drainer.stop()));
  }

  /** For an idle outlet whose sender is gone. */
  dispose(): void {
    this.#outboxDrainer.stop();
    if (this.#outbox.end > 0) this.#outbox.destroy();
    this.metrics.dispose();
  }

  async #sendUnflushed(): Promise<void> {
    await this.#context.store.settle();
    this.#outboxDrainer.sendAll();
    this.#handOver = undefined;
  }

  #drainers(): Drainer[] {
    return [this.#outboxDrainer, ...this.#redrivers.values()];
  }

  #fromOutbox(record: Buffer): Parcel {
    const { message, note } = decodeMessage<OutboxNote>(record);
    const [route_id, binding_id, source_id, address] = note;
    return { message, address, origin: { route_id, binding_id, source_id }, policy: this.#context.policyOf(route_id) };
  }

  #fromDeadLetter(record: Buffer): Parcel | undefined {
    const { message, note } = decodeMessage<StoredFailure>(record);
    if (steadyNow() - note.steady_at > (this.#context.redriveWindow() ?? Number.POSITIVE_INFINITY)) return undefined;
    return { message, address: note.address, origin: note, policy: this.#context.policyOf(note.route_id) };
  }
}
