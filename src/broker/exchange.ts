import type { Logger } from 'pino';
import type { Pending } from '../core/contracts.ts';
import { describeError, NoRoomError, StoreFullError } from '../core/errors.ts';
import type { Message } from '../core/message.ts';
import type { Counter, Metrics } from '../core/metrics.ts';
import { Refusal } from '../core/refusal.ts';
import { both, ignore } from '../core/waiting.ts';
import type { MessageBus } from '../pipeline/bus.ts';
import { countGarbage } from '../platform/buffer-garbage.ts';
import { throttled } from '../platform/log.ts';
import { fromMqtt } from '../protocol/mqtt/message.ts';
import { NO_PROPERTIES, PublishProperties } from '../protocol/mqtt/properties.ts';
import type { Store } from '../store/store.ts';
import type { BrokerConfig } from './config.ts';
import type { AccessRules } from './logins/access.ts';
import { QUEUE_PREFIX, type QueueFrontEnd } from './queue-hook.ts';
import { shorten } from './refusal-log.ts';
import { type Audience, Audiences } from './state/audiences.ts';
import type { DropCause } from './state/backlog.ts';
import { FanOut } from './state/fan-out.ts';
import { Publication } from './state/publication.ts';
import { RetainedMessages } from './state/retained.ts';
import { SavePace } from './state/save-pace.ts';
import { SendBudget } from './state/send-budget.ts';
import type { ClientSession, SessionContext } from './state/session.ts';
import { SessionRecords } from './state/session-records.ts';
import { ClientSessions } from './state/sessions.ts';
import { type Will, Wills } from './state/wills.ts';
import { WriteBehind } from './state/write-behind.ts';
import { type BrokerStatistics, SystemTopics } from './system-topics.ts';

export interface BrokerContext {
  readonly store: Store;
  readonly bus: MessageBus;
  readonly log: Logger;
  readonly metrics: Metrics;
}

/** A route that had no room must still learn what its publisher chose, even if the broker's own write failed too. */
function asNoRoom(error: unknown): never {
  if (!(error instanceof StoreFullError)) throw error;
  throw new NoRoomError(error.message, { retry: () => Promise.reject(error), drop: ignore });
}

/** Where publishers meet subscribers. A message reaches all of them within one call, so none can overtake another. */
export class Exchange {
  readonly audiences = new Audiences(() => this.systemTopics.wake());
  readonly systemTopics: SystemTopics;
  readonly traffic = { received: { packets: 0, bytes: 0 }, sent: { packets: 0, bytes: 0 } };
  readonly retained: RetainedMessages;
  readonly sessions: ClientSessions;
  readonly wills: Wills;
  readonly budget: SendBudget;
  readonly pace = new SavePace();
  readonly writeBehind = new WriteBehind(() => this.#flush());
  readonly sent: Counter;
  queues: QueueFrontEnd | undefined;
  readonly #fanOut: FanOut;
  readonly #bus: MessageBus;
  readonly #access: AccessRules;
  readonly #published: Counter;
  readonly #config: () => BrokerConfig;
  readonly #memory = { bytes: 0 };
  #dropped = 0;

  constructor({ store, bus, log, metrics }: BrokerContext, access: AccessRules, config: () => BrokerConfig) {
    const warnings = throttled(log);
    const dropped = (clientId: string, cause: DropCause, count: number): void => {
      metrics.counter('broker_dropped_total', 'Messages that a subscriber will not get.', { cause }).value += count;
      this.#dropped += count;
      const fields = { client_id: shorten(clientId), cause, count };
      warnings.warn(`${cause} ${fields.client_id}`, fields, 'dropped messages for a subscriber');
    };
    const publish = (will: Will): Pending =>
      this.#publishWill(will)?.catch((error: unknown) => {
        if (error instanceof NoRoomError) error.drop();
        warnings.warn(
          'will',
          { client_id: shorten(will.client), cause: describeError(error) },
          'a will was not sent to all',
        );
      });
    const flushLater = (): void => this.writeBehind.request();
    this.#config = config;
    this.#bus = bus;
    this.#access = access;
    this.budget = new SendBudget(() => Math.max(config().max_send_buffer, config().max_client_buffer));
    this.retained = new RetainedMessages(store, () => config().max_retained_size, flushLater);
    for (const topic of this.retained.discarded) {
      warnings.warn('discarded', { topic: shorten(topic) }, 'removed a retained message whose topic is invalid');
    }
    this.wills = new Wills(store, { publish, flushLater, hasSession: (id) => this.sessions.get(id) !== undefined });
    this.systemTopics = new SystemTopics({
      statistics: () => this.#statistics(),
      intervalMs: () => config().sys_interval,
      hasAudience: (topic) => {
        const { taps, targets, groups } = this.audiences.of(topic);
        return taps.length + targets.length + groups.length > 0;
      },
      deliver: (message) => this.#deliverQuietly(message),
    });
    const { audiences, retained, budget, pace } = this;
    const context: SessionContext = {
      ...{ audiences, retained, budget, pace, access, dropped },
      records: new SessionRecords(store),
      memory: this.#memory,
      withheldPool: {
        waitingBytes: 0,
        entries: 0,
        limit: () => config().max_receive_buffer,
        storeWritable: () => store.writable,
      },
      limits: config,
      hurry: () => store.hurry(),
      reassign: (share, publication) => {
        const group = audiences.group(share);
        if (group) this.#fanOut.toOneOf(group, publication)?.catch(ignore);
      },
    };
    this.sessions = new ClientSessions(context, (clientId) => {
      this.wills.sessionEnded(clientId);
      this.queues?.sessionEnded(clientId);
    });
    this.#published = metrics.counter('broker_published_total', 'Messages published to the broker.');
    this.sent = metrics.counter('broker_sent_total', 'Messages sent to MQTT subscribers.');
    this.#fanOut = new FanOut(budget, this.sent);
    metrics.gauge('broker_sessions', 'Persistent sessions.', () => this.sessions.storedCount);
    metrics.gauge('broker_retained_messages', 'Retained messages.', () => this.retained.count);
    metrics.gauge('broker_retained_bytes', 'Size of the retained messages.', () => this.retained.bytes);
  }

  /** Pending until every route, persistent subscriber and retained copy is safe. One that fails stops no other. */
  publish(message: Message, properties: Buffer, audience: Audience, origin: ClientSession | undefined): Pending {
    this.#published.value++;
    // Each route counts for itself.
    if (audience.taps.length === 0) countGarbage(message.payload.length);
    let pending = message.retained ? this.#retain(message, properties) : undefined;
    if (audience.targets.length > 0 || audience.groups.length > 0) {
      pending = both(pending, this.#fanOut.toAll(new Publication(message, properties), audience, origin));
    }
    // A route may publish in turn, and must not be charged for this message's subscribers.
    const brake = this.takeBrake();
    const bus = this.#bus;
    bus.beginDelivery();
    bus.announce(message);
    let routed: Pending;
    for (const tap of audience.taps) routed = both(routed, tap.deliver(message));
    routed = bus.endDelivery(routed);
    if (origin && pending && routed && pending !== routed) pending = pending.catch(asNoRoom);
    const streamBrake = bus.takeBrake();
    this.#fanOut.brake = brake ?? streamBrake;
    return both(pending, routed);
  }

  /** Pending if a subscriber of the last publish asks a heavy publisher to wait. */
  takeBrake(): Pending {
    const brake = this.#fanOut.brake;
    this.#fanOut.brake = undefined;
    return brake;
  }

  /** Throws a Refusal unless sessions, subscriptions and wills have room to grow by this much. */
  checkSessionMemory(growth: number): void {
    const limit = this.#config().max_session_memory;
    if (growth <= 0 || this.#memory.bytes + this.wills.bytes + growth <= limit) return;
    throw new Refusal(
      'quota',
      `sessions, subscriptions and wills would pass ${limit} bytes (broker.max_session_memory)`,
    );
  }

  /** To those who asked for its topic alone: it is neither counted, retained nor announced. */
  #deliverQuietly(message: Message): void {
    const audience = this.audiences.of(message.subject);
    void this.#fanOut.toAll(new Publication(message, NO_PROPERTIES), audience, undefined);
    for (const tap of audience.taps) tap.deliver(message)?.catch(ignore);
    void this.takeBrake();
  }

  #statistics(): BrokerStatistics {
    const { retained, sessions, traffic } = this;
    const all = [...sessions.values()];
    const sum = (of: (session: ClientSession) => number): number =>
      all.reduce((total, session) => total + of(session), 0);
    return {
      connected: sessions.clients.connected,
      mostConnected: sessions.clients.most,
      connections: sessions.clients.admitted,
      sessions: all.length,
      subscriptions: sum(({ subscriptions }) => subscriptions.size),
      retained: retained.count,
      storedMessages: retained.count + sum(({ backlog }) => backlog.count),
      storedBytes: retained.bytes + sum(({ backlog }) => backlog.bytes),
      dropped: this.#dropped,
      received: { ...traffic.received, publishes: this.#published.value },
      sent: { ...traffic.sent, publishes: this.sent.value },
    };
  }

  /** A will reaches the store no later than its device's "online", and leaves it no sooner than its own "offline" is there. */
  async #flush(): Promise<void> {
    const removeSentWills = this.wills.saveAll();
    await this.retained.flush();
    removeSentWills();
  }

  #publishWill({ client, user, topic, payload, properties, qos, retain, expirySeconds }: Will): Pending {
    if (!this.#access.loginOf(user, client).mayPublish(topic)) return undefined;
    try {
      const { values, forwarded } = new PublishProperties(Buffer.from(properties, 'base64'));
      values.messageExpiryInterval = expirySeconds;
      const message = fromMqtt({ topic, payload: Buffer.from(payload, 'base64'), qos, retain, properties: values });
      if (topic.startsWith(QUEUE_PREFIX)) return this.queues?.publish(undefined, message);
      return this.publish(message, forwarded, this.audiences.of(topic), this.sessions.get(client));
    } catch (error) {
      return Promise.reject(error);
    }
  }

  #retain(message: Message, properties: Buffer): Pending {
    try {
      return this.retained.set(message, properties);
    } catch (error) {
      return Promise.reject(error);
    }
  }
}
