import type { Pending } from '../core/contracts.ts';
import type { Message } from '../core/message.ts';
import type { Metrics } from '../core/metrics.ts';
import type { DeadLetters } from '../store/dead-letters.ts';
import type { Policy } from './model.ts';

/** Where a message came from and which binding chose it. */
export interface Origin {
  readonly route_id: string;
  readonly binding_id: string;
  readonly source_id: string;
}

/** A message on its way to one sender. */
export interface Outgoing {
  readonly message: Message;
  readonly address: string;
  readonly origin: Origin;
  readonly policy: Policy;
}

export interface Cause {
  readonly category: 'outage' | 'rejected' | 'transient' | 'expired' | 'removed';
  readonly code: string;
  readonly reason: string;
  readonly extra_info?: Readonly<Record<string, string>> | undefined;
}

export const EXPIRED: Cause = {
  category: 'expired',
  code: 'MESSAGE_EXPIRED',
  reason: 'it expired before it was delivered',
};

export interface GiveUpServices {
  readonly deadLetters: DeadLetters;
  readonly metrics: Metrics;
  /** Told of each message that a route gives up on. */
  gaveUp(routeId: string, message: Message, cause: Cause): void;
}

/** Dead-letters a message, or drops it where the route's policy says so. An outage is never a reason to drop. */
export function giveUp(
  { deadLetters, metrics, gaveUp }: GiveUpServices,
  { message, address, origin, policy }: Outgoing,
  cause: Cause,
  senderId = '',
  attempts = 0,
): Pending {
  const { category, code, reason, extra_info } = cause;
  gaveUp(origin.route_id, message, cause);
  const choice = category === 'expired' ? policy.on_expired : policy.on_permanent_failure;
  if (choice === 'drop' && category !== 'outage' && category !== 'removed') {
    metrics.counter('policy_dropped_total', "Messages dropped by a route's policy.", { route: origin.route_id, code })
      .value++;
    return undefined;
  }
  const { route_id, binding_id, source_id } = origin;
  return deadLetters.add(message, {
    route_id,
    binding_id,
    source_id,
    sender_id: senderId,
    address,
    category,
    error_code: code,
    reason,
    attempts,
    extra_info,
  });
}
