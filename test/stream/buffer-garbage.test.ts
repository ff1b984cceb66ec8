import { constants, type PerformanceEntry, PerformanceObserver } from 'node:perf_hooks';
import { expect, onTestFinished, test } from 'vitest';
import { countGarbage } from '../../src/platform/buffer-garbage.ts';
import { waitFor } from '../support/wait.ts';

type Collection = PerformanceEntry & { detail: { kind: number } };

test('each 4 MiB of large buffers sets off a young collection, and not a full one', async () => {
  const collections: Collection[] = [];
  const observer = new PerformanceObserver((list) => collections.push(...(list.getEntries() as Collection[])));
  observer.observe({ type: 'gc' });
  onTestFinished(() => observer.disconnect());
  for (let n = 0; n < 20 * 4; n++) countGarbage(1 << 20);
  const young = () => collections.filter(({ detail }) => detail.kind === constants.NODE_PERFORMANCE_GC_MINOR);
  await waitFor(() => young().length >= 20);
  expect(collections.length).toBeLessThan(30);
});
