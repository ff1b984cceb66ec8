import type { Inlet, Pending } from '../core/contracts.ts';
import { Fifo } from '../core/fifo.ts';

/** Keeps what a source has sent ahead, and hands it over in order as the routes' window allows. */
export class WindowPump<Item extends { readonly bytes: number }> {
  /** Of the items that wait. */
  bytes = 0;
  readonly #hand: (inlet: Inlet, item: Item) => void;
  readonly #afterPump: (() => void) | undefined;
  readonly #waiting = new Fifo<Item>();
  #inlet: Inlet | undefined;
  #room: Pending;

  constructor(hand: (inlet: Inlet, item: Item) => void, afterPump?: () => void) {
    this.#hand = hand;
    this.#afterPump = afterPump;
  }

  get length(): number {
    return this.#waiting.length;
  }

  get inlet(): Inlet | undefined {
    return this.#inlet;
  }

  /** While there is none, items wait. */
  set inlet(inlet: Inlet | undefined) {
    this.#inlet = inlet;
    this.#room = undefined;
    if (inlet) this.#pump();
  }

  /** Returns false, and keeps nothing, unless the item could be handed over at once. */
  offer(item: Item): boolean {
    const inlet = this.#waiting.length === 0 ? this.#withRoom() : undefined;
    if (inlet) this.#hand(inlet, item);
    return inlet !== undefined;
  }

  /** For an item that `offer` did not take. */
  hold(item: Item): void {
    this.#waiting.push(item);
    this.bytes += item.bytes;
  }

  keepOnly(wanted: (item: Item) => boolean): void {
    this.bytes = 0;
    for (const item of this.#waiting.drain()) if (wanted(item)) this.hold(item);
  }

  #withRoom(): Inlet | undefined {
    if (this.#room) return undefined;
    this.#room = this.#inlet?.room();
    this.#room?.then(() => {
      this.#room = undefined;
      this.#pump();
    });
    return this.#room ? undefined : this.#inlet;
  }

  #pump(): void {
    while (this.#waiting.length > 0) {
      const inlet = this.#withRoom();
      if (!inlet) break;
      const item = this.#waiting.shift() as Item;
      this.bytes -= item.bytes;
      this.#hand(inlet, item);
    }
    this.#afterPump?.();
  }
}
