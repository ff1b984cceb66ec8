// What the monitor and admin APIs answer. No imports, so that the browser's code can use these types too.

export type CauseCode =
  | 'config_refused'
  | 'store_full'
  | 'store_read_only'
  | 'store_unavailable'
  | 'store_set_aside'
  | 'store_corrupt_records'
  | 'link_down'
  | 'routing_stuck';

export interface Health {
  /** `degraded` still serves, and answers 200. */
  status: 'ok' | 'degraded' | 'unhealthy' | 'not_running';
  causes: { code: CauseCode; message: string }[];
}

export interface Problem {
  /** Absent when the fault has no place in the file, such as a taken port. */
  line?: number;
  column?: number;
  message: string;
}

export type ConfigSource = 'start' | 'last_good' | 'file' | 'signal' | 'api' | 'rollback';

export interface ConfigState {
  file: string;
  /** SHA-256 of the running file's bytes. */
  hash: string;
  applied_at: string;
  source: ConfigSource;
  /** What a rollback goes back to. */
  previous_hash?: string;
  /** The latest update, if it was refused. */
  refusal?: { at: string; source: ConfigSource; error: string; problems: Problem[] };
}

/** Each secret in `text` is a placeholder, which a PUT turns back into the secret. */
export interface ConfigReply extends ConfigState {
  text: string;
  previous_text?: string;
}

export interface Validation {
  valid: boolean;
  problems: Problem[];
}

export interface Part {
  kind: 'session' | 'receiver' | 'sender';
  id: string;
  transport: string;
  state: 'connecting' | 'up' | 'down';
  cause?: string | undefined;
  /** Messages waiting for a sender. */
  backlog?: number | undefined;
  /** This part's series in /metrics, by name without the prefix, summed over other labels. */
  counters: Record<string, number>;
}

export interface Route {
  id: string;
  receiver_id: string;
  bindings: { id: string; sender_id: string; address: string }[];
  counters: Record<string, number>;
}

export interface Topology {
  parts: Part[];
  routes: Route[];
}

export interface StoreState {
  state: 'ok' | 'full' | 'read-only' | 'unavailable';
  cause?: string | undefined;
  set_aside?: string | undefined;
  directory: string;
  file_bytes: number;
  free_bytes: number;
}

export interface StreamState {
  id: string;
  path: string;
  clients: number;
  /** Served with no key. */
  open: boolean;
}

export interface Status extends Topology {
  id: string;
  version: string;
  uptime_seconds: number;
  health: Health;
  config: ConfigState;
  /** `http`, `admin`, `mqtt` and so on, as HOST:PORT. */
  listeners: Record<string, string>;
  https: boolean;
  store: StoreState;
  dlq: { count: number; bytes: number };
  streams: StreamState[];
}

export interface SystemFacts {
  version: string;
  node: string;
  http_engine: string;
  hostname: string;
  platform: string;
  /** The box's addresses, loopback aside. */
  addresses: string[];
  uptime_seconds: number;
  host_uptime_seconds: number;
  load_average: number[];
  memory: { rss_bytes: number; heap_bytes: number; total_bytes: number; free_bytes: number };
  disk?: { total_bytes: number; free_bytes: number };
  /** `synchronized` is absent where systemd-timesyncd does not run. */
  clock: { now: string; time_zone: string; synchronized?: boolean };
  cpu_celsius?: number;
}

export interface DeadLetterView {
  id: string;
  route_id: string;
  binding_id: string;
  sender_id: string;
  source_id: string;
  address: string;
  message_id: string;
  correlation_id: string;
  subject: string;
  reason: string;
  category: string;
  error_code: string;
  last_error: string;
  failed_at: string;
  received_at: string;
  attempts: number;
  redrive_mode: 'auto' | 'manual';
  extra_info?: unknown;
  payload_bytes: number;
  /** Base64. Only on a single read and in an export, as are `headers`. */
  payload?: string;
  headers?: Record<string, string>;
}

export interface DeadLetterPage {
  messages: DeadLetterView[];
  limit: number;
  offset: number;
  has_more: boolean;
}

export type { RedriveResult } from '../core/redrive-result.ts';
