const FINEST_STEP_MS = 750;
const COARSEST_STEP_MS = 24_000;
const MAX_SAMPLES = 360;
/** What a sample takes beyond its payload. */
const SAMPLE_OVERHEAD = 48;

/**
 * Samples of one topic's payloads. When it is full it samples half as often, until that would be too coarse, and from
 * then on it forgets the oldest. An empty payload marks a silence, and is never thinned out.
 */
export class History {
  times: number[] = [];
  payloads: string[] = [];
  #step = FINEST_STEP_MS;
  #bytes = 0;
  #lastAt = Number.NEGATIVE_INFINITY;

  isDue(time: number): boolean {
    return time - this.#lastAt >= this.#step;
  }

  /** Keeps the payload if a sample is due. */
  offer(time: number, payload: string, maxBytes: number): void {
    if (this.#add(time, payload)) this.fit(maxBytes);
  }

  fit(maxBytes: number): void {
    while (this.#bytes > maxBytes || this.times.length > MAX_SAMPLES) {
      if (this.#step < COARSEST_STEP_MS) {
        this.#thin();
      } else {
        this.times.shift();
        this.#bytes -= (this.payloads.shift() ?? '').length + SAMPLE_OVERHEAD;
      }
    }
  }

  #add(time: number, payload: string): boolean {
    const afterSilence = this.payloads.at(-1) === '';
    if (payload === '' ? afterSilence : !afterSilence && !this.isDue(time)) return false;
    this.#lastAt = time;
    this.times.push(time);
    this.payloads.push(payload);
    this.#bytes += payload.length + SAMPLE_OVERHEAD;
    return true;
  }

  #thin(): void {
    const { times, payloads } = this;
    [this.times, this.payloads, this.#bytes] = [[], [], 0];
    this.#step *= 2;
    this.#lastAt = Number.NEGATIVE_INFINITY;
    for (const [index, time] of times.entries()) this.#add(time, payloads[index] as string);
  }
}
