import type { Readable } from 'node:stream';
import type { Logger } from 'pino';
import type { Health } from '../core/contracts.ts';
import type { Message } from '../core/message.ts';
import type { Metrics } from '../core/metrics.ts';
import type { Endpoint } from '../http/endpoint.ts';
import type { HttpServer } from '../http/server.ts';
import type { MessageBus } from '../pipeline/bus.ts';
import type { DeadLetters } from '../store/dead-letters.ts';
import type { Store } from '../store/store.ts';
import type { Streams } from '../stream/streams.ts';
import type { BrokerAccess } from './broker-access.ts';
import type { ConfigControl } from './config-control.ts';
import type { Offers } from './offers.ts';
import type { PipelineControl } from './pipeline-control.ts';

/** The state of the gateway as a whole. */
export interface Monitor {
  readonly id: string;
  /** False until the first config runs, and again once a stop has begun. */
  readonly running: boolean;
  /** Every path that is served now. */
  readonly endpoints: readonly Endpoint[];
  /** `http`, `mqtt` and so on, as HOST:PORT. `admin` and `monitor` appear only if they have their own port. */
  listeners(): Record<string, string>;
  health(): Health;
  /** Why messages cannot pass, if they cannot. A quiet site and a dead uplink both pass. */
  stuckCause(): string | undefined;
}

/** All that a feature can ask for. Its `create` names what it uses, with `Pick`. */
export interface Services {
  readonly log: Logger;
  readonly metrics: Metrics;
  readonly bus: MessageBus;
  readonly store: Store;
  readonly deadLetters: DeadLetters;
  readonly streams: Streams;
  readonly http: Pick<HttpServer, 'engine' | 'secure' | 'adminKey' | 'recheck'>;
  readonly pipeline: PipelineControl;
  readonly monitor: Monitor;
  readonly config: ConfigControl;
  /** The embedded broker's retained messages, oldest first. Undefined while there is no broker. */
  retained(): Iterable<Message> | undefined;
  /** Undefined while the feature that offers it is not running. */
  offered<Name extends keyof Offers>(name: Name): Partial<Offers>[Name];
  /** Undefined while there is no embedded broker. */
  broker(): BrokerAccess | undefined;
  backup(options?: { history: boolean }): Promise<{ fileName: string; body: Readable }>;
}
