import type { Exchange } from '../../broker/exchange.ts';
import type { Inlet, Receiver } from '../../core/contracts.ts';
import type { Link } from '../../core/link.ts';
import type { ReceiverConfig } from '../spec.ts';
import type { BrokerTopic } from './spec.ts';

type Topics = Pick<Exchange, 'audiences' | 'retained'>;

/** Reads the embedded broker inside the process. The broker holds the acknowledgements, and outlives reloads. */
export class BrokerReceiver implements Receiver {
  readonly #broker: Topics;
  readonly #link: Link;
  readonly #filters: string[];
  #untap: (() => void) | undefined;

  constructor({ topics }: ReceiverConfig<unknown, BrokerTopic>, broker: Topics, link: Link) {
    this.#broker = broker;
    this.#link = link;
    this.#filters = topics.map(({ topic }) => topic);
  }

  start(inlet: Inlet): void {
    this.#untap = this.#broker.audiences.tap(this.#filters, inlet);
    this.refill(inlet);
    this.#link.up();
  }

  refill(inlet: Inlet): void {
    for (const message of this.#broker.retained.messages(this.#filters)) inlet.recall(message);
  }

  async stop(): Promise<void> {
    this.#untap?.();
  }
}
