import { getHeapStatistics, setFlagsFromString } from 'node:v8';
import { GARBAGE_BYTES } from './memory.ts';

const MOST_GROWTH_PERCENT = 240;
/** With less, a large heap would be collected all the time. */
const LEAST_GROWTH_PERCENT = 30;
/** Full collections that come closer together than this take a share of the time that is worth some memory. */
const CALM_MS = 250;

let growthPercent = LEAST_GROWTH_PERCENT;
let collectedAt = Number.NEGATIVE_INFINITY;

const afterFullCollection = new FinalizationRegistry(limitHeapGrowth);

/**
 * V8 would let garbage grow to four times the live heap, which a 512 MB box cannot spare. But a small share slows large
 * messages, whose buffers count against it. So it doubles while full collections come often, as far as memory allows.
 */
export function limitHeapGrowth(): void {
  const affordable = Math.round((100 * GARBAGE_BYTES) / getHeapStatistics().used_heap_size);
  const now = performance.now();
  const wanted = Math.round(growthPercent * Math.min(2, CALM_MS / (now - collectedAt)));
  growthPercent = Math.max(LEAST_GROWTH_PERCENT, Math.min(wanted, affordable, MOST_GROWTH_PERCENT));
  collectedAt = now;
  setFlagsFromString(`--heap-growing-percent=${growthPercent}`);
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
