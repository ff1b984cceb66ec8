import { Acknowledger } from '../../core/acknowledger.ts';
import type { Inlet, Pending, Receiver } from '../../core/contracts.ts';
import { settledOrAborted } from '../../core/waiting.ts';
import type { QueueCatalog } from '../../queue/catalog.ts';
import type { Lease } from '../../queue/lease.ts';
import type { Member } from '../../queue/member.ts';
import type { PartContext } from '../connector.ts';
import type { ReceiverConfig } from '../spec.ts';
import type { QueueReceiverOptions } from './spec.ts';

/** A member of a consumer group that hands each message to the routes, and acknowledges it when they are done. */
export class QueueReceiver implements Receiver {
  readonly #config: ReceiverConfig<QueueReceiverOptions>;
  readonly #catalog: () => QueueCatalog;
  readonly #context: PartContext;
  readonly #acknowledger: Acknowledger<Lease>;
  #inlet: Inlet | undefined;
  #member: Member | undefined;
  #awaitedRoom: Pending;

  constructor(config: ReceiverConfig<QueueReceiverOptions>, catalog: () => QueueCatalog, context: PartContext) {
    this.#catalog = catalog;
    this.#config = config;
    this.#context = context;
    this.#acknowledger = new Acknowledger<Lease>(
      (lease, error) => (error ? lease.release() : lease.ack()),
      () => this.#inlet?.hurry(),
    );
  }

  start(inlet: Inlet): void {
    const { id, options } = this.#config;
    this.#inlet = inlet;
    this.#member = this.#catalog()
      .ensureGroup(options.queue, options.group ?? id)
      .join({
        name: id,
        protocol: 'receiver',
        trusted: true,
        hasRoom: (held) => held < inlet.window && this.#hasRoom(inlet),
        deliver: (lease, { message }) => this.#acknowledger.push(lease, inlet.deliver(message)),
      });
    this.#context.link.up();
  }

  async stop(deadline: AbortSignal): Promise<void> {
    this.#member?.retire();
    await settledOrAborted(this.#acknowledger.idle(), deadline);
    this.#member?.leave();
  }

  #hasRoom(inlet: Inlet): boolean {
    this.#awaitedRoom ??= inlet.room()?.then(() => {
      this.#awaitedRoom = undefined;
      this.#member?.wake();
    });
    return !this.#awaitedRoom;
  }
}
