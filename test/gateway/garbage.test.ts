import { execFile } from 'node:child_process';
import { constants, type PerformanceEntry, PerformanceObserver } from 'node:perf_hooks';
import { promisify } from 'node:util';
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

/** Runs a module's text as if in a control group of 256 MB. It prints one number. */
async function onSmallBox(program: string) {
  const flags = ['--import', 'tsx', '--no-concurrent-array-buffer-sweeping', '--max-semi-space-size=1'];
  const text = `process.constrainedMemory = () => 256 << 20; ${program}`;
  const { stdout } = await promisify(execFile)(process.execPath, [...flags, '--input-type=module', '-e', text]);
  return Number.parseInt(stdout, 10);
}

test('on a small box, buffers that die old never take 48 MB', async () => {
  const megabytes = await onSmallBox(`
    const { countGarbage } = await import('./src/platform/buffer-garbage.ts');
    const held = [];
    let [least, most] = [Infinity, 0];
    for (let n = 0; n < 400; n++) {
      held[n % 12] = Buffer.allocUnsafeSlow(1 << 20);
      countGarbage(1 << 20);
      const { external } = process.memoryUsage();
      if (n >= 12) [least, most] = [Math.min(least, external), Math.max(most, external)];
    }
    console.log((most - least) >> 20);`);
  expect(megabytes).toBeLessThan(48);
});

test('on a small box, the garbage beside a heap of 50 MB never takes 48 MB', async () => {
  const megabytes = await onSmallBox(`
    (await import('./src/platform/heap.ts')).limitHeapGrowth();
    const held = [];
    let [least, most] = [Infinity, 0];
    for (let n = 0; n < 6000; n++) {
      held[n % 700] = new Array(8192).fill(n);
      if (n % 10 === 0) await new Promise(setImmediate);
      const { heapUsed } = process.memoryUsage();
      if (n >= 3000) [least, most] = [Math.min(least, heapUsed), Math.max(most, heapUsed)];
    }
    console.log((most - least) >> 20);`);
  expect(megabytes).toBeLessThan(48);
});
