import { Brake } from '../core/brake.ts';
import type { Pending } from '../core/contracts.ts';
import type { StreamReader } from './reader.ts';
import type { Ring } from './ring.ts';

/** A reader that has taken nothing for this long is frozen or far too slow, and gets a gap instead. */
const PROMPT_MS = 250;
const SEARCHES_PER_RING = 8;

/** Slows a burst for the prompt reader that is furthest behind, before the ring drops what that has yet to read. */
export class PublisherBrake {
  readonly #ring: Ring;
  readonly #readers: () => Iterable<StreamReader | undefined>;
  #bytesSinceSearch = 0;
  #last: { readonly reader: StreamReader; readonly brake: Brake } | undefined;

  constructor(ring: Ring, readers: () => Iterable<StreamReader | undefined>) {
    this.#ring = ring;
    this.#readers = readers;
  }

  /** Call it for each frame. */
  published(bytes: number): void {
    this.#bytesSinceSearch += bytes;
    if (this.#bytesSinceSearch >= this.#ring.capacity / SEARCHES_PER_RING) this.#findLast();
  }

  /** Pending while heavy publishers should wait. */
  hold(): Pending {
    const last = this.#last;
    return last && this.#isFarBehind(last.reader) ? last.brake.apply() : undefined;
  }

  caughtUpBy(reader: object, bytes: number): void {
    const last = this.#last;
    if (last?.reader !== reader) return;
    last.brake.took(bytes);
    if (last.brake.holding && !this.#isFarBehind(last.reader)) last.brake.ease();
  }

  #findLast(): void {
    this.#bytesSinceSearch = 0;
    const activeSince = performance.now() - PROMPT_MS;
    let last: StreamReader | undefined;
    let most = 0;
    for (const reader of this.#readers()) {
      const unread = reader && reader.servedAt > activeSince ? reader.unreadBytes(this.#ring) : 0;
      if (unread > most) [last, most] = [reader, unread];
    }
    if (last !== this.#last?.reader) this.#last = last && { reader: last, brake: new Brake() };
  }

  #isFarBehind(reader: StreamReader): boolean {
    return reader.unreadBytes(this.#ring) > this.#ring.capacity / 2;
  }
}
