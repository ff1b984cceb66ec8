const SLICE_MS = 4;
const HEAVY_TURN_MS = 1;

export interface Laggard {
  /** Whether its last turn was a long one. */
  heavy: boolean;
  /** Does some work, ending soon after the deadline. True if there is more that it could do at once. */
  pump(deadline: number): boolean;
}

// Replays, snapshots and costly patterns run here, a slice for each turn of the event loop, so that they never hold up
// live readers. Those with little to do have their own queue and do not wait behind the rest.
const light = new Set<Laggard>();
const heavy = new Set<Laggard>();
let scheduled = false;

export function scheduleCatchUp(laggard: Laggard): void {
  (laggard.heavy ? heavy : light).add(laggard);
  if (!scheduled) setImmediate(runSlice);
  scheduled = true;
}

function serve(queue: Set<Laggard>): void {
  let now = performance.now();
  const deadline = now + SLICE_MS;
  for (const laggard of queue) {
    queue.delete(laggard);
    const began = now;
    let more: boolean;
    do {
      more = laggard.pump(deadline);
      now = performance.now();
    } while (more && now < deadline);
    laggard.heavy = now - began > HEAVY_TURN_MS;
    if (more) scheduleCatchUp(laggard);
    if (now >= deadline) return;
  }
}

function runSlice(): void {
  serve(light);
  serve(heavy);
  scheduled = light.size + heavy.size > 0;
  if (scheduled) setImmediate(runSlice);
}
