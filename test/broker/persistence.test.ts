import assert from 'node:assert';
import { Readable } from 'node:stream';
import abstractPersistence from 'aedes-persistence/abstract.js';
import { expect, test } from 'vitest';
import { Persistence } from '../../src/broker/mqtt/persistence.ts';
import { Delivery } from '../../src/broker/state/delivery.ts';
import { Publication } from '../../src/broker/state/publication.ts';
import { Message } from '../../src/core/message.ts';
import { matchesTopic } from '../../src/match/topic.ts';
import { NO_PROPERTIES } from '../../src/protocol/mqtt/properties.ts';
import { startBroker } from './support.ts';

/**
 * The suite also drives the calls of aedes's own publish path, which the broker never makes. They are mapped here onto
 * the stores that it uses in their place, so that every message goes to LMDB and comes back.
 */
class WholePersistence extends Persistence {
  /** The suite picks packet ids, and even repeats one. A backlog picks its own. */
  #suiteIds = new Map();
  #incoming = new Map();

  constructor({ broker, store }) {
    super(broker.exchange);
    this.exchange = broker.exchange;
    this.store = store;
  }

  session(id) {
    return this.exchange.sessions.open(id, undefined, 3600);
  }

  subscriptions() {
    return [...this.exchange.sessions.values()].flatMap(({ id, subscriptions }) =>
      [...subscriptions.values()].map(({ options }) => ({ clientId: id, ...options })),
    );
  }

  async storeRetained({ id, topic, payload, qos }) {
    await this.exchange.retained.set(new Message({ id, subject: topic, payload, qos, retained: true }), NO_PROPERTIES);
  }

  createRetainedStreamCombi(filters) {
    const packetOf = ({ id, subject, payload, qos }) => ({
      cmd: 'publish',
      id,
      topic: subject,
      payload,
      qos,
      retain: true,
    });
    return Readable.from([...this.exchange.retained.messages(filters)].map(packetOf));
  }

  createRetainedStream(filter) {
    return this.createRetainedStreamCombi([filter]);
  }

  addSubscriptions(client, subscriptions) {
    this.session(client.id);
    return super.addSubscriptions(client, subscriptions);
  }

  async removeSubscriptions(client, filters) {
    this.store.hurry();
    await super.removeSubscriptions(client, filters);
  }

  async subscriptionsByTopic(name) {
    return this.subscriptions()
      .filter(({ topic, qos }) => qos > 0 && matchesTopic(topic, name))
      .reverse();
  }

  async countOffline() {
    const all = this.subscriptions();
    return {
      subsCount: all.filter(({ qos }) => qos > 0).length,
      clientsCount: new Set(all.map((s) => s.clientId)).size,
    };
  }

  getClientList(filter) {
    return Readable.from(this.subscriptions().flatMap(({ topic, clientId }) => (topic === filter ? [clientId] : [])));
  }

  async outgoingEnqueue({ clientId }, { topic, payload, qos, retain, brokerId, brokerCounter }) {
    const id = JSON.stringify({ brokerId, brokerCounter, text: typeof payload === 'string' });
    const publication = new Publication(
      new Message({ id, subject: topic, payload: Buffer.from(payload), qos }),
      NO_PROPERTIES,
    );
    this.session(clientId).backlog.detach();
    const saved = this.session(clientId).backlog.add(new Delivery(publication, qos, retain));
    this.store.hurry();
    await saved;
  }

  async outgoingEnqueueCombi(subscriptions, packet) {
    await Promise.all(subscriptions.map((subscription) => this.outgoingEnqueue(subscription, packet)));
  }

  /** Connects afresh, and is sent the whole backlog. */
  deliveries(id) {
    const { backlog } = this.session(id);
    backlog.detach();
    backlog.attach({ window: 1000, writable: true, transmit: () => true, caughtUp() {}, overflow() {} });
    backlog.pump();
    const sent = [...backlog.inFlight.values()].map((delivery) => Object.assign(delivery, { owner: id }));
    return sent;
  }

  packetOf(delivery) {
    const messageId = this.#suiteIds.get(`${delivery.owner} ${delivery.packetId}`);
    if (delivery.released) return { cmd: 'pubrel', messageId };
    const { id, subject, payload } = delivery.publication.message;
    const { text, ...origin } = JSON.parse(id);
    const { qos, retain } = delivery;
    return {
      cmd: 'publish',
      topic: subject,
      payload: text ? `${payload}` : payload,
      qos,
      retain,
      dup: false,
      messageId,
      ...origin,
    };
  }

  sent(id, field, value) {
    return this.deliveries(id).find((delivery) => this.packetOf(delivery)[field] === value);
  }

  outgoingStream({ id }) {
    return Readable.from(this.deliveries(id).map((delivery) => this.packetOf(delivery)));
  }

  async outgoingUpdate({ id }, { cmd, messageId, brokerCounter }) {
    if (cmd === 'pubrel') await this.session(id).released(this.sent(id, 'messageId', messageId).packetId);
    else this.#suiteIds.set(`${id} ${this.sent(id, 'brokerCounter', brokerCounter).packetId}`, messageId);
  }

  async outgoingClearMessageId({ id }, { messageId }) {
    const delivery = this.sent(id, 'messageId', messageId);
    this.session(id).acknowledged(delivery?.packetId ?? 0, true);
    return delivery && this.packetOf(delivery);
  }

  /** A session keeps only the id of a QoS 2 message, since it has already been delivered. */
  async incomingStorePacket({ id }, { length: _, ...packet }) {
    this.#incoming.set(packet.messageId, packet);
    const saved = this.session(id).received(packet.messageId, Promise.resolve());
    this.store.hurry();
    await saved;
  }

  async incomingGetPacket({ id }, { messageId }) {
    if (!this.session(id).receipts.has(messageId)) throw new Error('no such packet');
    return this.#incoming.get(messageId);
  }

  async incomingDelPacket({ id }, { messageId }) {
    await this.session(id).forgetReceipt(messageId);
  }

  async cleanIncoming({ id }) {
    this.exchange.sessions.end(this.session(id));
  }

  async putWill({ id }, packet) {
    const { payload, ...will } = packet;
    const fields = { client: id, payload: payload.toString('base64'), properties: '', brokerId: this.broker.id };
    this.exchange.wills.set({ ...will, ...fields });
    Object.assign(packet, { brokerId: this.broker.id, clientId: id });
    const saved = this.exchange.wills.save(id);
    this.store.hurry();
    await saved;
  }

  streamWill(living = {}) {
    const packetOf = ({ client, payload, properties: _, ...will }) => ({
      ...will,
      clientId: client,
      payload: Buffer.from(payload, 'base64'),
    });
    return Readable.from(
      [...this.store.table('broker-wills').values()].filter(({ brokerId }) => !living[brokerId]).map(packetOf),
    );
  }

  async getWill({ id }) {
    return (await this.streamWill().toArray()).find(({ clientId }) => clientId === id);
  }

  async delWill({ id }) {
    const will = await this.getWill({ id });
    this.exchange.wills.withdraw(id);
    await this.store.settle();
    return will;
  }

  async destroy() {}
}

/** As much of node:test's context as the suite uses. */
async function runCase(body) {
  let planned: number | undefined;
  let made = 0;
  const counted = new Proxy(assert, {
    get:
      (target, name) =>
      (...values) => {
        made++;
        target[name](...values);
      },
  });
  const plan = (count) => {
    planned = count;
  };
  await body({ assert: counted, plan, diagnostic() {} });
  expect(made).toBe(planned ?? made);
}

abstractPersistence({
  test: (name, body) => test(`aedes-persistence: ${name}`, () => runCase(body)),
  persistence: async () => new WholePersistence(await startBroker()),
  testAsync: true,
});
