import { describeError } from '../core/errors.ts';
import type { Message } from '../core/message.ts';
import { compileCondition } from '../match/conditions.ts';
import { quote, whyUnmet } from '../match/describe.ts';
import { matchesTopic } from '../match/topic.ts';
import { whyNotSelected } from '../match/topic-selection.ts';
import { compileAddress } from './address.ts';
import { type RouteConfig, type Routing, rulesOf, type Source } from './model.ts';
import { compileResolver } from './resolver.ts';

export interface RuleExplanation {
  /** Counted from 1. */
  rule: number;
  binding_id: string;
  chosen: boolean;
  reason: string;
}

export interface DeliveryExplanation {
  binding_id: string;
  sender_id: string;
  transport: string;
  /** The filled-in address, or a stream's path. */
  address: string;
  through_outbox: boolean;
  /** Why the message would be rejected here. */
  problem?: string;
}

export interface RouteExplanation {
  route_id: string;
  receiver_id: string;
  /** Whether the route's receiver would get the message at all. */
  received: boolean;
  reason: string;
  rules: RuleExplanation[];
  deliveries: DeliveryExplanation[];
}

/** Where each route would send a message, and why. It sends nothing and needs no running gateway. */
export function explain({ sources, routes }: Routing, message: Message): RouteExplanation[] {
  return routes.map((route) => {
    const names = { route_id: route.id, receiver_id: route.receiver_id };
    const missed =
      whyNotReceived(
        sources.find(({ id }) => id === route.receiver_id),
        message,
      ) ??
      (route.topics && whyNotSelected(route.topics, message.subject));
    if (missed) return { ...names, received: false, reason: missed, rules: [], deliveries: [] };

    const bindings = new Map(route.bindings.map((binding) => [binding.id, [binding]]));
    const { targets: chosen, rules } = compileResolver(route.choice, (id) => bindings.get(id) ?? [])(message);
    const deliveries = chosen.flatMap(({ id, address, filters, targets }) =>
      targets.map(({ sender_id, transport, through_outbox, kind, path = '' }): DeliveryExplanation => {
        const delivery = { binding_id: id, sender_id, transport, through_outbox };
        if (kind === 'stream') return { ...delivery, address: path };
        try {
          return { ...delivery, address: compileAddress(address, filters)(message) };
        } catch (error) {
          return { ...delivery, address: '', problem: describeError(error) };
        }
      }),
    );
    return {
      ...names,
      received: true,
      reason: whyChosen(route, message, chosen.length, rules),
      rules: explainRules(route, message, rules),
      deliveries,
    };
  });
}

function whyNotReceived(source: Source | undefined, { subject }: Message): string | undefined {
  if (!source?.filters) return undefined;
  const subscribed = source.filters.some((filter) => matchesTopic(filter.replace(/^\$share\/[^/]+\//, ''), subject));
  return subscribed ? undefined : `receiver ${source.id} subscribes only to ${source.filters.join(', ')}`;
}

function whyChosen(
  { choice, policy, bindings }: RouteConfig,
  message: Message,
  chosen: number,
  rules: readonly number[],
): string {
  if (rules.length > 0) return `rule ${rules.map((index) => index + 1).join(' and ')} matches`;
  if (choice.type === 'fixed') {
    return chosen === bindings.length
      ? 'every message goes to every binding'
      : 'every message goes to the first binding';
  }
  let reason = 'no rule matches';
  if (choice.type === 'header') {
    const value = message.header(choice.header);
    reason = `the header ${choice.header} is ${value === undefined ? 'absent' : quote(value)}`;
    if (value !== undefined && Object.hasOwn(choice.by_value, String(value))) return reason;
  }
  if (chosen > 0) return `${reason}, so it goes to the default binding`;
  return `${reason} and there is no default binding, so it is ${policy.on_permanent_failure === 'dlq' ? 'dead-lettered' : 'dropped'}`;
}

function explainRules(route: RouteConfig, message: Message, chosen: readonly number[]): RuleExplanation[] {
  return rulesOf(route).map(({ binding_id, match }, index) => {
    const failed = match.find((condition) => !compileCondition(condition)(message));
    const passed = chosen.includes(index) ? 'matches' : 'matches, but an earlier rule comes first';
    return {
      rule: index + 1,
      binding_id,
      chosen: chosen.includes(index),
      reason: failed ? whyUnmet(failed, message) : passed,
    };
  });
}
