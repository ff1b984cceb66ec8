import { describeError, StoreFullError } from './errors.ts';

export type RefusalCause =
  | 'failed'
  | 'malformed_packet'
  | 'protocol_error'
  | 'invalid_request'
  | 'client_id_taken'
  | 'bad_login'
  | 'not_authorized'
  | 'subscription_limited'
  | 'will_ignored'
  | 'anonymous'
  | 'bad_certificate'
  | 'bad_origin'
  | 'login_revoked'
  | 'tls_failed'
  | 'stopping'
  | 'connect_timeout'
  | 'keepalive_timeout'
  | 'bad_filter'
  | 'bad_topic'
  | 'bad_topic_alias'
  | 'packet_too_large'
  | 'too_many_unreleased'
  | 'quota'
  | 'store_full'
  | 'slow_client'
  | 'too_many_connections'
  | 'removed'
  | 'resend_needed'
  | 'too_many_logins';

/** Something that the gateway will not do for a client, whatever its protocol. The message is for the operator. */
export class Refusal extends Error {
  override readonly name = 'Refusal';
  readonly code: RefusalCause;

  constructor(cause: RefusalCause, detail: string) {
    super(detail);
    this.code = cause;
  }

  static from(error: unknown): Refusal {
    if (error instanceof Refusal) return error;
    return new Refusal(error instanceof StoreFullError ? 'store_full' : 'failed', describeError(error));
  }
}
