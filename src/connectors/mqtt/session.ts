import type { IClientOptions, IConnackPacket } from 'mqtt';
import type { Backoff } from '../../core/backoff.ts';
import type { Session } from '../../core/contracts.ts';
import { formatSeconds } from '../../core/display.ts';
import { describeError } from '../../core/errors.ts';
import type { HasSideChannel } from '../../core/side-channel.ts';
import { settledOrAborted } from '../../core/waiting.ts';
import { GREETING } from '../../protocol/gateway/greeting.ts';
import type { PartContext } from '../connector.ts';
import { backoffOf, keepConnected } from '../reconnect.ts';
import { arrivalReader, maxPacketBytes } from './arrivals.ts';
import { MqttBatcher } from './batcher.ts';
import { type BrokerUrl, brokerName, brokerUrls } from './broker-url.ts';
import { CatchUp } from './catch-up.ts';
import type { Announcement, MqttSessionConfig, MqttSessionOptions } from './config.ts';
import { MqttConnection } from './connection.ts';
import { dialer, loadSecrets } from './dial.ts';
import { Echoes } from './echoes.ts';
import type { Identity, IdentityStore } from './identity.ts';
import { MqttIntake } from './intake.ts';
import { openLedger } from './managed-subscriptions.ts';
import { ownPublication } from './publication.ts';
import { MqttPublisher } from './publisher.ts';
import { Replays } from './replays.ts';
import { MqttSideChannel } from './side-channel.ts';
import { UplinkSubscriptions } from './subscriptions.ts';
import { Trail } from './trail.ts';

const DAY_SECONDS = 86_400;
/** CONNACK's "unacceptable protocol version" in 3.1.1, and in 5. */
const WRONG_VERSION: readonly unknown[] = [1, 0x84];
const AWS_IOT_HOST = /\.iot\.[\w-]+\.amazonaws\.com(\.cn)?$/;
const AWS_IOT_RATE = 100;
const ANNOUNCING = { timeout: 30_000, throttle_retry_after: 500 };
const FAREWELL_MS = 1000;
const STOPPED = new Error('the session has stopped');

/** Keeps one connection to a broker, for one receiver and any number of senders. */
export class MqttSession implements Session, HasSideChannel {
  readonly intake: MqttIntake;
  readonly subscriptions: UplinkSubscriptions;
  readonly publisher: MqttPublisher;
  readonly batcher: MqttBatcher;
  readonly sideChannel: MqttSideChannel;
  readonly trail: Trail;
  readonly catchUp: CatchUp = new CatchUp();
  readonly echoes: Echoes = new Echoes(this);
  readonly replays: Replays = new Replays();
  readonly link: PartContext['link'];
  /** These two are set by its senders. */
  sends = false;
  usesQos2 = false;
  /** The broker keeps this session, with its unacknowledged messages, after the connection ends. */
  keptByBroker: boolean;
  broker: string | undefined;
  speaksV5 = true;
  readonly #config: MqttSessionConfig;
  readonly #identity: Identity;
  readonly #persistent: boolean;
  readonly #options: MqttSessionOptions;
  readonly #context: PartContext;
  readonly #backoff: Backoff;
  readonly #stopping = new AbortController();
  #connection: MqttConnection | undefined;
  #running: Promise<void> | undefined;
  #attempts = 0;
  #accepted = false;

  constructor(config: MqttSessionConfig, identity: Identity, context: PartContext, store: IdentityStore) {
    const options = config.options.session;
    this.#config = config;
    this.#options = options;
    this.#context = context;
    this.#backoff = backoffOf(options);
    this.link = context.link;
    this.#persistent = config.session_mode !== 'ephemeral';
    this.keptByBroker = this.#persistent;
    this.#identity = identity;
    const ledger = this.#persistent ? openLedger(store, identity) : undefined;
    this.subscriptions = new UplinkSubscriptions(options, this.#backoff, ledger, context.log);
    this.subscriptions.onSubscribed = () => this.catchUp.subscribed();
    this.intake = new MqttIntake(arrivalReader(options, this), context, () => store.hurry());
    this.trail = new Trail(identity);
    const onAws = brokerUrls(options).some(({ host }) => AWS_IOT_HOST.test(host));
    this.publisher = new MqttPublisher(
      context.link,
      context.log,
      options.max_rate ?? (onAws ? AWS_IOT_RATE : undefined),
    );
    this.batcher = new MqttBatcher(this.publisher);
    this.sideChannel = new MqttSideChannel(this.publisher, this.subscriptions);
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
    const { birth, will } = this.#options;
    // A broker discards the will at a clean goodbye, which would leave the birth standing.
    if (will && (birth || this.sideChannel.used) && (this.link.state === 'up' || this.sideChannel.holding)) {
      const farewell = Promise.all([this.#announce(will), this.sideChannel.unsubscribe()]);
      await settledOrAborted(farewell, AbortSignal.timeout(FAREWELL_MS));
    }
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
    const needsV5 = no_local || (clean_start && this.#persistent);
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
        this.catchUp.connected(resumed);
        accepted(resumed);
      },
      receive: (packet) => this.sideChannel.takes(packet) || receive(packet),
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
    this.batcher.reset();
    const held = this.sideChannel.attach(connection);
    if (held) await held;
    if (!connection.open) return connection.closed;
    if (this.#options.birth) void this.#announce(this.#options.birth);
    this.subscriptions.attach(connection, this.#adoptExpiry(connack));
    this.link.up();
    return connection.closed;
  }

  async #announce({ topic, payload, qos, retain }: Announcement): Promise<void> {
    try {
      await this.publisher.publish(ownPublication(topic, Buffer.from(payload), { qos, retain, ...ANNOUNCING }));
    } catch (error) {
      this.#context.log.warn({ topic, cause: describeError(error) }, 'could not announce the state of the session');
    }
  }

  get #wantedExpiry(): number {
    return this.#options.session_expiry_interval || (this.#persistent ? DAY_SECONDS : 0);
  }

  /** The broker has the last word on it. Returns advice if it keeps the session for less time than was asked. */
  #adoptExpiry({ properties }: IConnackPacket): string | undefined {
    const granted = properties?.sessionExpiryInterval ?? this.#wantedExpiry;
    this.keptByBroker = this.#persistent && granted > 0;
    if (!this.#persistent || granted >= this.#wantedExpiry) return undefined;
    return granted === 0
      ? 'the broker keeps no session, so what is published while the gateway is away does not reach it'
      : `the broker keeps messages for only ${formatSeconds(granted)} while the gateway is away`;
  }

  #clientOptions(v5: boolean): IClientOptions {
    const options = this.#options;
    const { will } = options;
    return {
      clientId: this.#identity.clientId,
      protocolVersion: v5 ? 5 : 4,
      clean: !this.#persistent || (options.clean_start && !this.#accepted),
      keepalive: options.keep_alive,
      connectTimeout: (this.#attempts > 0 && options.reconnect_timeout) || options.connect_timeout,
      will: will && { ...will, payload: Buffer.from(will.payload) },
      properties: {
        sessionExpiryInterval: this.#wantedExpiry,
        userProperties: GREETING,
        receiveMaximum: options.receive_maximum ?? Math.min(this.intake.window ?? 100, 65_535),
      },
    };
  }
}
