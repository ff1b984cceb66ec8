import type { EmbeddedBroker } from '../../broker/embedded-broker.ts';
import type { Inlet, Receiver } from '../../core/contracts.ts';
import type { Link } from '../../core/link.ts';
import type { ReceiverConfig } from '../spec.ts';
import type { BrokerTopic } from './spec.ts';

/** Reads the embedded broker inside the process. The broker holds the acknowledgements, and outlives reloads. */
export class BrokerReceiver implements Receiver {
  readonly #broker: EmbeddedBroker;
  readonly #link: Link;
  readonly #filters: string[];
  #untap: (() => void) | undefined;

  constructor({ topics }: ReceiverConfig<unknown, BrokerTopic>, broker: EmbeddedBroker, link: Link) {
    this.#broker = broker;
    this.#link = link;
    this.#filters = topics.map(({ topic }) => topic);
  }

  start(inlet: Inlet): void {
    this.#untap = this.#broker.exchange.audiences.tap(this.#filters, inlet);
    this.refill(inlet);
    this.#link.up();
  }

  refill(inlet: Inlet): void {
    for (const message of this.#broker.exchange.retained.messages(this.#filters)) inlet.recall(message);
  }

  async stop(): Promise<void> {
    this.#untap?.();
  }
}
