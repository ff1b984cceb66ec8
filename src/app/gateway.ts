import type { Logger } from 'pino';
import type { EmbeddedBroker } from '../broker/embedded-broker.ts';
import type { Config } from '../config/config.ts';
import type { Connector } from '../connectors/connector.ts';
import { loadDriver } from '../connectors/drivers.ts';
import { type Address, formatAddress } from '../core/address.ts';
import type { Change, Health, HealthCause } from '../core/contracts.ts';
import { onCommit } from '../core/contracts.ts';
import { deadlineIn } from '../core/deadline.ts';
import { describeError, OperatorError } from '../core/errors.ts';
import { Metrics } from '../core/metrics.ts';
import { SerialQueue } from '../core/serial-queue.ts';
import { settledOrAborted } from '../core/waiting.ts';
import type { ConfigControl } from '../features/config-control.ts';
import type { Feature } from '../features/feature.ts';
import { FEATURES } from '../features/list.ts';
import type { Monitor, Services } from '../features/services.ts';
import type { Endpoint } from '../http/endpoint.ts';
import { HttpServer } from '../http/server.ts';
import { MessageBus } from '../pipeline/bus.ts';
import { hideSecrets, maskSecrets } from '../platform/log.ts';
import { MqttFrontEnd } from '../queue/mqtt/front-end.ts';
import { Queues } from '../queue/queues.ts';
import { DeadLetters } from '../store/dead-letters.ts';
import { storeHealth } from '../store/health.ts';
import { Store } from '../store/store.ts';
import { Streams } from '../stream/streams.ts';
import { CLOSE_TIMEOUT_MS, OptionalPart } from './optional-part.ts';
import { Pipeline } from './pipeline.ts';
import { watchWallClock } from './wall-clock.ts';

/** No card takes this long over one flush. */
const STUCK_FLUSH_MS = 120_000;

/** The one place that wires the parts together. Starting is a reload from nothing. */
export class Gateway implements Monitor {
  readonly log: Logger;
  readonly store: Store;
  readonly deadLetters: DeadLetters;
  readonly http: HttpServer;
  readonly streams: Streams;
  /** The running config, once one has been applied. */
  config: Config | undefined;
  endpoints: readonly Endpoint[] = [];
  running = false;
  readonly #metrics: Metrics;
  readonly #configControl: ConfigControl;
  readonly #maintenance: readonly Endpoint[];
  readonly #queues: Queues;
  readonly #pipeline: Pipeline;
  readonly #broker: OptionalPart<EmbeddedBroker>;
  readonly #services: Services;
  readonly #features: { name: string; always: boolean; part: OptionalPart<Feature<never>> }[];
  readonly #turns = new SerialQueue();
  readonly #stopWatchingClock: () => void;
  #stopping = false;

  static async open(
    stateDirectory: string,
    log: Logger,
    configControl: ConfigControl,
    maintenance: readonly Endpoint[] = [],
  ): Promise<Gateway> {
    const metrics = new Metrics();
    return new Gateway(await Store.open(stateDirectory, { log, metrics }), log, metrics, configControl, maintenance);
  }

  private constructor(
    store: Store,
    log: Logger,
    metrics: Metrics,
    configControl: ConfigControl,
    maintenance: readonly Endpoint[],
  ) {
    this.#stopWatchingClock = watchWallClock(store, log);
    const bus = new MessageBus();
    const deadLetters = new DeadLetters({ store, log, metrics });
    const common = { log, metrics, bus, store, deadLetters };
    this.log = log;
    this.store = store;
    this.deadLetters = deadLetters;
    this.http = new HttpServer(common);
    this.streams = new Streams(common);
    this.#metrics = metrics;
    this.#configControl = configControl;
    this.#maintenance = maintenance;
    this.#queues = new Queues(common);
    this.#pipeline = new Pipeline({ ...common, redriveToQueue: (letter) => this.#queues.redrive(letter) });
    this.#broker = new OptionalPart(async () =>
      (await import('../broker/embedded-broker.ts')).EmbeddedBroker.create(common),
    );
    this.#services = {
      ...common,
      streams: this.streams,
      http: this.http,
      pipeline: this.#pipeline,
      monitor: this,
      config: configControl,
      retained: () => this.#broker.current?.retained(),
      offered: (name) => this.features.find((feature) => feature[name])?.[name],
      broker: () => {
        const broker = this.#broker.current;
        return (
          broker && {
            publish: (message) => broker.publish(message, Buffer.alloc(0)),
            retained: (filter) => broker.exchange.retained.messages([filter]),
          }
        );
      },
      backup: async (options) =>
        (await import('./backup/running.ts')).backUpRunning(this.id, store, configControl, {
          ...options,
          copyFeatureData: (folder) => Promise.all(this.features.map((feature) => feature.copyDataTo?.(folder))),
        }),
    };
    this.#features = FEATURES.map(({ name, hasSection, load }) => ({
      name,
      always: !hasSection,
      part: new OptionalPart(async () => (await load()).create(this.#services)),
    }));
  }

  get id(): string {
    return this.config?.bridge.id ?? '';
  }

  /** Those that are running, in order. */
  get features(): Feature<never>[] {
    return this.#features.flatMap(({ part }) => part.current ?? []);
  }

  /** All or nothing: if it rejects, the running config is untouched. */
  apply(config: Config): Promise<void> {
    return this.#turns.run(async () => {
      if (this.#stopping) throw new OperatorError('the gateway is stopping');
      if (config.bridge.state_dir !== this.store.directory) {
        throw new OperatorError(
          `the state folder cannot move from ${this.store.directory} while the gateway runs; restart it`,
        );
      }
      hideSecrets(config.secrets);
      const prepared: Change[] = [];
      try {
        await this.#prepare(config, prepared);
      } catch (error) {
        for (const change of prepared.reverse()) await change.abort();
        throw error;
      }
      const isStart = this.config === undefined;
      for (const change of prepared) change.commit();
      await Promise.all(prepared.map((change) => change.afterCommit?.()));
      for (const { name, leftovers } of isStart ? FEATURES : []) {
        if (leftovers && !(name in config.features)) await (await leftovers()).clearUp(this.#services);
      }
    });
  }

  /** Sources first, then what they feed. */
  stop(): Promise<void> {
    this.#stopping = true;
    return this.#turns.run(async () => {
      const { drain_timeout = 0, shutdown_timeout = 0 } = this.config?.bridge ?? {};
      const drained = deadlineIn(Math.min(drain_timeout, shutdown_timeout));
      await this.#pipeline.stopIntake(drained);
      await settledOrAborted(this.#queues.stop(drained), drained);
      await this.#broker.current?.stop(drained);
      await this.#pipeline.stopBrokerReceivers(drained);
      for (const feature of this.features.reverse()) await feature.stop(deadlineIn(CLOSE_TIMEOUT_MS));

      const closed = deadlineIn(CLOSE_TIMEOUT_MS);
      for (const part of [this.#pipeline, this.streams, this.http]) await part.stop(closed);
      this.#stopWatchingClock();
      await this.store.close();
    });
  }

  listeners(): Record<string, string> {
    const { http } = this;
    const own = (address: Address | undefined): Address | undefined => (address === http.address ? undefined : address);
    const addresses = {
      http: http.address,
      streams: own(http.streamAddress),
      admin: own(http.adminAddress),
      monitor: own(http.monitorAddress),
      ...this.#broker.current?.addresses,
      ...this.#queues.addresses,
    };
    return Object.fromEntries(
      Object.entries(addresses).flatMap(([name, address]) => (address ? [[name, formatAddress(address)]] : [])),
    );
  }

  health(): Health {
    if (!this.running) return { status: 'not_running', causes: [] };
    const stuck = this.stuckCause();
    const causes = [...this.#causes(stuck)].map(({ code, message }) => ({ code, message: maskSecrets(message) }));
    return { status: stuck ? 'unhealthy' : causes.length > 0 ? 'degraded' : 'ok', causes };
  }

  stuckCause(): string | undefined {
    if (this.store.busyFor > STUCK_FLUSH_MS) return 'a flush of the store does not end';
    try {
      this.#pipeline.proveMoving();
      return undefined;
    } catch (error) {
      return describeError(error);
    }
  }

  *#causes(stuck: string | undefined): Generator<HealthCause> {
    if (stuck) yield { code: 'routing_stuck', message: stuck };
    const { refusal } = this.#configControl.state();
    if (refusal) yield { code: 'config_refused', message: `a new config was refused:\n${refusal.error}` };
    yield* storeHealth(this.store, this.#metrics);
    const parts: { health?(): Iterable<HealthCause> }[] = [this.#pipeline, ...this.features];
    for (const part of parts) yield* part.health?.() ?? [];
  }

  /** Does everything that can fail. The changes take effect in the order of `prepared`. */
  async #prepare(config: Config, prepared: Change[]): Promise<void> {
    const add = async <Own extends Change>(preparing: Promise<Own>): Promise<Own> => {
      const change = await preparing;
      prepared.push(change);
      return change;
    };
    const { http, directory: configDir } = config;

    const { next: broker } = await add(this.#broker.prepare(config.broker !== undefined));
    const isNewBroker = broker !== this.#broker.current;
    const pipeline = await add(this.#pipeline.prepare(config, (transport) => this.#connectorFor(transport, broker)));
    const features: Feature<never>[] = [];
    for (const { name, always, part } of this.#features) {
      const { next: feature } = await add(part.prepare(always || name in config.features));
      if (!feature) continue;
      await add(feature.prepare(config.features[name] as never));
      features.push(feature);
    }
    const serving = [...features, this.streams, this.#queues, broker, pipeline];
    const endpoints = [...serving.flatMap((part) => part?.endpoints ?? []), ...this.#maintenance];
    const authenticators = features.flatMap(({ authenticate }) => authenticate ?? []);
    await add(this.http.prepare({ http, endpoints, authenticators, configDir }));
    if (broker && config.broker) await add(broker.prepare({ broker: config.broker, http, configDir }));
    await add(this.#queues.prepare({ queues: config.queues, broker, brokerConfig: config.broker, configDir }));

    prepared.push(
      onCommit(() => {
        this.config = config;
        this.endpoints = endpoints;
        this.log.level = config.bridge.log_level;
        if (broker && isNewBroker) broker.queueFrontEnd = new MqttFrontEnd(this.#queues.catalog, broker);
      }),
    );
  }

  /** A transport's driver is loaded only once a config names it. Four of them use parts of the gateway itself. */
  async #connectorFor(transport: string, broker: EmbeddedBroker | undefined): Promise<Connector> {
    switch (transport) {
      case 'broker':
        return (await import('../connectors/broker/index.ts')).brokerConnector(broker as EmbeddedBroker);
      case 'queue':
        return (await import('../connectors/queue/index.ts')).queueConnector(() => this.#queues.catalog);
      case 'http':
        return (await import('../connectors/http/index.ts')).httpConnector(this.streams);
      case 'mqtt':
        return (await import('../connectors/mqtt/index.ts')).mqttConnector(this.store);
      default:
        return loadDriver(transport);
    }
  }
}
