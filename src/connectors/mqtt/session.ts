import type { IClientOptions } from 'mqtt';
import type { Backoff } from '../../core/backoff.ts';
import type { Session } from '../../core/contracts.ts';
import type { PartContext } from '../connector.ts';
import { backoffOf, keepConnected } from '../reconnect.ts';
import { arrivalReader, maxPacketBytes } from './arrivals.ts';
import { type BrokerUrl, brokerName, brokerUrls } from './broker-url.ts';
import type { MqttSessionConfig, SessionOptions } from './config.ts';
import { MqttConnection } from './connection.ts';
import { dialer, loadSecrets } from './dial.ts';
import { Echoes } from './echoes.ts';
import { identityOf } from './identity.ts';
import { Intake } from './intake.ts';
import { openLedger } from './managed-subscriptions.ts';
import { Publisher } from './publisher.ts';
import { Replays } from './replays.ts';
import { Subscriptions } from './subscriptions.ts';
import { Trail } from './trail.ts';

const DAY_SECONDS = 86_400;
/** CONNACK's "unacceptable protocol version" in 3.1.1, and in 5. */
const WRONG_VERSION: readonly unknown[] = [1, 0x84];
const STOPPED = new Error('the session has stopped');

/** Keeps one connection to a broker, for one receiver and any number of senders. */
export class MqttSession implements Session {
  readonly intake: Intake;
  readonly subscriptions: Subscriptions;
  readonly publisher: Publisher;
  readonly trail: Trail;
  readonly echoes: Echoes = new Echoes(this);
  readonly replays: Replays = new Replays();
  readonly persistent: boolean;
  readonly link: PartContext['link'];
  /** These two are set by its senders. */
  sends = false;
  usesQos2 = false;
  broker: string | undefined;
  speaksV5 = true;
  readonly #config: MqttSessionConfig;
  readonly #options: SessionOptions;
  readonly #context: PartContext;
  readonly #backoff: Backoff;
  readonly #stopping = new AbortController();
  #connection: MqttConnection | undefined;
  #running: Promise<void> | undefined;
  #attempts = 0;
  #accepted = false;

  constructor(config: MqttSessionConfig, context: PartContext) {
    const options = config.options.session;
    this.#config = config;
    this.#options = options;
    this.#context = context;
    this.#backoff = backoffOf(options);
    this.link = context.link;
    this.persistent = config.session_mode !== 'ephemeral';
    const ledger = this.persistent ? openLedger(context, identityOf(config)) : undefined;
    this.subscriptions = new Subscriptions(options, this.#backoff, ledger, context.log);
    this.intake = new Intake(arrivalReader(options, this), context);
    this.trail = new Trail(identityOf(config));
    this.publisher = new Publisher(context.link, context.log);
  }

  wants(topic: string): boolean {
    return this.subscriptions.wants(topic);
  }

  start(): void {
    this.subscriptions.load();
    this.echoes.start();
    this.#running = keepConnected(this.link, this.#backoff, this.#stopping.signal, () => this.#connectToNextBroker());
  }

  async stop(): Promise<void> {
    this.#stopping.abort();
    this.echoes.stop();
    await this.#connection?.close(STOPPED);
    await this.#running;
  }

  async #connectToNextBroker(): Promise<Error> {
    const urls = brokerUrls(this.#options);
    const url = urls[this.#attempts % urls.length] as BrokerUrl;
    const cause = await this.#connectInBestVersion(url).catch((error: Error) => error);
    this.#attempts++;
    this.publisher.detach(cause);
    this.subscriptions.detach(this.#stopping.signal.aborted ? undefined : cause);
    return cause;
  }

  async #connectInBestVersion(url: BrokerUrl): Promise<Error> {
    const { protocol_version, no_local, clean_start } = this.#options;
    const cause: Error & { code?: unknown } = await this.#connect(url, protocol_version !== 'v3.1.1');
    const needsV5 = no_local || (clean_start && this.persistent);
    const mayFallBack = protocol_version === undefined && !needsV5;
    return mayFallBack && WRONG_VERSION.includes(cause.code) ? this.#connect(url, false) : cause;
  }

  /** Resolves, with the reason, once the connection has ended or failed. */
  async #connect(url: BrokerUrl, v5: boolean): Promise<Error> {
    const { tls, ...login } = await loadSecrets(this.#config, url, this.#context.configDir);
    const dial = await dialer(url, tls);
    if (this.#stopping.signal.aborted) return STOPPED;
    const connection = new MqttConnection(
      dial(),
      { ...login, ...this.#clientOptions(v5) },
      maxPacketBytes(this.#options),
    );
    this.#connection = connection;
    const { accepted, receive } = this.intake.attach(connection);
    connection.start({
      accepted: (resumed) => {
        this.replays.expect(resumed ? this.subscriptions.replaying(v5) : undefined);
        accepted(resumed);
      },
      receive,
    });
    const connack = await Promise.race([connection.opened, connection.closed]);
    if (connack instanceof Error) return connack;

    this.#accepted = true;
    this.broker = brokerName(url);
    this.speaksV5 = v5;
    if (connack.sessionPresent && this.usesQos2) {
      await connection.releaseUnfinishedPublishes(AbortSignal.timeout(this.#options.connect_timeout));
    }
    if (!connection.open) return connection.closed;
    this.#context.log.info(
      { broker: this.broker, protocol: v5 ? 'v5' : 'v3.1.1', resumed: connack.sessionPresent },
      'connected',
    );
    this.publisher.attach(connection, this.broker, connack);
    this.subscriptions.attach(connection);
    this.link.up();
    return connection.closed;
  }

  #clientOptions(v5: boolean): IClientOptions {
    const options = this.#options;
    const { will } = options;
    return {
      clientId: identityOf(this.#config).clientId,
      protocolVersion: v5 ? 5 : 4,
      clean: !this.persistent || (options.clean_start && !this.#accepted),
      keepalive: options.keep_alive,
      connectTimeout: (this.#attempts > 0 && options.reconnect_timeout) || options.connect_timeout,
      will: will && { ...will, payload: Buffer.from(will.payload) },
      properties: {
        sessionExpiryInterval: options.session_expiry_interval || (this.persistent ? DAY_SECONDS : 0),
        receiveMaximum: options.receive_maximum ?? Math.min(this.intake.window ?? 100, 65_535),
      },
    };
  }
}
