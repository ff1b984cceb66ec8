import type { Pending } from './contracts.ts';
import { NoRoomError } from './errors.ts';

export interface Deferred<T = void> {
  readonly promise: Promise<T>;
  resolve(value: T): void;
  reject(error: unknown): void;
}

/** Promise.withResolvers, which Node 20 lacks. */
export function deferred<T = void>(): Deferred<T> {
  let resolve!: (value: T) => void;
  let reject!: (error: unknown) => void;
  const promise = new Promise<T>((onValue, onError) => {
    resolve = onValue;
    reject = onError;
  });
  return { promise, resolve, reject };
}

/** Resolves when the work ends, however it ends, or at the deadline. */
export function settledOrAborted(work: Promise<unknown> | undefined, deadline: AbortSignal): Promise<void> {
  return new Promise((resolve) => {
    const finish = (): void => {
      deadline.removeEventListener('abort', finish);
      resolve();
    };
    deadline.addEventListener('abort', finish);
    work?.then(finish, finish);
    if (!work || deadline.aborted) finish();
  });
}

/** Settles once both have, so that nothing is still under way when a failure is reported. */
export function both(first: Pending, second: Pending): Pending {
  if (!first || !second || first === second) return first ?? second;
  second.catch(ignore);
  return first.then(
    () => second,
    (error: unknown) =>
      second.then(
        () => Promise.reject(error),
        (other: unknown) => Promise.reject(oneError(error, other)),
      ),
  );
}

/** Two NoRoomErrors become one that stands for both. Any other error is the graver. */
function oneError(first: unknown, second: unknown): unknown {
  if (!(first instanceof NoRoomError)) return first;
  if (!(second instanceof NoRoomError)) return second;
  return new NoRoomError(first.message, {
    retry: (signal) => both(first.retry(signal), second.retry(signal)) as Promise<void>,
    drop: () => {
      first.drop();
      second.drop();
    },
  });
}

export function ignore(): void {}
