import { once } from 'node:events';
import { cpSync, mkdtempSync, rmSync } from 'node:fs';
import { connect, type Socket } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { generate, parser } from 'mqtt-packet';
import pino from 'pino';
import { onTestFinished, vi } from 'vitest';
import { brokerSchema } from '../../src/broker/config.ts';
import { EmbeddedBroker } from '../../src/broker/embedded-broker.ts';
import { Metrics } from '../../src/core/metrics.ts';
import { httpSchema } from '../../src/http/config.ts';
import { MessageBus } from '../../src/pipeline/bus.ts';
import { Store } from '../../src/store/store.ts';

export const until = (check) => vi.waitFor(check, { timeout: 20_000, interval: 2 });

/** The broker on a real store and a free port, in this process, so that tests can reach its parts. */
export async function openBroker(
  config = {},
  http = {},
  directory = mkdtempSync(join(tmpdir(), 'edgebridge-broker-')),
) {
  const logs = [];
  const log = pino({}, { write: (line) => logs.push(JSON.parse(line)) });
  const metrics = new Metrics();
  const store = await Store.open(directory, { log, metrics });
  const broker = await EmbeddedBroker.create({ store, bus: new MessageBus(), log, metrics });
  const apply = async (next) => {
    const settings = { broker: brokerSchema.parse({ listen: '127.0.0.1:0', ...next }), http: httpSchema.parse(http) };
    const change = await broker.prepare({ ...settings, configDir: directory });
    change.commit();
    change.afterCommit?.();
  };
  await apply(config);
  let stopped: Promise<void> | undefined;
  const stop = () => {
    stopped ??= broker.stop(AbortSignal.timeout(200)).then(() => store.close());
    return stopped;
  };
  return {
    broker,
    store,
    logs,
    directory,
    apply,
    stop,
    port: broker.addresses.mqtt.port,
    close: () => stop().then(() => rmSync(directory, { recursive: true, force: true })),
    connect: (options = {}) => RawClient.connect(broker.addresses.mqtt.port, options),
    causes: () => broker.gate.refusals.list().map(({ cause }) => cause),
    metric: (name, cause?) =>
      [...metrics.collect()].find((series) => series.name === name && series.labels.cause === cause)?.value ?? 0,
    /** Stands where a route would, and returns what reaches it. */
    tap(filter, deliver = (_message) => undefined, room = () => undefined) {
      const messages = [];
      const keep = (message) => {
        messages.push(message);
        return deliver(message);
      };
      broker.exchange.audiences.tap([filter], { deliver: keep, room });
      return messages;
    },
    /** Starts another broker on what a kill would leave. */
    async afterCrash() {
      await store.settle();
      const copy = mkdtempSync(join(tmpdir(), 'edgebridge-broker-'));
      cpSync(directory, copy, { recursive: true });
      return startBroker(config, http, copy);
    },
    retained: () => Object.fromEntries([...broker.retained()].map(({ subject, payload }) => [subject, `${payload}`])),
    restart: async () => {
      await stop();
      return startBroker(config, http, directory);
    },
  };
}

export async function startBroker(...settings: Parameters<typeof openBroker>) {
  const running = await openBroker(...settings);
  onTestFinished(running.close);
  return running;
}

export const persistent = (clientId, more = {}) => ({
  clientId,
  clean: false,
  ...more,
  properties: { sessionExpiryInterval: 3600, ...more.properties },
});

export async function withUser(running, name, rules = {}) {
  const { password } = await running.broker.users.add({ name, ...rules });
  return { username: name, password };
}

let lastClient = 0;

/** An MQTT client that does only what it is told, and shows every packet. */
export class RawClient {
  readonly socket: Socket;
  readonly version: number;
  readonly packets = [];
  readonly messages = [];
  readonly closed: Promise<unknown>;
  connack;
  acknowledges = true;
  #lastId = 0;
  #taken = new Map<string, number>();
  #wake = () => {};

  constructor(socket: Socket, version = 5) {
    this.socket = socket;
    this.version = version;
    this.closed = new Promise((resolve) => socket.on('error', () => {}).on('close', resolve));
    const reader = parser({ protocolVersion: version }).on('packet', (packet) => this.#receive(packet));
    socket.on('data', (chunk) => reader.parse(chunk)).on('close', () => this.#wake());
  }

  static async open(port: number, version = 5) {
    const socket = connect({ port, host: '127.0.0.1', noDelay: true });
    await once(socket, 'connect');
    return new RawClient(socket, version);
  }

  static async connect(port: number, { version = 5, acknowledges = true, ...options } = {}) {
    const client = await RawClient.open(port, version);
    client.acknowledges = acknowledges;
    return client.logIn(options);
  }

  /** The CONNACK's code, in any version. */
  get code() {
    return this.connack.reasonCode ?? this.connack.returnCode;
  }

  get payloads() {
    return this.messages.map(({ payload }) => payload.toString());
  }

  connectPacket(options = {}) {
    const protocolId = this.version === 3 ? 'MQIsdp' : 'MQTT';
    return {
      cmd: 'connect',
      protocolId,
      protocolVersion: this.version,
      clientId: `client-${++lastClient}`,
      ...options,
    };
  }

  async logIn(options = {}) {
    this.send(this.connectPacket(options));
    this.connack = await this.next('connack');
    return this;
  }

  /** In one write. */
  send(...packets) {
    this.socket.write(Buffer.concat(packets.map((packet) => generate(packet, { protocolVersion: this.version }))));
  }

  /** The first packet of this kind that has not been taken yet. */
  async next(cmd: string) {
    for (;;) {
      let index = this.#taken.get(cmd) ?? 0;
      while (index < this.packets.length && this.packets[index].cmd !== cmd) index++;
      if (index < this.packets.length) {
        this.#taken.set(cmd, index + 1);
        return this.packets[index];
      }
      if (this.socket.destroyed) throw new Error(`closed while waiting for ${cmd}`);
      await new Promise<void>((resolve) => {
        this.#wake = resolve;
      });
    }
  }

  publishPacket(topic, payload, options = {}) {
    this.#lastId = (this.#lastId % 65_535) + 1;
    return { cmd: 'publish', topic, payload, qos: 1, messageId: this.#lastId, ...options };
  }

  /** Returns the acknowledgement's reason code. */
  async publish(topic, payload, options = {}) {
    const packet = this.publishPacket(topic, payload, options);
    this.send(packet);
    if (packet.qos === 0) return this.sync();
    const { reasonCode = 0 } = await this.next(packet.qos === 1 ? 'puback' : 'pubrec');
    if (packet.qos === 2 && reasonCode < 0x80 && this.acknowledges) await this.next('pubcomp');
    return reasonCode;
  }

  /** Returns the SUBACK's codes. */
  async subscribe(filters, options = {}, properties = undefined) {
    const subscriptions = [filters].flat().map((topic) => ({ topic, qos: 1, ...options }));
    this.send({ cmd: 'subscribe', messageId: 1, subscriptions, properties });
    return (await this.next('suback')).granted;
  }

  /** Returns once the broker has dealt with all that was sent, and all that it sent before has arrived. */
  async sync() {
    this.send({ cmd: 'unsubscribe', messageId: 1, unsubscriptions: ['sync'] });
    await this.next('unsuback');
    this.send({ cmd: 'pingreq' });
    await this.next('pingresp');
  }

  received(count: number) {
    return until(() => {
      if (this.messages.length < count) throw new Error(`${this.messages.length} of ${count} messages`);
      return this.messages;
    });
  }

  async disconnect(options = {}) {
    this.send({ cmd: 'disconnect', ...options });
    await this.closed;
  }

  #receive(packet) {
    const { cmd, qos, messageId, reasonCode = 0 } = packet;
    this.packets.push(packet);
    if (cmd === 'publish') this.messages.push(packet);
    const answers = { publish: [undefined, 'puback', 'pubrec'][qos], pubrec: 'pubrel', pubrel: 'pubcomp' };
    if (this.acknowledges && answers[cmd] && reasonCode < 0x80) this.send({ cmd: answers[cmd], messageId });
    this.#wake();
  }
}
