import type { Pending, Sender } from '../../core/contracts.ts';
import { OutageError, RejectedError } from '../../core/errors.ts';
import type { Link } from '../../core/link.ts';
import type { Message } from '../../core/message.ts';
import type { Counter } from '../../core/metrics.ts';
import type { PartContext } from '../connector.ts';
import type { MqttPublishOptions, MqttSenderConfig } from './config.ts';
import { Echoes } from './echoes.ts';
import type { MqttSession } from './session.ts';
import { publishProblem } from './topics.ts';
import { TRAIL_HEADER } from './trail.ts';

const NOT_A_GATEWAY = '`batch` has no effect, since the broker is not an edgebridge gateway that speaks MQTT 5';

/** Such a message can do without a mark: if it ever comes back, it gets one then, and the loop ends a turn later. */
function isFirstHop(message: Message): boolean {
  return (message.sequence === 0 || message.namedHere) && message.headers[TRAIL_HEADER] === undefined;
}

export class MqttSender implements Sender {
  readonly #options: MqttPublishOptions;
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
    const { max_in_flight } = this.#options;
    return this.gatherFor ? max_in_flight : Math.min(max_in_flight, this.#session.publisher.window);
  }

  get gatherFor(): number | undefined {
    return this.#session.publisher.toGateway ? this.#options.batch : undefined;
  }

  start(): void {
    this.#session.sends = true;
    this.#session.usesQos2 ||= this.#options.qos === 2 || this.#options.qos === 'source';
    this.#unwatch = this.#session.link.watch(() => this.#followSession());
    this.#followSession();
  }

  send(message: Message, address: string, routeId: string): Pending {
    const { publisher, batcher, trail, broker, sideChannel } = this.#session;
    if (sideChannel.holding) throw new OutageError('waiting until the pushed config has reached the centre');
    const topic = address || this.#options.default_topic || message.subject;
    const problem = publishProblem(topic);
    if (problem) throw new RejectedError('INVALID_TOPIC', problem);
    const marks = trail.wouldReturn(message, topic) ? undefined : trail.extend(message, routeId);
    if (marks === undefined) {
      this.#looped.value++;
      return undefined;
    }
    const options = this.#options;
    const sparing = options.metadata !== 'full' || this.gatherFor !== undefined;
    const unmarked = sparing && isFirstHop(message) && !Echoes.wouldHear(broker, topic);
    const publication = { message, topic, marks: unmarked ? undefined : marks, options };
    return this.gatherFor ? batcher.publish(publication) : publisher.publish(publication);
  }

  async stop(): Promise<void> {
    this.#unwatch?.();
  }

  #followSession(): void {
    const { state, cause } = this.#session.link;
    this.#link.advice = state === 'up' && this.#options.batch && !this.gatherFor ? NOT_A_GATEWAY : undefined;
    if (state === 'up') this.#link.up();
    else if (state === 'down') this.#link.down(cause);
  }
}
