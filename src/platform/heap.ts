import { PerformanceObserver } from 'node:perf_hooks';
import { getHeapSpaceStatistics, getHeapStatistics, setFlagsFromString } from 'node:v8';
import { GARBAGE_BYTES } from './memory.ts';

const USUAL_GROWTH_PERCENT = 50;
/** For a while after this many full collections have come close together. A start has three of its own. */
const HARD_PRESSED = { collections: 9, withinMs: 3000, growthPercent: 120, forMs: 10_000 };
/** With less, a large heap would be collected all the time. */
const LEAST_GROWTH_PERCENT = 30;

/** What each of its two halves holds. It doubles as it grows, so it ends at 4 MiB at most. */
const YOUNG_GROWS_BELOW_BYTES = 2 * 1024 * 1024;

const afterFullCollection = new FinalizationRegistry(limitHeapGrowth);
let recentCollections: number[] = [];
let pressedUntil = 0;

/**
 * V8 would let garbage grow to four times the live heap, which a 512 MB box cannot spare. Its setting is a share of the
 * live heap, and a small share slows large messages. So it is worked out again as the heap changes.
 */
export function limitHeapGrowth(): void {
  const now = performance.now();
  recentCollections = [...recentCollections.filter((at) => now - at < HARD_PRESSED.withinMs), now];
  if (recentCollections.length >= HARD_PRESSED.collections) pressedUntil = now + HARD_PRESSED.forMs;
  const wanted = now < pressedUntil ? HARD_PRESSED.growthPercent : USUAL_GROWTH_PERCENT;
  const affordable = Math.round((100 * GARBAGE_BYTES) / getHeapStatistics().used_heap_size);
  const percent = Math.max(LEAST_GROWTH_PERCENT, Math.min(affordable, wanted));
  setFlagsFromString(`--heap-growing-percent=${percent}`);
  afterFullCollection.register({}, undefined);
}

/**
 * On a machine with much memory, V8 lets its young generation grow to 32 MB or more, which pays only while so much outlives it
 * that the heap is hard pressed. Its limit is fixed before any script runs, but not the factor by which it grows.
 */
export function limitYoungGeneration(): void {
  let factor = 2;
  new PerformanceObserver(() => {
    const young = getHeapSpaceStatistics().find(({ space_name }) => space_name === 'new_space');
    const bytes = young ? young.space_used_size + young.space_available_size : 0;
    const wanted = bytes < YOUNG_GROWS_BELOW_BYTES || performance.now() < pressedUntil ? 2 : 1;
    if (wanted !== factor) setFlagsFromString(`--semi-space-growth-factor=${wanted}`);
    factor = wanted;
  }).observe({ type: 'gc' });
  // After one burst of connections or messages, V8 would make their objects old from the start. Until the next full
  // collection each would then keep alive all that it points to.
  setFlagsFromString('--no-allocation-site-pretenuring');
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
