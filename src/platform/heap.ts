import { getHeapStatistics, setFlagsFromString } from 'node:v8';
import { GARBAGE_BYTES } from './memory.ts';

const MOST_GROWTH_PERCENT = 120;
/** With less, a large heap would be collected all the time. */
const LEAST_GROWTH_PERCENT = 30;

const afterFullCollection = new FinalizationRegistry(limitHeapGrowth);

/**
 * V8 would let garbage grow to four times the live heap, which a 512 MB box cannot spare. Its setting is a share of the
 * live heap, and a small share slows large messages. So it is worked out again as the heap changes.
 */
export function limitHeapGrowth(): void {
  const affordable = Math.round((100 * GARBAGE_BYTES) / getHeapStatistics().used_heap_size);
  const percent = Math.max(LEAST_GROWTH_PERCENT, Math.min(affordable, MOST_GROWTH_PERCENT));
  setFlagsFromString(`--heap-growing-percent=${percent}`);
  afterFullCollection.register({}, undefined);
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
