import { once } from 'node:events';
import type { Socket } from 'node:net';
import type { EmbeddedBroker } from '../../broker/embedded-broker.ts';
import { streamListener } from '../../broker/listeners.ts';
import { Intake } from '../../broker/mqtt/intake.ts';
import type { Address } from '../../core/address.ts';
import type { Change, Lifecycle } from '../../core/contracts.ts';
import { settledOrAborted } from '../../core/waiting.ts';
import { type Listener, Listeners, type WantedListener } from '../../platform/listeners.ts';
import type { QueueCatalog } from '../catalog.ts';
import type { QueuesSetup } from '../setup.ts';
import type { AmqpConnection, FrontEnd } from './client.ts';

const KINDS = [
  { name: 'amqp10', protocol: 'amqp10', secure: false },
  { name: 'amqp10_tls', protocol: 'amqp10', secure: true },
  { name: 'amqp091', protocol: 'amqp091', secure: false },
  { name: 'amqp091_tls', protocol: 'amqp091', secure: true },
] as const;

type Kind = (typeof KINDS)[number];

const keyOf = ({ name }: Kind): string => `broker.${name}_listen`;

function loadFrontEnd({ protocol }: Kind): Promise<FrontEnd> {
  return protocol === 'amqp10' ? import('../amqp10/connection.ts') : import('../amqp091/connection.ts');
}

/** The AMQP ports. Every client passes the embedded broker's gate, so its logins and limits hold here too. */
export class AmqpListeners implements Lifecycle<QueuesSetup> {
  readonly #catalog: () => QueueCatalog;
  readonly #listeners = new Listeners();
  readonly #clients = new Map<Socket, { kind: Kind; connection: AmqpConnection }>();
  readonly #intake = new Intake(() => this.#intakeBytes);
  #intakeBytes = 0;
  #broker: EmbeddedBroker | undefined;

  constructor(catalog: () => QueueCatalog) {
    this.#catalog = catalog;
  }

  get addresses(): Record<string, Address> {
    const addresses: Record<string, Address> = {};
    for (const kind of KINDS) {
      const listener = this.#listeners.get(keyOf(kind));
      if (listener) addresses[kind.name] = listener.address;
    }
    return addresses;
  }

  async prepare({ broker, brokerConfig, configDir }: QueuesSetup): Promise<Change> {
    const wanted: WantedListener<Listener>[] = [];
    for (const kind of KINDS) {
      const address = brokerConfig?.[`${kind.name}_listen`];
      if (!address) continue;
      const frontEnd = await loadFrontEnd(kind);
      const tls = kind.secure ? brokerConfig.tls : undefined;
      const accept = (socket: Socket): void => this.#accept(socket, address, kind, frontEnd);
      wanted.push(await streamListener({ name: keyOf(kind), address, tls, configDir, accept }));
    }
    const change = await this.#listeners.prepare(wanted);
    const commit = (): void => {
      this.#broker = broker;
      this.#intakeBytes = brokerConfig?.max_receive_buffer ?? this.#intakeBytes;
      change.commit();
      for (const { kind, connection } of this.#clients.values()) {
        if (!this.#listeners.get(keyOf(kind))) connection.close('the listener was removed');
      }
    };
    return { commit, abort: () => change.abort() };
  }

  async stop(deadline: AbortSignal): Promise<void> {
    this.#listeners.close();
    const closed = [...this.#clients.keys()].map((socket) => once(socket, 'close'));
    for (const { connection } of this.#clients.values()) connection.close('the gateway is stopping');
    await settledOrAborted(Promise.allSettled(closed), deadline);
    for (const socket of this.#clients.keys()) socket.destroy();
  }

  #accept(socket: Socket, listener: Address, kind: Kind, frontEnd: FrontEnd): void {
    const gate = this.#broker?.gate;
    const close = (refusal: Error): void => this.#clients.get(socket)?.connection.close(refusal.message);
    const pass = gate?.admit({ protocol: kind.protocol, listener, socket, close });
    if (!gate || !pass) {
      socket.destroy();
      return;
    }
    const limits = { intake: this.#intake, maxMessageBytes: gate.maxPacketBytes };
    const connection = frontEnd.serve({ socket, pass, catalog: this.#catalog(), ...limits });
    this.#clients.set(socket, { kind, connection });
    socket.once('close', () => this.#clients.delete(socket));
  }
}
