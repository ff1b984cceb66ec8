import type { BindingConfig, Config, ResolvedSender, RouteConfig } from '../config/config.ts';
import type { Pending } from '../core/contracts.ts';
import type { RejectedError } from '../core/errors.ts';
import type { Message } from '../core/message.ts';
import type { Counter, Metrics } from '../core/metrics.ts';
import { both } from '../core/waiting.ts';
import type { DeadLetters } from '../store/dead-letters.ts';
import type { Cap } from '../store/log-cap.ts';
import { compileAddress } from './address.ts';
import type { Destination } from './destination.ts';
import { type Cause, giveUp, type Origin, type Outgoing } from './outgoing.ts';
import { compileResolver, type Resolution } from './resolver.ts';
import type { StoreBackpressure } from './store-backpressure.ts';

/** How long a sender that is down may hold up a receiver that other senders depend on. */
const SHARED_PATIENCE_MS = 1000;
const NO_MATCH: Cause = {
  category: 'rejected',
  code: 'NO_BINDING_MATCH',
  reason: 'nothing matched, and the route has no default_binding',
};

interface Target {
  readonly destination: Destination;
  readonly origin: Origin;
  readonly address: (message: Message) => string;
  /** Whether messages go through the sender's outbox. */
  readonly stored: boolean;
  readonly cap: Cap;
  readonly remote: boolean;
}

export interface RouteContext {
  readonly config: Config;
  readonly deadLetters: DeadLetters;
  readonly metrics: Metrics;
  destination(senderId: string): Destination;
}

export type Bindings = ReadonlyMap<string, { binding: BindingConfig; senders: ResolvedSender[] }>;

/** The senders behind each binding: one, or several where a transport splits a sender. */
export function sendersByBinding({ bindings, senders }: Config): Bindings {
  const declared = new Map<string, ResolvedSender[]>();
  for (const sender of senders) declared.set(sender.declared_id, [...(declared.get(sender.declared_id) ?? []), sender]);
  return new Map(bindings.map((binding) => [binding.id, { binding, senders: declared.get(binding.sender_id) ?? [] }]));
}

export function usesOutbox({ delivery_mode, policy }: RouteConfig, { kind }: ResolvedSender): boolean {
  if (kind === 'stream') return false;
  if (delivery_mode) return delivery_mode === 'shared_outbox';
  return policy.ack_after ? policy.ack_after === 'outbox_persist' : kind === 'remote';
}

/** One route of one config: it chooses senders and hands each its message. */
export class Route {
  readonly config: RouteConfig;
  /** The destinations of all of its bindings. */
  readonly destinations = new Set<Destination>();
  /** Those that it reaches through their outbox. */
  readonly outboxes = new Set<Destination>();
  streamsOnly = true;
  readonly #context: RouteContext;
  readonly #resolve: (message: Message) => Resolution<Target>;
  readonly #taken: Counter;
  readonly #ruleMatches: Counter[];
  #remotePatience: number;

  constructor(config: RouteConfig, bindings: Bindings, context: RouteContext) {
    this.config = config;
    this.#context = context;
    this.#remotePatience = this.patience;
    const targets = new Map(
      config.bindings.map((id) => {
        const { binding, senders = [] } = bindings.get(id) ?? {};
        return [id, senders.map((sender) => this.#target(binding as BindingConfig, sender))];
      }),
    );
    this.#resolve = compileResolver(config, (id) => targets.get(id) ?? []);
    this.#taken = context.metrics.counter('route_messages_total', 'Messages that a route has taken.');
    this.#ruleMatches = (config.resolver?.type === 'rules' ? (config.resolver.rules ?? []) : []).map(
      ({ binding_id }, index) =>
        context.metrics.counter('rule_matches_total', 'Messages that a rule has matched.', {
          rule: String(index + 1),
          binding: binding_id,
        }),
    );
  }

  get patience(): number {
    return this.config.policy.send_retry_budget;
  }

  /** Other senders depend on this route's receiver, so a remote one that is down must not hold its messages for long. */
  share(): void {
    this.#remotePatience = Math.min(this.patience, SHARED_PATIENCE_MS);
  }

  /** Never throws. With backpressure, a full store delays its own part of the delivery rather than failing it. */
  deliver(message: Message, backpressure: StoreBackpressure | undefined): Pending {
    this.#taken.value++;
    if (message.deletes) this.recall(message);
    const { targets, rules } = this.#resolve(message);
    for (const rule of rules) (this.#ruleMatches[rule] as Counter).value++;
    if (targets.length === 0) return this.reject(message, NO_MATCH, backpressure);
    let pending: Pending;
    for (const target of targets) {
      const sent = backpressure
        ? backpressure.run(target.destination, () => this.#dispatch(message, target))
        : this.#dispatch(message, target);
      pending = both(pending, sent);
    }
    return pending;
  }

  reject(message: Message, cause: Cause, backpressure: StoreBackpressure | undefined): Pending {
    const { id, receiver_id, policy } = this.config;
    const outgoing: Outgoing = {
      message,
      address: '',
      origin: { route_id: id, binding_id: '', source_id: receiver_id },
      policy,
    };
    const store = (): Pending => giveUp(this.#context, outgoing, cause);
    return backpressure ? backpressure.run(this.#context.deadLetters, store) : store();
  }

  takes(message: Message): boolean {
    return this.#resolve(message).targets.length > 0;
  }

  /** Puts a message into the snapshots of its streams. A deletion goes to all: rules on the payload may have chosen any. */
  recall(message: Message): void {
    const destinations = message.deletes
      ? this.destinations
      : this.#resolve(message).targets.map(({ destination }) => destination);
    for (const { retrying } of destinations) retrying.sender?.remember?.(message);
  }

  #dispatch(message: Message, { destination, origin, address, stored, cap, remote }: Target): Pending {
    const { policy } = this.config;
    let outgoing: Outgoing;
    try {
      outgoing = { message, address: address(message), origin, policy };
    } catch (error) {
      const { code, message: reason } = error as RejectedError;
      return giveUp(
        this.#context,
        { message, address: '', origin, policy },
        { category: 'rejected', code, reason },
        destination.retrying.senderId,
      );
    }
    return stored
      ? destination.enqueue(outgoing, cap)
      : destination.deliver(outgoing, remote ? this.#remotePatience : policy.send_retry_budget, cap);
  }

  #target(binding: BindingConfig, sender: ResolvedSender): Target {
    const { max_bytes, on_full } = this.#context.config.stores.outbox.options;
    const destination = this.#context.destination(sender.id);
    const cap: Cap = {
      max_bytes: sender.outbox?.max_bytes ?? max_bytes,
      on_full: sender.outbox?.on_full ?? on_full,
      max_count: this.config.policy.max_outbox_depth,
    };
    const stored = usesOutbox(this.config, sender);
    this.streamsOnly &&= sender.kind === 'stream';
    this.destinations.add(destination);
    if (stored) this.outboxes.add(destination);
    return {
      destination,
      origin: { route_id: this.config.id, binding_id: binding.id, source_id: this.config.receiver_id },
      address: sender.kind === 'stream' ? () => binding.address : compileAddress(binding.address),
      stored,
      cap,
      remote: sender.kind === 'remote',
    };
  }
}
