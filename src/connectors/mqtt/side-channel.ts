import type { SideChannel, SideListener } from '../../core/side-channel.ts';
import { ignore } from '../../core/waiting.ts';
import { FAILURE } from '../../protocol/mqtt/packet-types.ts';
import type { IncomingPublish, MqttConnection } from './connection.ts';
import { reasonText } from './control-client.ts';
import { ownPublication } from './publication.ts';
import type { MqttPublisher } from './publisher.ts';
import type { UplinkSubscriptions } from './subscriptions.ts';

const RETAINING = { retain: true, timeout: 30_000, throttle_retry_after: 500 } as const;

export class MqttSideChannel implements SideChannel {
  refusal: string | undefined;
  /** The listener has not let the routes use this connection yet. */
  holding = false;
  readonly #publisher: MqttPublisher;
  readonly #subscriptions: UplinkSubscriptions;
  #listener: SideListener | undefined;
  /** They outlast the listener, since messages for it may be on their way. */
  #topics: string[] = [];
  #connection: MqttConnection | undefined;

  constructor(publisher: MqttPublisher, subscriptions: UplinkSubscriptions) {
    this.#publisher = publisher;
    this.#subscriptions = subscriptions;
  }

  get used(): boolean {
    return this.#topics.length > 0;
  }

  listen(listener: SideListener | undefined): void {
    this.#listener = listener;
    if (!listener) return;
    this.#topics = [...listener.topics];
    if (this.#connection?.open) void this.#subscribe(this.#connection);
  }

  async retain(topic: string, payload: Buffer, qos: 0 | 1): Promise<void> {
    await this.#publisher.publish(ownPublication(topic, payload, { ...RETAINING, qos }));
  }

  /** Pending while the listener holds the routes back. */
  attach(connection: MqttConnection): Promise<void> | undefined {
    this.#connection = connection;
    this.refusal = undefined;
    if (this.#listener) void this.#subscribe(connection);
    const released = this.#listener?.connected();
    this.holding = released !== undefined;
    if (!released) return undefined;
    return Promise.race([released, connection.closed]).then(() => {
      this.holding = false;
    });
  }

  /** Whether the routes have no use for the packet. */
  takes({ topic, payload, qos }: IncomingPublish): boolean {
    if (!this.#topics.includes(topic)) return false;
    this.#listener?.received(topic, payload);
    return qos === 0 && !this.#subscriptions.wants(topic);
  }

  /** A persistent session would otherwise keep the subscriptions under a config that has no listener. */
  async unsubscribe(): Promise<void> {
    const connection = this.#connection;
    if (!connection?.open || !this.used) return;
    await this.#subscriptions
      .askInTurn(connection, (reply) => connection.client.unsubscribe(this.#topics, reply))
      .catch(ignore);
  }

  async #subscribe(connection: MqttConnection): Promise<void> {
    const topics = this.#topics;
    try {
      const codes = await this.#subscriptions.askInTurn(connection, (reply) =>
        connection.client.subscribe(topics, { qos: 0 }, (error, _, packet) => reply(error, packet)),
      );
      const refused = codes.findIndex((code) => code >= FAILURE);
      this.refusal =
        refused < 0
          ? undefined
          : `the broker refused the subscription to ${topics[refused]} (${reasonText(codes[refused] as number)})`;
    } catch (error) {
      connection.drop(error as Error);
    }
  }
}
