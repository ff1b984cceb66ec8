import { countGarbage } from '../../platform/buffer-garbage.ts';

const NO_BYTES = Buffer.alloc(0);
/** Less is cheap enough to allocate. */
const LEAST_SPARE_BYTES = 16 * 1024;
const MOST_SPARES = 4;

/** Held weakly, so that they go when large messages stop coming. */
let spares: WeakRef<Buffer>[] = [];

function takeMemory(bytes: number): Buffer {
  for (const [index, spare] of spares.entries()) {
    const memory = spare.deref() ?? NO_BYTES;
    if (memory.length < bytes || memory.length > 2 * bytes) continue;
    spares.splice(index, 1);
    return memory;
  }
  countGarbage(bytes);
  return Buffer.allocUnsafe(bytes);
}

/**
 * Joins the parts of a frame or a body, in memory that is used again. Fresh memory for each large message brought on
 * full collections, which took a third of the time. Like a read's bytes, these are copied by whatever keeps them.
 */
export class GatheredBytes {
  length = 0;
  #memory: Buffer = NO_BYTES;

  get bytes(): Buffer {
    return this.#memory.subarray(0, this.length);
  }

  /** If it must grow, it makes room for `expected` bytes in all. */
  append(part: Buffer, expected = 2 * (this.length + part.length)): void {
    if (this.length + part.length > this.#memory.length) {
      const { bytes } = this;
      const larger = takeMemory(expected);
      larger.set(bytes);
      this.#release();
      this.#memory = larger;
    }
    this.#memory.set(part, this.length);
    this.length += part.length;
  }

  keepLast(count: number): void {
    if (count === 0) this.#release();
    else if (count < this.length) this.#memory.copyWithin(0, this.length - count, this.length);
    this.length = count;
  }

  #release(): void {
    if (this.#memory.length >= LEAST_SPARE_BYTES) spares = [new WeakRef(this.#memory), ...spares].slice(0, MOST_SPARES);
    this.#memory = NO_BYTES;
  }
}
