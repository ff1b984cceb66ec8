let offset = 0;

/**
 * Milliseconds of running time, carried across restarts by the store. A Pi has no battery, so every expiry uses this
 * and not the wall clock. Time spent switched off does not count: things may expire late, never early.
 */
export function steadyNow(): number {
  return offset + performance.now();
}

export function resumeSteadyClock(lastSeen: number): void {
  offset += Math.max(0, lastSeen - steadyNow());
}
