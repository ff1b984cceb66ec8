// What the broker's admin API answers. No imports, so that the browser's code can use these types too.

export interface UserView {
  name: string;
  /** Topic filters. */
  publish: string[];
  subscribe: string[];
  created_at: string;
}

export interface NewUser {
  name: string;
  /** Absent: one is generated. */
  password?: string | undefined;
  /** With neither list the user gets `#` for both; with one, the other is empty. */
  publish?: string[] | undefined;
  subscribe?: string[] | undefined;
  /** Without it, a name that is taken is refused. */
  replace?: boolean | undefined;
}

export interface AddedUser extends UserView {
  /** Only if it was generated. It cannot be read again. */
  password?: string | undefined;
  /** What to type into a device. */
  settings: { host: string; port: number; tls_port?: number | undefined; loopback_only: boolean } | undefined;
}

export interface ImportResult {
  imported: string[];
  /** Names that were taken, and left as they were. */
  skipped: string[];
}

export interface DeviceView {
  client_id: string | undefined;
  /** Absent for an anonymous client. */
  user: string | undefined;
  /** `mqtt`, `mqtts`, `ws`, `wss`, `amqp10` or `amqp091`. */
  protocol: string;
  /** `3.1`, `3.1.1` or `5`, for MQTT. */
  version: string | undefined;
  address: string;
  connected_seconds: number;
  /** MQTT messages published on this connection. */
  published: number;
}

export interface SessionView {
  client_id: string;
  user: string | undefined;
  connected: boolean;
  subscriptions: string[];
  backlog: number;
  backlog_bytes: number;
}

export interface RefusalView {
  cause: string;
  detail: string;
  client_id: string | undefined;
  user: string | undefined;
  protocol: string;
  address: string;
  /** Repeats of one cause by one client share a row. */
  count: number;
  last_at: string;
}
