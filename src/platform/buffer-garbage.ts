// V8 collects its young generation only when that fills, which large buffers do not make it do: their bytes lie
// outside the heap. They pile up until they set off a full collection, and those took half of the time under large
// messages. A young collection every few megabytes costs a fraction of that, and the memory is reused while still warm.
import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';

const COLLECT_AFTER_BYTES = 4 * 1024 * 1024;
/** Smaller messages make enough objects to fill the young generation in time. */
const LARGE_BYTES = 2048;

let collect: ((options: { type: 'minor' }) => void) | undefined;
let bytesSinceCollection = 0;

/** Call it for each buffer that will soon be garbage. */
export function countGarbage(bytes: number): void {
  if (bytes < LARGE_BYTES) return;
  bytesSinceCollection += bytes;
  if (bytesSinceCollection < COLLECT_AFTER_BYTES) return;
  bytesSinceCollection = 0;
  if (!collect) {
    setFlagsFromString('--expose-gc');
    collect = runInNewContext('gc');
  }
  collect?.({ type: 'minor' });
}
