const MOST_UNFLUSHED_BYTES = 4 * 1024 * 1024;

/** Each absent subscriber stores its own copy of a message, so a large one for many of them is saved a few at a time. */
export class SavePace {
  readonly #waiting = new Set<() => void>();
  #unflushedBytes = 0;

  get full(): boolean {
    return this.#unflushedBytes >= MOST_UNFLUSHED_BYTES;
  }

  started(bytes: number): void {
    this.#unflushedBytes += bytes;
  }

  finished(bytes: number): void {
    this.#unflushedBytes -= bytes;
    for (const resume of this.#waiting) {
      if (this.full) return;
      this.#waiting.delete(resume);
      resume();
    }
  }

  whenRoom(resume: () => void): void {
    this.#waiting.add(resume);
  }
}
