import { Fifo } from '../../core/fifo.ts';
import { deferred } from '../../core/waiting.ts';
import type { Delivery } from './delivery.ts';

const GRACE_MS = 50;

/**
 * Puts off saving a persistent subscriber's messages, since one that it acknowledges promptly need never reach the
 * flash. Their publishers wait meanwhile.
 */
export class Grace {
  /** The subscriber has let a grace run out, and has acknowledged nothing since. */
  missed = false;
  readonly #save: (delivery: Delivery) => Promise<void>;
  readonly #hurry: () => void;
  readonly #unsaved = new Fifo<Delivery>();
  #timer: NodeJS.Timeout | undefined;

  constructor(save: (delivery: Delivery) => Promise<void>, hurry: () => void) {
    this.#save = save;
    this.#hurry = hurry;
  }

  /** Resolves once the delivery has been excused or flushed. */
  give(delivery: Delivery): Promise<void> {
    delivery.safe = deferred();
    delivery.since = performance.now();
    this.#unsaved.push(delivery);
    this.#timer ??= setTimeout(() => this.#check(), GRACE_MS);
    return delivery.safe.promise;
  }

  /** It no longer needs saving. */
  excuse(delivery: Delivery): void {
    if (!delivery.safe) return;
    delivery.safe.resolve();
    delivery.safe = undefined;
    while (this.#unsaved.length > 0 && !this.#unsaved.at(0)?.safe) this.#unsaved.shift();
  }

  /** Saves all that is put off, in order. */
  end(): void {
    if (this.#unsaved.length === 0) return;
    for (const delivery of this.#unsaved.drain()) {
      const { safe } = delivery;
      if (safe) this.#save(delivery).then(safe.resolve, safe.reject);
    }
  }

  #check(): void {
    this.#timer = undefined;
    const oldest = this.#unsaved.at(0);
    if (!oldest) return;
    const left = oldest.since + GRACE_MS - performance.now();
    if (left > 0) {
      this.#timer = setTimeout(() => this.#check(), left);
      return;
    }
    this.missed = true;
    this.end();
    this.#hurry();
  }
}
