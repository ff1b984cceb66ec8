import type { QueueClient, QueueFrontEnd, QueueSubscription } from '../../broker/queue-hook.ts';
import type { Pending } from '../../core/contracts.ts';
import { RejectedError } from '../../core/errors.ts';
import type { Message } from '../../core/message.ts';
import { Refusal } from '../../core/refusal.ts';
import { ignore } from '../../core/waiting.ts';
import type { QueueCatalog } from '../catalog.ts';
import type { Group } from '../group.ts';
import { queueNameOf } from '../names.ts';
import { GroupSubscription, readOptions } from './subscription.ts';

const SETTLEMENT = /^(.*)\/\$(ack|nack|reject)$/s;

interface ClientSubscriptions {
  readonly byFilter: Map<string, GroupSubscription>;
  /** Also those that it has unsubscribed from while it held deliveries, which it may still settle. */
  readonly all: Set<GroupSubscription>;
}

function asRefusal(error: unknown, badName: 'bad_topic' | 'bad_filter'): unknown {
  if (!(error instanceof RejectedError)) return error;
  const cause = error.code === 'bad_name' ? badName : error.code === 'limit' ? 'quota' : 'invalid_request';
  return new Refusal(cause, error.message);
}

/** Queues for the embedded broker's clients. The broker has already checked their access. */
export class MqttFrontEnd implements QueueFrontEnd {
  readonly #catalog: QueueCatalog;
  readonly #clients = new Map<QueueClient, ClientSubscriptions>();

  constructor(catalog: QueueCatalog, sessions: { hasSession(clientId: string): boolean }) {
    this.#catalog = catalog;
    for (const queue of catalog.all()) {
      for (const group of queue.groups.values()) if (!sessions.hasSession(group.name)) this.#endIfOwn(group);
    }
  }

  publish(client: QueueClient | undefined, message: Message): Pending {
    const name = queueNameOf(message.subject);
    const [, queue, verb] = (name.includes('$') && SETTLEMENT.exec(name)) || [];
    if (queue !== undefined) return void this.#settle(client, queue, verb, message);
    try {
      return this.#catalog.queue(name).publish(message.retained ? message.with({ retained: false }) : message);
    } catch (error) {
      throw asRefusal(error, 'bad_topic');
    }
  }

  subscribe(client: QueueClient, request: QueueSubscription): void {
    const options = readOptions(request);
    const named = request.group ?? request.userProperties['consumer-group'];
    const own = this.#clients.get(client) ?? { byFilter: new Map(), all: new Set() };
    this.#clients.set(client, own);
    try {
      const lifetime = named !== undefined ? 'named' : client.persistent ? 'session' : 'connection';
      const group = this.#catalog.queue(queueNameOf(request.topic)).group(named ?? client.id, lifetime);
      const existing = own.byFilter.get(request.filter);
      if (existing?.group === group) {
        existing.options = options;
        group.wake();
        return;
      }
      const subscription = new GroupSubscription(client, request.filter, group, options);
      this.unsubscribe(client, request.filter);
      own.byFilter.set(request.filter, subscription);
      own.all.add(subscription);
    } catch (error) {
      throw asRefusal(error, 'bad_filter');
    }
  }

  unsubscribe(client: QueueClient, filter: string): void {
    const own = this.#clients.get(client);
    const ended = own?.byFilter.get(filter);
    if (!own || !ended) return;
    own.byFilter.delete(filter);
    ended.member.retire();
    this.#endIfOwn(ended.group);
    for (const subscription of own.all) {
      if (subscription.member.retired && subscription.member.held === 0) own.all.delete(subscription);
    }
  }

  ready(client: QueueClient): void {
    for (const { member } of this.#clients.get(client)?.all ?? []) member.wake();
  }

  disconnected(client: QueueClient): void {
    for (const { member, group } of this.#clients.get(client)?.all ?? []) {
      member.leave();
      if (group.lifetime === 'connection') this.#endIfOwn(group);
    }
    this.#clients.delete(client);
  }

  sessionEnded(clientId: string): void {
    for (const queue of this.#catalog.all()) {
      const group = queue.groups.get(clientId);
      if (group) this.#endIfOwn(group);
    }
  }

  /** Removes a group that was named only by its client's id. */
  #endIfOwn(group: Group): void {
    if (group.lifetime !== 'named' && group.members.length === 0) group.queue.removeGroup(group).catch(ignore);
  }

  #settle(client: QueueClient | undefined, queue: string, verb: string | undefined, { headers }: Message): void {
    const { 'message-id': id, 'group-id': groupName, reason = `the consumer published to $${verb}` } = headers;
    if (id === undefined || groupName === undefined) {
      throw new Refusal('invalid_request', `$${verb} needs the delivery's user properties "message-id" and "group-id"`);
    }
    for (const subscription of (client && this.#clients.get(client)?.all) ?? []) {
      const { group } = subscription;
      const lease = group.queue.name === queue && group.name === groupName ? subscription.claim(id) : undefined;
      if (!lease) continue;
      if (verb === 'ack') lease.ack();
      else if (verb === 'nack') lease.nack(reason);
      else lease.reject(reason);
      return;
    }
    throw new Refusal('invalid_request', 'this client holds no such delivery from a subscription with "ack: manual"');
  }
}
