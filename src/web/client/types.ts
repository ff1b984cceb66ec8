export interface ConnectOptions {
  /** The gateway, such as `http://shed.local:8080`. The default is the origin that this script came from. */
  url?: string | undefined;
  /** Where `publish` posts, if that is not this gateway's main port on the host of `url`, as behind a proxy. */
  publishUrl?: string | undefined;
  /** The key of each keyed stream or `post` path. */
  token?: string | readonly string[] | undefined;
  /** A JSON pattern that messages of every subscription must match. */
  q?: unknown;
  /** At most the newest message of each subject in each such interval, such as `500ms`. */
  throttle?: string | undefined;
}

export interface PublishOptions {
  /** The message's subject. The default is the receiver's id. */
  subject?: string | undefined;
  /** The path's key. The default is the connection's `token`. */
  token?: string | undefined;
}

export interface Subscription {
  /** The id of a stream's sender in bridge.yaml. */
  stream: string;
  /** One or more MQTT topic filters. The default is every subject. */
  topic?: string | readonly string[] | undefined;
  /** Whether to start with the latest message of each subject. The default is true. */
  snapshot?: boolean | undefined;
}

export interface StreamMessage<Payload = unknown> {
  stream: string;
  id: string;
  subject: string;
  /** When the gateway received it, in milliseconds by the gateway's clock. */
  ts: number;
  payload: Payload;
  /** Present when the payload was not JSON, and is therefore a string. */
  encoding?: 'text' | 'base64';
  retained?: true;
  /** It had waited at an outside broker, so it may be older than `ts`. */
  age_unknown?: true;
  headers?: Record<string, string>;
  /** True for a value from before the subscription or a gap: a state to show, not an event to act on. */
  snapshot: boolean;
  /** The event's JSON as it was sent, in which integers beyond 2^53 still have all their digits. */
  raw: string;
}

/** Messages were missed. Subscriptions with `snapshot` are sent the latest values next. */
export interface Gap {
  reason: string;
  stream?: string;
}

/**
 * - `connecting`: nothing is known yet.
 * - `live`: up to date.
 * - `stale`: the connection is lost or silent, so values may be old.
 * - `refused`: the gateway turned the request down, as for a wrong key.
 * - `closed`: after `close()`. In every other state, it keeps trying.
 */
export type State = 'connecting' | 'live' | 'stale' | 'refused' | 'closed';

export type Unsubscribe = () => void;

export interface Connection {
  readonly state: State;
  subscribe<Payload = unknown>(
    subscription: string | Subscription,
    listener: (message: StreamMessage<Payload>) => void,
  ): Unsubscribe;
  /**
   * Posts one message to a `post` path. Text and bytes arrive as they are, and any other value as JSON. It resolves once
   * the gateway has the message. It is tried once and given up after 5 s, so that no command waits for a link to return.
   */
  publish(path: string, payload: unknown, options?: PublishOptions): Promise<void>;
  /** Called at once, and at each change. `cause` comes with `stale` and `refused`. */
  onState(listener: (state: State, cause?: string) => void): Unsubscribe;
  onGap(listener: (gap: Gap) => void): Unsubscribe;
  close(): void;
}
