import { ignore } from './waiting.ts';

/** Runs tasks one at a time, in the order given. One that fails holds up no other. */
export class SerialQueue {
  #last: Promise<unknown> = Promise.resolve();

  run<T>(task: () => T | Promise<T>): Promise<T> {
    const result = this.#last.then(task);
    this.#last = result.catch(ignore);
    return result;
  }

  /** Resolves once every task given so far has ended. */
  async idle(): Promise<void> {
    await this.#last;
  }
}
