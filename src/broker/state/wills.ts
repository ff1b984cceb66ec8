import type { Pending } from '../../core/contracts.ts';
import { ignore } from '../../core/waiting.ts';
import type { MqttProperties } from '../../protocol/mqtt/message.ts';
import type { Store, Table } from '../../store/store.ts';

const LONGEST_TIMER_MS = 2 ** 31 - 1;

/** As it is stored. */
export interface Will {
  readonly client: string;
  readonly user: string | undefined;
  readonly topic: string;
  /** This and the MQTT 5 property bytes are in base64. */
  readonly payload: string;
  readonly properties: string;
  readonly qos: 0 | 1 | 2;
  readonly retain: boolean;
  readonly expirySeconds: MqttProperties['messageExpiryInterval'];
  readonly delaySeconds: number;
}

export interface WillContext {
  publish(will: Will): Pending;
  /** Asks for a call to `saveAll`. */
  flushLater(): void;
  hasSession(client: string): boolean;
}

export function willBytes(will: Will | undefined): number {
  return will ? 300 + will.topic.length + will.payload.length + will.properties.length : 0;
}

/**
 * Every will, from its client's CONNECT until it is sent or withdrawn. They are written behind, so a device that
 * reconnects or only naps costs the flash nothing. Those that a crash leaves in the store are sent at the next start.
 */
export class Wills {
  bytes = 0;
  readonly #table: Table<Will>;
  readonly #context: WillContext;
  readonly #byClient = new Map<string, Will>();
  readonly #delayed = new Map<string, NodeJS.Timeout>();
  readonly #unsaved = new Set<string>();
  /** Rows of wills that have been sent. */
  readonly #sent = new Map<string, Will>();
  /** Clients that may have a row. */
  readonly #rows = new Set<string>();

  constructor(store: Store, context: WillContext) {
    this.#table = store.table('broker-wills');
    this.#context = context;
    for (const will of this.#table.values()) {
      this.#hold(will.client, will);
      this.#rows.add(will.client);
    }
  }

  get(client: string): Will | undefined {
    return this.#byClient.get(client);
  }

  values(): Will[] {
    return [...this.#byClient.values()];
  }

  /** Replaces the client's will, even one that waits out its delay. */
  set(will: Will): void {
    this.#hold(will.client, will);
    this.#sent.delete(will.client);
    this.#unsaved.add(will.client);
    this.#context.flushLater();
  }

  /** At once, or a crash would send it. */
  withdraw(client: string): void {
    this.#hold(client, undefined);
    this.#removeRow(client);
  }

  /** The client's connection is gone. A will waits no longer than its session does (MQTT 5, 3.1.2.5). */
  due(client: string): void {
    const delay = (this.get(client)?.delaySeconds ?? 0) * 1000;
    if (delay === 0 || !this.#context.hasSession(client)) this.#send(client);
    else this.#delayed.set(client, setTimeout(() => this.#send(client), Math.min(delay, LONGEST_TIMER_MS)).unref());
  }

  sessionEnded(client: string): void {
    if (this.#delayed.has(client)) this.#send(client);
  }

  /** Pending if the store did not have this client's will yet. */
  save(client: string): Pending {
    const will = this.get(client);
    if (!this.#unsaved.delete(client) || !will) return undefined;
    if (this.#rows.has(client) && JSON.stringify(this.#table.get(client)) === JSON.stringify(will)) return undefined;
    this.#rows.add(client);
    return this.#table.put(client, will).catch(() => {
      if (this.get(client) === will) this.#unsaved.add(client);
      this.#context.flushLater();
    });
  }

  /** Call it before the retained messages are written. Call what it returns once they are. */
  saveAll(): () => void {
    for (const client of [...this.#unsaved]) void this.save(client);
    const sent = [...this.#sent];
    return () => {
      for (const [client, will] of sent) if (this.#sent.get(client) === will) this.#removeRow(client);
    };
  }

  /** Delayed wills stay in the store, and wait again after the start. */
  stop(): void {
    for (const timer of this.#delayed.values()) clearTimeout(timer);
    this.#delayed.clear();
  }

  #send(client: string): void {
    const will = this.get(client);
    if (!will) return;
    this.#hold(client, undefined);
    const done = (): void => {
      if (this.#byClient.has(client) || !this.#rows.has(client)) return;
      this.#sent.set(client, will);
      this.#context.flushLater();
    };
    const sending = this.#context.publish(will);
    if (sending) void sending.catch(ignore).then(done);
    else done();
  }

  #hold(client: string, will: Will | undefined): void {
    clearTimeout(this.#delayed.get(client));
    this.#delayed.delete(client);
    this.#unsaved.delete(client);
    this.bytes += willBytes(will) - willBytes(this.get(client));
    if (will) this.#byClient.set(client, will);
    else this.#byClient.delete(client);
  }

  #removeRow(client: string): void {
    this.#sent.delete(client);
    if (this.#rows.delete(client)) void this.#table.remove(client);
  }
}
