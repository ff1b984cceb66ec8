import type { Pending, Sender } from '../../core/contracts.ts';
import { RejectedError } from '../../core/errors.ts';
import type { Link } from '../../core/link.ts';
import type { Message } from '../../core/message.ts';
import type { Counter } from '../../core/metrics.ts';
import type { PartContext } from '../connector.ts';
import type { MqttSenderConfig, PublishOptions } from './config.ts';
import type { MqttSession } from './session.ts';
import { publishProblem } from './topics.ts';

export class MqttSender implements Sender {
  readonly #options: PublishOptions;
  readonly #session: MqttSession;
  readonly #link: Link;
  readonly #looped: Counter;
  #unwatch: (() => void) | undefined;

  constructor({ options }: MqttSenderConfig, { session, link, metrics }: PartContext<MqttSession>) {
    this.#options = options.sender;
    this.#session = session;
    this.#link = link;
    this.#looped = metrics.counter('mqtt_loops_total', 'Messages not published because they had come round again.');
  }

  get window(): number {
    return Math.min(this.#options.max_in_flight, this.#session.publisher.pace.window);
  }

  start(): void {
    this.#session.sends = true;
    this.#session.usesQos2 ||= this.#options.qos === 2 || this.#options.qos === 'source';
    this.#unwatch = this.#session.link.watch(() => this.#followSession());
    this.#followSession();
  }

  send(message: Message, address: string, routeId: string): Pending {
    const { publisher, trail } = this.#session;
    const topic = address || this.#options.default_topic || message.subject;
    const problem = publishProblem(topic);
    if (problem) throw new RejectedError('INVALID_TOPIC', problem);
    const marks = trail.wouldReturn(message, topic) ? undefined : trail.extend(message, routeId);
    if (marks !== undefined) return publisher.publish({ message, topic, marks, options: this.#options });
    this.#looped.value++;
    return undefined;
  }

  async stop(): Promise<void> {
    this.#unwatch?.();
  }

  #followSession(): void {
    const { state, cause } = this.#session.link;
    if (state === 'up') this.#link.up();
    else if (state === 'down') this.#link.down(cause);
  }
}
