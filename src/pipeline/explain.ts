import { describeError, OperatorError } from '../core/errors.ts';
import type { Message } from '../core/message.ts';
import { compileCondition } from '../match/conditions.ts';
import { quote, whyUnmet } from '../match/describe.ts';
import { matchesTopic, topicNameProblem } from '../match/topic.ts';
import { whyNotSelected } from '../match/topic-selection.ts';
import { compileAddress } from './address.ts';
import { type Binding, type RouteConfig, type RouteSource, type Routing, rulesOf } from './model.ts';
import { compileResolver } from './resolver.ts';
import { type StepExplanation, traceSteps } from './steps/trace.ts';

/** Routes that feed each other can multiply a message. */
const MAX_FOLLOWED = 100;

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
  /** A flow's destination as the file names it. */
  label?: string | undefined;
  transport: string;
  /** The filled-in address, or a stream's path. */
  address: string;
  through_outbox: boolean;
  /** Why the message would be rejected here. */
  problem?: string | undefined;
}

export interface RouteExplanation {
  route_id: string;
  receiver_id: string;
  flow?: RouteConfig['flow'];
  /** Set if the message came from another route, through the embedded broker or a queue. */
  after?: { route_id: string; subject: string } | undefined;
  /** Whether the route's receiver would get the message at all. */
  received: boolean;
  reason: string;
  steps?: StepExplanation[] | undefined;
  /** As they judge the first message that the steps make. */
  rules: RuleExplanation[];
  deliveries: DeliveryExplanation[];
}

interface Part {
  id: string;
  transport: string;
  options?: unknown;
}

export interface ExplainScope {
  receivers?: readonly Part[] | undefined;
  senders?: readonly Part[] | undefined;
  /** The receiver that the message comes to. Unset: it comes by MQTT, if any receiver takes that. */
  from?: string | undefined;
}

/** A message at a sender. */
interface Sent {
  message: Message;
  delivery: DeliveryExplanation;
}

interface Traced {
  explanation: RouteExplanation;
  sent: Sent[];
}

/**
 * Where each route would send a message, and why, and then the routes that would take it from those. It sends nothing
 * and needs no running gateway, only `loadSteps`. Throws OperatorError for a message that could not arrive.
 */
export function explain(routing: Routing, message: Message, setting: ExplainScope = {}): RouteExplanation[] {
  const sources = new Map(routing.sources.map((source) => [source.id, source]));
  const { from } = setting;
  if (from !== undefined && !sources.has(from))
    throw new OperatorError(`there is no receiver "${from}", only ${[...sources.keys()].join(', ')}`, { exitCode: 2 });
  const byMqtt = routing.sources.some(({ id, filters }) => filters && id === (from ?? id));
  const problem = byMqtt && topicNameProblem(message.subject);
  if (problem) throw new OperatorError(`no message can have this topic: ${problem}`, { exitCode: 2 });

  const whyElsewhere = (source: RouteSource | undefined): string | undefined => {
    if (!source) return 'only the gateway itself sends through it';
    if (from !== undefined) return source.id === from ? undefined : `the message comes to receiver ${from}`;
    return byMqtt && !source.filters ? `receiver ${source.id} takes no MQTT messages` : undefined;
  };
  const traced = routing.routes.map((route) => {
    const source = sources.get(route.receiver_id);
    return trace(route, message, whyElsewhere(source) ?? whyNotReceived(route, source, message));
  });

  const routeCount = traced.length;
  // The list grows as it is read.
  for (const { explanation, sent } of traced) {
    for (const one of sent) {
      const { message: next, receiverIds } = comingBack(one, explanation.route_id, setting);
      for (const route of routing.routes.filter(({ receiver_id }) => receiverIds.includes(receiver_id))) {
        if (next.via.includes(route.id) || whyNotReceived(route, sources.get(route.receiver_id), next)) continue;
        if (traced.length - routeCount === MAX_FOLLOWED) return traced.map((each) => each.explanation);
        const followed = trace(route, next, undefined);
        followed.explanation.after = { route_id: explanation.route_id, subject: next.subject };
        traced.push(followed);
      }
    }
  }
  return traced.map(({ explanation }) => explanation);
}

const queueName = (written: unknown): string => String(written).replace(/^\$queue\//, '');

/** What the embedded broker or a queue would hand back, and to which receivers. */
function comingBack(
  { message, delivery }: Sent,
  routeId: string,
  { receivers = [], senders = [] }: ExplainScope,
): { message: Message; receiverIds: string[] } {
  const { transport, address, sender_id, problem } = delivery;
  const optionsOf = (part: Part | undefined): { default_topic?: string; queue?: string } => part?.options ?? {};
  const { default_topic, queue } = optionsOf(senders.find(({ id }) => id === sender_id));
  const takes = (receiver: Part): boolean =>
    transport === 'broker' ||
    (transport === 'queue' && queueName(optionsOf(receiver).queue) === queueName(address || queue));
  const subject = (transport === 'broker' && (address || default_topic)) || message.subject;
  return {
    message: message.with({ subject, via: [...message.via, routeId] }),
    receiverIds: problem
      ? []
      : receivers.filter((one) => one.transport === transport && takes(one)).map(({ id }) => id),
  };
}

function whyNotReceived(
  { flow, topics }: RouteConfig,
  source: RouteSource | undefined,
  { subject }: Message,
): string | undefined {
  const { id, filters } = source ?? {};
  if (!filters || filters.some((filter) => matchesTopic(filter.replace(/^\$share\/[^/]+\//, ''), subject)))
    return whyNotSelected(topics, subject);
  return flow ? 'the topic does not match' : `receiver ${id} subscribes only to ${filters.join(', ')}`;
}

function trace(route: RouteConfig, message: Message, missed: string | undefined): Traced {
  const names = { route_id: route.id, receiver_id: route.receiver_id, flow: route.flow };
  if (missed)
    return { explanation: { ...names, received: false, reason: missed, rules: [], deliveries: [] }, sent: [] };

  const { steps, outputs } = traceSteps(route.steps ?? [], message);
  const bindings = new Map(route.bindings.map((binding) => [binding.id, [binding]]));
  const resolve = compileResolver(route.choice, (id) => bindings.get(id) ?? []);
  const sent = outputs.flatMap((output) => resolve(output).targets.flatMap((binding) => sendBy(binding, output)));
  const [first] = outputs;
  const { targets = [], rules = [] } = first ? resolve(first) : {};
  const explanation = {
    ...names,
    received: true,
    reason: first ? whyChosen(route, first, targets.length, rules) : whyStopped(route, steps.at(-1) as StepExplanation),
    steps: steps.length > 0 ? steps : undefined,
    rules: first ? explainRules(route, first, rules) : [],
    deliveries: sent.map(({ delivery }) => delivery),
  };
  return { explanation, sent };
}

function sendBy({ id, address, filters, label, overrides, targets }: Binding, routed: Message): Sent[] {
  const message = overrides ? routed.with(overrides) : routed;
  return targets.map(({ sender_id, transport, through_outbox, kind, path = '' }) => {
    const delivery: DeliveryExplanation = {
      binding_id: id,
      sender_id,
      label,
      transport,
      through_outbox,
      address: path,
    };
    try {
      if (kind !== 'stream') delivery.address = compileAddress(address, filters)(message);
    } catch (error) {
      delivery.problem = describeError(error);
    }
    return { message, delivery };
  });
}

const fate = ({ on_permanent_failure }: RouteConfig['policy']): string =>
  on_permanent_failure === 'dlq' ? 'dead-lettered' : 'dropped';

function whyStopped({ policy }: RouteConfig, { step, type, problem }: StepExplanation): string {
  return `step ${step} (${type}) ${problem ? `fails, so it is ${fate(policy)}` : 'passes nothing on'}`;
}

function whyChosen(
  { choice, policy, bindings, flow }: RouteConfig,
  message: Message,
  chosen: number,
  rules: readonly number[],
): string {
  if (rules.length > 0) return `rule ${rules.map((index) => index + 1).join(' and ')} matches`;
  if (flow) return 'it takes the message';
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
  return `${reason} and there is no default binding, so it is ${fate(policy)}`;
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
