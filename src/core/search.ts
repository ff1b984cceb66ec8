/** Among `count` ascending numbers, the index of the first that is above `limit`, or `count` if there is none. */
export function firstAbove(limit: number, count: number, numberAt: (index: number) => number): number {
  let low = 0;
  for (let high = count; low < high; ) {
    const middle = (low + high) >>> 1;
    if (numberAt(middle) > limit) high = middle;
    else low = middle + 1;
  }
  return low;
}
