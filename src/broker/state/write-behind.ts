import { SerialQueue } from '../../core/serial-queue.ts';
import { ignore } from '../../core/waiting.ts';

/** Devices retain every reading, and flash wears out. */
const DELAY_MS = 30_000;

/** Runs a flush some time after it is first asked for, and never two at once. */
export class WriteBehind {
  readonly #flush: () => Promise<void>;
  #timer: NodeJS.Timeout | undefined;
  readonly #flushes = new SerialQueue();
  #next: Promise<void> | undefined;
  #stopped = false;

  /** Whatever a failed flush leaves unwritten must ask again. */
  constructor(flush: () => Promise<void>) {
    this.#flush = flush;
  }

  request(): void {
    if (!this.#stopped) this.#timer ??= setTimeout(() => void this.now(), DELAY_MS).unref();
  }

  now(): Promise<void> {
    this.#next ??= this.#flushes.run(() => {
      clearTimeout(this.#timer);
      this.#timer = undefined;
      this.#next = undefined;
      return this.#flush().catch(ignore);
    });
    return this.#next;
  }

  stop(): Promise<void> {
    this.#stopped = true;
    return this.now();
  }
}
