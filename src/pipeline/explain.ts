import type { Config, ResolvedReceiver, RouteConfig } from '../config/config.ts';
import { describeError } from '../core/errors.ts';
import { stringifyJson } from '../core/json.ts';
import type { Message } from '../core/message.ts';
import { type Condition, compileCondition, compileField } from '../match/conditions.ts';
import { matchesTopic } from '../match/topic.ts';
import { compileAddress } from './address.ts';
import { compileResolver } from './resolver.ts';
import { sendersByBinding, usesOutbox } from './route.ts';

const MAX_QUOTED = 80;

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
export function explain(config: Config, message: Message): RouteExplanation[] {
  const bindings = sendersByBinding(config);
  return config.routes.map((route) => {
    const names = { route_id: route.id, receiver_id: route.receiver_id };
    const missed = whyNotReceived(
      config.receivers.find(({ id }) => id === route.receiver_id),
      message,
    );
    if (missed) return { ...names, received: false, reason: missed, rules: [], deliveries: [] };

    const { targets, rules } = compileResolver(route, (id) => [id])(message);
    const deliveries = targets.flatMap((binding_id) => {
      const { binding, senders = [] } = bindings.get(binding_id) ?? {};
      return senders.map((sender): DeliveryExplanation => {
        const delivery = {
          binding_id,
          sender_id: sender.id,
          transport: sender.transport,
          through_outbox: usesOutbox(route, sender),
        };
        if (sender.kind === 'stream')
          return { ...delivery, address: (sender.options as { path?: string } | undefined)?.path ?? '' };
        try {
          return { ...delivery, address: compileAddress(binding?.address ?? '')(message) };
        } catch (error) {
          return { ...delivery, address: '', problem: describeError(error) };
        }
      });
    });
    return {
      ...names,
      received: true,
      reason: whyChosen(route, message, targets, rules),
      rules: explainRules(route, message, rules),
      deliveries,
    };
  });
}

function quote(value: unknown): string {
  const text = stringifyJson(value) ?? '';
  return text.length > MAX_QUOTED ? `${text.slice(0, MAX_QUOTED)}…` : text;
}

function whyNotReceived(receiver: ResolvedReceiver | undefined, { subject }: Message): string | undefined {
  if (receiver?.transport !== 'mqtt' && receiver?.transport !== 'broker') return undefined;
  const filters = (receiver.topics as { topic: string }[]).map(({ topic }) => topic);
  const subscribed = filters.some((filter) => matchesTopic(filter.replace(/^\$share\/[^/]+\//, ''), subject));
  return subscribed ? undefined : `receiver ${receiver.id} subscribes only to ${filters.join(', ')}`;
}

function whyChosen(
  { resolver, policy, bindings }: RouteConfig,
  message: Message,
  targets: readonly string[],
  rules: readonly number[],
): string {
  if (rules.length > 0) return `rule ${rules.map((index) => index + 1).join(' and ')} matches`;
  if (resolver?.type !== 'rules' && resolver?.type !== 'header_map') {
    return targets.length === bindings.length
      ? 'every message goes to every binding'
      : 'every message goes to the first binding';
  }
  let reason = 'no rule matches';
  if (resolver.type === 'header_map') {
    const value = message.header(resolver.header_key ?? '');
    reason = `the header ${resolver.header_key} is ${value === undefined ? 'absent' : quote(value)}`;
    if (value !== undefined && Object.hasOwn(resolver.header_map ?? {}, String(value))) return reason;
  }
  if (targets.length > 0) return `${reason}, so it goes to the default binding`;
  return `${reason} and there is no default binding, so it is ${policy.on_permanent_failure === 'dlq' ? 'dead-lettered' : 'dropped'}`;
}

function explainRules({ resolver }: RouteConfig, message: Message, chosen: readonly number[]): RuleExplanation[] {
  return (resolver?.type === 'rules' ? (resolver.rules ?? []) : []).map(({ binding_id, match }, index) => {
    const failed = match.find((condition) => !compileCondition(condition)(message));
    const passed = chosen.includes(index) ? 'matches' : 'matches, but an earlier rule comes first';
    return {
      rule: index + 1,
      binding_id,
      chosen: chosen.includes(index),
      reason: failed ? whyFailed(failed, message) : passed,
    };
  });
}

function whyFailed({ field, operator, value }: Condition, message: Message): string {
  const actual = compileField(field)(message);
  const absence = field.startsWith('$') && message.json() === undefined ? 'the payload is not JSON' : 'it is absent';
  return `needs ${field} ${operator}${value === undefined ? '' : ` ${quote(value)}`}, but ${actual === undefined ? absence : `it is ${quote(actual)}`}`;
}
