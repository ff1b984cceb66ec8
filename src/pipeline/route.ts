import type { Pending } from '../core/contracts.ts';
import { OperatorError, type RejectedError } from '../core/errors.ts';
import type { Message } from '../core/message.ts';
import type { Counter } from '../core/metrics.ts';
import { both } from '../core/waiting.ts';
import { selects } from '../match/topic-selection.ts';
import type { DeadLetter } from '../store/dead-letters.ts';
import type { Cap } from '../store/log-cap.ts';
import { compileAddress } from './address.ts';
import type { MessageBus } from './bus.ts';
import type { Destination } from './destination.ts';
import { type Binding, type RouteConfig, rulesOf, type Target } from './model.ts';
import { type Cause, type GiveUpServices, giveUp, type Origin, type Outgoing } from './outgoing.ts';
import { compileResolver, type Resolution } from './resolver.ts';
import { STEP_FAILED, type StepChain } from './steps/chain.ts';
import type { StoreBackpressure } from './store-backpressure.ts';

/** How long a sender that is down may hold up a receiver that other senders depend on. */
const SHARED_PATIENCE_MS = 1000;
/** How long a warning that no outbox can take waits in memory for its sender, and how many may. */
const WARNING_PATIENCE_MS = 86_400_000;
const MAX_HELD_WARNINGS = 10_000;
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
  readonly overrides: Binding['overrides'];
  /** Whether messages go through the sender's outbox. */
  readonly stored: boolean;
  readonly cap: Cap;
  readonly remote: boolean;
  /** A message that the outbox refuses is sent from memory. */
  readonly urgent?: true;
}

export interface RouteContext extends GiveUpServices {
  readonly bus: MessageBus;
  readonly defaultOutboxBytes: number;
  readonly steps?: StepChain | undefined;
  destination(senderId: string): Destination;
}

/** One route of one config: it runs its steps, chooses senders and hands each its message. */
export class Route {
  readonly config: RouteConfig;
  /** The destinations of all of its bindings. */
  readonly destinations = new Set<Destination>();
  readonly #context: RouteContext;
  readonly #steps: StepChain | undefined;
  readonly #resolve: (message: Message) => Resolution<Branch>;
  readonly #branches: ReadonlyMap<string, Branch[]>;
  readonly #taken: Counter;
  readonly #ruleMatches: Counter[];
  #remotePatience: number;

  constructor(config: RouteConfig, context: RouteContext) {
    this.config = config;
    this.#context = context;
    this.#remotePatience = this.patience;
    this.#steps = context.steps;
    if (this.#steps) this.#steps.output = this;
    const branches = new Map(
      config.bindings.map((binding) => [binding.id, binding.targets.map((target) => this.#branch(binding, target))]),
    );
    this.#branches = branches;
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

  /**
   * Takes a message, whatever its subject. Never throws. With backpressure, a full store delays its own part of the
   * delivery rather than failing it.
   */
  inject(message: Message, backpressure?: StoreBackpressure): Pending {
    this.#taken.value++;
    return this.#steps ? this.#steps.deliver(message, backpressure) : this.forward(message, backpressure);
  }

  /** For a message that must get out even when the store is what has failed. */
  warn(bindingIds: readonly string[], message: Message): Pending {
    this.#taken.value++;
    let pending: Pending;
    for (const target of bindingIds.flatMap((id) => this.#branches.get(id) ?? []))
      pending = both(pending, this.#dispatch(message, { ...target, urgent: true }));
    return pending;
  }

  /** One attempt, which leaves nothing in an outbox or among the dead letters. */
  async tryOut(bindingId: string, message: Message): Promise<void> {
    for (const { destination, address, overrides } of this.#branches.get(bindingId) ?? [])
      await destination.retrying.sender?.send(message.with({ ...overrides }), address(message), this.config.id);
  }

  /** Takes up a dead letter that reached no sender, where it failed. Throws or rejects if it fails there again. */
  redrive(letter: DeadLetter): Pending {
    const { message, error_code } = letter;
    if (error_code === STEP_FAILED && this.#steps) return this.#steps.redrive(letter);
    if (error_code !== NO_MATCH.code) return this.inject(message);
    if (!this.takes(message)) throw new OperatorError('still no rule matches it');
    return this.forward(message, undefined);
  }

  /** For a message that has been through the steps. */
  forward(message: Message, backpressure: StoreBackpressure | undefined): Pending {
    if (message.deletes) this.#remember(message);
    const { targets, rules } = this.#resolve(message);
    for (const rule of rules) (this.#ruleMatches[rule] as Counter).value++;
    if (targets.length === 0) return this.reject(message, NO_MATCH, backpressure);
    let pending: Pending;
    for (const target of targets) {
      const sent = target.destination.retrying.sender?.republishes
        ? this.#context.bus.afterCause(() => this.#send(message, target, backpressure))
        : this.#send(message, target, backpressure);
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

  selects(subject: string): boolean {
    const { topics } = this.config;
    return !topics || selects(topics, subject);
  }

  takes(message: Message): boolean {
    return this.#resolve(message).targets.length > 0;
  }

  /** Puts a retained message into the snapshots of its streams. */
  recall(message: Message): void {
    if (!this.selects(message.subject)) return;
    if (this.#steps) this.#steps.recall(message, (output) => this.#remember(output));
    else this.#remember(message);
  }

  /** A deletion goes to every stream: rules on the payload may have chosen any. */
  #remember(message: Message): void {
    const destinations = message.deletes
      ? this.destinations
      : this.#resolve(message).targets.map(({ destination }) => destination);
    for (const { retrying } of destinations) retrying.sender?.remember?.(message);
  }

  #send(message: Message, target: Branch, backpressure: StoreBackpressure | undefined): Pending {
    return backpressure
      ? backpressure.run(target.destination, () => this.#dispatch(message, target))
      : this.#dispatch(message, target);
  }

  #dispatch(routed: Message, branch: Branch): Pending {
    const { destination, origin, address, overrides, stored, cap, remote, urgent } = branch;
    const message = overrides ? routed.with(overrides) : routed;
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
    if (stored && urgent) {
      return destination.enqueue(outgoing, cap)?.catch((error: unknown) => {
        if (destination.retrying.held >= MAX_HELD_WARNINGS) throw error;
        return destination.retrying.deliver(outgoing, WARNING_PATIENCE_MS);
      });
    }
    return stored
      ? destination.enqueue(outgoing, cap)
      : destination.deliver(outgoing, remote ? this.#remotePatience : policy.send_retry_budget, cap);
  }

  #branch(binding: Binding, { sender_id, kind, through_outbox: stored, cap }: Target): Branch {
    const destination = this.#context.destination(sender_id);
    this.destinations.add(destination);
    return {
      destination,
      origin: { route_id: this.config.id, binding_id: binding.id, source_id: this.config.receiver_id },
      address: kind === 'stream' ? () => binding.address : compileAddress(binding.address, binding.filters),
      overrides: binding.overrides,
      stored,
      cap: destination.outbox.adopt(cap, this.#context.defaultOutboxBytes),
      remote: kind === 'remote',
    };
  }
}
