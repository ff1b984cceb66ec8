import type { Writable } from 'node:stream';

/**
 * Makes all that is written to a socket in one tick leave in one system call. amqplib, rhea and ws each write frame by
 * frame, which with small messages costs more than all the rest, here and at the broker.
 */
export function coalesceWrites(socket: Writable): void {
  const write = socket.write.bind(socket) as (...args: unknown[]) => boolean;
  let corked = false;
  const uncork = (): void => {
    corked = false;
    socket.uncork();
  };
  socket.write = (...args: unknown[]): boolean => {
    if (!corked) {
      corked = true;
      socket.cork();
      process.nextTick(uncork);
    }
    return write(...args);
  };
}
