import type { Logger } from 'pino';
import { describeError } from './errors.ts';

export type LinkState = 'connecting' | 'up' | 'down';

/** Whether a part can do its work: connected for a session or sender, subscribed for a receiver. */
export class Link {
  state: LinkState = 'connecting';
  cause: string | undefined;
  /** What would help a link that is up, for the status. */
  advice: string | undefined;
  readonly #log: Logger;
  readonly #watchers = new Set<() => void>();

  constructor(log: Logger) {
    this.#log = log;
  }

  up(): void {
    if (this.state === 'down') this.#log.info('link is up again');
    this.#set('up', undefined);
  }

  /** Logs only a change of cause, so it may be called on every failed attempt. */
  down(error: unknown): void {
    const cause = describeError(error);
    if (cause !== this.cause) this.#log.warn({ cause }, 'link is down');
    this.#set('down', cause);
  }

  /** Calls the watcher when the state or the cause changes. Returns a function that ends the watch. */
  watch(watcher: () => void): () => void {
    this.#watchers.add(watcher);
    return () => this.#watchers.delete(watcher);
  }

  #set(state: LinkState, cause: string | undefined): void {
    const changed = state !== this.state || cause !== this.cause;
    this.state = state;
    this.cause = cause;
    if (changed) for (const watcher of [...this.#watchers]) watcher();
  }
}
