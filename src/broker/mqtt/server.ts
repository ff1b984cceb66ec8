import type { Duplex } from 'node:stream';
import { Aedes, type Client as AedesClient, type AedesOptions, type AuthenticateError } from 'aedes';
import type { Logger } from 'pino';
import { Refusal } from '../../core/refusal.ts';
import { settledOrAborted } from '../../core/waiting.ts';
import { returnCodeOf } from '../../protocol/mqtt/reason-codes.ts';
import type { Pass } from '../gate.ts';
import { QUEUE_PREFIX } from '../queue-hook.ts';
import { admit } from './admission.ts';
import { prepareAedes, setAedesLimits, standInIndex } from './aedes-internals.ts';
import type { BrokerParts } from './client.ts';
import { ClientConnection } from './connection.ts';
import type { Intake } from './intake.ts';
import { Persistence } from './persistence.ts';
import { RECEIVE_MAXIMUM, TOPIC_ALIAS_MAXIMUM } from './publisher.ts';

const LONGEST_TIMER_MS = 2 ** 31 - 1;
const HOUR_MS = 3_600_000;

/** The exchange does the delivering, so aedes's emitter has nothing to do. */
const NO_EMITTER = {
  on: (_filter: string, _deliver: unknown, done?: () => void): void => done?.(),
  removeListener: (_filter: string, _deliver: unknown, done?: () => void): void => done?.(),
  emit: (_packet: unknown, done: () => void): void => done(),
  close: (done: () => void): void => done(),
};

/** Aedes, with the hooks that join it to the gate and the exchange. */
export class MqttServer {
  readonly #broker: BrokerParts;
  readonly #aedes: Aedes;
  readonly #connections = new WeakMap<AedesClient, ClientConnection>();
  readonly #open = new Set<ClientConnection>();

  static async create(broker: BrokerParts, log: Logger): Promise<MqttServer> {
    const server = new MqttServer(broker, log);
    await server.#aedes.listen();
    return server;
  }

  private constructor(broker: BrokerParts, log: Logger) {
    this.#broker = broker;
    this.#aedes = new Aedes({
      mq: NO_EMITTER,
      persistence: new Persistence(broker.exchange),
      // The gate times the wait for CONNECT, and the heartbeat is for clusters.
      connectTimeout: LONGEST_TIMER_MS,
      heartbeatInterval: 24 * HOUR_MS,
      maxClientsIdLength: 65_535,
      receiveMaximum: RECEIVE_MAXIMUM,
      topicAliasMaximum: TOPIC_ALIAS_MAXIMUM,
      ...this.#hooks(),
    });
    prepareAedes(this.#aedes);
    const failed = (client: AedesClient, error: Error): void => this.#failed(this.#connectionOf(client), error);
    this.#aedes.on('clientError', failed).on('connectionError', failed);
    this.#aedes.on('unsubscribe', (filters, client) => this.#unsubscribed(this.#connectionOf(client), filters));
    this.#aedes.addListener('error', (error) => log.error({ err: error }, 'the broker failed'));
  }

  get intake(): Intake {
    return this.#broker.intake;
  }

  applyLimits(): void {
    const { max_packet_size, max_session_expiry } = this.#broker.config();
    setAedesLimits(this.#aedes, max_packet_size, Math.floor(max_session_expiry / 1000));
  }

  serve(stream: Duplex, pass: Pass): ClientConnection {
    const connection = new ClientConnection(this.#broker, this.#aedes, stream, pass);
    this.#connections.set(connection.aedesClient, connection);
    this.#open.add(connection);
    void connection.gone.then(() => this.#open.delete(connection));
    return connection;
  }

  /** Takes no more publishes, sends the acknowledgements that are held, and disconnects everyone. */
  async stop(deadline: AbortSignal): Promise<void> {
    const connections = [...this.#open];
    for (const connection of connections) connection.draining = true;
    this.#broker.hurry();
    await settledOrAborted(Promise.all(connections.map(({ client }) => client?.publisher.idle())), deadline);
    const stopping = new Refusal('stopping', 'the broker is stopping');
    await Promise.all([...this.#open].map((connection) => connection.close(stopping)));
    await new Promise<void>((resolve) => this.#aedes.close(resolve));
  }

  #connectionOf(client: AedesClient): ClientConnection {
    return this.#connections.get(client) as ClientConnection;
  }

  #hooks(): AedesOptions {
    return {
      preConnect: (client, packet, done) => {
        this.#connectionOf(client).connect = packet;
        done(null, true);
      },
      authenticate: (client, _username, _password, done) => {
        const connection = this.#connectionOf(client);
        if (!connection.connect) return;
        admit(this.#broker, connection, connection.connect).then(
          () => connection.client && done(null, true),
          (refusal: Refusal) => {
            connection.refusal = refusal;
            done(withReturnCode(refusal), false);
          },
        );
      },
      authorizeSubscribe: (client, subscription, done) => {
        const { grants } = this.#connectionOf(client);
        // With no SUBSCRIBE at hand, aedes is restoring what the session already holds.
        if (!grants) return done(null, subscription);
        const index = standInIndex(subscription);
        void grants.then((all) =>
          done(null, all[index]?.options ? Object.assign(subscription, all[index].options) : null),
        );
      },
    };
  }

  #unsubscribed({ client, closing, aedesClient }: ClientConnection, filters: string[]): void {
    // Aedes also reports this for a client that has gone in the middle of a SUBSCRIBE.
    if (!client || closing || aedesClient.closed) return;
    for (const filter of filters) {
      void client.session.unsubscribe(filter);
      if (filter.includes(QUEUE_PREFIX)) this.#broker.exchange.queues?.unsubscribe(client, filter);
    }
  }

  #failed({ pass, refusal }: ClientConnection, error: Error): void {
    if (refusal || error.message === 'connection closed') return;
    if (error.name === 'StoreFullError') pass.refuse(error);
    else pass.refuse(new Refusal('protocol_error', error.message));
  }
}

function withReturnCode(refusal: Refusal): AuthenticateError {
  return Object.assign(new Error(refusal.message), { returnCode: returnCodeOf(refusal) });
}
