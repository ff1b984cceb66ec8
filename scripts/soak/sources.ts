import type { IClientOptions } from 'mqtt';
import rhea from 'rhea';
import { type Deferred, deferred } from '../../src/core/waiting.ts';
import { connectMqtt, withAmqp10, withAmqp091 } from './clients.ts';
import type { Ledger } from './ledger.ts';
import type { Site } from './site.ts';
import { ALARM_BASE } from './webhooks.ts';

const MAX_OUTSTANDING = 200;
/** A source waits while a destination is this far behind, so that a slow machine gets less traffic and can still finish. */
const MAX_BACKLOG_SECONDS = 15;
const LARGE_BYTES = 64 << 10;

/** Resolves once the payload is acknowledged. */
type Send = (payload: string) => Promise<unknown>;

const NOT_CONNECTED: Send = () => Promise.reject(new Error('not connected'));

function byMqtt(port: number, topic: string, qos: 1 | 2 = 1, options?: IClientOptions): Send {
  const client = connectMqtt(port, options);
  return (payload) => (client.connected ? client.publishAsync(topic, payload, { qos }) : NOT_CONNECTED(payload));
}

/**
 * Each reading raises an alert and ends it, with values that tell its number. Subjects are used again until the
 * connection ends: history, the console and the broker keep something for each, which would look like a leak.
 */
function byAlarm(port: number): Send {
  const client = connectMqtt(port);
  let calmSubjects: string[] = [];
  client.on('close', () => {
    calmSubjects = [];
  });
  return async (payload) => {
    if (!client.connected) return NOT_CONNECTED(payload);
    const reading = JSON.parse(payload);
    const calm = calmSubjects;
    const subject = calm.shift() ?? `alarm/${reading.n}`;
    for (const level of [ALARM_BASE + reading.n, -ALARM_BASE - reading.n])
      await client.publishAsync(subject, JSON.stringify({ ...reading, level }), { qos: 1 });
    calm.push(subject);
  };
}

function byHttp(url: string): Send {
  return async (body) => {
    const response = await fetch(url, { method: 'POST', body });
    const text = await response.text();
    if (!response.ok) throw new Error(text);
  };
}

function byAmqp091(port: number): Send {
  let send = NOT_CONNECTED;
  withAmqp091(port, (channel) => {
    send = (payload) =>
      new Promise((resolve, reject) =>
        channel.sendToQueue('$queue/jobs', Buffer.from(payload), {}, (error) =>
          error ? reject(error) : resolve(true),
        ),
      );
  });
  return (payload) => send(payload);
}

function byAmqp10(port: number): Send {
  let send = NOT_CONNECTED;
  withAmqp10(port, (connection, closed) => {
    const unsettled = new Map<rhea.Delivery | undefined, Deferred>();
    const link = connection.open_sender('$queue/jobs');
    link.on('accepted', ({ delivery }) => unsettled.get(delivery)?.resolve());
    link.on('settled', ({ delivery }) => {
      unsettled.get(delivery)?.reject(new Error('not accepted'));
      unsettled.delete(delivery);
    });
    send = (payload) => {
      if (!link.sendable()) return NOT_CONNECTED(payload);
      const answer = deferred();
      unsettled.set(link.send({ body: rhea.message.data_section(Buffer.from(payload)) }), answer);
      return answer.promise;
    };
    closed.then(() => {
      send = NOT_CONNECTED;
      for (const { reject } of unsettled.values()) reject(new Error('closed'));
    });
  });
  return (payload) => send(payload);
}

/** Sends numbered readings at a steady rate, and enters those that are acknowledged in the ledger. */
class Source {
  paused = false;
  readonly #name: string;
  readonly #send: Send;
  readonly #ledger: Ledger;
  #next = 0;
  #outstanding = 0;

  constructor(name: string, send: Send, ledger: Ledger, perSecond: number, window = MAX_OUTSTANDING) {
    this.#name = name;
    this.#send = send;
    this.#ledger = ledger;
    setInterval(() => {
      if (this.paused || this.#outstanding >= window) return;
      if (ledger.backlog(name) < MAX_BACKLOG_SECONDS * perSecond) this.#sendOne(this.#next % 50 === 0 ? 8000 : 100);
    }, 1000 / perSecond);
  }

  /** Sends a megabyte at once. False if any of it is refused. */
  async burst(): Promise<boolean> {
    return (await Promise.all(Array.from({ length: 16 }, () => this.#sendOne(LARGE_BYTES)))).every(Boolean);
  }

  async #sendOne(padding: number): Promise<boolean> {
    const reading = { source: this.#name, n: this.#next++ };
    const sentAt = performance.now();
    this.#outstanding++;
    try {
      await this.#send(JSON.stringify({ ...reading, pad: 'x'.repeat(padding) }));
      this.#ledger.acknowledge(reading, sentAt);
      return true;
    } catch {
      return false;
    } finally {
      this.#outstanding--;
    }
  }
}

export type Sources = ReturnType<typeof startSources>;

export function startSources({ gateway, upstream, ports }: Site, ledger: Ledger) {
  const source = (name: string, send: Send, perSecond: number, window?: number): Source =>
    new Source(name, send, ledger, perSecond, window);
  return {
    device: source('device', byMqtt(ports.mqtt, 'device/new'), 100),
    legacy: source(
      'legacy',
      byMqtt(ports.mqtt, 'device/old', 2, { protocolVersion: 4, clientId: 'old', clean: false }),
      20,
    ),
    feed: source('feed', byMqtt(upstream.port, 'feed/readings'), 100),
    // One at a time, since requests on several connections have no order.
    post: source('post', byHttp(`${gateway.url}/in?subject=post/readings`), 100, 1),
    job: source('job', byMqtt(ports.mqtt, '$queue/jobs'), 40),
    job091: source('job091', byAmqp091(ports.amqp091), 40),
    job10: source('job10', byAmqp10(ports.amqp10), 40),
    // The imitation of SQS takes little more.
    relay: source('relay', byMqtt(ports.mqtt, 'relay/readings'), 10),
    flood: source('flood', byMqtt(ports.mqtt, 'flood/readings'), 2),
    meter: source('meter', byMqtt(ports.mqtt, 'meter/readings'), 10),
    alarm: source('alarm', byAlarm(ports.mqtt), 2),
    bulk: source('bulk', byMqtt(ports.mqtt, 'bulk/readings'), 2),
  };
}
