import { setImmediate as nextTurn } from 'node:timers/promises';
import { Refusal } from '../../core/refusal.ts';
import { ignore } from '../../core/waiting.ts';
import { FAILURE } from '../../protocol/mqtt/packet-types.ts';
import { reasonCodeOf } from '../../protocol/mqtt/reason-codes.ts';
import {
  type RequestedFilter,
  type SubscribeRequest,
  subackFrame,
  type UnsubscribeRequest,
  unsubackFrame,
} from '../../protocol/mqtt/requests.ts';
import { QUEUE_PREFIX } from '../queue-hook.ts';
import { parseFilter, Subscription, type SubscriptionOptions } from '../state/subscription.ts';
import type { ConnectedClient } from './client.ts';

/** One SUBSCRIBE may hold thousands of filters, each with a search of the retained messages. */
const SLICE_MS = 10;
const NO_SUBSCRIPTION_EXISTED = 0x11;
const BRIDGE_OPTIONS = { nl: true, rap: true, rh: 0 };

/** Has the queues deliver to this client. Throws if they will not. */
export function joinQueue(client: ConnectedClient, { options, filter, group }: Subscription): void {
  client
    .queues()
    .subscribe(client, { filter: options.topic, topic: filter, group, userProperties: options.userProperties ?? {} });
}

function optionsOf(client: ConnectedClient, asked: RequestedFilter, request: SubscribeRequest): SubscriptionOptions {
  const { topic, qos } = asked;
  const { subscriptionIdentifier, userProperties = {} } = request;
  const { nl, rap, rh } = client.bridge ? BRIDGE_OPTIONS : asked;
  const options = { topic, qos, nl, rap, rh, subscriptionIdentifier };
  if (!topic.includes(QUEUE_PREFIX) || !parseFilter(topic).filter.startsWith(QUEUE_PREFIX)) return options;
  if (qos === 0) throw new Refusal('invalid_request', `${topic}: a queue needs a QoS 1 subscription`);
  return { ...options, qos: 1, userProperties };
}

/** The subscription stands, as in Mosquitto, and brings only the topics that the login may read. */
function reportLimits({ login, pass }: ConnectedClient, filter: string): void {
  const reach = login.reach(filter);
  if (reach === 'all') return;
  const outcome =
    reach === 'some' ? 'gets only the topics that it may read' : 'gets nothing, since it may not read that';
  pass.refuse(new Refusal('subscription_limited', `it subscribed to ${filter} and ${outcome}`));
}

function checkRoom({ session, broker }: ConnectedClient, subscription: Subscription): void {
  const { topic } = subscription.options;
  const held = session.subscriptions.get(topic);
  const limit = broker.config().max_subscriptions;
  if (!held && session.subscriptions.size >= limit) {
    throw new Refusal('quota', `${topic}: it has ${limit} subscriptions (broker.max_subscriptions)`);
  }
  broker.exchange.checkSessionMemory(subscription.bytes - (held?.bytes ?? 0));
  if (session.persistent && !session.holds(subscription) && !broker.storeWritable()) {
    throw new Refusal('store_full', `${topic}: the store cannot keep a persistent session's subscription`);
  }
}

/** The subscription and its retained messages start in one step, so that no live message comes between them. */
function subscribe(client: ConnectedClient, options: SubscriptionOptions): void {
  const { session, login, broker } = client;
  const { topic, rh = 0 } = options;
  const subscription = new Subscription(session, options);
  const { filter, isQueue, group } = subscription;
  const wantsRetained = rh === 0 || (rh === 1 && !session.subscriptions.has(topic));
  if (isQueue && !login.maySubscribe(filter)) throw new Refusal('not_authorized', `it may not subscribe to ${topic}`);
  checkRoom(client, subscription);
  if (isQueue) joinQueue(client, subscription);
  else reportLimits(client, filter);
  const held = session.subscribe(subscription);
  if (!wantsRetained || isQueue || group !== undefined) return;
  broker.exchange.systemTopics.sendCurrent(held);
  session.replayRetained(held);
}

/** Judges each filter, and sends the SUBACK once a persistent session's new subscriptions are stored. */
export async function answerSubscribe(client: ConnectedClient, request: SubscribeRequest): Promise<void> {
  const { wire, session, pass, version } = client;
  const codes: number[] = [];
  let sliceEnd = performance.now() + SLICE_MS;
  for (const asked of request.filters) {
    if (codes.length > 0 && performance.now() > sliceEnd) {
      await nextTurn();
      if (wire.closing) return;
      sliceEnd = performance.now() + SLICE_MS;
    }
    try {
      const options = optionsOf(client, asked, request);
      subscribe(client, options);
      codes.push(options.qos);
    } catch (error) {
      codes.push(reasonCodeOf(pass.refuse(error)));
    }
  }
  try {
    if (session.persistent) await session.saveSubscriptions(request.filters.map(({ topic }) => topic));
  } catch (error) {
    const code = reasonCodeOf(pass.refuse(error));
    for (const [index, { topic }] of request.filters.entries()) {
      if ((codes[index] as number) >= FAILURE || session.subscriptions.has(topic)) continue;
      codes[index] = code;
      leaveQueue(client, topic);
    }
  }
  if (!wire.closing) wire.output.frame(subackFrame(request.packetId, codes, version), 0);
}

function leaveQueue(client: ConnectedClient, filter: string): void {
  if (filter.includes(QUEUE_PREFIX)) client.broker.exchange.queues?.unsubscribe(client, filter);
}

export async function answerUnsubscribe(client: ConnectedClient, request: UnsubscribeRequest): Promise<void> {
  const { wire, session, broker, version } = client;
  const removals = new Set<Promise<void>>();
  const codes = request.filters.map((filter) => {
    if (!session.subscriptions.has(filter)) return NO_SUBSCRIPTION_EXISTED;
    const removal = session.unsubscribe(filter);
    if (removal) removals.add(removal);
    leaveQueue(client, filter);
    return 0;
  });
  if (removals.size > 0) {
    broker.hurry();
    await Promise.all(removals).catch(ignore);
  }
  if (!wire.closing) wire.output.frame(unsubackFrame(request.packetId, codes, version), 0);
}
