import type { Logger } from 'pino';
import type { Receiver, Sender, Session } from '../core/contracts.ts';
import type { Link } from '../core/link.ts';
import type { Metrics } from '../core/metrics.ts';
import type { Endpoint } from '../http/endpoint.ts';
import type { ReceiverConfig, SenderConfig, SessionConfig } from './spec.ts';

export interface PartContext<OwnSession = Session | undefined> {
  /** `log` and `metrics` already carry the part's id. */
  readonly log: Logger;
  readonly metrics: Metrics;
  /** The part keeps this true. A part with no connection calls `link.up()` as it starts. */
  readonly link: Link;
  readonly session: OwnSession;
  /** The folder of bridge.yaml, against which relative paths in it resolve. */
  readonly configDir: string;
}

/** The HTTP paths that a part serves for as long as it runs. */
export interface Serving {
  readonly endpoints?: readonly Endpoint[];
}

type Factory<Config, Part> = (config: Config, context: PartContext<never>) => Part | Promise<Part>;

/**
 * What a transport's index.ts exports. A factory may read files and throw, which fails the reload; it has no other
 * effect, since a part from a failed reload is dropped without `start` or `stop`. When a reload changes a part, both
 * calls come in one tick: a sender starts before the old one stops, and a receiver after. A new session starts only
 * once the old one has stopped.
 */
export interface Connector {
  createSession?: Factory<SessionConfig<never>, Session>;
  createReceiver?: Factory<ReceiverConfig<never, never>, Receiver & Serving>;
  createSender?: Factory<SenderConfig<never>, Sender & Serving>;
}
