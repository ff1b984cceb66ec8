import { setImmediate as nextTurn, setTimeout as sleep } from 'node:timers/promises';
import type { SubscribePacket } from 'aedes';
import type { QoS } from '../../core/message.ts';
import { Refusal } from '../../core/refusal.ts';
import { reasonCodeOf } from '../../protocol/mqtt/reason-codes.ts';
import { QUEUE_PREFIX } from '../queue-hook.ts';
import { DELIVERY_BYTES } from '../state/delivery.ts';
import { parseFilter, Subscription, type SubscriptionOptions } from '../state/subscription.ts';
import type { Client } from './client.ts';

/** One SUBSCRIBE may hold thousands of filters, each with a search of the retained messages. */
const SLICE_MS = 10;
const ROOM_POLL_MS = 50;
const ROOM_POLLS = 200;
const LARGEST_IDENTIFIER = 268_435_455;

/** The SUBACK code of one filter, and what the session holds for it if it was accepted. */
export interface Grant {
  readonly code: number;
  readonly options: SubscriptionOptions | undefined;
}

/** Has the queues deliver to this client. Throws if they will not. */
export function joinQueue(client: Client, { options, filter, group }: Subscription): void {
  client
    .queues()
    .subscribe(client, { filter: options.topic, topic: filter, group, userProperties: options.userProperties ?? {} });
}

function lastValues(properties: Record<string, string | string[]> = {}): Record<string, string> {
  return Object.fromEntries(Object.entries(properties).map(([name, value]) => [name, String([value].flat().at(-1))]));
}

function optionsOf(asked: SubscriptionOptions, { properties }: SubscribePacket): SubscriptionOptions {
  const { topic, qos, nl, rap, rh } = asked;
  const subscriptionIdentifier = properties?.subscriptionIdentifier;
  if (
    subscriptionIdentifier !== undefined &&
    !(subscriptionIdentifier >= 1 && subscriptionIdentifier <= LARGEST_IDENTIFIER)
  ) {
    throw new Refusal('invalid_request', 'the subscription identifier is out of range');
  }
  const options = { topic, qos, nl, rap, rh, subscriptionIdentifier };
  if (!topic.includes(QUEUE_PREFIX) || !parseFilter(topic).filter.startsWith(QUEUE_PREFIX)) return options;
  if (qos === 0) throw new Refusal('invalid_request', `${topic}: a queue needs a QoS 1 subscription`);
  return { ...options, qos: 1 as QoS, userProperties: lastValues(properties?.userProperties) };
}

/** The subscription stands, as in Mosquitto, and brings only the topics that the login may read. */
function reportLimits({ login, pass }: Client, filter: string): void {
  const reach = login.reach(filter);
  if (reach === 'all') return;
  const outcome =
    reach === 'some' ? 'gets only the topics that it may read' : 'gets nothing, since it may not read that';
  pass.refuse(new Refusal('subscription_limited', `it subscribed to ${filter} and ${outcome}`));
}

/** The subscription and its retained messages start in one step, so that no live message comes between them. */
function subscribe(client: Client, options: SubscriptionOptions): void {
  const { session, login, broker } = client;
  const { topic, rh = 0 } = options;
  const subscription = new Subscription(session, options);
  const held = session.subscriptions.get(topic);
  const limit = broker.config().max_subscriptions;
  if (subscription.isQueue && !login.maySubscribe(subscription.filter))
    throw new Refusal('not_authorized', `it may not subscribe to ${topic}`);
  if (!held && session.subscriptions.size >= limit) {
    throw new Refusal('quota', `${topic}: it has ${limit} subscriptions (broker.max_subscriptions)`);
  }
  broker.exchange.checkSessionMemory(subscription.bytes - (held?.bytes ?? 0));
  if (session.persistent && !session.holds(subscription) && !broker.storeWritable()) {
    throw new Refusal('store_full', `${topic}: the store cannot keep a persistent session's subscription`);
  }
  if (subscription.isQueue) joinQueue(client, subscription);
  else reportLimits(client, subscription.filter);
  session.subscribe(subscription);
  const wantsRetained = rh === 0 || (rh === 1 && !held);
  if (wantsRetained && !subscription.isQueue && subscription.group === undefined)
    broker.exchange.sendRetained(subscription);
}

/** Many clients that each ask for a great many retained messages take turns, rather than push each other out. */
function mustWait({ broker: { exchange } }: Client, { topic }: SubscriptionOptions): boolean {
  const { budget, retained } = exchange;
  if (budget.fits(retained.count * DELIVERY_BYTES)) return false;
  const bytes = retained.matching(topic).length * DELIVERY_BYTES;
  return bytes > budget.fairShare && !budget.fits(bytes);
}

/** Judges each filter of a SUBSCRIBE, and adds those that pass to the session in memory. */
export async function grantAll(client: Client, packet: SubscribePacket): Promise<Grant[]> {
  const grants: Grant[] = [];
  let sliceEnd = performance.now() + SLICE_MS;
  for (const asked of packet.subscriptions) {
    if (performance.now() > sliceEnd) {
      await nextTurn();
      sliceEnd = performance.now() + SLICE_MS;
    }
    // One that has queued messages itself would wait on itself, since nothing leaves before the SUBACK.
    for (let polls = grants.length > 0 ? ROOM_POLLS : 0; polls < ROOM_POLLS && mustWait(client, asked); polls++)
      await sleep(ROOM_POLL_MS);
    if (client.wire.closing) break;
    try {
      const options = optionsOf(asked, packet);
      subscribe(client, options);
      grants.push({ code: options.qos, options });
    } catch (error) {
      grants.push({ code: reasonCodeOf(client.pass.refuse(error)), options: undefined });
    }
  }
  return grants;
}
