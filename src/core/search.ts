/** The first index below `count` that passes a test which, once passed, stays passed. `count` if none does. */
export function firstPassing(count: number, passes: (index: number) => boolean): number {
  let low = 0;
  for (let high = count; low < high; ) {
    const middle = (low + high) >>> 1;
    if (passes(middle)) high = middle;
    else low = middle + 1;
  }
  return low;
}

/** Among `count` ascending numbers, the index of the first that is above `limit`, or `count` if there is none. */
export function firstAbove(limit: number, count: number, numberAt: (index: number) => number): number {
  return firstPassing(count, (index) => numberAt(index) > limit);
}
