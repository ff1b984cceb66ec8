import { STEPS_BETWEEN_CLOCKS } from './matching-time.ts';

const SLICE_MS = 4;
const HEAVY_TURN_MS = 1;

/** A few milliseconds of the event loop. */
export class Slice {
  now = performance.now();
  over = false;
  readonly #endsAt = this.now + SLICE_MS;
  #steps = 0;

  worked(steps: number): void {
    this.#steps += steps;
    if (this.#steps >= STEPS_BETWEEN_CLOCKS) this.readClock();
  }

  readClock(): void {
    this.#steps = 0;
    this.now = performance.now();
    this.over = this.now >= this.#endsAt;
  }
}

export interface Laggard {
  /** Whether its last turn was a long one. */
  heavy: boolean;
  /** Does some work, ending once the slice is over. True if there is more that it could do at once. */
  pump(slice: Slice): boolean;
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
  const slice = new Slice();
  for (const laggard of queue) {
    queue.delete(laggard);
    const began = slice.now;
    let more: boolean;
    do {
      more = laggard.pump(slice);
      slice.readClock();
    } while (more && !slice.over);
    laggard.heavy = slice.now - began > HEAVY_TURN_MS;
    if (more) scheduleCatchUp(laggard);
    if (slice.over) return;
  }
}

function runSlice(): void {
  serve(light);
  serve(heavy);
  scheduled = light.size + heavy.size > 0;
  if (scheduled) setImmediate(runSlice);
}
