import { WRITE_BYTES } from '../http/open-response.ts';
import type { Audience } from './audience.ts';
import { Slice } from './catch-up.ts';
import { lastSequence } from './event-ids.ts';
import type { Frame } from './frame.ts';
import { Pacer } from './pacer.ts';

/** A busy stream writes to each reader about once a display frame, since the cost of fan-out is in the writes. */
const FLUSH_MS = 16;
/** Nearly a whole write, so that waiting longer would save nothing. */
const FLUSH_BYTES = WRITE_BYTES - 32 * 1024;

/**
 * Decides when a stream's audiences are written to. A sweep over many readers lets messages in between its slices, and
 * each reader gets all that has come by its turn, so an event waits for one sweep and not for two.
 */
export class Flusher {
  readonly #pacer = new Pacer(FLUSH_MS, () => this.#beginSweep());
  /** Those that have taken frames since the sweep began, and the first such frame. */
  #waiting = new Set<Audience>();
  #firstWaiting = 0;
  #waitingBytes = 0;
  /** Those that the sweep has yet to finish, and the frames that it is for. */
  #due = new Set<Audience>();
  #firstDue = 0;
  #lastDue = 0;
  #nextSlice: NodeJS.Immediate | undefined;

  add(audience: Audience): void {
    this.#waiting.add(audience);
  }

  /** Call it once a frame has been offered. The ring is about to overwrite the frames up to `lostThrough`. */
  offered(frame: Frame, lostThrough: number): void {
    if (this.#waiting.size > 0) {
      this.#firstWaiting ||= frame.sequence;
      this.#waitingBytes += frame.length;
    }
    const oldest = this.#firstDue || this.#firstWaiting;
    if (oldest === 0) return;
    if (oldest <= lostThrough) this.flushAll();
    else if (this.#waitingBytes >= FLUSH_BYTES) this.#pacer.runNow();
    else if (this.#firstDue === 0) this.#pacer.request();
  }

  flushAll(): void {
    this.#pacer.runNow();
    this.#sweep(undefined);
  }

  #beginSweep(): void {
    if (this.#firstDue > 0) this.#sweep(undefined);
    const empty = this.#due;
    this.#due = this.#waiting;
    this.#waiting = empty;
    this.#firstDue = this.#firstWaiting;
    this.#lastDue = lastSequence();
    this.#firstWaiting = this.#waitingBytes = 0;
    this.#sweep(new Slice());
  }

  /** With no slice, it goes on to the end. */
  #sweep(slice: Slice | undefined): void {
    clearImmediate(this.#nextSlice);
    for (const audience of this.#due) {
      if (!audience.flush(this.#lastDue, slice)) {
        this.#nextSlice = setImmediate(this.#continueSweep);
        return;
      }
      this.#due.delete(audience);
    }
    this.#firstDue = 0;
    this.#nextSlice = undefined;
  }

  readonly #continueSweep = (): void => {
    this.#sweep(new Slice());
    if (this.#firstDue === 0 && this.#firstWaiting > 0) this.#pacer.request();
  };
}
