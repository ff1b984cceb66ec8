import { setMaxListeners } from 'node:events';

/** A signal that any number of parts may wait on, and that keeps no process alive. */
export function deadlineIn(milliseconds: number): AbortSignal {
  const controller = new AbortController();
  setMaxListeners(0, controller.signal);
  setTimeout(() => controller.abort(), milliseconds).unref();
  return controller.signal;
}
