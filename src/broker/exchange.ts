import type { Logger } from 'pino';
import type { Pending } from '../core/contracts.ts';
import type { Message, QoS } from '../core/message.ts';
import type { Counter, Metrics } from '../core/metrics.ts';
import { both, ignore } from '../core/waiting.ts';
import type { Store } from '../store/store.ts';
import { throttled } from '../system/log.ts';
import type { BrokerConfig } from './config.ts';
import type { QueueFrontEnd } from './queue-hook.ts';
import { shorten } from './refusal-log.ts';
import { type Audience, Audiences, type ShareGroup } from './state/audiences.ts';
import type { DropCause } from './state/backlog.ts';
import { Delivery } from './state/delivery.ts';
import { Publication } from './state/publication.ts';
import { RetainedMessages } from './state/retained.ts';
import type { Session } from './state/session.ts';
import { SessionRecords } from './state/session-records.ts';
import { Sessions } from './state/sessions.ts';
import type { Subscription, Target } from './state/subscription.ts';

/** A retained message is in memory anyway, so a subscriber that waits for it is charged only for its place in line. */
const RETAINED_DELIVERY_BYTES = 128;

export interface BrokerContext {
  readonly store: Store;
  readonly log: Logger;
  readonly metrics: Metrics;
}

function deliveryFor(publication: Publication, { qos, identifiers }: Target, retain: boolean): Delivery {
  return new Delivery(publication, Math.min(qos, publication.message.qos ?? 0) as QoS, retain, identifiers);
}

/** Where publishers meet subscribers. A message reaches all of them within one call, so none can overtake another. */
export class Exchange {
  readonly audiences = new Audiences();
  readonly retained: RetainedMessages;
  readonly sessions: Sessions;
  readonly sent: Counter;
  queues: QueueFrontEnd | undefined;
  observers: readonly ((message: Message) => void)[] = [];
  #brake: Pending;
  readonly #published: Counter;

  constructor({ store, log, metrics }: BrokerContext, config: () => BrokerConfig) {
    const warnings = throttled(log);
    const dropped = (session: Session, cause: DropCause, count: number): void => {
      metrics.counter('broker_dropped_total', 'Messages that a subscriber will not get.', { cause }).value += count;
      const fields = { client_id: shorten(session.id), cause, count };
      warnings.warn(`${cause} ${fields.client_id}`, fields, 'dropped messages for a subscriber');
    };
    this.retained = new RetainedMessages(store, () => config().max_retained_size);
    const records = new SessionRecords(store);
    const context = { audiences: this.audiences, records, limits: config, hurry: () => store.hurry(), dropped };
    this.sessions = new Sessions(context, (clientId) => this.queues?.sessionEnded(clientId));
    this.#published = metrics.counter('broker_published_total', 'Messages published to the broker.');
    this.sent = metrics.counter('broker_sent_total', 'Messages sent to MQTT subscribers.');
    metrics.gauge('broker_sessions', 'Persistent sessions.', () => this.sessions.storedCount);
    metrics.gauge('broker_retained_messages', 'Retained messages.', () => this.retained.count);
    metrics.gauge('broker_retained_bytes', 'Size of the retained messages.', () => this.retained.bytes);
  }

  /** Pending until every route, persistent subscriber and retained copy is safe. One that fails stops no other. */
  publish(message: Message, properties: Buffer, audience: Audience, origin: Session | undefined): Pending {
    this.#published.value++;
    let pending = message.retained ? this.#retain(message, properties) : undefined;
    if (audience.targets.length > 0 || audience.groups.length > 0) {
      pending = both(pending, this.#fanOut(new Publication(message, properties), audience, origin));
    }
    // A route may publish in turn, and must not be charged for this message's subscribers.
    const brake = this.takeBrake();
    for (const observer of this.observers) observer(message);
    for (const tap of audience.taps) pending = both(pending, tap.deliver(message));
    this.#brake = brake;
    return pending;
  }

  /** Pending if a subscriber of the last publish asks a heavy publisher to wait. */
  takeBrake(): Pending {
    const brake = this.#brake;
    this.#brake = undefined;
    return brake;
  }

  sendRetained(subscription: Subscription): void {
    for (const publication of this.retained.matching(subscription.filter)) {
      const delivery = deliveryFor(publication, subscription, true);
      delivery.weight = RETAINED_DELIVERY_BYTES;
      subscription.session.backlog.add(delivery)?.catch(ignore);
    }
  }

  #retain(message: Message, properties: Buffer): Pending {
    try {
      return this.retained.set(message, properties);
    } catch (error) {
      return Promise.reject(error);
    }
  }

  #fanOut(publication: Publication, { targets, groups }: Audience, origin: Session | undefined): Pending {
    const { retained } = publication.message;
    let pending: Pending;
    let last: Pending;
    for (const subscribed of targets) {
      const target = subscribed.session === origin ? subscribed.own : subscribed;
      const safe = target?.session.backlog.add(deliveryFor(publication, target, retained && target.keepsRetainFlag));
      this.#brake ??= subscribed.session.backlog.brake;
      // Absent subscribers all wait on one commit.
      if (!safe || safe === last) continue;
      pending = both(pending, safe);
      last = safe;
    }
    for (const group of groups) pending = both(pending, this.#share(publication, group));
    return pending;
  }

  #share(publication: Publication, group: ShareGroup): Pending {
    const member = group.next();
    if (!member) return undefined;
    const delivery = deliveryFor(publication, member, publication.message.retained && member.keepsRetainFlag);
    // MQTT 5 section 4.8.2 forbids giving a QoS 2 message to a second member.
    if (delivery.qos === 1) delivery.reassign = (again): void => void this.#share(again, group)?.catch(ignore);
    const safe = member.session.backlog.add(delivery);
    this.#brake ??= member.session.backlog.brake;
    return safe;
  }
}
