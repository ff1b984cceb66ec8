import * as z from 'zod';
import { choice, duration, identifier } from '../../core/fields.ts';
import { conditionSchema } from '../../match/condition-schema.ts';
import { stepsSchema } from '../../pipeline/steps/schema.ts';
import { needless, refused } from './unused-keys.ts';

const MAX_RULES = 10_000;
const MAX_CONDITIONS = 100;

export const bindingSchema = z.strictObject({
  id: identifier(),
  sender_id: identifier().describe('The sender that this binding delivers to.'),
  address: z
    .string()
    .default('')
    .describe(
      'The topic or routing key. `{subject}`, `{#}`, `{+1}`, `{$.field}` and `{HEADER}` are filled in from the message. Streams ignore it.',
    ),
  session_id: identifier().optional().describe('Accepted, and needless here: every session that is used is managed.'),
  options: needless('GoBridge does not read it either'),
});

const ruleSchema = z.strictObject({
  binding_id: identifier().describe('Where a message that matches goes.'),
  match: z
    .array(conditionSchema)
    .max(MAX_CONDITIONS)
    .default([])
    .describe('Conditions that must all hold. None: every message.'),
});

const resolverSchema = z.strictObject({
  type: choice('rules', 'header_map', 'static', 'all').describe(
    '`rules`: the first rule that matches. `header_map`: by the value of a header. `static`: the first binding. `all`: every binding.',
  ),
  rules: z.array(ruleSchema).max(MAX_RULES).optional().describe('Tried in order.'),
  default_binding: identifier().optional().describe('Takes what no rule or header value does.'),
  header_key: z.string().optional().describe('The header that `header_map` looks at.'),
  header_map: z.record(z.string(), identifier()).optional().describe('Header values and their bindings.'),
});

const backoffSchema = z.strictObject({
  initial_interval: duration().prefault('1s').describe('The first wait before a retry.'),
  max_interval: duration().prefault('30s').describe('The longest wait.'),
  multiplier: z.number().min(1).default(2).describe('How the wait grows.'),
  jitter: z.number().min(0).max(1).default(0.2).describe('The wait is shortened at random by up to this share.'),
});

const outcome = (fallback: 'dlq' | 'drop', what: string) => choice('dlq', 'drop').prefault(fallback).describe(what);

/** What a flow's `policy` takes too. */
export const deliveryPolicySchema = z.strictObject({
  max_in_flight: z.int().min(1).max(65_535).default(1000).describe('Messages taken and not yet acknowledged.'),
  send_timeout: duration().prefault('30s').describe('A send with no answer for this long counts as an outage.'),
  send_retry_budget: duration({ min: 0 })
    .prefault('60s')
    .describe('How long `direct_hold` holds a message for a sender that is down before dead-lettering it.'),
  max_replay_attempts: z.int().min(1).default(5).describe('Tries at a message that fails while its sender is up.'),
  replay_budget: duration({ min: 0 })
    .optional()
    .describe(
      'If set, an outbox gives up on a message once this and `max_replay_attempts` are both spent, even in an outage.',
    ),
  max_outbox_depth: z.int().min(1).optional().describe('If set, a cap in messages on each outbox of the route.'),
  on_permanent_failure: outcome('dlq', 'What happens to a message that is rejected or matches no rule.'),
  on_expired: outcome('dlq', 'What happens to a message that expires before it is delivered.'),
  backoff: backoffSchema.prefault({}),
});

const policySchema = deliveryPolicySchema.extend({
  ack_after: choice('target_accept', 'outbox_persist')
    .optional()
    .describe('Another way to choose `delivery_mode`. The two must agree.'),
  on_filtered: needless('there are no filter processors'),
  depth_cache_ttl: needless('outbox depth is always current'),
  allow_unfenced: needless('a gateway locks its state folder'),
  allow_retry_drop: needless('there is always a dead-letter store'),
});

const CLUSTER_KEYS = [
  'lease_ttl',
  'renew_interval',
  'renew_call_timeout',
  'lease_renew_jitter',
  'max_renew_fails',
  'step_down_grace',
  'acquire_poll_interval',
  'connect_after_lease',
  'failover_slo',
  'startup_allowance',
  'broker_health_step_down',
];
const DRAIN_KEYS = [
  'drain_interval',
  'drain_batch_size',
  'drain_max_batch_size',
  'drain_max_concurrency',
  'drain_strategy',
];

const routeSessionSchema = z.strictObject({
  session_id: needless('each sender drains its own outbox'),
  sender_id: needless('each sender drains its own outbox'),
  ...Object.fromEntries(CLUSTER_KEYS.map((key) => [key, refused('leases belong to GoBridge clusters')])),
  ...Object.fromEntries(
    DRAIN_KEYS.map((key) => [key, needless('an outbox drains as fast as its sender takes messages')]),
  ),
});

export const routeSchema = z.strictObject({
  id: identifier(),
  receiver_id: identifier().describe('Where messages come from. Several routes may share a receiver.'),
  steps: stepsSchema,
  bindings: z.array(identifier()).min(1).describe('Where they may go.'),
  delivery_mode: choice('direct_hold', 'shared_outbox')
    .optional()
    .describe(
      'Acknowledge after sending, or after storing. Default: remote senders use the outbox and the rest are direct.',
    ),
  dispatch_mode: choice('single', 'fan_out')
    .prefault('single')
    .describe('`fan_out` sends to every binding or, with a `rules` resolver, to that of every rule that matches.'),
  resolver: resolverSchema.optional().describe('Chooses among the bindings.'),
  policy: policySchema.prefault({}),
  session: routeSessionSchema.optional().describe("GoBridge's outbox drainer."),
  trust_bridge_headers: needless('no header steers the gateway unless a rule or address names it'),
  processors: z
    .array(z.unknown())
    .max(0, 'not supported: processors are Go code; use `steps`')
    .optional()
    .describe('Refused unless empty: processors are Go code.'),
});

export type WrittenBinding = z.output<typeof bindingSchema>;
export type WrittenRoute = z.output<typeof routeSchema>;
export type WrittenPolicy = z.output<typeof deliveryPolicySchema>;
