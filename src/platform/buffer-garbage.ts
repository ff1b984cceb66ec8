// V8 collects its young generation only when that fills, which large buffers do not make it do: their bytes lie
// outside the heap. They pile up until they set off a full collection, and those took half of the time under large
// messages. A young collection every few megabytes costs a fraction of that, and the memory is reused while still warm.
//
// Buffers that outlive two young collections wait for a full one. V8 may let 64 MB of them gather before it begins that,
// and more until it is through, however little memory there is. So past a share of the memory, one is forced.
import { getHeapStatistics, setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import { GARBAGE_BYTES } from './memory.ts';

const COLLECT_AFTER_BYTES = 4 * 1024 * 1024;
/** Smaller messages make enough objects to fill the young generation in time. */
const LARGE_BYTES = 2048;

let collect: ((options?: { type: 'minor' }) => void) | undefined;
let bytesSinceCollection = 0;
/** The least that all buffers have taken since the last forced full collection. */
let leastBytes = Number.POSITIVE_INFINITY;

function exposeCollector(): NonNullable<typeof collect> {
  setFlagsFromString('--expose-gc');
  return runInNewContext('gc');
}

/** Call it for each buffer that will soon be garbage. */
export function countGarbage(bytes: number): void {
  if (bytes < LARGE_BYTES) return;
  bytesSinceCollection += bytes;
  if (bytesSinceCollection >= COLLECT_AFTER_BYTES) collectGarbage();
}

/** Collects the young generation, or everything if buffers have piled up. */
export function collectGarbage(): void {
  bytesSinceCollection = 0;
  collect ??= exposeCollector();
  const { external_memory: bufferBytes } = getHeapStatistics();
  leastBytes = Math.min(leastBytes, bufferBytes);
  if (bufferBytes - leastBytes < GARBAGE_BYTES) {
    collect({ type: 'minor' });
    return;
  }
  collect();
  leastBytes = Number.POSITIVE_INFINITY;
}
