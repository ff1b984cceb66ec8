// Memory for large payloads. A fresh buffer for each costs page faults and full collections, far more than its copy.
// A loan that is kept, or never given back, is left to the garbage collector like any other buffer.
import { countGarbage } from '../../platform/buffer-garbage.ts';

const SMALLEST_LOAN = 4096;
const LARGEST_POOL_BYTES = 4 * 1024 * 1024;
const IDLE_MS = 2000;

const lent = new WeakSet<ArrayBufferLike>();
const spareBySize = new Map<number, ArrayBufferLike[]>();
let spareBytes = 0;
let returned: ArrayBufferLike[] = [];
let emptying = false;

/** Room for the bytes of one packet. */
export function borrow(bytes: number): Buffer {
  if (bytes < SMALLEST_LOAN) return Buffer.allocUnsafe(bytes);
  // Eight sizes to each doubling.
  const step = 1 << (28 - Math.clz32(bytes));
  const size = Math.ceil(bytes / step) * step;
  const spare = spareBySize.get(size)?.pop();
  if (spare) spareBytes -= size;
  else countGarbage(size);
  const memory = spare ?? Buffer.allocUnsafeSlow(size).buffer;
  lent.add(memory);
  return Buffer.from(memory, 0, bytes);
}

export function isLoan(bytes: Buffer): boolean {
  return bytes.length >= SMALLEST_LOAN && lent.has(bytes.buffer);
}

/** These bytes are needed beyond this turn of the event loop. */
export function keepLoan(bytes: Buffer): void {
  lent.delete(bytes.buffer);
}

/** Nothing needs this payload after the next `reclaim`, unless it says so first. False if it was no loan. */
export function giveBack(payload: Buffer): boolean {
  return payload.length >= SMALLEST_LOAN && returned.push(payload.buffer) > 0;
}

export function reclaim(): void {
  if (returned.length === 0) return;
  for (const memory of returned) {
    const size = memory.byteLength;
    if (!lent.delete(memory) || spareBytes + size > LARGEST_POOL_BYTES) continue;
    const spares = spareBySize.get(size) ?? [];
    spareBySize.set(size, spares);
    spares.push(memory);
    spareBytes += size;
  }
  returned = [];
  if (!emptying) setTimeout(empty, IDLE_MS).unref();
  emptying = true;
}

function empty(): void {
  emptying = false;
  spareBySize.clear();
  spareBytes = 0;
}
