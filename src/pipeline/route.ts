import type { Pending } from '../core/contracts.ts';
import type { RejectedError } from '../core/errors.ts';
import type { Message } from '../core/message.ts';
import type { Counter, Metrics } from '../core/metrics.ts';
import { both } from '../core/waiting.ts';
import type { DeadLetters } from '../store/dead-letters.ts';
import type { Cap } from '../store/log-cap.ts';
import { compileAddress } from './address.ts';
import type { Destination } from './destination.ts';
import { type Binding, type RouteConfig, rulesOf, type Target } from './model.ts';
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

/** A target with all that a message needs to get there. */
interface Branch {
  readonly destination: Destination;
  readonly origin: Origin;
  readonly address: (message: Message) => string;
  /** Whether messages go through the sender's outbox. */
  readonly stored: boolean;
  readonly cap: Cap;
  readonly remote: boolean;
}

export interface RouteContext {
  readonly deadLetters: DeadLetters;
  readonly metrics: Metrics;
  destination(senderId: string): Destination;
}

/** One route of one config: it chooses senders and hands each its message. */
export class Route {
  readonly config: RouteConfig;
  /** The destinations of all of its bindings. */
  readonly destinations = new Set<Destination>();
  /** Those that it reaches through their outbox. */
  readonly outboxes = new Set<Destination>();
  readonly #context: RouteContext;
  readonly #resolve: (message: Message) => Resolution<Branch>;
  readonly #taken: Counter;
  readonly #ruleMatches: Counter[];
  #remotePatience: number;

  constructor(config: RouteConfig, context: RouteContext) {
    this.config = config;
    this.#context = context;
    this.#remotePatience = this.patience;
    const branches = new Map(
      config.bindings.map((binding) => [binding.id, binding.targets.map((target) => this.#branch(binding, target))]),
    );
    this.#resolve = compileResolver(config.choice, (id) => branches.get(id) ?? []);
    this.#taken = context.metrics.counter('route_messages_total', 'Messages that a route has taken.');
    this.#ruleMatches = rulesOf(config).map(({ binding_id }, index) =>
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

  #dispatch(message: Message, { destination, origin, address, stored, cap, remote }: Branch): Pending {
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

  #branch(binding: Binding, { sender_id, kind, through_outbox: stored, cap }: Target): Branch {
    const destination = this.#context.destination(sender_id);
    this.destinations.add(destination);
    if (stored) this.outboxes.add(destination);
    return {
      destination,
      origin: { route_id: this.config.id, binding_id: binding.id, source_id: this.config.receiver_id },
      address: kind === 'stream' ? () => binding.address : compileAddress(binding.address),
      stored,
      cap,
      remote: kind === 'remote',
    };
  }
}
