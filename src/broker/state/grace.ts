import { Fifo } from '../../core/fifo.ts';
import { deferred } from '../../core/waiting.ts';
import type { Delivery } from './delivery.ts';
import type { SavePace } from './save-pace.ts';

const GRACE_MS = 50;
const POSTPONED = { done: false };

/**
 * Puts off saving a persistent subscriber's messages, since one that it acknowledges promptly need never reach the
 * flash. Their publishers wait meanwhile.
 */
export class Grace {
  /** The subscriber has let a grace run out, and has acknowledged nothing since. */
  missed = false;
  readonly #save: (delivery: Delivery) => Promise<void>;
  readonly #hurry: () => void;
  readonly #pace: SavePace;
  readonly #resume = (): void => {
    this.end();
    this.#hurry();
  };
  readonly #unsaved = new Fifo<Delivery>();
  #timer: NodeJS.Timeout | undefined;

  constructor(save: (delivery: Delivery) => Promise<void>, hurry: () => void, pace: SavePace) {
    this.#pace = pace;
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

  /** Saves the delivery after all that is put off, and at once if the store is keeping up. */
  skip(delivery: Delivery): Promise<void> {
    this.end();
    if (!this.#pace.full) return this.#save(delivery);
    delivery.commit = POSTPONED;
    delivery.safe = deferred();
    this.#unsaved.push(delivery);
    this.#pace.whenRoom(this.#resume);
    return delivery.safe.promise;
  }

  /** Saves all that is put off, in order. */
  end(): void {
    while (this.#unsaved.length > 0 && !this.#pace.full) {
      const delivery = this.#unsaved.shift() as Delivery;
      const { safe } = delivery;
      if (!safe) continue;
      delivery.keep();
      this.#save(delivery).then(safe.resolve, safe.reject);
    }
    if (this.#unsaved.length > 0) this.#pace.whenRoom(this.#resume);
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
    this.#resume();
  }
}
