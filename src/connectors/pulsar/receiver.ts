import type { Inlet, Receiver } from '../../core/contracts.ts';
import { Link } from '../../core/link.ts';
import { settledOrAborted } from '../../core/waiting.ts';
import type { PartContext } from '../connector.ts';
import type { Feed } from '../feed.ts';
import { Prefetch } from '../prefetch.ts';
import { type Attempt, Redialer } from '../redialer.ts';
import type { ReceiverConfig } from '../spec.ts';
import { type ConsumerFrame, clippedFrame, fromFrame } from './frames.ts';
import { loadServer, openSocket, PulsarSocket, type SocketEvents, timing } from './socket.ts';
import type { PulsarReceiverOptions, TopicOptions } from './spec.ts';
import { type PulsarTopic, parseTopic } from './topic.ts';

const MAX_RECEIVER_QUEUE_SIZE = 1000;

/** One WebSocket for each topic, so that a topic that fails leaves the others running. */
export class PulsarReceiver implements Receiver {
  readonly #config: ReceiverConfig<PulsarReceiverOptions, TopicOptions>;
  readonly #context: PartContext;
  #subscriptions: Redialer<Feed<string>>[] = [];
  #stopped = false;

  constructor(config: ReceiverConfig<PulsarReceiverOptions, TopicOptions>, context: PartContext) {
    this.#config = config;
    this.#context = context;
  }

  start(inlet: Inlet): void {
    const { link, log } = this.#context;
    const { options, topics } = this.#config;
    this.#subscriptions = topics.map((entry) => {
      const topicLink = new Link(log.child({}, { level: 'silent' }));
      topicLink.watch(() => this.#subscriptions.every(({ current }) => current) && link.up());
      const prefetch = new Prefetch(inlet, options.receiver_queue_size, MAX_RECEIVER_QUEUE_SIZE, topics.length);
      return new Redialer(topicLink, { ...timing(options), ready: () => prefetch.ready() }, (attempt) => {
        attempt.onEnd((cause) => this.#stopped || link.down(`${entry.topic}: ${cause.message}`));
        return this.#subscribe(entry, prefetch, attempt);
      });
    });
    for (const subscription of this.#subscriptions) subscription.start();
  }

  async stop(deadline: AbortSignal): Promise<void> {
    this.#stopped = true;
    await Promise.all(
      this.#subscriptions.map(async (subscription) => {
        subscription.stopRedialing();
        subscription.current?.close();
        await settledOrAborted(subscription.current?.idle(), deadline);
        await subscription.stop(deadline);
      }),
    );
  }

  async #subscribe(entry: TopicOptions, prefetch: Prefetch, attempt: Attempt): Promise<Feed<string>> {
    const { options } = this.#config;
    const server = await loadServer(options, this.#context.configDir);
    const topic = parseTopic(entry.topic) as PulsarTopic;
    const type = entry.subscription_type ?? options.subscription_type;
    const name = encodeURIComponent(entry.subscription_name ?? options.subscription_name);
    const { count, feed } = prefetch.open<string>(attempt, {
      accept: (messageId) => socket.send(JSON.stringify({ messageId })),
      refuse: (messageId) => socket.send(JSON.stringify({ type: 'negativeAcknowledge', messageId })),
    });
    const query = new URLSearchParams({
      subscriptionType: type === 'KeyShared' ? 'Key_Shared' : type,
      receiverQueueSize: String(count),
      negativeAckRedeliveryDelay: String(Math.ceil(options.nack_redelivery_delay)),
    });
    const limit = options.max_payload_bytes;
    const take = (frame: ConsumerFrame, clipped = false): void => {
      const message = fromFrame(frame, topic);
      if (clipped || message.payload.length > limit) feed.pushOversized(frame.messageId, message, limit);
      else feed.push(frame.messageId, message);
    };
    const events: SocketEvents = {
      frame: (frame) => take(frame as ConsumerFrame),
      clipped(start) {
        const frame = clippedFrame(start);
        if (frame) take(frame, true);
        return frame !== undefined;
      },
      lost: attempt.fail,
    };
    const socket = new PulsarSocket(server, `/ws/v2/consumer/${topic.path}/${name}?${query}`, events, limit);
    await openSocket(socket, attempt);
    return feed;
  }
}
