import { setImmediate as nextTurn } from 'node:timers/promises';
import { isDeepStrictEqual } from 'node:util';
import type { Address } from '../core/address.ts';
import type { Change, Lifecycle, Pending } from '../core/contracts.ts';
import type { Message } from '../core/message.ts';
import { Refusal } from '../core/refusal.ts';
import { both } from '../core/waiting.ts';
import type { Endpoint } from '../http/endpoint.ts';
import type { Store } from '../store/store.ts';
import { aedesHandshake } from './aedes/handshake.ts';
import type { BrokerConfig } from './config.ts';
import { brokerEndpoints } from './endpoints.ts';
import { type BrokerContext, Exchange } from './exchange.ts';
import { Gate, type Pass, REVOKED } from './gate.ts';
import { AccessRules } from './logins/access.ts';
import type { Login } from './logins/login.ts';
import { localUserAdmin } from './logins/user-admin.ts';
import { type UserChange, Users } from './logins/users.ts';
import { Intake } from './mqtt/intake.ts';
import { MqttListeners, type MqttProtocol } from './mqtt/listeners.ts';
import { MqttServer } from './mqtt/server.ts';
import type { QueueFrontEnd } from './queue-hook.ts';
import { RefusalLog } from './refusal-log.ts';
import type { BrokerSettings } from './settings.ts';
import type { ClientSession } from './state/session.ts';

/** The broker as the gateway sees it. It lives through reloads, and so do its connections. */
export class EmbeddedBroker implements Lifecycle<BrokerSettings> {
  readonly users: Users;
  readonly gate: Gate;
  readonly exchange: Exchange;
  readonly endpoints: readonly Endpoint[];
  readonly #store: Store;
  readonly #access: AccessRules;
  readonly #server: MqttServer;
  readonly #listeners: MqttListeners;
  #settings: BrokerSettings | undefined;
  #stopped = false;

  static async create(context: BrokerContext): Promise<EmbeddedBroker> {
    return new EmbeddedBroker(context);
  }

  private constructor(context: BrokerContext) {
    const { store, log, metrics } = context;
    this.#store = store;
    this.users = new Users(store);
    this.#access = new AccessRules(this.users);
    this.gate = new Gate(this.users, this.#access, new RefusalLog(log, metrics), () => this.#config());
    this.exchange = new Exchange(context, this.#access, () => this.#config());
    this.#server = new MqttServer({
      exchange: this.exchange,
      intake: new Intake(() => this.#config().max_receive_buffer),
      handshake: aedesHandshake(),
      config: () => this.#config(),
      hurry: () => store.hurry(),
      storeWritable: () => store.writable,
    });
    this.#listeners = new MqttListeners(this.gate, this.#server);
    this.endpoints = brokerEndpoints({
      users: localUserAdmin(this.users, () => this.addresses),
      gate: this.gate,
      sessions: () => this.exchange.sessions.list(),
      removeSession: (clientId) => this.#removeSession(clientId),
    });
    // `edgebridge user` may have removed a user while the gateway was stopped.
    for (const session of this.exchange.sessions.values()) {
      if (session.user !== undefined && !this.users.get(session.user)) this.exchange.sessions.end(session);
    }
    this.users.onChange = (changes): void => this.#usersChanged(changes);
    metrics.gauge('broker_connections', 'Open connections to the broker.', () => this.gate.connections);
  }

  /** The bound addresses. */
  get addresses(): Partial<Record<MqttProtocol, Address>> {
    return this.#listeners.addresses;
  }

  set queueFrontEnd(frontEnd: QueueFrontEnd | undefined) {
    this.exchange.queues = frontEnd;
  }

  #config(): BrokerConfig {
    return (this.#settings as BrokerSettings).broker;
  }

  async prepare(settings: BrokerSettings): Promise<Change> {
    const listeners = await this.#listeners.prepare(settings);
    const first = !this.#settings;
    const commit = (): void => {
      this.#settings = settings;
      this.exchange.systemTopics.start();
      listeners.commit();
      this.gate.review();
      if (isDeepStrictEqual(this.#access.anonymous, settings.broker.anonymous)) return;
      this.#access.anonymous = settings.broker.anonymous;
      this.#rulesChanged((user) => user === undefined);
    };
    // The wills that a crash left need the routes, and go before any client is in.
    const afterCommit = first ? (): void => this.#sendEarlierWills() : undefined;
    return { commit, afterCommit, abort: listeners.abort };
  }

  /** Call it before the receivers stop, so that nothing is acknowledged with no route left to take it. */
  async stop(deadline: AbortSignal): Promise<void> {
    this.#listeners.close();
    this.exchange.systemTopics.stop();
    await this.#server.stop(deadline);
    this.#stopped = true;
    this.exchange.sessions.stop();
    this.exchange.wills.stop();
    // A will that has just been sent is struck off once its writes are done.
    await this.#store.settle();
    await nextTurn();
    await this.exchange.writeBehind.stop();
    await this.#store.settle();
  }

  /** Publishes from inside the gateway. Throws a Refusal for a bad topic. */
  publish(message: Message, properties: Buffer): Pending {
    const pending = this.exchange.publish(message, properties, this.exchange.audiences.of(message.subject), undefined);
    const brake = this.exchange.takeBrake();
    // Routes drain after the broker has stopped, when nothing would come back to write this.
    if (this.#stopped && message.retained) return both(pending, this.exchange.writeBehind.now());
    return pending ?? brake;
  }

  /** Oldest first. */
  retained(): Iterable<Message> {
    return this.exchange.retained.messages(['#']);
  }

  hasSession(clientId: string): boolean {
    return this.exchange.sessions.get(clientId) !== undefined;
  }

  async #removeSession(clientId: string): Promise<boolean> {
    const session = this.exchange.sessions.get(clientId);
    if (session) await this.#end(session, new Refusal('removed', 'the operator removed its session'));
    return session !== undefined;
  }

  #sendEarlierWills(): void {
    for (const { client } of this.exchange.wills.values()) this.exchange.wills.due(client);
  }

  async #end(session: ClientSession, refusal: Refusal): Promise<void> {
    while (session.client) await session.client.yieldSession(refusal);
    this.exchange.sessions.end(session);
  }

  #usersChanged(changes: ReadonlyMap<string | undefined, UserChange>): void {
    const { wills, sessions } = this.exchange;
    const revoked = (user: string | undefined): boolean => (changes.get(user) ?? 'rules') !== 'rules';
    for (const { client, user } of wills.values()) if (revoked(user)) wills.withdraw(client);
    this.gate.expel(({ name }) => revoked(name), REVOKED);
    this.#rulesChanged((user) => changes.has(user) && !revoked(user));
    for (const session of sessions.values())
      if (changes.get(session.user) === 'removed') void this.#end(session, REVOKED);
  }

  /** Topics follow the rules message by message. A queue's consumer is judged only as it joins, so it must come again. */
  #rulesChanged(affects: (user: string | undefined) => boolean): void {
    this.#access.revision++;
    this.exchange.audiences.forget();
    const mayHaveLostQueue = (login: Login, { speaksAmqp, clientId = '' }: Pass): boolean =>
      speaksAmqp || this.exchange.sessions.get(clientId)?.holdsForbiddenQueue(login) === true;
    this.gate.expel((login, pass) => affects(login.name) && mayHaveLostQueue(login, pass), REVOKED);
  }
}
