import { execFileSync } from 'node:child_process';
import { expect, onTestFinished, test, vi } from 'vitest';
import { VERSION } from '../../src/core/version.ts';
import { limitHeapGrowth } from '../../src/platform/heap.ts';
import { PROGRAM } from '../support/gateway-process.ts';

const v8 = vi.hoisted(() => ({ flag: '', heapBytes: 10_000_000 }));
vi.mock('../../src/platform/memory.ts', () => ({ GARBAGE_BYTES: 32_000_000 }));
vi.mock('node:v8', () => ({
  getHeapStatistics: () => ({ used_heap_size: v8.heapBytes }),
  setFlagsFromString: (flag) => Object.assign(v8, { flag }),
}));

test('the heap may grow while full collections come often, as far as memory allows, and not once they are rare', () => {
  vi.useFakeTimers({ toFake: ['performance'] });
  onTestFinished(() => void vi.useRealTimers());
  const percentAfter = (ms: number) => {
    vi.advanceTimersByTime(ms);
    limitHeapGrowth();
    return Number(v8.flag.split('=')[1]);
  };
  expect([0, 20, 20, 20, 20, 500].map(percentAfter)).toEqual([30, 60, 120, 240, 240, 120]);
  v8.heapBytes = 40_000_000;
  expect([20, 5000].map(percentAfter)).toEqual([80, 30]);
});

test('the system can run the program by its first line', () => {
  expect(execFileSync(PROGRAM, ['--version'], { encoding: 'utf8' })).toBe(`${VERSION}\n`);
});
