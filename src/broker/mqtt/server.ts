import type { Duplex } from 'node:stream';
import { Refusal } from '../../core/refusal.ts';
import { Roster } from '../../core/roster.ts';
import { settledOrAborted } from '../../core/waiting.ts';
import type { Pass } from '../gate.ts';
import { ClientConnection } from './connection.ts';
import type { Intake } from './intake.ts';
import type { BrokerParts } from './parts.ts';

/** The open MQTT connections. */
export class MqttServer {
  readonly #broker: BrokerParts;
  readonly #open = new Roster<number, ClientConnection>();

  constructor(broker: BrokerParts) {
    this.#broker = broker;
  }

  get intake(): Intake {
    return this.#broker.intake;
  }

  serve(stream: Duplex, pass: Pass): ClientConnection {
    const connection = new ClientConnection(this.#broker, stream, pass);
    this.#open.set(pass.serial, connection);
    void connection.gone.then(() => this.#open.delete(pass.serial));
    return connection;
  }

  /** Takes no more publishes, sends the acknowledgements that are held, and disconnects everyone. */
  async stop(deadline: AbortSignal): Promise<void> {
    const connections = [...this.#open.values()];
    for (const connection of connections) connection.draining = true;
    this.#broker.hurry();
    await settledOrAborted(Promise.all(connections.map(({ client }) => client?.publishes.idle())), deadline);
    const stopping = new Refusal('stopping', 'the broker is stopping');
    await Promise.all([...this.#open.values()].map((connection) => connection.close(stopping)));
  }
}
