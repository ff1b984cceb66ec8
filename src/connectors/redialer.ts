import { setMaxListeners } from 'node:events';
import type { Backoff } from '../core/backoff.ts';
import type { Pending } from '../core/contracts.ts';
import { describeError, OutageError } from '../core/errors.ts';
import type { Link } from '../core/link.ts';
import { deferred, settledOrAborted } from '../core/waiting.ts';
import { keepConnected } from './reconnect.ts';

/** The life of one connection, from the first try to open it until it fails or is stopped. */
export class Attempt {
  readonly #controller = new AbortController();
  readonly #end = deferred<OutageError>();
  readonly #cleanUps: ((cause: OutageError) => unknown)[] = [];
  #cleaning: Promise<unknown> | undefined;
  readonly signal: AbortSignal = this.#controller.signal;
  readonly ended: Promise<OutageError> = this.#end.promise;

  constructor() {
    setMaxListeners(0, this.signal);
  }

  get over(): boolean {
    return this.signal.aborted;
  }

  /** Only the first cause counts. */
  readonly fail = (error: unknown): void => {
    if (this.over) return;
    const cause = new OutageError(describeError(error));
    this.#end.resolve(cause);
    this.#controller.abort(cause);
    this.#cleaning = Promise.allSettled(this.#cleanUps.splice(0).map(async (cleanUp) => cleanUp(cause)));
  };

  /** If the attempt is already over, cleans up at once and throws, which ends whatever was still opening. */
  onEnd(cleanUp: (cause: OutageError) => unknown): void {
    if (this.over) void Promise.allSettled([(async () => cleanUp(this.signal.reason))()]);
    this.signal.throwIfAborted();
    this.#cleanUps.push(cleanUp);
  }

  /** Fails the attempt if the work takes too long. */
  async within<T>(timeout: number, work: Promise<T>): Promise<T> {
    const timer = setTimeout(() => this.fail(`no answer within ${timeout / 1000} s`), timeout).unref();
    try {
      return await work;
    } finally {
      clearTimeout(timer);
    }
  }

  async stop(cause: unknown): Promise<void> {
    this.fail(cause);
    await this.#cleaning;
  }
}

export interface DialTiming {
  backoff: Backoff;
  connectTimeout: number;
  /** Each attempt waits for this first. */
  ready?: (() => Pending) | undefined;
}

/** Keeps one thing open, and its link true. `open` resolves with it once it is ready, and fails the attempt when it breaks. */
export class Redialer<Opened> {
  /** Set while the link is up. */
  current: Opened | undefined;
  readonly #link: Link;
  readonly #timing: DialTiming;
  readonly #open: (attempt: Attempt) => Promise<Opened>;
  #running: AbortController | undefined;
  #attempt: Attempt | undefined;

  constructor(link: Link, timing: DialTiming, open: (attempt: Attempt) => Promise<Opened>) {
    this.#link = link;
    this.#timing = timing;
    this.#open = open;
  }

  /** What is open now, for a sender, which must refuse at once while its link is down. */
  demand(): Opened {
    if (this.current === undefined) throw new OutageError(this.#link.cause ?? 'not connected yet');
    return this.current;
  }

  start(): void {
    if (this.#running) return;
    this.#running = new AbortController();
    const { signal } = this.#running;
    void keepConnected(this.#link, this.#timing.backoff, signal, async () => {
      const ready = this.#timing.ready?.();
      if (ready) await settledOrAborted(ready, signal);
      return signal.aborted || this.#dial();
    });
  }

  /** Takes the link down until the next `start`. */
  suspend(cause: Error): void {
    void this.#halt(cause);
    this.#link.down(cause);
  }

  stop(deadline: AbortSignal): Promise<void> {
    return settledOrAborted(this.#halt('the connector has stopped'), deadline);
  }

  /** Leaves open what is open. Its end is then no failure, and nothing follows it. */
  stopRedialing(): void {
    this.#running?.abort();
    this.#running = undefined;
  }

  #halt(cause: unknown): Promise<void> | undefined {
    this.stopRedialing();
    return this.#attempt?.stop(cause);
  }

  #dial(): Promise<Error> {
    const attempt = new Attempt();
    this.#attempt = attempt;
    attempt.onEnd(() => {
      this.current = undefined;
    });
    attempt.within(this.#timing.connectTimeout, this.#open(attempt)).then((opened) => {
      if (attempt.over) return;
      this.current = opened;
      this.#link.up();
    }, attempt.fail);
    return attempt.ended;
  }
}

/** What a receiver or sender needs of its redialer. */
export type Dialer<Opened> = Pick<Redialer<Opened>, 'current' | 'demand' | 'start' | 'stop'>;
