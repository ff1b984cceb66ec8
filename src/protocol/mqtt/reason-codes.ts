import type { Refusal, RefusalCause } from '../../core/refusal.ts';

const REASON_CODES: Record<RefusalCause, number> = {
  failed: 0x80,
  malformed_packet: 0x81,
  protocol_error: 0x82,
  invalid_request: 0x83,
  client_id_taken: 0x85,
  bad_login: 0x86,
  not_authorized: 0x87,
  subscription_limited: 0x87,
  will_ignored: 0x87,
  anonymous: 0x87,
  bad_certificate: 0x87,
  bad_origin: 0x87,
  login_revoked: 0x87,
  tls_failed: 0x87,
  stopping: 0x8b,
  connect_timeout: 0x8d,
  keepalive_timeout: 0x8d,
  bad_filter: 0x8f,
  bad_topic: 0x90,
  too_many_unreleased: 0x93,
  bad_topic_alias: 0x94,
  packet_too_large: 0x95,
  quota: 0x97,
  store_full: 0x97,
  slow_client: 0x97,
  too_many_connections: 0x97,
  removed: 0x98,
  resend_needed: 0x98,
  too_many_logins: 0x9f,
};

/** CONNACK return codes of MQTT 3. Any other refusal is 3, server unavailable. */
const RETURN_CODES: Partial<Record<RefusalCause, number>> = {
  client_id_taken: 2,
  bad_login: 4,
  not_authorized: 5,
  anonymous: 5,
  bad_certificate: 5,
  login_revoked: 5,
  bad_topic: 5,
};

/** MQTT 5's reason code. */
export const reasonCodeOf = ({ code }: Refusal): number => REASON_CODES[code];

export const returnCodeOf = ({ code }: Refusal): number => RETURN_CODES[code] ?? 3;
