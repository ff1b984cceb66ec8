import { setFlagsFromString } from 'node:v8';

/** V8 would let garbage grow to four times the live heap, which a 512 MB box cannot spare. */
export function limitHeapGrowth(): void {
  setFlagsFromString('--heap-growing-percent=120');
}

/**
 * Gives the garbage of loading and starting back to the system. V8 gets round to that after ten seconds, two minutes or
 * never, and only its inspector can ask for a collection that also shrinks the heap.
 */
export async function releaseStartGarbage(): Promise<void> {
  if (!process.features.inspector) return;
  const { Session } = await import('node:inspector');
  const session = new Session();
  session.connect();
  await new Promise((resolve) => session.post('HeapProfiler.collectGarbage', resolve));
  // Not from within the inspector's own call.
  setImmediate(() => session.disconnect());
}
