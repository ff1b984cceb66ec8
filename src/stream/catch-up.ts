import { STEPS_BETWEEN_CLOCKS } from './matching-time.ts';

const SLICE_MS = 4;
const HEAVY_TURN_MS = 1;

/** A few milliseconds of the event loop. */
export class TimeSlice {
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

export interface CatchUpTask {
  /** Whether its last turn was a long one. */
  heavy: boolean;
  /** Does some work, ending once the slice is over. True if there is more that it could do at once. */
  pump(slice: TimeSlice): boolean;
}

// Replays, snapshots and costly patterns run here, a slice for each turn of the event loop, so that they never hold up
// live readers. Those with little to do have their own queue and do not wait behind the rest.
const light = new Set<CatchUpTask>();
const heavy = new Set<CatchUpTask>();
let scheduled = false;

export function scheduleCatchUp(task: CatchUpTask): void {
  (task.heavy ? heavy : light).add(task);
  if (!scheduled) setImmediate(runSlice);
  scheduled = true;
}

function serve(queue: Set<CatchUpTask>): void {
  const slice = new TimeSlice();
  for (const task of queue) {
    queue.delete(task);
    const began = slice.now;
    let more: boolean;
    do {
      more = task.pump(slice);
      slice.readClock();
    } while (more && !slice.over);
    task.heavy = slice.now - began > HEAVY_TURN_MS;
    if (more) scheduleCatchUp(task);
    if (slice.over) return;
  }
}

function runSlice(): void {
  serve(light);
  serve(heavy);
  scheduled = light.size + heavy.size > 0;
  if (scheduled) setImmediate(runSlice);
}
