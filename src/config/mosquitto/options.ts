// The options of mosquitto.conf, as of Mosquitto 2.0, by what they belong to.

const words = (text: string): ReadonlySet<string> => new Set(text.trim().split(/\s+/));

export const ALIASES: ReadonlyMap<string, string> = new Map([
  ['addresses', 'address'],
  ['auth_plugin', 'plugin'],
  ['clientid', 'remote_clientid'],
  ['maximum_qos', 'max_qos'],
  ['password', 'remote_password'],
  ['retained_persistence', 'persistence'],
  ['username', 'remote_username'],
]);

export const LISTENER_OPTIONS = words(`
  bind_interface cafile capath certfile ciphers ciphers_tls1.3 crlfile dhparamfile http_dir keyfile max_connections
  max_qos max_topic_alias mount_point protocol psk_hint require_certificate socket_domain tls_engine
  tls_engine_kpass_sha1 tls_keyform tls_version use_identity_as_username use_subject_as_username use_username_as_clientid`);

/** A listener's with `per_listener_settings true`, and otherwise global. */
export const SECURITY_OPTIONS = words(`
  acl_file allow_anonymous allow_zero_length_clientid auth_plugin_deny_special_chars auto_id_prefix password_file plugin
  psk_file`);

export const BRIDGE_OPTIONS = words(`
  address bridge_alpn bridge_attempt_unsubscribe bridge_bind_address bridge_cafile bridge_capath bridge_certfile
  bridge_identity bridge_insecure bridge_keyfile bridge_max_packet_size bridge_outgoing_retain bridge_protocol_version
  bridge_psk bridge_require_ocsp bridge_tls_version cleansession idle_timeout keepalive_interval local_cleansession
  local_clientid local_password local_username notification_topic notifications notifications_local_only remote_clientid
  remote_password remote_username restart_timeout round_robin start_type threshold topic try_private`);

export const GLOBAL_OPTIONS = words(`
  allow_duplicate_messages autosave_interval autosave_on_changes check_retain_source clientid_prefixes
  connection_messages include_dir log_dest log_facility log_timestamp log_timestamp_format log_type max_inflight_bytes
  max_inflight_messages max_keepalive max_packet_size max_queued_bytes max_queued_messages memory_limit
  message_size_limit per_listener_settings persistence persistence_file persistence_location
  persistent_client_expiration pid_file queue_qos0_messages retain_available retry_interval set_tcp_nodelay sys_interval
  upgrade_outgoing_qos user websockets_headers_size websockets_log_level`);

const REASONS: readonly [RegExp, string][] = [
  [/^(persistence|autosave_)/, 'not needed: sessions and retained messages are always kept in the state folder'],
  [/log_|^connection_messages$/, 'not needed: the log goes to standard output, at bridge.log_level'],
  [/^(pid_file|user)$/, 'not needed: systemd looks after the process'],
  [/^local_/, "not needed: a flow has no login or session at the gateway's own broker"],
  [/^max_queued_messages$/, "a session's backlog is limited by size, in broker.max_backlog_size"],
  [/^(max_inflight_|memory_limit)/, 'memory is limited by broker.max_client_buffer and its neighbours'],
  [/^(ciphers|dhparamfile|(bridge_)?tls_version)/, "TLS 1.2 and 1.3 are used, with Node's choice of ciphers"],
  [/^bridge_insecure$/, "the server's name is checked; tls.insecure_skip_verify would skip every other check too"],
  [/^(start_type|idle_timeout|threshold)$/, 'a remote is always connected'],
];

/** For a line that nothing took. */
export const reasonToLeave = (key: string): string =>
  REASONS.find(([keys]) => keys.test(key))?.[1] ?? 'there is no such setting here';
