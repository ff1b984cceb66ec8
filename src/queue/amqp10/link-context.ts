import type { AmqpError } from 'rhea';
import type { Pass } from '../../broker/gate.ts';
import type { Login } from '../../broker/logins/login.ts';
import { describeError, RejectedError, StoreFullError } from '../../core/errors.ts';
import { Refusal } from '../../core/refusal.ts';
import type { Peer } from '../amqp/peer.ts';
import type { QueueCatalog } from '../catalog.ts';

/** An open connection, as its links see it. */
export interface LinkContext {
  readonly peer: Peer;
  readonly catalog: QueueCatalog;
  readonly pass: Pass;
  readonly login: Login;
  readonly maxMessageBytes: number;
}

const CONDITIONS: Readonly<Record<string, string>> = {
  not_authorized: 'amqp:unauthorized-access',
  malformed_packet: 'amqp:decode-error',
  packet_too_large: 'amqp:link:message-size-exceeded',
  protocol_error: 'amqp:connection:framing-error',
  invalid_request: 'amqp:not-implemented',
  slow_client: 'amqp:resource-limit-exceeded',
  limit: 'amqp:resource-limit-exceeded',
};

export function toAmqpError(error: unknown): AmqpError {
  const description = describeError(error);
  if (error instanceof StoreFullError) return { condition: 'amqp:resource-limit-exceeded', description };
  if (!(error instanceof Refusal || error instanceof RejectedError))
    return { condition: 'amqp:internal-error', description };
  return { condition: CONDITIONS[error.code] ?? 'amqp:invalid-field', description };
}
