import { Message } from '../core/message.ts';
import { VERSION } from '../core/version.ts';
import { matchesTopic } from '../match/topic.ts';
import { NO_PROPERTIES } from '../protocol/mqtt/properties.ts';
import { SYSTEM_PREFIX } from './logins/login.ts';
import { Delivery } from './state/delivery.ts';
import { Publication } from './state/publication.ts';
import type { Subscription } from './state/subscription.ts';

const ROOT = `${SYSTEM_PREFIX}broker/`;
const LOAD_MINUTES = [1, 5, 15];

export interface TrafficTotals {
  readonly packets: number;
  readonly bytes: number;
  readonly publishes: number;
}

export interface BrokerStatistics {
  readonly connected: number;
  readonly mostConnected: number;
  readonly sessions: number;
  /** Logins since the start. */
  readonly connections: number;
  readonly subscriptions: number;
  readonly retained: number;
  /** Retained, and waiting for subscribers. */
  readonly storedMessages: number;
  readonly storedBytes: number;
  readonly dropped: number;
  readonly received: TrafficTotals;
  readonly sent: TrafficTotals;
}

export interface SystemTopicsContext {
  statistics(): BrokerStatistics;
  intervalMs(): number;
  hasAudience(topic: string): boolean;
  deliver(message: Message): void;
}

function messageOf(topic: string, value: string): Message {
  return new Message({ subject: topic, payload: Buffer.from(value), qos: 0, retained: true });
}

/** Mosquitto's `$SYS/broker/…` statistics, under its names. They are worked out only while somebody listens. */
export class SystemTopics {
  readonly #context: SystemTopicsContext;
  readonly #startedAt = performance.now();
  /** As last published. */
  #values = new Map<string, string>();
  /** Moving averages a minute, and the totals that they were last updated with. */
  readonly #loads = new Map<string, { total: number; average: number }>();
  #loadsAt = this.#startedAt;
  #timer: NodeJS.Timeout | undefined;
  #running = false;

  constructor(context: SystemTopicsContext) {
    this.#context = context;
  }

  /** Call it whenever the config has changed. */
  start(): void {
    this.stop();
    this.#running = true;
    this.wake();
  }

  stop(): void {
    this.#running = false;
    clearTimeout(this.#timer);
    this.#timer = undefined;
  }

  /** Somebody may have begun to listen. */
  wake(): void {
    if (this.#running) this.#timer ??= setTimeout(() => this.#publishChanges(), this.#context.intervalMs()).unref();
  }

  /** Gives a new subscription the present values, as if they were retained. */
  sendCurrent({ filter, session, identifiers }: Subscription): void {
    if (!filter.startsWith(SYSTEM_PREFIX)) return;
    const current = this.#read();
    for (const [topic, value] of current) {
      if (!matchesTopic(filter, topic) || !session.login.maySubscribe(topic)) continue;
      // The next round then sends it unless everyone has this very value.
      this.#values.set(topic, (this.#values.get(topic) ?? value) === value ? value : '');
      const publication = new Publication(messageOf(topic, value), NO_PROPERTIES);
      void session.backlog.add(new Delivery(publication, 0, true, identifiers));
    }
  }

  #publishChanges(): void {
    const previous = this.#values;
    this.#timer = undefined;
    this.#updateLoads(this.#context.statistics());
    this.#values = new Map([...this.#read()].filter(([topic]) => this.#context.hasAudience(topic)));
    for (const [topic, value] of this.#values)
      if (previous.get(topic) !== value) this.#context.deliver(messageOf(topic, value));
    if (this.#values.size > 0) this.wake();
  }

  #updateLoads({ received, sent, dropped, connections }: BrokerStatistics): void {
    const now = performance.now();
    const minutes = (now - this.#loadsAt) / 60_000;
    const totals = {
      'messages/received': received.packets,
      'messages/sent': sent.packets,
      'publish/received': received.publishes,
      'publish/sent': sent.publishes,
      'publish/dropped': dropped,
      'bytes/received': received.bytes,
      'bytes/sent': sent.bytes,
      connections,
    };
    this.#loadsAt = now;
    for (const [name, total] of Object.entries(totals)) {
      for (const span of LOAD_MINUTES) {
        const topic = `load/${name}/${span}min`;
        const last = this.#loads.get(topic) ?? { total: 0, average: 0 };
        const rate = (total - last.total) / minutes;
        this.#loads.set(topic, { total, average: rate + Math.exp(-minutes / span) * (last.average - rate) });
      }
    }
  }

  #read(): Map<string, string> {
    const statistics = this.#context.statistics();
    const { connected, sessions, storedMessages, received, sent } = statistics;
    if (performance.now() - this.#loadsAt > this.#context.intervalMs() || this.#loads.size === 0)
      this.#updateLoads(statistics);
    const values = {
      version: `edgebridge version ${VERSION}`,
      uptime: `${Math.floor((performance.now() - this.#startedAt) / 1000)} seconds`,
      'clients/total': sessions,
      'clients/connected': connected,
      'clients/active': connected,
      'clients/disconnected': sessions - connected,
      'clients/inactive': sessions - connected,
      'clients/maximum': statistics.mostConnected,
      'subscriptions/count': statistics.subscriptions,
      'retained messages/count': statistics.retained,
      'messages/stored': storedMessages,
      'store/messages/count': storedMessages,
      'store/messages/bytes': statistics.storedBytes,
      'messages/received': received.packets,
      'messages/sent': sent.packets,
      'publish/messages/received': received.publishes,
      'publish/messages/sent': sent.publishes,
      'publish/messages/dropped': statistics.dropped,
      'bytes/received': received.bytes,
      'bytes/sent': sent.bytes,
      'heap/current': process.memoryUsage.rss(),
      ...Object.fromEntries([...this.#loads].map(([topic, { average }]) => [topic, average.toFixed(2)])),
    };
    return new Map(Object.entries(values).map(([name, value]) => [ROOT + name, String(value)]));
  }
}
