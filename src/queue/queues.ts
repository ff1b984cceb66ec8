import type { BrokerConfig } from '../broker/config.ts';
import type { Address } from '../core/address.ts';
import type { Change, Lifecycle } from '../core/contracts.ts';
import { OperatorError, OutageError } from '../core/errors.ts';
import type { Endpoint } from '../http/endpoint.ts';
import type { DeadLetter } from '../store/dead-letters.ts';
import type { AmqpListeners } from './amqp/listeners.ts';
import { QueueCatalog } from './catalog.ts';
import type { QueueServices } from './context.ts';
import { queueEndpoints } from './endpoints.ts';
import type { QueuesSetup } from './setup.ts';

const wantsAmqp = (config: BrokerConfig | undefined): boolean =>
  Boolean(config?.amqp10_listen ?? config?.amqp091_listen ?? config?.amqp10_tls_listen ?? config?.amqp091_tls_listen);

/** The queues and their three front ends, as the gateway sees them. */
export class Queues implements Lifecycle<QueuesSetup> {
  readonly endpoints: readonly Endpoint[] = queueEndpoints(() => this.catalog);
  readonly #services: QueueServices;
  #catalog: QueueCatalog | undefined;
  #amqp: AmqpListeners | undefined;

  constructor(services: QueueServices) {
    this.#services = services;
  }

  get catalog(): QueueCatalog {
    if (!this.#catalog) throw new OutageError('the queues have not started');
    return this.#catalog;
  }

  /** The bound AMQP listeners: `amqp10`, `amqp091`, `amqp10_tls` and `amqp091_tls`. */
  get addresses(): Record<string, Address> {
    return this.#amqp?.addresses ?? {};
  }

  async prepare(setup: QueuesSetup): Promise<Change> {
    if (!this.#amqp && wantsAmqp(setup.brokerConfig)) {
      const { AmqpListeners } = await import('./amqp/listeners.ts');
      this.#amqp = new AmqpListeners(() => this.catalog);
    }
    const listeners = await this.#amqp?.prepare(setup);
    return {
      commit: () => {
        if (this.#catalog) this.#catalog.configure(setup.queues);
        else this.#catalog = new QueueCatalog(this.#services, setup.queues);
        listeners?.commit();
      },
      abort: async () => listeners?.abort(),
    };
  }

  /** Puts a dead letter at the back of its queue, for the group that gave it up. */
  async redrive(letter: DeadLetter): Promise<void> {
    const { extra_info } = letter;
    const message = letter.message.with({ expiresAt: undefined });
    const queue = this.catalog.queue(String(extra_info?.queue));
    const group = String(extra_info?.group);
    if (queue.groups.has(group)) return queue.publish(message, { group });
    if (queue.groups.size === 0) return queue.publish(message);
    throw new OperatorError(`the queue "${queue.name}" no longer has the group "${group}"`);
  }

  async stop(deadline: AbortSignal): Promise<void> {
    // First, so that the disconnections which follow count against no message.
    this.#catalog?.close();
    await this.#amqp?.stop(deadline);
  }
}
