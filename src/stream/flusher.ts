import type { TimeBudget } from '../core/time-budget.ts';
import { WRITE_BYTES } from '../http/open-response.ts';
import type { StreamAudience } from './audience.ts';
import { TimeSlice } from './catch-up.ts';
import { lastSequence } from './event-ids.ts';
import type { EventFrame } from './frame.ts';
import { Throttler } from './throttler.ts';

/** However much the writes cost, each reader is written to about once a display frame. */
const LONGEST_BATCH_MS = 16;
/** However quick a write is here, it is a packet and an acknowledgement on the network, and a short one compresses badly. */
const LEAST_WRITE_MS = 0.032;
/** Nearly a whole write, so that waiting longer would save nothing. */
const FLUSH_BYTES = WRITE_BYTES - 32 * 1024;

/**
 * Decides when a stream's audiences are written to. The cost of fan-out is in the number of writes, so events leave at
 * once while writing is within its budget, and in ever longer batches beyond it. A sweep over many readers lets
 * messages in between its time slices.
 */
export class Flusher {
  readonly #budget: TimeBudget;
  readonly #throttler: Throttler;
  /** Those that have taken frames since the sweep began. */
  #waiting = new Set<StreamAudience>();
  #lastAdded: StreamAudience | undefined;
  #waitingBytes = 0;
  /** Those that the sweep has yet to finish, and the last frame that it is for. */
  #due = new Set<StreamAudience>();
  #lastDue = 0;
  #nextSlice: NodeJS.Immediate | undefined;

  constructor(budget: TimeBudget) {
    this.#budget = budget;
    const waitMs = (now: number, ranAt: number): number => Math.min(budget.waitMs(now), ranAt + LONGEST_BATCH_MS - now);
    this.#throttler = new Throttler(waitMs, () => this.#beginSweep());
  }

  add(audience: StreamAudience): void {
    if (audience === this.#lastAdded) return;
    this.#lastAdded = audience;
    this.#waiting.add(audience);
  }

  /** Call it once a frame has been offered. A reader that turns out to be blocked must still find it in the ring. */
  offered(frame: EventFrame, ringBytes: number): void {
    if (!this.#lastAdded) return;
    this.#waitingBytes += frame.length;
    if (this.#waitingBytes >= Math.min(FLUSH_BYTES, ringBytes / 4)) this.#throttler.runNow();
    else if (!this.#nextSlice) this.#throttler.request();
  }

  flushAll(): void {
    this.#throttler.runNow();
    this.#sweep(undefined);
  }

  #beginSweep(): void {
    if (this.#nextSlice) this.#sweep(undefined);
    [this.#due, this.#waiting] = [this.#waiting, this.#due];
    this.#lastDue = lastSequence();
    this.#lastAdded = undefined;
    this.#waitingBytes = 0;
    this.#sweep(new TimeSlice());
  }

  /** With no slice, it goes on to the end. */
  #sweep(slice: TimeSlice | undefined): void {
    clearImmediate(this.#nextSlice);
    this.#nextSlice = undefined;
    const began = slice?.now ?? performance.now();
    let writes = 0;
    for (const audience of this.#due) {
      if (!audience.flush(this.#lastDue, slice)) {
        this.#nextSlice = setImmediate(this.#continueSweep);
        break;
      }
      this.#due.delete(audience);
      writes += audience.listeners;
    }
    this.#budget.charge(began, writes * LEAST_WRITE_MS);
  }

  readonly #continueSweep = (): void => {
    this.#sweep(new TimeSlice());
    if (!this.#nextSlice && this.#waiting.size > 0) this.#throttler.request();
  };
}
