import type { ReceiverConfig } from '../../connectors/spec.ts';
import type { Binding, Choice, Policy, RouteConfig } from '../../pipeline/model.ts';
import { addressFor, wildcardFilters } from '../addresses.ts';
import { filtersOf, outboxCap, type PartEntry, targetsOf, type WrittenSender } from '../declared.ts';
import type { WrittenBinding, WrittenPolicy, WrittenRoute } from './route-schema.ts';
import type { Stores } from './stores.ts';

export interface RouteSurroundings {
  bindings: ReadonlyMap<string | undefined, WrittenBinding | undefined>;
  receivers: ReadonlyMap<string | undefined, PartEntry<ReceiverConfig>>;
  senders: ReadonlyMap<string | undefined, PartEntry<WrittenSender>>;
  stores: Stores;
}

export function resolvePolicy(written: WrittenPolicy): Policy {
  const { max_in_flight, send_timeout, send_retry_budget, max_replay_attempts, replay_budget } = written;
  const { on_permanent_failure, on_expired, backoff } = written;
  return {
    max_in_flight,
    send_timeout,
    send_retry_budget,
    max_replay_attempts,
    replay_budget,
    on_permanent_failure,
    on_expired,
    backoff,
  };
}

function resolveChoice({ resolver, bindings, dispatch_mode }: WrittenRoute): Choice {
  const fanOut = dispatch_mode === 'fan_out';
  const fallback = resolver?.default_binding;
  if (resolver?.type === 'rules') return { type: 'rules', rules: resolver.rules ?? [], every_match: fanOut, fallback };
  if (resolver?.type === 'header_map')
    return { type: 'header', header: resolver.header_key ?? '', by_value: resolver.header_map ?? {}, fallback };
  const everyBinding = resolver ? resolver.type === 'all' : fanOut;
  return { type: 'fixed', binding_ids: everyBinding ? bindings : bindings.slice(0, 1) };
}

/** Undefined if the route does not say. */
function wantsOutbox({ delivery_mode, policy }: WrittenRoute): boolean | undefined {
  if (delivery_mode) return delivery_mode === 'shared_outbox';
  return policy.ack_after && policy.ack_after === 'outbox_persist';
}

/** A binding or sender that is missing has been reported, and is left out. */
export function resolveRoute(
  route: WrittenRoute,
  { bindings, receivers, senders, stores }: RouteSurroundings,
): RouteConfig {
  const resolveBinding = (id: string): Binding[] => {
    const { sender_id, address: written = '' } = bindings.get(id) ?? {};
    const sender = senders.get(sender_id);
    if (sender_id === undefined || !sender) return [];
    const address = addressFor(written, sender);
    const cap = outboxCap(sender, stores, route.policy.max_outbox_depth);
    const filters = wildcardFilters(address, filtersOf(receivers.get(route.receiver_id)));
    return [{ id, sender_id, address, filters, targets: targetsOf(sender, wantsOutbox(route), cap) }];
  };
  return {
    id: route.id,
    receiver_id: route.receiver_id,
    steps: route.steps,
    bindings: route.bindings.flatMap(resolveBinding),
    choice: resolveChoice(route),
    policy: resolvePolicy(route.policy),
  };
}
