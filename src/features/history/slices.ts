import { setImmediate as nextTurn } from 'node:timers/promises';

const SLICE_MS = 8;

/** Long work asks the result whether its turn is over, so that live messages never wait for it. */
export function startSlice(): () => boolean {
  const end = performance.now() + SLICE_MS;
  return () => performance.now() >= end;
}

export async function inSlices<T>(items: Iterable<T>, visit: (item: T) => void): Promise<void> {
  let isOver = startSlice();
  for (const item of items) {
    visit(item);
    if (!isOver()) continue;
    await nextTurn();
    isOver = startSlice();
  }
}
