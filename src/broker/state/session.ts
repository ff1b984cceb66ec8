import { isDeepStrictEqual } from 'node:util';
import type { Pending } from '../../core/contracts.ts';
import type { StoreFullError } from '../../core/errors.ts';
import type { Message } from '../../core/message.ts';
import { Refusal } from '../../core/refusal.ts';
import type { AccessRules } from '../logins/access.ts';
import type { Login } from '../logins/login.ts';
import type { Audiences } from './audiences.ts';
import { Backlog, type BacklogContext, type BacklogReader } from './backlog.ts';
import { Delivery } from './delivery.ts';
import { Receipts } from './receipts.ts';
import type { RetainedMessages } from './retained.ts';
import { RetainedReplay } from './retained-replay.ts';
import type { HandshakeStep, SessionRecord, SessionRecords } from './session-records.ts';
import type { Recipient, Subscription } from './subscription.ts';
import { WithheldMessages, type WithheldPool } from './withheld.ts';

export interface SessionClient extends BacklogReader {
  /** Resolves once the connection has let go of the session. */
  yieldSession(refusal?: Refusal): Promise<void>;
}

export interface SessionContext extends BacklogContext {
  readonly audiences: Audiences;
  readonly access: AccessRules;
  readonly retained: RetainedMessages;
  readonly withheldPool: WithheldPool;
  readonly records: SessionRecords;
  /** What all sessions and their subscriptions take. */
  readonly memory: { bytes: number };
}

/** Roughly what an empty session takes. */
export const sessionBytes = (id: string): number => 3500 + 2 * id.length;

/** What the broker keeps for one client id. */
export class ClientSession implements Recipient {
  readonly id: string;
  readonly user: string | undefined;
  /** What it may read, whether or not its client is connected. */
  readonly login: Login;
  readonly backlog: Backlog;
  readonly subscriptions = new Map<string, Subscription>();
  client: SessionClient | undefined;
  withheld: WithheldMessages | undefined;
  expirySeconds = 0;
  /** On the steady clock, while the client is away. */
  expiresAt: number | undefined;
  expiryTimer: NodeJS.Timeout | undefined;
  /** Whether the store may hold anything of it. */
  stored = false;
  /** The record in the store, or on its way there. */
  #record: SessionRecord | undefined;
  #recordWrite: Pending;
  #receipts: Receipts | undefined;
  readonly #context: SessionContext;

  constructor(id: string, user: string | undefined, context: SessionContext) {
    this.id = id;
    this.user = user;
    this.login = context.access.loginOf(user, id);
    this.#context = context;
    this.backlog = new Backlog(id, context);
    context.memory.bytes += sessionBytes(id);
  }

  get connected(): boolean {
    return this.client !== undefined;
  }

  get receipts(): Receipts {
    this.#receipts ??= new Receipts(this.id, this.#context);
    return this.#receipts;
  }

  get persistent(): boolean {
    return this.expirySeconds > 0;
  }

  restore(record: SessionRecord): void {
    this.#record = record;
    this.stored = true;
    this.expirySeconds = record.expirySeconds;
    this.#openBacklog();
  }

  restoreHandshake(step: HandshakeStep, packetId: number): void {
    if (step === 'received') {
      this.receipts.restore(packetId);
      return;
    }
    const delivery = Object.assign(new Delivery(undefined, 2, false), { packetId, released: true });
    this.backlog.inFlight.add(delivery, false);
  }

  /** Zero ends the session with its connection. */
  setExpiry(seconds: number): void {
    this.expirySeconds = seconds;
    this.stored ||= this.persistent;
    if (this.stored) this.#openBacklog();
  }

  /** Writes nothing if the store is up to date, so a device that reconnects costs the flash nothing. */
  save(expiresAt?: number): Pending {
    const record: SessionRecord = { client: this.id, user: this.user, expirySeconds: this.expirySeconds, expiresAt };
    const last = this.#record;
    if (!this.stored || (last?.expirySeconds === record.expirySeconds && last.expiresAt === expiresAt)) {
      return this.#recordWrite;
    }
    const written = this.#context.records.sessions.put(this.id, record);
    const finish = (flushed: boolean): void => {
      if (this.#record !== record) return;
      this.#recordWrite = undefined;
      if (!flushed) this.#record = undefined;
    };
    written.then(
      () => finish(true),
      () => finish(false),
    );
    this.#record = record;
    this.#recordWrite = written;
    return written;
  }

  /** Whether subscribing so would change nothing. */
  holds({ options }: Subscription): boolean {
    const held = this.subscriptions.get(options.topic)?.options;
    // The trip through JSON drops undefined fields, as the store does.
    return (
      held !== undefined && isDeepStrictEqual(...(JSON.parse(JSON.stringify([held, options])) as [object, object]))
    );
  }

  holdsForbiddenQueue(login: Login): boolean {
    return [...this.subscriptions.values()].some(({ isQueue, filter }) => isQueue && !login.maySubscribe(filter));
  }

  /** In memory only, until `saveSubscriptions`. Returns the one that it now holds, which may be an equal, earlier one. */
  subscribe(subscription: Subscription): Subscription {
    if (this.holds(subscription)) return this.subscriptions.get(subscription.options.topic) as Subscription;
    this.#forget(subscription.options.topic);
    this.subscriptions.set(subscription.options.topic, subscription);
    this.#context.memory.bytes += subscription.bytes;
    if (!subscription.isQueue) this.#context.audiences.add(subscription);
    return subscription;
  }

  /** Sends the retained messages that match, in place of any that the subscription is still owed. */
  replayRetained(subscription: Subscription): void {
    const { retained, records } = this.#context;
    const finished = (): void => {
      subscription.replay = undefined;
      if (subscription.savedAsOwed) void records.putSubscription(this.id, subscription.options);
      subscription.savedAsOwed = false;
    };
    subscription.replay?.cancel();
    if (!retained.hasMatch(subscription.filter)) {
      finished();
      return;
    }
    subscription.replay = new RetainedReplay(retained, subscription, {
      mayRead: (topic) => this.login.maySubscribe(topic),
      // After a crash a PUBREL frees this packet id at the client, and the message comes again under another.
      sent: ({ qos, packetId }) => {
        if (qos === 2 && this.stored) void records.putHandshake(this.id, 'released', packetId);
      },
      finished,
    });
    this.backlog.addReplay(subscription.replay);
  }

  /** The client is back, and gets the retained messages afresh where it left before it had them all. */
  resumeReplays(): void {
    for (const subscription of this.subscriptions.values()) {
      const { replay, savedAsOwed } = subscription;
      if (replay ? !replay.allSent : savedAsOwed) this.replayRetained(subscription);
    }
  }

  /** Keeps a message that found a store full unacknowledged, until there is room. */
  withhold(packetId: number, message: Message, error: StoreFullError, acknowledge: () => boolean): void {
    this.withheld ??= new WithheldMessages(this.#context.withheldPool, () => {
      const detail = 'there is room again for its messages, which it sends on reconnecting';
      void this.client?.yieldSession(new Refusal('resend_needed', detail));
    });
    this.withheld.add(packetId, message, error, acknowledge);
  }

  /** Those that cannot be stored are taken back. */
  async saveSubscriptions(filters: readonly string[]): Promise<void> {
    const unsaved = filters.flatMap((filter) => this.subscriptions.get(filter) ?? []).filter(({ saved }) => !saved);
    if (unsaved.length === 0) return;
    const writes = unsaved.map((subscription) => {
      subscription.saved = true;
      subscription.savedAsOwed = subscription.replay !== undefined && subscription.qos > 0;
      return this.#context.records.putSubscription(this.id, subscription.options, subscription.savedAsOwed);
    });
    try {
      await this.#hurried(Promise.all([this.save(), ...writes]));
    } catch (error) {
      for (const { options } of unsaved) void this.unsubscribe(options.topic);
      throw error;
    }
  }

  unsubscribe(filter: string): Pending {
    if (!this.#forget(filter) || !this.stored) return undefined;
    return this.#context.records.removeSubscription(this.id, filter);
  }

  /** The client has sent PUBREC. */
  released(packetId: number): Pending {
    if (!this.backlog.release(packetId) || !this.stored) return undefined;
    return this.#hurried(this.#context.records.putHandshake(this.id, 'released', packetId));
  }

  acknowledged(packetId: number, accepted: boolean): Delivery | undefined {
    const delivery = this.backlog.acknowledge(packetId, accepted);
    if (delivery?.released && this.stored) void this.#context.records.removeHandshake(this.id, 'released', packetId);
    return delivery;
  }

  /** Removes every trace of it. */
  destroy(): void {
    const { records } = this.#context;
    let shared = false;
    clearTimeout(this.expiryTimer);
    this.withheld?.discard();
    this.#context.memory.bytes -= sessionBytes(this.id);
    for (const { group, options } of this.subscriptions.values()) {
      shared ||= group !== undefined;
      void this.unsubscribe(options.topic);
    }
    this.#receipts?.clear();
    for (const { released, packetId } of this.backlog.inFlight.values()) {
      if (released && this.stored) void records.removeHandshake(this.id, 'released', packetId);
    }
    this.backlog.destroy(shared);
    if (this.stored) void records.sessions.remove(this.id);
    this.stored = false;
  }

  #openBacklog(): void {
    this.backlog.open(() => this.#context.records.log(this.id));
    this.backlog.durable = this.persistent;
  }

  /** The client is waiting for the answer. */
  #hurried<T>(write: Promise<T>): Promise<T> {
    this.#context.hurry();
    return write;
  }

  #forget(filter: string): boolean {
    const subscription = this.subscriptions.get(filter);
    if (!subscription) return false;
    this.subscriptions.delete(filter);
    subscription.replay?.cancel();
    this.#context.memory.bytes -= subscription.bytes;
    if (!subscription.isQueue) this.#context.audiences.remove(subscription);
    return true;
  }
}
